"""The `NAME.sha256` file that stands beside a locked document or a deviation."""

import dataclasses
import os
from pathlib import Path, PurePosixPath

from custody.errors import BadInput, CheckFailed
from custody.pins import DIGEST, MIB, read_regular, sha256_bytes
from custody.sumsformat import by_name, entries

SUFFIX = ".sha256"
MAX_DOCUMENT_BYTES = 16 * MIB


def sidecar_of(document: Path) -> Path:
    return document.with_name(document.name + SUFFIX)


def document_of(sidecar: Path) -> Path:
    return sidecar.parent / sidecar.name.removesuffix(SUFFIX)


def is_sidecar(path: Path) -> bool:
    """True if its document stands beside it, or is gone and it says so. `checksums.sha256` is only a sums file."""
    if path.suffix != SUFFIX or path.is_dir() or document_of(path).is_dir():
        return False
    try:
        return os.path.lexists(document_of(path)) or bool(read_sidecar(path))
    except (BadInput, CheckFailed):
        return False


def sidecar_sha256(path: Path) -> str | None:
    """What deviations and gates are bound to. None if no hash file can be read there."""
    try:
        return sha256_bytes(read_regular(path, limit=MAX_DOCUMENT_BYTES))
    except BadInput:
        return None


def read_sidecar(path: Path) -> tuple[dict[str, str], str]:
    """The digests that it lists, its own document's among them, and the SHA-256 of the file itself.

    People make these with `sha256sum` from any folder or from a pipe, or paste a bare digest.
    """
    data = read_regular(path, limit=MAX_DOCUMENT_BYTES)
    document, bare = path.name.removesuffix(SUFFIX), data.decode("utf-8-sig", "replace").strip()
    if DIGEST.fullmatch(bare):
        return {document: bare.lower()}, sha256_bytes(data)
    try:
        listed = entries(data, source=str(path))
        if [entry.name for entry in listed] == ["-"]:
            return {document: listed[0].sha256}, sha256_bytes(data)
        own = [entry.name for entry in listed if PurePosixPath(entry.name).name == document]
        if not own:
            first = listed[0].name
            stray = first.strip().split("\r")[0].endswith(document) and (first != first.strip() or "\r" in first)
            cause = "it has stray spaces, or lines that end in CR alone" if stray else "it was renamed or swapped"
            raise CheckFailed(f"{path} does not list {document}, but {first[:200]!r}: {cause}")
        folder = min(own, key=len).removesuffix(document)
        moved = [dataclasses.replace(entry, name=entry.name.removeprefix(folder)) for entry in listed]
        return by_name(moved, source=str(path)), sha256_bytes(data)
    except BadInput as error:
        raise CheckFailed(f"a damaged hash file: {error}") from error

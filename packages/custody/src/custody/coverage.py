"""Which lock is over a file, and whether the lock itself or a later deviation put it there."""

import os
import re
import shlex
from pathlib import Path

from custody.deviations import Deviation, is_deviation, lock_named_in, pins_in
from custody.errors import BadInput, CheckFailed
from custody.locks import Lock, lock_files, read_lock
from custody.pins import DIGEST, StrPath, parse_digest, read_regular, require_sha256, sha256_bytes
from custody.sidecar import MAX_DOCUMENT_BYTES, SUFFIX, document_of, read_sidecar, sidecar_of


def find_lock(path: StrPath, *, sha256: str) -> Lock | None:
    """The lock over a file whose bytes hashed to `sha256`, or None.

    It is looked for in the file's folder, those above, and the working folder.

    A lock is over the file that it locks, each that it pins, and each whose digest its document or a deviation gives.
    A lock that names the file and does not hold, or holds other bytes, is refused. So is one whose Markdown document
    was changed or removed, since nobody can say what that pinned.
    """
    given, sha256 = Path(path), parse_digest(sha256)
    for file in dict.fromkeys([given.parent.resolve() / given.name, given.resolve()]):
        held = []
        for folder in file.parents:
            name = file.relative_to(folder).as_posix()
            for sidecar in sorted(lock_files(folder), key=lambda found: found != sidecar_of(file)):
                if _names(sidecar, name, sha256):
                    held.append(_require_over(read_lock(sidecar), name, given, sha256))
                else:
                    _require_legible(sidecar, given)
        if held:
            return held[0]
        if not lock_files(file.parent) and any(map(is_deviation, file.parent.glob("DEVIATION_*.md.sha256"))):
            raise CheckFailed(f"{given.parent} holds deviations, but their lock is gone: restore its {SUFFIX} file")
    for sidecar in lock_files(Path()):
        if any(sha256 in text.lower() for text in (_text(sidecar), _text(document_of(sidecar)), *_changes(sidecar))):
            return lock_over(sidecar, sha256=sha256)
    return None


def lock_over(path: StrPath, *, sha256: str, study: StrPath | None = None) -> Lock:
    """The lock at `path`, which must be over the study that hashed to `sha256`. Its path gives a refusal its remedy."""
    held = read_lock(path)
    if not covers(held, sha256):
        remedy = f"\n  To run it under that lock:\n  {covering_command(held.path, study, sha256)}" if study else ""
        raise CheckFailed(f"the lock {held.path} is not over this study: it nowhere gives the SHA-256 {sha256}{remedy}")
    return held


def covers(held: Lock, sha256: str) -> bool:
    return _fixed_at_first(held, sha256) or covering_deviation(held, sha256) is not None


def covering_deviation(held: Lock, sha256: str) -> Deviation | None:
    """The first deviation that gives this digest, unless the lock itself does."""
    if _fixed_at_first(held, sha256):
        return None
    return next((deviation for deviation in held.deviations if sha256 in deviation.text.lower()), None)


def covering_command(sidecar: Path, study: StrPath, sha256: str) -> str:
    """The command that brings a study under a lock. Only a file in the lock's folder can be pinned."""
    file = Path(study).resolve()
    if file.is_relative_to(sidecar.parent.resolve()):
        words = ["The study is now this one, because …", "--pin", str(file)]
    else:
        words = [f"The study is now {sha256}, because …"]
    return shlex.join(["custody", "deviate", str(sidecar), *words, "--step", "study"])


def nearest_lock(path: StrPath) -> Path | None:
    """The hash file of a lock beside this file, or else of a Markdown plan in a folder above it."""
    own, *above = Path(path).resolve().parents
    plans = (sidecar for folder in above for sidecar in lock_files(folder) if _is_plan(sidecar))
    return min(lock_files(own), key=lambda sidecar: not _is_plan(sidecar), default=None) or next(plans, None)


def _fixed_at_first(held: Lock, sha256: str) -> bool:
    return sha256 in (held.sha256, *held.pins.values()) or sha256 in _text(held.document).lower()


def _is_plan(sidecar: Path) -> bool:
    return document_of(sidecar).suffix == ".md"


def _names(sidecar: Path, name: str, sha256: str) -> bool:
    """Whether a lock, sound or not, names this file or its digest. The hash file of some download is left alone."""
    document = document_of(sidecar)
    try:
        listed = read_sidecar(sidecar)[0]
        lists = name in listed or sha256 in listed.values()
    except (BadInput, CheckFailed):
        damaged = _bytes(sidecar)
        lists = os.fsencode(name) in damaged or sha256.encode() in damaged.lower()
    if lists or document.name == name:
        return True
    if any(sha256 in change.lower() or name in pins_in(change) for change in _changes(sidecar)):
        return True
    text = _text(document)
    named = re.compile(rf"(?<![\w./-])(\./)?{re.escape(name)}(?![\w/-]|\.\w)")
    lines = (line for line in text.split("\n") if name in line)
    return sha256 in text.lower() or any(named.search(line) and DIGEST.search(line) for line in lines)


def _require_legible(sidecar: Path, study: Path) -> None:
    """A plan that was changed or removed may have quoted the study's digest."""
    document = document_of(sidecar)
    try:
        if _is_plan(sidecar) and read_sidecar(sidecar)[0][document.name] != sha256_bytes(_bytes(document)):
            read_lock(sidecar)
    except (BadInput, CheckFailed) as error:
        raise CheckFailed(
            f"{error}\n  Nobody can say whether that lock was over {study}. Restore it. If it is another study's, "
            f"name this study's own lock with --lock, or move this study out of {sidecar.parent}."
        ) from error


def _require_over(held: Lock, name: str, path: Path, sha256: str) -> Lock:
    listed = {held.document.name: held.sha256, **held.pins}
    for deviation in held.deviations:
        listed |= deviation.pins
    if name in listed:
        require_sha256(path, expected=listed[name], found=sha256)
    elif not covers(held, sha256):
        raise CheckFailed(
            f"{held.document} pins {name} by another SHA-256 than it has now, {sha256}: it was changed\n"
            f"  Restore it, or record the change first:\n  {covering_command(held.path, path, sha256)}"
        )
    return held


def _changes(sidecar: Path) -> list[str]:
    """The text of the deviations beside a lock, unverified, but for those written under another lock."""
    texts = map(_text, sidecar.parent.glob("DEVIATION_*.md"))
    return [text for text in texts if lock_named_in(text) in (None, sidecar.name)]


def _text(path: Path) -> str:
    return _bytes(path).decode(errors="replace")


def _bytes(path: Path) -> bytes:
    try:
        return read_regular(path, limit=MAX_DOCUMENT_BYTES)
    except BadInput:
        return b""

"""The text of a SHA256SUMS file, as GNU `sha256sum` reads and writes it."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from custody.errors import BadInput

_PLAIN = re.compile(rb"(?P<digest>[0-9a-fA-F]{64})[ \t](?:[ *](?=.))?(?P<name>.+)", re.DOTALL)
_TAGGED = re.compile(rb"SHA256 ?\((?P<name>.+)\)[ \t]*=[ \t]*(?P<digest>[0-9a-fA-F]{64})", re.DOTALL)
_ESCAPES = {b"\\\\": b"\\", b"\\n": b"\n", b"\\r": b"\r"}


@dataclass(frozen=True)
class Entry:
    line: int
    name: str
    sha256: str


def format_sums(hashes: Mapping[str, str]) -> bytes:
    """The default form of `sha256sum`, in the order given."""
    lines = []
    for name, digest in hashes.items():
        raw = escaped = os.fsencode(name)
        for escape, character in _ESCAPES.items():
            escaped = escaped.replace(character, escape)
        lines.append(b"%s%s  %s\n" % (b"\\" * (escaped != raw), digest.encode(), escaped))
    return b"".join(lines)


def parse_sums(data: bytes, *, source: str) -> dict[str, str]:
    """Digests by name. Every name stays inside the folder and occurs once."""
    return by_name(entries(data, source=source), source=source)


def entries(data: bytes, *, source: str) -> list[Entry]:
    found = []
    for number, raw in enumerate(data.split(b"\n"), 1):
        line = raw.removesuffix(b"\r").lstrip(b" \t")
        if line and not raw.startswith(b"#"):
            found.append(_entry(line, number, source))
    if not found:
        raise BadInput(f"{source} lists no file")
    return found


def by_name(listed: Iterable[Entry], *, source: str) -> dict[str, str]:
    hashes: dict[str, str] = {}
    for entry in listed:
        path = PurePosixPath(entry.name)
        if path.is_absolute() or ".." in path.parts or not path.parts:
            raise BadInput(f"{source}, line {entry.line}: {entry.name!r} is not a file inside this folder")
        if str(path) in hashes:
            raise BadInput(f"{source}, line {entry.line}: {entry.name!r} is listed twice")
        hashes[str(path)] = entry.sha256
    return hashes


def _entry(line: bytes, number: int, source: str) -> Entry:
    body = line.removeprefix(b"\\")
    match = _TAGGED.fullmatch(body) or _PLAIN.fullmatch(body)
    if not match or b"\0" in line:
        cause = " (a byte order mark: save it as plain UTF-8)" * line.startswith((b"\xef\xbb\xbf", b"\xff\xfe"))
        raise BadInput(
            f"{source}, line {number}: expected a SHA-256, two spaces and a file name, found {line[:80]!r}{cause}"
        )
    name = match["name"]
    if body != line:
        try:
            name = re.sub(rb"\\.?", lambda escape: _ESCAPES[escape[0]], name, flags=re.DOTALL)
        except KeyError as error:
            raise BadInput(f"{source}, line {number}: {error.args[0]!r} is no escape that sha256sum writes") from error
    return Entry(number, os.fsdecode(name), match["digest"].decode().lower())

"""The text of a SHA256SUMS file, as GNU `sha256sum` reads and writes it."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from custody.errors import BadInput

MAX_LINES = 1_000_000
MAX_LINE_BYTES = 16_384

_PLAIN = re.compile(rb"(?P<digest>[0-9a-fA-F]{64})[ \t](?P<name>.+)", re.DOTALL)
_TAGGED = re.compile(rb"SHA256 ?\((?P<name>.+)\)[ \t]*=[ \t]*(?P<digest>[0-9a-fA-F]{64})", re.DOTALL)
_ESCAPES = {b"\\\\": b"\\", b"\\n": b"\n", b"\\r": b"\r"}


@dataclass(frozen=True, slots=True)
class Entry:
    line: int
    name: str
    sha256: str


def format_sums(hashes: Mapping[str, str]) -> bytes:
    """The default form of `sha256sum`, in the order given."""
    lines = []
    for name, digest in hashes.items():
        raw = escaped = os.fsencode("./-" if name == "-" else name)  # to sha256sum, a bare "-" is the standard input
        for escape, character in _ESCAPES.items():
            escaped = escaped.replace(character, escape)
        mark = b"" if escaped == raw else b"\\"
        lines.append(b"%s%s  %s\n" % (mark, digest.encode(), escaped))
    return b"".join(lines)


def parse_sums(data: bytes, *, source: str) -> dict[str, str]:
    """Digests by name. Every name stays inside the folder and occurs once."""
    return by_name(entries(data, source=source), source=source)


def entries(data: bytes, *, source: str) -> list[Entry]:
    """Every line that names a file, with the name as it stands."""
    if data.count(b"\n", 0, -1) >= MAX_LINES:
        raise BadInput(f"{source} has more than {MAX_LINES:,} lines, which is the limit")
    found, marked = [], None
    for number, raw in enumerate(data.split(b"\n"), 1):
        line = raw.removesuffix(b"\r").lstrip(b" \t")
        if not line or raw.startswith(b"#"):
            continue
        if len(line) > MAX_LINE_BYTES or b"\0" in line:
            raise _malformed(line, number, source)
        body = line.removeprefix(b"\\")
        match = _PLAIN.fullmatch(body) or _TAGGED.fullmatch(body)
        if not match:
            raise _malformed(line, number, source)
        name = match["name"]
        if match.re is _PLAIN:
            # A space or `*` marks the mode before a name, except from BSD's `sha256 -r`. The first such line decides.
            has_mark = len(name) > 1 and name[0] in b" *"
            marked = has_mark if marked is None else marked
            if marked and not has_mark:
                raise _malformed(line, number, source)
            name = name[1:] if marked else name
        if body != line:
            name = _unescaped(name, number, source)
        found.append(Entry(number, os.fsdecode(name), match["digest"].decode().lower()))
    if not found:
        raise BadInput(f"{source} lists no file")
    return found


def by_name(listed: Iterable[Entry], *, source: str) -> dict[str, str]:
    """Digests by plain name: `./a//b` is `a/b`."""
    hashes: dict[str, str] = {}
    for entry in listed:
        parts = entry.name.split("/")
        if not parts[0] or ".." in parts or parts[-1] in ("", "."):
            raise BadInput(f"{source}, line {entry.line}: {entry.name!r} is not a file inside this folder")
        name = "/".join([part for part in parts if part not in ("", ".")])
        if name in hashes:
            raise BadInput(f"{source}, line {entry.line}: {entry.name!r} is listed twice")
        hashes[name] = entry.sha256
    return hashes


def _unescaped(name: bytes, number: int, source: str) -> bytes:
    try:
        return re.sub(rb"\\.?", lambda escape: _ESCAPES[escape[0]], name, flags=re.DOTALL)
    except KeyError as error:
        raise BadInput(f"{source}, line {number}: {error.args[0]!r} is no escape that sha256sum writes") from error


def _malformed(line: bytes, number: int, source: str) -> BadInput:
    cause = ""
    if line.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")):
        cause = " (a byte order mark: save it as plain UTF-8)"
    elif b"\0" in line:
        cause = " (NUL bytes: it is binary or UTF-16, or from `sha256sum --zero`)"
    elif len(line) > MAX_LINE_BYTES:
        cause = f" (the limit for a line is {MAX_LINE_BYTES:,} bytes)"
    return BadInput(
        f"{source}, line {number}: expected a SHA-256, two spaces and a file name, found {line[:80]!r}{cause}"
    )

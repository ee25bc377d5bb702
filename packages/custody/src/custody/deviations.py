"""Changes after a lock: numbered, hashed, and chained to the lock and to each other."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from custody.errors import BadInput, CheckFailed, RunFailed
from custody.pins import read_pinned, read_regular, sha256_file
from custody.seal import seal_bytes
from custody.sidecar import MAX_DOCUMENT_BYTES, read_sidecar, sidecar_of, sidecar_sha256
from custody.sumsformat import format_sums
from custody.text import decode_text

_NAME = re.compile(r"DEVIATION_([1-9][0-9]*)\.md(\.sha256)?")
_MEANT = re.compile(r"((?i:deviation\D*\d.*\.md)|DEVIATION_\d+(\.md)?\.txt)(\.sha256)?")
_HEADER = re.compile(
    r"# Deviation (?P<number>[0-9]{1,9})\n\n- Step: (?P<step>.+)\n- Written: (?P<written_at>.+)\n"
    r"- Lock: (?P<lock_sha256>[0-9a-f]{64}) (?P<lock>[^/\n]+)\n- Previous: (?P<previous>[0-9a-f]{64}|none)\n\n"
)
# Pins follow the note, where a reader of the header alone takes them for part of it.
_PIN = re.compile(r"^- Pin: (?P<sha256>[0-9a-f]{64}) (?P<name>[^\r\n]+)", re.MULTILINE)


@dataclass(frozen=True)
class Deviation:
    """One `DEVIATION_n.md`. One that was hashed with `sha256sum` is not chained, and has no step or time."""

    number: int
    name: str
    sha256: str
    text: str
    chained: bool
    step: str | None = None
    written_at: str | None = None

    @property
    def pins(self) -> dict[str, str]:
        """The digests of the files that it pins, by their paths from the lock's folder."""
        return pins_in(self.text)


def pins_in(text: str) -> dict[str, str]:
    """A path that would lead out of the folder is only text."""
    pins = {pin["name"]: pin["sha256"] for pin in _PIN.finditer(text)}
    return {name: digest for name, digest in pins.items() if {"", ".."}.isdisjoint(name.split("/"))}


def lock_named_in(text: str) -> str | None:
    header = _HEADER.match(text)
    return header["lock"] if header else None


def is_deviation(path: Path) -> bool:
    """A deviation or its hash file, or a name that someone meant for one."""
    return bool(_MEANT.fullmatch(path.name))


def read_deviations(folder: Path) -> tuple[Deviation, ...]:
    """All of a folder's deviations, in order. A gap, an edit or a reordering is refused."""
    numbers = set()
    for path in folder.iterdir():
        if match := _NAME.fullmatch(path.name):
            numbers.add(int(match[1]))
        elif is_deviation(path):
            raise CheckFailed(f"{path} would be passed over: deviations are named DEVIATION_1.md, DEVIATION_2.md, …")
    found: list[Deviation] = []
    for number in range(1, max(numbers, default=0) + 1):
        found.append(_read(folder, number, found[-1].sha256 if found else "none"))
    return tuple(found)


def write_deviation(lock: Path, note: str, *, step: str, written_at: str, pins: Mapping[str, str]) -> Deviation:
    before = read_deviations(lock.parent)
    number, previous = len(before) + 1, before[-1].sha256 if before else "none"
    path = lock.with_name(f"DEVIATION_{number}.md")
    text = (
        f"# Deviation {number}\n\n- Step: {step}\n- Written: {written_at}\n"
        f"- Lock: {sha256_file(lock)} {lock.name}\n- Previous: {previous}\n\n{note}\n"
    )
    if pins:
        text += "\n" + "".join(f"- Pin: {digest} {name}\n" for name, digest in pins.items())
    if len(text.encode()) > MAX_DOCUMENT_BYTES:
        raise BadInput(f"{len(pins):,} pins are too many for one deviation: pin their SHA256SUMS instead")
    digest = seal_bytes(path, text.encode())
    try:
        seal_bytes(sidecar_of(path), format_sums({path.name: digest}))
    except RunFailed:
        path.unlink()  # left without its hash, it would break the lock
        raise
    return _read(lock.parent, number, previous)


def finish_deviation(folder: Path) -> Deviation | None:
    """Hash the last deviation, if `write_deviation` was killed just before it would have.

    That proves no less: whoever could edit an unhashed last deviation could as well write both files anew.
    """
    numbers = (int(match[1]) for path in folder.iterdir() if (match := _NAME.fullmatch(path.name)))
    number = max(numbers, default=0)
    path, previous = folder / f"DEVIATION_{number}.md", "none"
    if not _was_cut_short(path):
        return None
    for earlier in range(1, number):
        previous = _read(folder, earlier, previous).sha256
    digest = sha256_file(path, no_symlink=True)
    deviation = _checked(path, number, digest, previous)
    try:
        seal_bytes(sidecar_of(path), format_sums({path.name: digest}))
    except BadInput:
        if not sidecar_of(path).exists():  # else another command has just finished it
            raise
    return deviation


def _was_cut_short(path: Path) -> bool:
    """Whether it is as `write_deviation` seals it, and has no hash file."""
    if not path.is_file() or sidecar_of(path).exists():
        return False
    return bool(_HEADER.match(read_regular(path, limit=MAX_DOCUMENT_BYTES).decode(errors="replace")))


def _read(folder: Path, number: int, previous: str) -> Deviation:
    path = folder / f"DEVIATION_{number}.md"
    if not path.exists():
        sign = "its hash file" if sidecar_of(path).exists() else "a later deviation"
        raise CheckFailed(
            f"{path} is missing, and {sign} shows that it was written. Restore it from a copy. "
            "A deviation is withdrawn by a new one, never by deleting it."
        )
    if _was_cut_short(path) and not (folder / f"DEVIATION_{number + 1}.md").exists():
        raise CheckFailed(
            f"{path} is not hashed. If the command that wrote it was stopped, run that command again. Otherwise "
            f"restore {sidecar_of(path).name} from a copy."
        )
    if not sidecar_of(path).exists():
        raise CheckFailed(f"{path} is not hashed. In its folder, run: sha256sum {path.name} > {path.name}.sha256")
    return _checked(path, number, read_sidecar(sidecar_of(path))[0][path.name], previous)


def _checked(path: Path, number: int, digest: str, previous: str) -> Deviation:
    text = decode_text(read_pinned(path, digest, limit=MAX_DOCUMENT_BYTES, no_symlink=True), source=str(path))
    header = _HEADER.match(text)
    if not header:
        return Deviation(number, path.name, digest, text, chained=False)
    if int(header["number"]) != number:
        raise CheckFailed(f"{path} was written as deviation {header['number']}: the deviations were reordered")
    if header["previous"] != previous:
        raise CheckFailed(f"{path} was written after another deviation than the one now before it: that one changed")
    lock = path.parent / header["lock"]
    if sidecar_sha256(lock) != header["lock_sha256"]:
        raise CheckFailed(f"{path} was written under another lock than {lock}: the lock was replaced or removed")
    return Deviation(number, path.name, digest, text, True, header["step"], header["written_at"])

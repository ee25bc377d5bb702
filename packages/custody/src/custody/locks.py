"""A lock: a document and its hash, with the files that it pins and all that was added under it."""

import os
import re
import stat
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from custody.deviations import Deviation, is_deviation, read_deviations, write_deviation
from custody.errors import BadInput, CheckFailed
from custody.gates import Gate, is_gate, read_gates, write_gate
from custody.pins import DIGEST, MIB, StrPath, parse_digest, read_regular, require_sha256, sha256_bytes, sha256_file
from custody.seal import check_output, seal_bytes
from custody.sidecar import MAX_DOCUMENT_BYTES, SUFFIX, document_of, is_sidecar, read_sidecar, sidecar_of
from custody.sums import compare
from custody.sumsformat import format_sums

MAX_NOTE_BYTES = 8 * MIB
MAX_LINE_CHARACTERS = 1000


@dataclass(frozen=True)
class Lock:
    """A lock that held when it was read. `sha256` is the document's; `lock_sha256` covers the pins as well."""

    document: Path
    sha256: str
    lock_sha256: str
    pins: Mapping[str, str]
    deviations: tuple[Deviation, ...]
    gates: Mapping[str, Gate]

    @property
    def path(self) -> Path:
        return sidecar_of(self.document)

    @property
    def folder(self) -> Path:
        return self.document.parent


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def lock(document: StrPath, *, pins: Iterable[StrPath] = ()) -> Lock:
    """Write `DOCUMENT.sha256`, which lists the document and then its pins, and make both read-only."""
    document = Path(document)
    data = read_regular(document, limit=MAX_DOCUMENT_BYTES, no_symlink=True)
    if is_deviation(document) or is_gate(document) or document.suffix == SUFFIX or not document.name.isprintable():
        raise BadInput(f"{document} cannot be locked under that name: rename it")
    sidecar = sidecar_of(document)
    if os.path.lexists(sidecar):
        raise BadInput(
            f"{sidecar} already exists, and a lock is never replaced: record a change with `custody deviate`"
        )
    check_output(sidecar)
    hashes = {document.name: sha256_bytes(data)}
    for pin in map(Path, pins):
        hashes.setdefault(_pin_name(pin, document.parent), sha256_file(pin, no_symlink=True))
    listing = format_sums(hashes)
    if len(listing) > MAX_DOCUMENT_BYTES:
        raise BadInput(f"{len(hashes) - 1:,} pins are too many for one lock: pin their SHA256SUMS instead")
    # Records left by an earlier lock must not pass for this one's.
    read_deviations(document.parent)
    read_gates(sidecar)
    if (mode := stat.S_IMODE(document.stat().st_mode)) & 0o222:
        try:
            document.chmod(mode & ~0o222)
        except OSError as error:
            raise BadInput(f"cannot make {document} read-only: {error.strerror}") from error
    seal_bytes(sidecar, listing)
    return read_lock(sidecar)


def read_lock(path: StrPath) -> Lock:
    """Verify a lock, named by its document, its `.sha256` file or its folder, with its deviations and gates."""
    sidecar = _locate(Path(path))
    document = document_of(sidecar)
    hashes, lock_sha256 = read_sidecar(sidecar)
    compare(sidecar.parent, hashes).require(f"the lock {sidecar}")
    digest = hashes.pop(document.name)
    return Lock(document, digest, lock_sha256, hashes, read_deviations(sidecar.parent), read_gates(sidecar))


def deviate(path: StrPath, note: str, *, step: str) -> Deviation:
    """Seal the next `DEVIATION_n.md` of a lock. `step` names the step that it is written before."""
    held = read_lock(path)
    note = note.strip()
    if not note or re.search("[\0\ud800-\udfff]", note) or len(note.encode()) > MAX_NOTE_BYTES:
        raise BadInput("a deviation needs a note, in UTF-8 and of at most 8 MiB, that says what changes and why")
    return write_deviation(held.path, note, step=_one_line(step, "the step"), written_at=now())


def attest(path: StrPath, gate: str, *, by: str, file: StrPath | None = None) -> Gate:
    """Seal a record that `gate` is open, with the hash of `file` as its evidence."""
    held = read_lock(path)
    name, digest = (None, None) if file is None else (_one_line(Path(file).name, "the file's name"), sha256_file(file))
    record = Gate(gate, _one_line(by, "the attester"), now(), held.path.name, held.lock_sha256, name, digest)
    write_gate(held.folder, record)
    return record


def find_lock(path: StrPath, *, sha256: str) -> Lock | None:
    """The lock over a file whose bytes hashed to `sha256`, or None.

    It is looked for in the file's folder, those above, and the working folder.

    A lock is over the file that it locks, each that it pins, and each whose digest its document gives. A lock that
    names the file and does not hold, or holds other bytes, is refused. So is one whose Markdown document was changed
    or removed, since nobody can say what that pinned.
    """
    given, sha256 = Path(path), parse_digest(sha256)
    for file in dict.fromkeys([given.parent.resolve() / given.name, given.resolve()]):
        claims = [
            (sidecar, name)
            for folder in file.parents
            for sidecar in sorted(lock_files(folder), key=lambda found: found != sidecar_of(file))
            if _claims(sidecar, name := file.relative_to(folder).as_posix(), sha256)
        ]
        held = [_require_over(read_lock(sidecar), name, given, sha256) for sidecar, name in claims]
        if held:
            return held[0]
        if not lock_files(file.parent) and any(map(is_deviation, file.parent.glob("DEVIATION_*.md.sha256"))):
            raise CheckFailed(f"{given.parent} holds deviations, but their lock is gone: restore its {SUFFIX} file")
    for sidecar in lock_files(Path()):
        if sha256.encode() in (_bytes(sidecar) + _bytes(document_of(sidecar))).lower():
            return lock_over(sidecar, sha256=sha256)
    return None


def lock_over(path: StrPath, *, sha256: str) -> Lock:
    """The lock at `path`, which must be over the study that hashed to `sha256`."""
    held = read_lock(path)
    if not _covers(held, sha256):
        raise CheckFailed(f"the lock {held.path} is not over this study: it nowhere gives the SHA-256 {sha256}")
    return held


def lock_files(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.glob(f"*{SUFFIX}")) if not is_deviation(path) and is_sidecar(path)]


def _pin_name(pin: Path, folder: Path) -> str:
    place = pin.parent.resolve() / pin.name
    if not place.is_relative_to(folder.resolve()):
        raise BadInput(f"{pin} lies outside the document's folder, and a lock travels with its folder: copy it in")
    name = place.relative_to(folder.resolve()).as_posix()
    if re.search("[\ud800-\udfff]", name):
        raise BadInput(f"the name {pin} is not UTF-8, so no result could record it: rename it")
    return name


def _locate(path: Path) -> Path:
    if not path.is_dir():
        sidecar = path if path.suffix == SUFFIX else sidecar_of(path)
        if is_deviation(sidecar):
            raise BadInput(f"{path} is a deviation: name the locked document, or its folder")
        if not os.path.lexists(sidecar):
            raise BadInput(f"there is no lock {sidecar}: make one with `custody lock`")
        return sidecar
    found = lock_files(path)
    if not found:
        raise BadInput(f"{path} holds no lock: make one with `custody lock`")
    if len(found) > 1 and path / f"PREREG.md{SUFFIX}" not in found:
        raise BadInput(f"{path} holds several locks ({', '.join(lock.name for lock in found)}): name one of them")
    return found[0] if len(found) == 1 else path / f"PREREG.md{SUFFIX}"


def _claims(sidecar: Path, name: str, sha256: str) -> bool:
    """Whether a lock is, or may have been, over this file. The hash file of some download is left alone."""
    document = document_of(sidecar)
    data = _bytes(document)
    try:
        listed = read_sidecar(sidecar)[0]
        lists = name in listed or sha256 in listed.values()
        intact = listed[document.name] == sha256_bytes(data)
    except (BadInput, CheckFailed):
        damaged = _bytes(sidecar)
        lists, intact = os.fsencode(name) in damaged or sha256.encode() in damaged.lower(), False
    if lists or document.name == name or (document.suffix == ".md" and not intact):
        return True
    text = data.decode(errors="replace")
    named = re.compile(rf"(?<![\w./-])(\./)?{re.escape(name)}(?![\w/-]|\.\w)")
    lines = (line for line in text.split("\n") if name in line)
    return sha256 in text.lower() or any(named.search(line) and DIGEST.search(line) for line in lines)


def _require_over(held: Lock, name: str, path: Path, sha256: str) -> Lock:
    listed = {held.document.name: held.sha256, **held.pins}
    if name in listed:
        require_sha256(path, expected=listed[name], found=sha256)
    elif not _covers(held, sha256):
        raise CheckFailed(f"{held.document} pins {name} by another SHA-256 than it has now, {sha256}: it was changed")
    return held


def _covers(held: Lock, sha256: str) -> bool:
    return sha256 in (held.sha256, *held.pins.values()) or sha256.encode() in _bytes(held.document).lower()


def _bytes(path: Path) -> bytes:
    try:
        return read_regular(path, limit=MAX_DOCUMENT_BYTES)
    except BadInput:
        return b""


def _one_line(text: str, what: str) -> str:
    if not text.strip() or not text.isprintable() or len(text) > MAX_LINE_CHARACTERS:
        raise BadInput(f"{what} must be one line of 1 to {MAX_LINE_CHARACTERS:,} characters, and is {text[:80]!r}")
    return text.strip()

"""A lock: a document and its hash, with the files that it pins and all that was added under it."""

import os
import re
import stat
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from custody.deviations import Deviation, finish_deviation, is_deviation, pins_in, read_deviations, write_deviation
from custody.errors import BadInput, CheckFailed
from custody.gates import Gate, is_gate, read_gates, write_gate
from custody.litter import is_litter
from custody.pins import MIB, StrPath, read_regular, sha256_bytes, sha256_file
from custody.seal import check_output, seal_bytes
from custody.sidecar import MAX_DOCUMENT_BYTES, SUFFIX, document_of, is_sidecar, read_sidecar, sidecar_of
from custody.sums import compare
from custody.sumsformat import format_sums

MAX_NOTE_BYTES = 8 * MIB
MAX_LINE_CHARACTERS = 1000
TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"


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
    return datetime.now(UTC).strftime(TIME_FORMAT)


def lock(document: StrPath, *, pins: Iterable[StrPath] = ()) -> Lock:
    """Write `DOCUMENT.sha256`, which lists the document and then its pins, and make both read-only."""
    document = Path(document)
    data = read_regular(document, limit=MAX_DOCUMENT_BYTES, no_symlink=True)
    has_another_meaning = is_deviation(document) or is_gate(document) or document.suffix == SUFFIX
    if has_another_meaning or is_litter(document.name) or not document.name.isprintable():
        raise BadInput(f"{document} cannot be locked under that name: rename it")
    sidecar = sidecar_of(document)
    if os.path.lexists(sidecar):
        raise BadInput(
            f"{sidecar} already exists, and a lock is never replaced: "
            "record a change with `custody deviate`, and give it any new file with --pin"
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
    sidecar = locate(Path(path))
    document = document_of(sidecar)
    hashes, lock_sha256 = read_sidecar(sidecar)
    compare(sidecar.parent, hashes).require(f"the lock {sidecar}")
    deviations = read_deviations(sidecar.parent)
    for deviation in deviations:
        compare(sidecar.parent, deviation.pins).require(f"what {sidecar.parent / deviation.name} pins")
    digest = hashes.pop(document.name)
    return Lock(document, digest, lock_sha256, hashes, deviations, read_gates(sidecar))


def deviate(path: StrPath, note: str, *, step: str, pins: Iterable[StrPath] = ()) -> Deviation:
    """Seal the next `DEVIATION_n.md` of a lock. `step` names the step that it is written before.

    From then on the lock also holds `pins`, which are new files: what is already pinned keeps its bytes.
    """
    sidecar = locate(Path(path))
    hashes = {_pin_name(pin, sidecar.parent): sha256_file(pin, no_symlink=True) for pin in map(Path, pins)}
    finished, note = finish_deviation(sidecar.parent), note.strip()
    _require_new(hashes, sidecar)
    held = read_lock(sidecar)
    if finished and (finished.step, finished.pins) == (step.strip(), hashes) and f"\n\n{note}\n" in finished.text:
        return finished  # the same command, after a kill
    if not note or re.search("[\0\ud800-\udfff]", note) or len(note.encode()) > MAX_NOTE_BYTES:
        raise BadInput("a deviation needs a note, in UTF-8 and of at most 8 MiB, that says what changes and why")
    if pins_in(note):
        raise BadInput("the note has a line `- Pin: SHA-256 NAME`, which would pin that file: use --pin, or reword it")
    return write_deviation(held.path, note, step=_one_line(step, "the step"), written_at=now(), pins=hashes)


def attest(path: StrPath, gate: str, *, by: str, file: StrPath | None = None) -> Gate:
    """Seal a record that `gate` is open, with the hash of `file` as its evidence."""
    held = read_lock(path)
    name, digest = (None, None) if file is None else (_one_line(Path(file).name, "the file's name"), sha256_file(file))
    record = Gate(gate, _one_line(by, "the attester"), now(), held.path.name, held.lock_sha256, name, digest)
    write_gate(held.folder, record)
    return record


def lock_files(folder: Path) -> list[Path]:
    paths = (path for path in sorted(folder.glob(f"*{SUFFIX}")) if not is_litter(path.name))
    return [path for path in paths if not is_deviation(path) and is_sidecar(path)]


def _require_new(hashes: Mapping[str, str], sidecar: Path) -> None:
    """Earlier results stay checkable only while the files that they ran from do."""
    pinned = read_sidecar(sidecar)[0]
    for deviation in read_deviations(sidecar.parent):
        pinned |= deviation.pins
    for name, digest in hashes.items():
        if not name.isprintable():
            raise BadInput(f"a deviation cannot pin a file under the name {name!a}: rename it")
        if pinned.get(name, digest) != digest:
            raise CheckFailed(
                f"{sidecar.parent / name} is already pinned with other bytes, and a pin is never replaced\n"
                f"  Save the new version under another name, restore the one with SHA-256 {pinned[name]}, "
                "and pin the new file."
            )


def _pin_name(pin: Path, folder: Path) -> str:
    place = pin.parent.resolve() / pin.name
    if not place.is_relative_to(folder.resolve()):
        raise BadInput(f"{pin} lies outside the document's folder, and a lock travels with its folder: copy it in")
    name = place.relative_to(folder.resolve()).as_posix()
    if re.search("[\ud800-\udfff]", name):
        raise BadInput(f"the name {pin} is not UTF-8, so no result could record it: rename it")
    return name


def locate(path: Path) -> Path:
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


def _one_line(text: str, what: str) -> str:
    if not text.strip() or not text.isprintable() or len(text) > MAX_LINE_CHARACTERS:
        raise BadInput(f"{what} must be one line of 1 to {MAX_LINE_CHARACTERS:,} characters, and is {text[:80]!r}")
    return text.strip()

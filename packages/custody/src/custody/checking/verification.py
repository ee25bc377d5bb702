"""`custody verify`: a folder, a sums file or a lock, with everything that is wrong in one report."""

import contextlib
import dataclasses
import os
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TypeVar

from custody.checking.scope import Scope, scope_of
from custody.deviations import read_deviations
from custody.errors import BadInput, CheckFailed, CustodyError
from custody.gates import read_gates
from custody.locks import Lock
from custody.pins import MIB, StrPath, parse_digest, read_regular, sha256_file
from custody.sidecar import SUFFIX, document_of, read_sidecar, sidecar_of
from custody.stamps.replies import is_reply, reply_of, stamped_by
from custody.stamps.stamping import Stamp, StampNotRead, read_stamp
from custody.strictjson import strict_json
from custody.sums import SUMS_NAME, Comparison, compare, compare_sums

T = TypeVar("T")


@dataclass(frozen=True)
class Verification:
    """`files` compares all that was listed; `broken` is what is wrong with locks, deviations, gates and stamps.

    `locks` and `stamps` are those that hold. `notes` says what was not checked, and what a given digest stands for.
    """

    files: Comparison
    locks: tuple[Lock, ...] = ()
    broken: tuple[str, ...] = ()
    stamps: tuple[Stamp, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return self.files.ok and not self.broken

    def problems(self) -> list[str]:
        return [*self.files.problems(), *self.broken]


def verify(path: StrPath, *, sha256: str | None = None, tsa_root: StrPath | None = None) -> Verification:
    """Hash again a folder (its SHA256SUMS and all locks in or below it), a sums file, a lock, or a stamped file.

    `sha256` is a digest that was published, and `tsa_root` a file of the certificates that may vouch for stamps.
    """
    published = None if sha256 is None else parse_digest(sha256)
    scope = scope_of(Path(path))
    parts = [_verify_lock(sidecar, scope.folder) for sidecar in scope.locks]
    if scope.sums:
        parts.append(Verification(_compare_sums(scope.sums)))
    parts += (_verify_stamp(reply, tsa_root) for reply in scope.replies)
    found = _joined([*parts, _remark(notes=scope.notes)])
    if tsa_root is not None:
        found = _joined([found, _unstamped(scope, found.locks)])
    if published:
        found = _joined([found, _against_published(published, scope, found)])
    return found


def _compare_sums(path: Path) -> Comparison:
    try:
        return compare_sums(path)
    except BadInput as error:
        if path.name == SUMS_NAME or path.suffix == SUFFIX or not path.is_file():
            raise
        raise BadInput(f"{path} has no lock ({sidecar_of(path).name}), and is no sums file:\n  {error}") from error


def _verify_lock(sidecar: Path, top: Path) -> Verification:
    """`read_lock`, but going on past the first fault, and naming files from `top`."""
    folder, listed, broken = sidecar.parent, [], []
    try:
        hashes, lock_sha256 = read_sidecar(sidecar)
        listed.append(hashes)
    except CustodyError as error:
        broken.append(str(error))
    try:
        deviations = read_deviations(folder)
        listed += (deviation.pins for deviation in deviations)
    except CustodyError as error:
        broken.append(str(error))
    try:
        gates = read_gates(sidecar)
    except CustodyError as error:
        broken.append(str(error))
    document, way = document_of(sidecar), folder.relative_to(top)
    withheld = _withheld_pins(document, listed) if folder != top else []
    parts = [
        Verification(compare(top, {(way / name).as_posix(): each[name] for name in each if name not in withheld}))
        for each in listed
    ]
    notes = [f"{folder / name} is pinned but was not published, so it was not checked." for name in withheld]
    found = _joined([*parts, _remark(broken=broken, notes=notes)])
    if not found.ok:
        return found
    held = Lock(document, hashes.pop(document.name), lock_sha256, hashes, deviations, gates)
    return dataclasses.replace(found, locks=(held,))


def _withheld_pins(document: Path, listed: list[dict[str, str]]) -> list[str]:
    """crosswalk publishes a copy of its lock without the pinned files, since one may be a benchmark's data."""
    absent = [name for each in listed for name in each if not os.path.lexists(document.parent / name)]
    if absent and document.parent.name == "prereg":
        with contextlib.suppress(BadInput):
            run = strict_json(read_regular(document.parent.with_name("run.json"), limit=256 * MIB))
            if isinstance(run, dict) and str(run.get("schema")).startswith("crosswalk_run_"):
                return [name for name in absent if name != document.name]
    return []


def _verify_stamp(reply: Path, tsa_root: StrPath | None) -> Verification:
    try:
        found = read_stamp(reply, tsa_root=tsa_root)
    except CheckFailed as error:
        return _remark(broken=[str(error)])
    except StampNotRead as error:
        if tsa_root is not None:
            raise
        if not is_reply(reply):
            return _remark(broken=[f"{reply} is no stamp of {stamped_by(reply).name}: it does not hold its digest"])
        return _remark(notes=[str(error)])
    return Verification(Comparison(0), stamps=(found,) if found else ())


def _unstamped(scope: Scope, locks: Iterable[Lock]) -> Verification:
    """A reader who brings a root expects a time, and must not get a bare OK from a folder whose stamps were removed."""
    if not scope.replies:
        return _remark(broken=["a root was given, but nothing here is stamped, so nobody vouches for any time"])
    records = [scope.sums] if scope.sums else []
    for held in locks:
        records += [held.path, *(held.folder / deviation.name for deviation in held.deviations)]
    return _remark(notes=[f"{record} is not stamped." for record in records if reply_of(record) not in scope.replies])


def _against_published(sha256: str, scope: Scope, found: Verification) -> Verification:
    """A digest fixes only what its own file covers, so the note says which file that is."""
    meanings: dict[str, str] = {}
    for held in found.locks:
        meanings[held.sha256] = f"{held.document}. It fixes that document" + (", not its pins" if held.pins else "")
        meanings[held.lock_sha256] = f"{held.path}. It fixes that lock's document and pins"
        for each in held.deviations:
            reach = "that deviation and what it is chained to" if each.chained else "that deviation alone"
            meanings[each.sha256] = f"{held.folder / each.name}. It fixes {reach}"
    if scope.stamped:
        meanings[sha256_file(scope.stamped)] = str(scope.stamped)
    if scope.sums:
        meanings[sha256_file(scope.sums)] = f"{scope.sums}. It fixes every file listed there"
    if sha256 in meanings:
        return _remark(notes=[f"The given SHA-256 is that of {meanings[sha256]}."])
    own = [file for file in (scope.sums, scope.stamped, *scope.locks) if file and file.is_file()]
    lines = "".join(f"\n{sha256_file(file)}  {file}" for file in own)
    return _remark(broken=[f"nothing that holds here has the given SHA-256 {sha256}. These were found:{lines}"])


def _remark(*, broken: Iterable[str] = (), notes: Iterable[str] = ()) -> Verification:
    return Verification(Comparison(0), broken=tuple(broken), notes=tuple(notes))


def _joined(parts: list[Verification]) -> Verification:
    files = Comparison(
        checked=sum(part.files.checked for part in parts),
        changed=_once(part.files.changed for part in parts),
        missing=_once(part.files.missing for part in parts),
        extra=_once(part.files.extra for part in parts),
        hints={name: hint for part in parts for name, hint in part.files.hints.items()},
        litter=_once(part.files.litter for part in parts),
    )
    return Verification(
        files,
        locks=tuple(held for part in parts for held in part.locks),
        broken=_once(part.broken for part in parts),
        stamps=_once(part.stamps for part in parts),
        notes=_once(part.notes for part in parts),
    )


def _once(groups: Iterable[tuple[T, ...]]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(chain.from_iterable(groups)))

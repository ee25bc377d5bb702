"""`custody verify`: a folder, a sums file or a lock, with everything that is wrong in one report."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from custody.deviations import is_deviation, read_deviations
from custody.errors import BadInput, CustodyError
from custody.gates import is_gate, read_gates
from custody.locks import Lock, lock_files
from custody.pins import StrPath
from custody.sidecar import SUFFIX, document_of, is_sidecar, read_sidecar, sidecar_of
from custody.sums import SUMS_NAME, Comparison, compare, compare_sums


@dataclass(frozen=True)
class Verification:
    """`files` compares all that was listed; `broken` is what is wrong with locks, deviations and gates."""

    files: Comparison
    locks: tuple[Lock, ...] = ()
    broken: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return self.files.ok and not self.broken

    def problems(self) -> list[str]:
        return [*self.files.problems(), *self.broken]


def verify(path: StrPath) -> Verification:
    """Hash again a folder (its SHA256SUMS and its locks), a sums file, or a lock named by either of its files."""
    path = Path(path)
    if path.is_dir():
        parts = [_verify_lock(sidecar) for sidecar in lock_files(path)]
        if os.path.lexists(path / SUMS_NAME):
            parts.append(Verification(compare_sums(path)))
        if not parts:
            raise BadInput(f"{path} holds no {SUMS_NAME} and no lock: make one with `custody sums` or `custody lock`")
        return _joined(parts)
    if is_deviation(path) or is_gate(path):
        if not os.path.lexists(path):
            raise BadInput(f"there is no {path}")
        if not (locks := lock_files(path.parent)):
            raise BadInput(f"{path} is verified with its lock, and {path.parent} holds none")
        return _joined([_verify_lock(sidecar) for sidecar in locks])
    if is_sidecar(path):
        return _verify_lock(path)
    if path.name != SUMS_NAME and sidecar_of(path).exists():
        return _verify_lock(sidecar_of(path))
    try:
        return Verification(compare_sums(path))
    except BadInput as error:
        if path.name == SUMS_NAME or path.suffix == SUFFIX or not path.is_file():
            raise
        raise BadInput(f"{path} has no lock ({sidecar_of(path).name}), and is no sums file:\n  {error}") from error


def _verify_lock(sidecar: Path) -> Verification:
    """`read_lock`, but going on past the first fault."""
    files, broken = Comparison(0), []
    try:
        hashes, lock_sha256 = read_sidecar(sidecar)
        files = compare(sidecar.parent, hashes)
    except CustodyError as error:
        broken.append(str(error))
    try:
        deviations = read_deviations(sidecar.parent)
        pinned = [compare(sidecar.parent, deviation.pins) for deviation in deviations]
        files = _joined([Verification(each) for each in (files, *pinned)]).files
    except CustodyError as error:
        broken.append(str(error))
    try:
        gates = read_gates(sidecar)
    except CustodyError as error:
        broken.append(str(error))
    if broken or not files.ok:
        return Verification(files, (), tuple(broken))
    document = document_of(sidecar)
    return Verification(files, (Lock(document, hashes.pop(document.name), lock_sha256, hashes, deviations, gates),))


def _joined(parts: list[Verification]) -> Verification:
    files = Comparison(
        checked=sum(part.files.checked for part in parts),
        changed=_once(part.files.changed for part in parts),
        missing=_once(part.files.missing for part in parts),
        extra=_once(part.files.extra for part in parts),
        hints={name: hint for part in parts for name, hint in part.files.hints.items()},
    )
    locks = tuple(held for part in parts for held in part.locks)
    return Verification(files, locks, _once(part.broken for part in parts))


def _once(groups: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(chain.from_iterable(groups)))

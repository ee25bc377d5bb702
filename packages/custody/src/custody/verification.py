"""`custody verify`: a folder, a sums file or a lock, with everything that is wrong in one report."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

from custody.deviations import is_deviation, read_deviations
from custody.errors import BadInput, CheckFailed
from custody.gates import read_gates
from custody.locks import Lock, lock_files, read_lock
from custody.pins import StrPath
from custody.sidecar import SUFFIX, read_sidecar, sidecar_of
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
        if (path / SUMS_NAME).exists():
            parts.append(Verification(compare_sums(path)))
        if not parts:
            raise BadInput(f"{path} holds no {SUMS_NAME} and no lock: make one with `custody sums` or `custody lock`")
        return _joined(parts)
    if is_deviation(path):
        return verify(path.parent)
    if path.name != SUMS_NAME and sidecar_of(path).exists():
        return _verify_lock(sidecar_of(path))
    if path.name.endswith(SUFFIX) and path.with_suffix("").is_file():
        return _verify_lock(path)
    try:
        return Verification(compare_sums(path))
    except BadInput:
        if path.name.endswith(SUFFIX) and _is_sidecar(path):  # its document is gone
            return _verify_lock(path)
        raise


def _is_sidecar(path: Path) -> bool:
    try:
        return bool(read_sidecar(path))
    except CheckFailed:
        return False


def _verify_lock(sidecar: Path) -> Verification:
    files, broken = Comparison(0), []
    try:
        files = compare(sidecar.parent, read_sidecar(sidecar)[0])
    except CheckFailed as error:
        broken.append(str(error))
    for check, place in ((read_deviations, sidecar.parent), (read_gates, sidecar)):
        try:
            check(place)
        except CheckFailed as error:
            broken.append(str(error))
    return Verification(files, (read_lock(sidecar),) if files.ok and not broken else (), tuple(broken))


def _joined(parts: list[Verification]) -> Verification:
    names = {
        kind: tuple(dict.fromkeys(name for part in parts for name in getattr(part.files, kind)))
        for kind in ("changed", "missing", "extra")
    }
    hints = {name: hint for part in parts for name, hint in part.files.hints.items()}
    files = dataclasses.replace(Comparison(sum(part.files.checked for part in parts), hints=hints), **names)  # type: ignore[arg-type]
    locks = tuple(held for part in parts for held in part.locks)
    return Verification(files, locks, tuple(dict.fromkeys(problem for part in parts for problem in part.broken)))

"""A run binds its lock and its code when it starts, and `verify` checks both."""

from collections.abc import Sequence
from dataclasses import dataclass

from custody.coverage import covering_command, covering_deviation, nearest_lock
from custody.deviations import Deviation
from custody.errors import CheckFailed
from custody.kit.code import Code, CodeRecord, code_notes
from custody.kit.result import LockRecord, came_by_deviation, lock_notes, lock_record, study_lock
from custody.locks import Lock
from custody.pins import StrPath


@dataclass(frozen=True)
class Binding:
    """The lock over a study, if any. `deviation` brought the study under it; `warnings` are for the user, at once."""

    lock: Lock | None = None
    deviation: Deviation | None = None
    warnings: tuple[str, ...] = ()

    @classmethod
    def find(cls, study: StrPath, *, sha256: str, named: StrPath | None = None) -> "Binding":
        """`named` is the lock that the user gave with --lock."""
        if lock := study_lock(study, sha256=sha256, named=named):
            return cls.under(lock, sha256=sha256)
        if sidecar := nearest_lock(study):
            warning = (
                f"The lock {sidecar} is not over {study}, so this run is not locked. If it should be, first run:\n"
                f"  {covering_command(sidecar, study, sha256)}"
            )
            return cls(warnings=(warning,))
        return cls()

    @classmethod
    def under(cls, lock: Lock, *, sha256: str) -> "Binding":
        """For a lock that is known to be over the study."""
        deviation = covering_deviation(lock, sha256)
        return cls(lock, deviation, (came_by_deviation(deviation.name),) if deviation else ())

    def records(self, code: Code, *, frozen: str | None, beside: StrPath) -> tuple[LockRecord | None, CodeRecord]:
        """What a result in the folder `beside` stores. `frozen` is the digest of the code that the study names."""
        return lock_record(self.lock, beside=beside) if self.lock else None, code.record(frozen=frozen, lock=self.lock)


def binding_notes(
    lock: LockRecord | None,
    code: CodeRecord,
    *,
    packages: Sequence[str],
    frozen: str | None,
    study: str | None,
    beside: StrPath,
    named: StrPath | None = None,
) -> list[str]:
    """Check what `Binding.records` gave, and say what a reader should know.

    `study` is the SHA-256 that the lock must be over, and `named` says where the lock is now.
    """
    notes = code_notes(code, frozen=frozen, now_installed=Code.take(*packages).sha256, lock=lock)
    if lock:
        return notes + lock_notes(lock, beside=beside, lock=named, study=study)
    if named is not None:
        raise CheckFailed(f"the result was not run under a lock, so it cannot be held against {named}")
    return notes

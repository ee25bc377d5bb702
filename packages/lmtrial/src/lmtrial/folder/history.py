"""What was fixed when: the lock, its amendments and the runs, checked against each other."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec

from custody import BadInput, CheckFailed, Deviation, Lock, read_lock
from custody.kit import now, sha256_bytes
from lmtrial.core.records import RunRecord, Stage, Token, TrialPlan
from lmtrial.folder.archive import LOCK, RUNS, Archive, plan_name, record_bytes
from lmtrial.formats.records import as_stored, from_stored
from lmtrial.tasks.trialfile import TRIAL

LOCKED_TRIAL, LOCK_FILE, PINS = f"{LOCK}/{TRIAL}", f"{LOCK}/{TRIAL}.sha256", f"{LOCK}/pins.json"
_STAGE_BLOCK = re.compile(r"\n```json\n(\{\"schema\":\"trial_stage_v[0-9]+\".*\})\n```\s*\Z")


@dataclass(frozen=True)
class FixedPlan:
    """The lock or an amendment. `deviations` is how many deviations stood once it was written."""

    file: str
    sha256: str
    deviations: int
    stage: Stage
    plan: TrialPlan


@dataclass(frozen=True)
class RecordedRun:
    sha256: str
    record: RunRecord
    plan: TrialPlan

    @property
    def file(self) -> str:
        return run_name(self.record.number)


@dataclass(frozen=True)
class History:
    lock: Lock | None
    fixed: Sequence[FixedPlan]
    runs: Sequence[RecordedRun]

    @property
    def latest_plan(self) -> TrialPlan | None:
        """Under a lock, the one that is fixed. Otherwise the one that last ran."""
        if self.fixed:
            return self.fixed[-1].plan
        return self.runs[-1].plan if self.runs else None

    @property
    def plans(self) -> list[TrialPlan]:
        """Every plan that was fixed or run."""
        return [*(fixed.plan for fixed in self.fixed), *(run.plan for run in self.runs)]

    @property
    def deviations(self) -> list[str]:
        return [deviation.sha256 for deviation in self.lock.deviations] if self.lock else []

    def next_stage(self, plan: str, note: str) -> Stage:
        last = self.runs[-1].sha256 if self.runs else None
        return Stage(plan=plan, written_at=now(), runs_before=len(self.runs), last_run=last, note=note)


def run_name(number: int) -> str:
    return f"{RUNS}/{number:04d}.json"


def stage_block(stage: Stage) -> str:
    """Ends an amendment's text, so that one sealed file holds both what people read and what is pinned."""
    return f"\n```json\n{msgspec.json.encode(as_stored(stage)).decode()}\n```"


def read_history(archive: Archive) -> History:
    runs = _runs(archive)
    lock = _lock(archive, runs)
    history = History(lock, _fixed(archive, lock) if lock else [], runs)
    for fixed in history.fixed:
        before = fixed.stage.runs_before
        if before > len(runs) or fixed.stage.last_run != (runs[before - 1].sha256 if before else None):
            raise CheckFailed(
                f"{archive.folder / run_name(before)} is missing or changed: {fixed.file} was written after it"
            )
    for run in runs:
        _require_in_order(archive, history, run)
    _require_arrivals_pinned(archive, runs)
    return history


def add_run(
    archive: Archive,
    plan: str,
    *,
    cells: list[str],
    shard: str | None,
    stamps: Mapping[str, Token],
    libraries: dict[str, str],
    arrived: dict[str, dict[str, str]],
) -> str:
    """Chain a record to the last. Shards that start together take turns, since a name can be sealed only once."""
    while True:
        history = read_history(archive)
        record = RunRecord(
            number=len(history.runs) + 1,
            previous=history.runs[-1].sha256 if history.runs else None,
            started_at=now(),
            plan=plan,
            lock_sha256=history.lock.lock_sha256 if history.lock else None,
            deviations=history.deviations,
            stamps=dict(stamps),
            shard=shard,
            cells=cells,
            libraries=libraries,
            arrived=arrived,
        )
        if archive.seal(run_name(record.number), record_bytes(record)):
            return sha256_bytes(record_bytes(record))


def _runs(archive: Archive) -> list[RecordedRun]:
    runs: list[RecordedRun] = []
    for number in range(1, archive.last_number(RUNS) + 1):
        name = run_name(number)
        record = archive.read_record(name, RunRecord)
        if (record.number, record.previous) != (number, runs[-1].sha256 if runs else None):
            before = f", which is {runs[-1].file}" if runs else ""
            raise CheckFailed(
                f"{archive.folder / name} does not follow the run before it{before}: one was changed or removed"
            )
        plan = archive.plan(record.plan)
        if not plan.cells.keys() >= set(record.cells):
            raise CheckFailed(f"{archive.folder / name} names a cell that {plan_name(record.plan)} lacks")
        runs.append(RecordedRun(sha256_bytes(archive.read(name)), record, plan))
    return runs


def _lock(archive: Archive, runs: Sequence[RecordedRun]) -> Lock | None:
    if not archive.has(LOCK) and not any(run.record.lock_sha256 for run in runs):
        return None
    archive.read(LOCK_FILE)
    try:
        lock = read_lock(archive.folder / LOCK_FILE)
    except BadInput as error:
        raise CheckFailed(str(error)) from error
    if "pins.json" not in lock.pins:
        raise CheckFailed(f"{lock.path} does not pin {PINS}: it is not a lock that `lmtrial lock` made")
    return lock


def _fixed(archive: Archive, lock: Lock) -> list[FixedPlan]:
    stage = archive.read_record(PINS, Stage)
    fixed = [FixedPlan(LOCK_FILE, lock.lock_sha256, 0, stage, archive.plan(stage.plan))]
    if fixed[0].plan.text.encode() != archive.read(LOCKED_TRIAL):
        raise CheckFailed(f"{lock.document} is not the trial that was locked, which {plan_name(stage.plan)} holds")
    for deviation in lock.deviations:
        if amended := _stage_of(deviation, archive):
            fixed.append(
                FixedPlan(
                    f"{LOCK}/{deviation.name}", deviation.sha256, deviation.number, amended, archive.plan(amended.plan)
                )
            )
    return fixed


def _stage_of(deviation: Deviation, archive: Archive) -> Stage | None:
    """The stage that ends an amendment. A note that was added with `custody deviate` has none."""
    block = _STAGE_BLOCK.search(deviation.text)
    try:
        return from_stored(msgspec.json.decode(block[1]), Stage) if block else None
    except msgspec.DecodeError as error:
        raise CheckFailed(f"{archive.folder / LOCK / deviation.name} ends in a damaged record: {error}") from error


def _require_arrivals_pinned(archive: Archive, runs: Sequence[RecordedRun]) -> None:
    """Each run that read answers which its plan awaited pins them, and all such runs pin the same."""
    first: dict[str, dict[str, str]] = {}
    for run in runs:
        for pin in (run.plan.cells[name].answers for name in run.record.cells):
            if pin and not pin.files:
                files = run.record.arrived.get(pin.pattern)
                if not files or first.setdefault(pin.pattern, files) != files:
                    raise CheckFailed(f"{archive.folder / run.file} does not pin the first {pin.pattern} to arrive")


def _require_in_order(archive: Archive, history: History, run: RecordedRun) -> None:
    """A run names the lock, the amendments and the plan that stood when it began, and they, the runs before them."""
    record, path = run.record, archive.folder / run.file
    stood = [fixed for fixed in history.fixed if fixed.stage.runs_before < record.number]
    if record.lock_sha256 != (stood[0].sha256 if stood else None):
        raise CheckFailed(
            f"{path} began under another lock than {LOCK_FILE}: the lock, or what it pins, was made again"
        )
    for number, digest in enumerate(record.deviations, 1):
        if history.deviations[number - 1 : number] != [digest]:
            raise CheckFailed(
                f"{archive.folder / LOCK}/DEVIATION_{number}.md is missing or changed: {run.file} began under it"
            )
    if stood != [fixed for fixed in history.fixed if record.lock_sha256 and fixed.deviations <= len(record.deviations)]:
        raise CheckFailed(f"{path} and the amendments in {LOCK}/ disagree on which came first")
    if stood and record.plan != stood[-1].stage.plan:
        raise CheckFailed(f"{path} ran another plan than {stood[-1].file} fixes")

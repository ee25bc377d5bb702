"""The stored formats. Each is an allow-list: no field of any of them can hold an item's text."""

from collections.abc import Sequence
from typing import Any, Literal, TypeVar

import msgspec

from crosswalk.formats.batch_v1 import Digest, Name, Record
from crosswalk.formats.items_v1 import MAX_DROPPED_PERCENT, Drop, Item
from custody import CheckFailed, strict_json
from custody.kit import MIB, StrPath, file_json, read_regular
from custody.kit.code import CodeRecord
from custody.kit.result import LockRecord, Standing
from nullrunner.kit import Outcome

MAX_RECORD_BYTES = 256 * MIB
NOT_RUN = "NOT_RUN"
NOT_APPLICABLE = "NOT_APPLICABLE"

Pin = Literal["batch", "hub", "second-hand", "none"]
Verdict = Literal["DISQUALIFIED", "PASS", "NOT_SCORABLE"]
Status = Literal["DISQUALIFIED", "PASS", "NOT_SCORABLE", "INVALID", "CONTROL_FAILED", "NOT_RUN", "NOT_APPLICABLE"]
BuildSchema = Literal["crosswalk_build_v1", "crosswalk_build_v2"]
ArmName = Literal["pooled", "paired", "grouped"]
T = TypeVar("T")


class InputRecord(Record, frozen=True):
    """`pin` says whose hash the file was held to."""

    name: str
    size: int
    sha256: Digest
    pin: Pin


class Balance(Record, frozen=True):
    """Label 0 is a keyed option, or an answer node."""

    label_0: int
    label_1: int
    majority_rate: float

    @property
    def items(self) -> int:
        return self.label_0 + self.label_1


class BuildRecord(Record, frozen=True):
    """`NAME_build.json`, of either version. After a parser failure there are no `files` and no `balance`."""

    schema: BuildSchema
    benchmark: Name
    builder: Literal["hle", "graphwalks", "mc"]
    standing: Standing
    generated: bool
    batch_sha256: Digest | None
    lock_sha256: Digest | None
    deviations: list[Digest]
    code_sha256: Digest
    inputs: list[InputRecord]
    parser: dict[str, Any]
    seed: int | None
    eligible: int
    kept: int
    parser_failure: bool
    dropped_by_reason: dict[str, int]
    dropped: list[Drop]
    counts: dict[str, int]
    tallies: dict[str, dict[str, int]]
    balance: Balance | None
    files: dict[str, Digest]
    notes: list[str]

    @property
    def items_name(self) -> str:
        return f"{self.benchmark}_items.jsonl"

    @property
    def pairs_name(self) -> str:
        return f"{self.benchmark}_pairs.jsonl"

    @property
    def name(self) -> str:
        return f"{self.benchmark}_build.json"

    @property
    def max_dropped(self) -> int:
        return int(self.parser.get("max_dropped", MAX_DROPPED_PERCENT))

    @property
    def too_many_dropped(self) -> bool:
        """In whole numbers, so that exactly 10% passes; or nothing is left."""
        return 100 * len(self.dropped) > self.max_dropped * self.eligible or len(self.dropped) == self.eligible

    @property
    def failure(self) -> str:
        limit = f"more than {self.max_dropped}%" if self.kept else "which leaves none"
        return f"{len(self.dropped):,} of {self.eligible:,} rows were dropped, {limit}"


class FirstTest(Record, frozen=True):
    """`TESTED_NAME.json`, sealed beside the lock just before a benchmark's first test."""

    schema: Literal["crosswalk_first_test_v1"]
    benchmark: Name
    tested_at: str
    lock_sha256: Digest
    deviations: list[Digest]
    parser: dict[str, Any]
    inputs: list[Digest]
    items_sha256: Digest


class FrozenCode(Record, frozen=True):
    """`FROZEN_CODE.json`, beside the lock: the digest of the code. A run with other code needs a deviation."""

    schema: Literal["crosswalk_code_v1"]
    code_sha256: Digest
    frozen_at: str


class WorstCell(Record, frozen=True):
    probe: str | None
    stratum: str | None
    astar: float | None
    adj_p: float


class ArmStep(Record, frozen=True):
    """One test, as the numbers that O2 lets us publish. `command` is the pinned tool's, if that ran."""

    name: Name
    items_sha256: Digest
    report_sha256: Digest
    command: list[str] | None
    verdict: Verdict
    borderline: bool
    worst_cell: WorstCell | None
    n: int | None
    family_size: int | None
    n_perm: int | None


class ArmRecord(Record, frozen=True):
    """One folder of nullrunner's, which `evidence_sha256` stands for. The primary run is the step named `primary`.

    `tool_sha256` is null where nullrunner's own engine ran, and `outcome` for the paired test, which has no controls.
    """

    tool_sha256: Digest | None
    evidence_sha256: Digest
    outcome: Outcome | None
    steps: list[ArmStep]

    @property
    def primary(self) -> ArmStep:
        return next(step for step in self.steps if step.name == "primary")


class BenchmarkResult(Record, frozen=True):
    """`NAME_result.json`: one benchmark's outcome. Only the `pooled` arm gives it; the others are exploratory.

    `notes` are the build's, the benchmark's disclosure and caveat among them.
    """

    schema: Literal["crosswalk_result_v1"]
    benchmark: Name
    status: Status
    reason: str | None = None
    detail: str | None = None
    standing: Standing | None = None
    build_sha256: Digest | None = None
    arms: dict[ArmName, ArmRecord] = msgspec.field(default_factory=dict)
    notes: list[str] = msgspec.field(default_factory=list)


class RunRecord(Record, frozen=True):
    """`public/run.json`. `standing` is the weakest of the tested benchmarks'. Only the pinned tool has a self-test."""

    schema: Literal["crosswalk_run_v1"]
    standing: Standing
    finished_at: str
    command: list[str]
    batch_sha256: Digest
    lock: LockRecord | None
    gates: list[Name]
    code: CodeRecord
    libraries: dict[str, str]
    selftest_sha256: Digest | None
    results: list[BenchmarkResult]


class FolderRecord(Record, frozen=True):
    """`internal/folder.json`: the batch and the lock that a run's folder belongs to."""

    schema: Literal["crosswalk_folder_v1"]
    batch_sha256: Digest
    lock_sha256: Digest | None


def balance_of(items: Sequence[Item]) -> Balance:
    unkeyed = sum(item.label for item in items)
    return Balance(len(items) - unkeyed, unkeyed, round(max(unkeyed, len(items) - unkeyed) / len(items), 4))


def plain(record: object) -> Any:
    """As JSON would give it back: lists for tuples, and text for dates."""
    return msgspec.json.decode(msgspec.json.encode(record))


def record_bytes(record: object) -> bytes:
    return file_json(plain(record))


def read_record(path: StrPath, kind: type[T]) -> T:
    value = strict_json(read_regular(path, limit=MAX_RECORD_BYTES), source=str(path))
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise CheckFailed(f"{path} is not a record that this version reads: {error}") from error

"""The stored formats. Each is an allow-list: no field of any of them can hold an item's text."""

from typing import Any, Literal, TypeVar

import msgspec

from crosswalk.batch import Digest, Name, Record
from crosswalk.items import Drop
from custody import CheckFailed, strict_json
from custody.pins import MIB, StrPath, read_regular
from custody.result import CodeRecord, LockRecord, Standing
from custody.strictjson import file_json
from nullrunner.outcome import Outcome

MAX_RECORD_BYTES = 256 * MIB
NOT_RUN = "NOT_RUN"
NOT_APPLICABLE = "NOT_APPLICABLE"

Pin = Literal["batch", "hub", "second-hand", "none"]
Verdict = Literal["DISQUALIFIED", "PASS", "NOT_SCORABLE"]
Status = Literal["DISQUALIFIED", "PASS", "NOT_SCORABLE", "INVALID", "CONTROL_FAILED", "NOT_RUN", "NOT_APPLICABLE"]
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


class BuildRecord(Record, frozen=True):
    """`NAME_build.json`. After a parser failure there are no `files` and no `balance`."""

    schema: Literal["crosswalk_build_v1"]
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


class WorstCell(Record, frozen=True):
    probe: str
    stratum: str
    astar: float
    adj_p: float


class Step(Record, frozen=True):
    """One test, as the numbers that O2 lets us publish. `command` is the pinned tool's, if that ran."""

    name: str
    items_sha256: Digest
    report_sha256: Digest
    command: list[str] | None
    verdict: Verdict
    borderline: bool
    worst_cell: WorstCell | None
    n: int
    family_size: int
    n_perm: int


class Controlled(Record, frozen=True):
    """The planted-cue runs, the shuffled control and the primary run, in that order, and what they come to."""

    outcome: Outcome
    steps: list[Step]


class Engine(Record, frozen=True):
    """`tool_sha256` is null where nullrunner's own engine gave the verdict."""

    tool_sha256: Digest | None
    contract_tool: bool


class Result(Record, frozen=True):
    """`NAME_result.json`: one benchmark's outcome. `paired` and `grouped` are exploratory, and never place a dot."""

    schema: Literal["crosswalk_result_v1"]
    benchmark: Name
    status: Status
    reason: str | None = None
    detail: str | None = None
    standing: Standing | None = None
    build_sha256: Digest | None = None
    engine: Engine | None = None
    test: Controlled | None = None
    paired: Step | None = None
    grouped: Controlled | None = None


class RunRecord(Record, frozen=True):
    """`public/run.json`. `selftest_sha256` is that of the self-test's output, and null without the pinned tool."""

    schema: Literal["crosswalk_run_v1"]
    standing: Standing
    finished_at: str
    command: list[str]
    batch_sha256: Digest
    lock: LockRecord | None
    gates: list[str]
    code: CodeRecord
    libraries: dict[str, str]
    selftest_sha256: Digest | None
    results: list[Result]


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

"""The files that are put together from a report's own fields, which an outside tool may have written."""

from typing import Annotated, Any, Literal, Required, TypedDict

from msgspec import Meta

from custody.kit.code import CodeRecord
from custody.kit.result import LockRecord, Standing
from nullrunner.formats.outcome_v1 import Outcome
from nullrunner.formats.plan_v1 import PartOf, SourceFile, StudyRecord
from nullrunner.formats.settings_v1 import AuditSettings, EngineRecord, Test

Count = Annotated[int, Meta(ge=0)]
Share = Annotated[float, Meta(ge=0, le=1)]
Verdict = Literal["DISQUALIFIED", "PASS", "NOT_SCORABLE"]


class ReportCell(TypedDict, total=False):
    """`null` is the probe. A paired test has n_pairs and astar_pair. With NOT_SCORABLE all are null."""

    null: str | None
    stratum: str | None
    n: int | None
    n_pairs: int | None
    astar: Share | None
    astar_pair: Share | None
    threshold: Share | None
    raw_p: Share | None
    adj_p: Share | None
    underpowered: bool | None
    separates: bool | None


class ProbeCells(TypedDict, total=False):
    per_stratum: dict[str, ReportCell | None]


class RuleScore(TypedDict):
    rule: str
    accuracy: Share
    chance: Share
    raw_p: Share
    adj_p: Share
    separates: bool


class RuleFamily(TypedDict):
    """The choice rules: a family of its own, which does not change the verdict."""

    n_groups: Count
    chance: Share
    n_perm: Count
    separates: bool
    best: RuleScore
    rules: list[RuleScore]


class CueFeature(TypedDict):
    feature: str
    log_odds: float
    count_0: Count
    count_1: Count


class CueTable(TypedDict, total=False):
    """In-sample: the strings of a fitted probe, or the class medians of a fixed one."""

    null: Required[str]
    stratum: Required[str]
    n_real: Required[Count]
    n_fake: Required[Count]
    towards_0: list[CueFeature]
    towards_1: list[CueFeature]
    median_0: float
    median_1: float


class CueExplanation(TypedDict):
    """explain.json: what the worst cell, and each that separates, sees. It holds item text."""

    schema: Literal["nullrunner_explain_v1"]
    cells: list[CueTable]


class KeysRead(TypedDict):
    """The columns that were read, and the value that is each label."""

    text: str | None
    label: str | None
    explode: str | None
    stratum: str | None
    group: str | None
    label_0: str
    label_1: str


class ItemCounts(TypedDict):
    n: Count
    n_fake: Count
    n_real: Count
    n_groups: int | None
    skipped: Count
    sha256: str


class _ReportSummary(TypedDict):
    verdict: Verdict
    borderline: bool | None
    n: int | None
    family_size: int | None
    n_perm: int | None
    worst_cell: ReportCell


class PrimarySummary(_ReportSummary):
    """Null unless both controls hold."""

    choice_rules: RuleFamily | None


class StepSummary(_ReportSummary):
    name: str
    seed: int | None
    items_sha256: str
    report_sha256: str
    command: list[str] | None
    exit_code: int | None


class _AnyResult(TypedDict):
    standing: Standing
    test: Test
    engine: EngineRecord
    keys: KeysRead
    notes: list[str]


class CueRunResult(_AnyResult):
    """result.json of `nullrunner run`: the controls, and the outcome that follows from them. It holds no item text."""

    schema: Literal["nullrunner_run_v1"]
    source: SourceFile
    options: AuditSettings
    study: StudyRecord | None
    lock: LockRecord | None
    part_of: PartOf
    code: CodeRecord
    libraries: dict[str, str]
    items: ItemCounts
    planted_fraction: Annotated[float, Meta(extra_json_schema={"enum": [0.3, 0.6]})]
    outcome: Outcome
    wording: str
    primary: PrimarySummary | None
    steps: list[StepSummary]


class CueTestResult(_AnyResult, total=False):
    """The result of `nullrunner test`. `battery_sha256` is of the user's file; `items_sha256`, of the items."""

    schema: Required[Literal["nullrunner_test_v1"]]
    verdict: Required[Verdict]
    battery_sha256: Required[str]
    items_sha256: Required[str]
    n_skipped: Required[Count]
    power_caveat: Required[bool]
    explain: Required[list[CueTable] | None]
    tool: str
    version: str
    tool_sha256: str
    borderline: bool
    n: Count
    n_fake: Count
    n_real: Count
    n_groups: Count
    n_pairs: Count
    n_dropped_groups: Count
    family_size: Count
    n_perm: Count
    n_perm_requested: Count
    alpha: Share
    n_separating_cells: Count
    label_rate_by_stratum: dict[str, Any]
    worst_cell: ReportCell | None
    nulls: dict[str, ProbeCells] | None
    choice_rules: RuleFamily | None

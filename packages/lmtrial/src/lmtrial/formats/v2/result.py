"""The second version of `results/N.json`. It holds codes, and no prose."""

from typing import Literal

from msgspec import field

from lmtrial.formats.v1.records import Digest, Record, SourceKind, Token, Variant
from lmtrial.formats.v1.result import Change, Commonest, ControlledFigure, Metric, Pairs, Status, Test, Verdict

Scope = Literal["same_kind", "these_questions"]
Lack = Literal["right_or_wrong", "answers", "tokens", "equal_sizes", "distinct_seeds", "labels", "verdicts"]


class Scale(Record, frozen=True, kw_only=True):
    """The values that a score can take. A `binary` score is 0 or 1, and a bound of None is no bound."""

    low: float | None
    high: float | None
    binary: bool = False
    unit: str = "score"
    lower_is_better: bool = False


RIGHT_OR_WRONG = Scale(low=0.0, high=1.0, binary=True, unit="accuracy")


class Figure(Record, frozen=True, kw_only=True):
    """A mean score, with its interval at level 1 − alpha. Scores that are right or wrong have `right` and `accuracy`.

    There is no interval for the picker, nor for one question or too few clusters. `se` is the plain standard error.
    """

    n: int
    score: float
    right: int | None
    accuracy: float | None
    low: float | None
    high: float | None
    chance: float | None
    se: float | None = None


class Labelled(Record, frozen=True, kw_only=True):
    """A judged cell's score as people's labels correct it, and how the judge's verdicts compare with those labels.

    It has no `score` until the labels are sealed.
    """

    questions: int
    responses: int
    score: float | None = None
    low: float | None = None
    high: float | None = None
    agree: int = 0
    judge_higher: int = 0
    judge_lower: int = 0


class CellResult(Figure, frozen=True, kw_only=True):
    """`n` counts every rotation, repeat and member. `counts` holds ties, or outcomes and finishes.

    `model` or `task` may name a group. `spread` is the standard deviation between the scores of its replicates.
    """

    model: str
    task: str
    variant: Variant
    source: SourceKind | Literal["surface"]
    scale: Scale = RIGHT_OR_WRONG
    questions: int = 0
    spread: float | None = None
    measures: dict[str, Figure] = field(default_factory=dict)
    perplexities: dict[str, float] = field(default_factory=dict)
    metric: Metric | None = None
    metrics: dict[Metric, Figure] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    commonest: Commonest | None = None
    by_category: dict[str, Figure] = field(default_factory=dict)
    surface_controlled: ControlledFigure | None = None
    rotations: list[Figure] = field(default_factory=list)
    right_in_all: Figure | None = None
    p: float | None = None
    about: dict[str, list[str]] = field(default_factory=dict)
    labelled: Labelled | None = None


class MemberFigure(Record, frozen=True, kw_only=True):
    """A claim with `every`, on one member alone and at the claim's own level."""

    n: int
    estimate: float
    low: float | None
    high: float | None
    p: float
    verdict: Verdict


class JudgedBy(Record, frozen=True, kw_only=True):
    """The judges that a claim rests on. If labels `corrected` it, the figures here are the judges' own."""

    sources: list[SourceKind]
    corrected: bool
    estimate: float | None = None
    low: float | None = None
    high: float | None = None


class Decided(Record, frozen=True, kw_only=True):
    """One version of a claim. Its interval is at level 1 − alpha/m. One that was withdrawn unrun has no figures."""

    of: str
    over: str | float
    test: Test
    margin: float
    measure: str
    alpha: float
    m: int
    sources: list[SourceKind]
    n: int | None = None
    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None
    verdict: Verdict | None = None
    pairs: Pairs | None = None
    scale: Scale = RIGHT_OR_WRONG  # of the measure
    interval: str | None = None  # the id of its rule
    scope: Scope = "same_kind"
    independent_sets: int = 1  # of questions
    drawn: Literal["models", "prompts"] | None = None  # the kind of its replicates
    replicates: list[int] = field(default_factory=list)  # the size of each independent set of them
    given: bool = False  # whether some scores are another tool's, and were not marked again
    every: bool = False
    group: str | None = None  # that `every` is about; the figures are then those of its `weakest` member
    weakest: str | None = None
    members: dict[str, MemberFigure] = field(default_factory=dict)
    lacks: Lack | None = None  # why it has no verdict though its cells are finished
    lacking_cell: str | None = None
    judged: JudgedBy | None = None


class EarlierVerdict(Decided, frozen=True, kw_only=True):
    """A claim as it was, under its `name` of then. `run` is the first that it stood in. A pilot's was not `locked`."""

    name: str
    run: int
    locked: bool


class ClaimResult(Decided, frozen=True, kw_only=True):
    """`seen_in` numbers the runs that gave these weights some of these questions before this version was locked.

    `earlier_runs` are all the runs of these weights before then, whatever they asked. `earlier` holds the verdicts of
    the claim's other versions, oldest first; for one that was withdrawn, of all its versions.
    """

    status: Status
    seen_in: list[int]
    first: Decided | None
    earlier: list[EarlierVerdict] = field(default_factory=list)
    earlier_runs: list[int] = field(default_factory=list)
    replaced_answers: bool = False  # whether its imported answers took the place of others that a lock had pinned


class Event(Record, frozen=True, kw_only=True):
    """A `note` is a deviation that changes no plan. `text` is the author's, and `at` is by their own clock."""

    kind: Literal["lock", "amendment", "note", "run", "labels"]
    file: str
    at: str | None
    sha256: Digest
    text: str = ""
    changes: list[Change] = field(default_factory=list)
    cells: list[str] = field(default_factory=list)
    stamp: Token | None = None


class EarlierCell(Record, frozen=True):
    """A cell that some run worked on, and that the last plan no longer has. It has a `score` if it was finished."""

    name: str
    run: int
    n: int
    right: int | None
    score: float | None = None
    scale: Scale = RIGHT_OR_WRONG


class TrialResult(Record, frozen=True, kw_only=True):
    schema: Literal["trial_result_v2"]
    title: str
    standing: Literal["locked", "exploratory"]
    alpha: float
    tolerance: float
    plan: Digest
    lock_sha256: Digest | None
    cells: dict[str, CellResult]
    claims: dict[str, ClaimResult]
    earlier_cells: list[EarlierCell]
    events: list[Event]

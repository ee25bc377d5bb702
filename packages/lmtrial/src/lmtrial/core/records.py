"""What a trial's folder records before any answer: its plans, its lock, and its runs."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

Digest = Annotated[str, Meta(pattern="^[0-9a-f]{64}$")]
SourceKind = Literal["local", "served", "imported"]
# How the names of a task's files become categories. Under the first rule a shard's name was one, and splits could mix.
Naming = Literal["file_names@1", "file_names@2"]
TODAYS_NAMING: Naming = "file_names@2"
Variant = Literal["plain", "choices_only", "rotated"]


class Record(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class ModelPin(Record, frozen=True, kw_only=True):
    """`weights` tells two models apart, whatever they are called. `settings` is all else that can move an answer."""

    kind: SourceKind
    label: str
    revision: str | None
    weights: Digest
    files: dict[str, Digest]
    settings: dict[str, Any]


class Dropped(Record, frozen=True):
    id: str
    reason: str
    place: str


class SurfacePin(Record, frozen=True, kw_only=True):
    """The picker on the task's whole file. `picks` are those of the scored questions, with spaces between."""

    inputs_sha256: Digest
    positions: bool
    rules: list[str]
    n: int
    accuracy: float
    chance: float
    p: float
    picks: str


class RulePin(Record, frozen=True, kw_only=True):
    """How a task is marked: the rule's permanent id, the author's files that it reads, and all else that it needs."""

    id: str
    files: dict[str, Digest] = msgspec.field(default_factory=dict)
    settings: dict[str, Any] = msgspec.field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.id.partition("@")[0]


class TaskPin(Record, frozen=True, kw_only=True):
    """Files are named as the trial names them. `questions` is the digest of the table in `questions/`."""

    kind: str
    rule: RulePin
    revision: str | None
    files: dict[str, Digest]
    shots_files: dict[str, Digest]
    other_files: dict[str, Digest]
    reading: list[str]
    rows: int
    dropped: list[Dropped]
    held_back: int  # rows that are shots of some task, or repeat one
    shuffled: bool
    n: int
    questions: Digest
    targets_sha256: Digest
    json_schema: dict[str, Any] | None
    order_dependent: list[str]  # ids of questions with an option such as "both A and B"
    surface: SurfacePin | None
    naming: Naming = "file_names@1"
    repeated: int = 0  # questions that repeat an earlier one, and share its cluster
    bare_questions: Digest | None = None  # as `questions`, but with no `known_by`, and with repeats not clustered

    @property
    def identity(self) -> str:
        """The same for the same questions under any rule of standing."""
        return self.bare_questions or self.questions


class AnswersPin(Record, frozen=True):
    """Where imported answers lie. With no `files` they were yet to come, and the first run to read them pins them."""

    pattern: str
    files: dict[str, Digest]


class CellPin(Record, frozen=True, kw_only=True):
    """`digest` covers the model, the prompts and the settings, and names the folder of the cell's parts.

    `scores` names the folder of its stored scores, if the folder's other files cannot give them again. `reread` is the
    digest of its imported rows, if an earlier version had sealed other rows from the same files.
    """

    model: str
    task: str
    variant: Variant
    digest: Digest
    prompts_sha256: Digest
    rows: Annotated[int, Meta(ge=1)]
    part_size: Annotated[int, Meta(ge=1)]
    answers: AnswersPin | None = None
    repeats: Annotated[int, Meta(ge=1)] = 1
    scores: Digest | None = None
    reread: Digest | None = None

    @property
    def parts(self) -> list[slice]:
        return [slice(start, min(start + self.part_size, self.rows)) for start in range(0, self.rows, self.part_size)]


class Rules(Record, frozen=True, kw_only=True):
    """The permanent ids of the rules that decide intervals and statuses. A corrected rule gets a new id."""

    accuracy: Literal["wilson@1"]
    paired: Literal["tango@1"]
    controlled: Literal["mover@1", "mover@2"]
    clustered: Literal["design_effect@1", "general@1"]
    general: Literal["general@1"] | None = None  # for all but one or two cells of right and wrong answers
    standing: Literal["standing@1", "standing@2"]  # the second also knows a question and its repeats by their words


TODAYS_RULES = Rules(
    accuracy="wilson@1",
    paired="tango@1",
    controlled="mover@2",
    clustered="general@1",
    general="general@1",
    standing="standing@2",
)


class TrialPlan(Record, frozen=True, kw_only=True):
    """`plans/DIGEST.json`: one version of `trial.toml`, with pins of all that it names."""

    text: str
    code_sha256: Digest
    rules: Rules
    models: dict[str, ModelPin]
    tasks: dict[str, TaskPin]
    cells: dict[str, CellPin]
    subsets: dict[str, list[str]] = msgspec.field(default_factory=dict)  # the ids of the questions of each
    picker_code_sha256: Digest | None = None  # of the surface picker, which the first version had in `code_sha256`
    judges: dict[str, ModelPin] = msgspec.field(default_factory=dict)
    relabelled: dict[str, dict[str, str]] = msgspec.field(default_factory=dict)  # by task: labels that replace others

    @property
    def models_and_judges(self) -> dict[str, ModelPin]:
        return {**self.models, **self.judges}


class Labels(Record, frozen=True, kw_only=True):
    """`labels/N.json`: the verdict that people gave each response, by its key on the sheet."""

    written_at: str
    runs_before: int
    labels: dict[str, str]


class Stage(Record, frozen=True, kw_only=True):
    """`lock/pins.json`, and the end of each amendment: a plan, and the runs that had begun before it was fixed."""

    plan: Digest
    written_at: str
    runs_before: int
    last_run: Digest | None
    note: str  # what was seen before the lock, or why it was amended


class Token(Record, frozen=True):
    """An authority's time stamp over a file of the folder. Without the `stamp` extra only its hash is known."""

    sha256: Digest
    time: str | None
    authority: str | None


class RunRecord(Record, frozen=True, kw_only=True):
    """`runs/N.json`, sealed before any weights load. `cells` are those that the run set out to work on.

    `arrived` pins the imported answers that it reads and that its plan still awaited, by their pattern.
    """

    number: int
    previous: Digest | None
    started_at: str
    plan: Digest
    lock_sha256: Digest | None
    deviations: list[Digest]
    stamps: dict[str, Token]
    shard: str | None
    cells: list[str]
    libraries: dict[str, str]
    arrived: dict[str, dict[str, Digest]] = msgspec.field(default_factory=dict)

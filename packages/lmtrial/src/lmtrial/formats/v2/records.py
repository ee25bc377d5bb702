"""The second version of a trial's plans, and people's labels."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from lmtrial.formats.v1.records import AnswersPin, Digest, Dropped, ModelPin, Record, SurfacePin, Variant

Naming = Literal["file_names@1", "file_names@2"]


class RulePin(Record, frozen=True, kw_only=True):
    """How a task is marked: the rule's permanent id, the author's files that it reads, and all else that it needs."""

    id: str
    files: dict[str, Digest] = msgspec.field(default_factory=dict)
    settings: dict[str, Any] = msgspec.field(default_factory=dict)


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


class Rules(Record, frozen=True, kw_only=True):
    """The permanent ids of the rules that decide intervals and statuses. A corrected rule gets a new id."""

    accuracy: Literal["wilson@1"]
    paired: Literal["tango@1"]
    controlled: Literal["mover@1", "mover@2"]
    clustered: Literal["design_effect@1", "general@1"]
    general: Literal["general@1"] | None = None  # for all but one or two cells of right and wrong answers
    standing: Literal["standing@1", "standing@2"]  # the second also knows a question and its repeats by their words


class TrialPlan(Record, frozen=True, kw_only=True):
    """`plans/DIGEST.json`: one version of `trial.toml`, with pins of all that it names."""

    schema: Literal["trial_plan_v2"]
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


class Labels(Record, frozen=True, kw_only=True):
    """`labels/N.json`: the verdict that people gave each response, by its key on the sheet."""

    schema: Literal["trial_labels_v2"]
    written_at: str
    runs_before: int
    labels: dict[str, str]

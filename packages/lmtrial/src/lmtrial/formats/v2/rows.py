"""The second version of the rows of a trial's parquet files, and of their headers."""

from typing import Literal

import msgspec

from lmtrial.formats.v1.records import Digest, Record
from lmtrial.formats.v1.rows import Length, LogLikelihood

Outcome = Literal["right", "wrong", "scored", "unparsed", "cut_off", "timed_out", "no_verdict", "hidden"]
Finish = Literal["stop", "eos", "cap", "in_thinking", "refused", "filtered", "unknown"]


class Mark(msgspec.Struct, frozen=True, gc=False):
    """What a scorer says of one row.

    `answer` is what it read there: a text in a plain form, or the index of an option in the task's own order.
    `size` is the row's weight, for a score that is a ratio of sums. `remark` may say why the row got its score.
    """

    score: float
    outcome: Outcome
    answer: int | str | None = None
    size: float = 1.0
    remark: str | None = None


class Question(msgspec.Struct, frozen=True, gc=False):
    """`fingerprints` are short hashes by which it is known again. The first is that of its whole row."""

    id: str
    category: str | None
    cluster: int | None
    fingerprints: list[str]
    option_count: int | None
    key: int | None
    text: str | None
    options: list[str] | None
    target: str | None
    targets: list[str] | None = None  # all the right answers, of which `target` is the first
    bytes: Length | None = None  # the sizes of a text task's document
    words: Length | None = None
    known_by: list[str] | None = None  # fingerprints of its words, which outlast an edit of its file or its prompt


class PromptRow(msgspec.Struct, frozen=True, gc=False):
    """What a model is asked for one question. It has one of `seeds` for each repeat, which is None if greedy.

    `opening` numbers what comes before its own text. Only the first row with that number holds it: the `preamble`,
    and the `shots`, each a prompt and its answer. A task of lm-eval's has them in `request`, with all else that only
    such a task has, as JSON.
    """

    id: str
    system: str
    opening: int
    preamble: str | None
    shots: list[list[str]]
    text: str
    choices: list[str]
    contexts: list[str]
    history: list[list[str]]
    seeds: list[int | None]
    request: str | None


class TargetRow(msgspec.Struct, frozen=True, gc=False):
    """The likelihood of a question's target, and whether each of its tokens was the model's first choice."""

    id: str
    log_likelihood: LogLikelihood
    tokens: Length | None
    is_likeliest: bool


class TextRow(msgspec.Struct, frozen=True, gc=False):
    """The likelihood of a whole document. Another tool may not count tokens."""

    id: str
    log_likelihood: LogLikelihood
    tokens: Length | None


class ResponseRow(msgspec.Struct, frozen=True, gc=False):
    """A private task stores no `response`, which lies under `private/`.

    `reason` is the finish in the words of the server or the tool that made the response. Only a private cell that has
    no stored scores has an `outcome` in its rows.
    """

    id: str
    response: str | None
    finish: Finish
    outcome: Outcome | None = None
    reason: str | None = None
    rotation: int = 0
    repeat: int = 0
    tokens: int | None = None  # that were generated, thinking included
    prompt_tokens: int | None = None  # as a server counted them
    thinking: str | None = None  # what the model wrote before its response, which no rule reads


class GivenRow(msgspec.Struct, frozen=True, gc=False):
    """A score that another tool gave."""

    id: str
    score: float
    repeat: int = 0


class PartHeader(Record, frozen=True, kw_only=True):
    """In a part's metadata. `about` is what the source says of itself, such as its device.

    In half precision a response moves with its neighbours. `together` then lists the parts that shared one batch.
    """

    schema: Literal["trial_part_v2"]
    cell: Digest
    index: int
    run: Digest
    about: dict[str, str]
    private_sha256: Digest | None
    together: tuple[int, ...] = ()


class QuestionsHeader(Record, frozen=True):
    """In the metadata of a table of questions."""

    schema: Literal["trial_questions_v2"]


class PromptsHeader(Record, frozen=True):
    """In the metadata of a table of prompts."""

    schema: Literal["trial_prompts_v2"]


class ScoresHeader(Record, frozen=True, kw_only=True):
    """In the metadata of the stored scores of one part. `part_sha256` is the hash of the part that was marked.

    `about` is what a judge said of itself.
    """

    schema: Literal["trial_scores_v2"]
    scores: Digest
    index: int
    part_sha256: Digest
    about: dict[str, str] = msgspec.field(default_factory=dict)

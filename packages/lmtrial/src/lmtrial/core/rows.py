"""The rows of a trial's tables: the questions of a task, and the answers in one part of a cell."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec

from lmtrial.core.names import RowKey
from lmtrial.core.records import Digest, Record
from lmtrial.core.scores import Outcome

# A response that ended `in_thinking` has no answer, whatever ended it.
Finish = Literal["stop", "eos", "cap", "in_thinking", "refused", "filtered", "unknown"]
LogLikelihood = Annotated[float, msgspec.Meta(ge=-1e39, le=0)]
Length = Annotated[int, msgspec.Meta(ge=1)]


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

    @property
    def all_targets(self) -> list[str]:
        return self.targets or [self.target or ""]

    def without_text(self) -> "Question":
        """As a private task stores it."""
        return msgspec.structs.replace(self, text=None, options=None, target=None, targets=None)


@dataclass(frozen=True, slots=True)
class Case:
    """A question as a scorer sees it. Only a scorer whose scores are stored is given the `row` of the task's file."""

    question: Question
    row: Mapping[str, Any] | None = None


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


class ChoiceRow(msgspec.Struct, frozen=True, gc=False):
    """Options stand as they were shown: moved `rotation` places to the front. Another tool may not count tokens."""

    id: str
    rotation: int
    log_likelihoods: list[LogLikelihood]
    characters: list[Length]
    tokens: list[Length] | None

    @property
    def key(self) -> RowKey:
        return RowKey(self.id, self.rotation)


class TargetRow(msgspec.Struct, frozen=True, gc=False):
    """The likelihood of a question's target, and whether each of its tokens was the model's first choice."""

    id: str
    log_likelihood: LogLikelihood
    tokens: Length | None
    is_likeliest: bool

    @property
    def key(self) -> RowKey:
        return RowKey(self.id)


class TextRow(msgspec.Struct, frozen=True, gc=False):
    """The likelihood of a whole document. Another tool may not count tokens."""

    id: str
    log_likelihood: LogLikelihood
    tokens: Length | None

    @property
    def key(self) -> RowKey:
        return RowKey(self.id)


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

    @classmethod
    def of(cls, key: RowKey, response: str, finish: Finish, reason: str | None = None) -> "ResponseRow":
        return cls(key.question, response, finish, reason=reason, rotation=key.rotation, repeat=key.repeat)

    @property
    def key(self) -> RowKey:
        return RowKey(self.id, self.rotation, self.repeat)

    def without_text(self) -> "ResponseRow":
        """As a private task stores it."""
        return msgspec.structs.replace(self, response=None, outcome=None, thinking=None)


class GivenRow(msgspec.Struct, frozen=True, gc=False):
    """A score that another tool gave."""

    id: str
    score: float
    repeat: int = 0

    @property
    def key(self) -> RowKey:
        return RowKey(self.id, repeat=self.repeat)


AnswerRow = ChoiceRow | TargetRow | TextRow | ResponseRow | GivenRow


class PartHeader(Record, frozen=True, kw_only=True):
    """In a part's metadata. `about` is what the source says of itself, such as its device.

    In half precision a response moves with its neighbours. `together` then lists the parts that shared one batch.
    """

    cell: Digest
    index: int
    run: Digest
    about: dict[str, str]
    private_sha256: Digest | None
    together: tuple[int, ...] = ()


class QuestionsHeader(Record, frozen=True):
    """In the metadata of a table of questions."""


class PromptsHeader(Record, frozen=True):
    """In the metadata of a table of prompts."""


class ScoresHeader(Record, frozen=True, kw_only=True):
    """In the metadata of the stored scores of one part. `part_sha256` is the hash of the part that was marked.

    `about` is what a judge said of itself.
    """

    scores: Digest
    index: int
    part_sha256: Digest
    about: dict[str, str] = msgspec.field(default_factory=dict)

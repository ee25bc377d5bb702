"""The rows of a trial's parquet files: the questions of a task, and the answers in one part of a cell."""

from typing import Annotated, Literal

import msgspec

from lmtrial.formats.v1.records import Digest, Record

Outcome = Literal["right", "wrong", "unparsed", "cut_off"]
Finish = Literal["stop", "eos", "cap", "refused", "filtered", "unknown"]
LogLikelihood = Annotated[float, msgspec.Meta(ge=-1e39, le=0)]
Length = Annotated[int, msgspec.Meta(ge=1)]


class Question(msgspec.Struct, frozen=True, gc=False):
    """`marks` know a question by its content, first by its whole row.

    A private task stores no `text`, `options` or `target`.
    """

    id: str
    category: str | None
    cluster: int | None
    marks: list[str]
    option_count: int | None
    key: int | None
    text: str | None
    options: list[str] | None
    target: str | None

    @property
    def fingerprints(self) -> list[str]:
        """The working type's name for `marks`."""
        return self.marks


class ChoiceRow(msgspec.Struct, frozen=True, gc=False):
    """Options stand as they were shown: moved `rotation` places to the front. Another tool may not count tokens."""

    id: str
    rotation: int
    log_likelihoods: list[LogLikelihood]
    characters: list[Length]
    tokens: list[Length] | None


class ResponseRow(msgspec.Struct, frozen=True, gc=False):
    """A private task stores the `outcome` in the place of the `response`, which lies under `private/`.

    `reason` is the finish in the words of the server or the tool that made the response.
    """

    id: str
    response: str | None
    finish: Finish
    outcome: Outcome | None = None
    reason: str | None = None


class PartHeader(Record, frozen=True, kw_only=True):
    """In a part's metadata. `about` is what the source says of itself, such as its device."""

    schema: Literal["trial_part_v1"]
    cell: Digest
    index: int
    run: Digest
    about: dict[str, str]
    private_sha256: Digest | None


class QuestionsHeader(Record, frozen=True):
    schema: Literal["trial_questions_v1"]

"""One row of another tool's results, whichever tool that was."""

from dataclasses import dataclass, field

import msgspec


class Answer(msgspec.Struct, frozen=True, gc=False):
    """A response, or a log-likelihood for each of `choices`. A table has its choices as the row's `options`."""

    response: str | None = None
    reason: str | None = None
    refused: bool = False
    log_likelihoods: tuple[float, ...] = ()
    choices: tuple[str, ...] = ()
    contexts: tuple[str, ...] = ()  # what stood before each choice
    is_likeliest: bool | None = None  # whether each token of the first choice was the model's likeliest
    reasoning: str = ""  # thinking that the tool has set apart from the response
    tokens: int | None = None  # of the response, where a table states them
    score: float | None = None  # in the place of all else, for a task whose scores are given


@dataclass(slots=True)  # a frozen one takes four times as long to make, and a table may have a million rows
class Logged:
    """`fields` are the texts of its question, and `prompt` is all that the model was given. A failed row has no answer.

    `sample` tells it from a repeat of the same question in the benchmark, and is the same for each filter and epoch.
    `repeat` is its number among the responses to that sample, as the file writes it. lm-eval keeps the `later` ones in
    the same row. `options` are those that the row lists, in its own order.
    """

    place: str
    sample: tuple[str, str]  # the file, and the row's id there
    fields: tuple[str, ...]
    prompt: str | None
    answer: Answer | None
    task: str | None = None
    repeat: str = ""
    later: tuple[Answer | None, ...] = ()
    options: tuple[str, ...] = ()


@dataclass(frozen=True)
class Log:
    """`about` is what the file says of its origin."""

    rows: list[Logged]
    about: dict[str, str] = field(default_factory=dict)

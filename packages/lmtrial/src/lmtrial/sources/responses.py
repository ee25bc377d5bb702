"""A response that was made elsewhere, as a trial stores it."""

from collections.abc import Sequence

import msgspec

from lmscore.kit import stop_place
from lmtrial.core.names import RowKey
from lmtrial.core.rows import Finish, ResponseRow
from lmtrial.core.thinking import think_end_in

# In the words of OpenAI's protocol, of the servers that stray from it, of inspect, and of a trial itself.
_FINISHES: dict[str, Finish] = {
    **dict.fromkeys(("stop", "stop_sequence"), "stop"),
    **dict.fromkeys(("eos", "eos_token", "end_turn"), "eos"),
    **dict.fromkeys(("length", "max_tokens", "model_length", "cap"), "cap"),
    **dict.fromkeys(("refusal", "refused"), "refused"),
    **dict.fromkeys(("content_filter", "filtered"), "filtered"),
}
_SET_APART = "\0"  # stands for the end of thinking that is no longer in the text
_FAILURES = ("abort", "error")


def is_failure(reason: str | None) -> bool:
    """Whether a finish reason says that the request broke off, so that its text is no answer."""
    return (reason or "").lower() in _FAILURES


def response_row(
    key: RowKey,
    text: str,
    reason: str | None,
    stops: Sequence[str],
    *,
    refused: bool,
    think_end: str | None = None,
    reasoning: str | None = None,
) -> ResponseRow:
    """`reasoning` is the thinking that a server or a tool has already set apart from `text`."""
    finish = "refused" if refused else _FINISHES.get((reason or "").lower(), "unknown")
    return cut_response(ResponseRow.of(key, text, finish, reason), stops, think_end=think_end, reasoning=reasoning)


def cut_response(
    row: ResponseRow, stops: Sequence[str], *, think_end: str | None, reasoning: str | None = None
) -> ResponseRow:
    """Set a whole text's thinking apart. A text that ran past a stop string ends there, even if a cap came later."""
    text, is_declined = row.response or "", row.finish in ("refused", "filtered")
    if reasoning and not (think_end and (think_end in text or think_end_in(text) == think_end)):
        text, think_end = _SET_APART + text, _SET_APART
    if think_end and think_end not in text and not is_declined:
        return msgspec.structs.replace(row, response="", thinking=text, finish="in_thinking")
    if (end := stop_place(text, stops, think_end)) is not None:
        text, row = text[:end], row if is_declined else msgspec.structs.replace(row, finish="stop")
    if not think_end or think_end not in text:
        return msgspec.structs.replace(row, response=text)
    thinking, _, text = text.partition(think_end)
    return msgspec.structs.replace(row, response=text, thinking=(reasoning or "") + thinking)

"""A response that was made elsewhere, as a trial stores it."""

from collections.abc import Sequence

from lmtrial.core.names import RowKey
from lmtrial.core.rows import Finish, ResponseRow

# In the words of OpenAI's protocol, of the servers that stray from it, of inspect, and of a trial itself.
_FINISHES: dict[str, Finish] = {
    **dict.fromkeys(("stop", "stop_sequence"), "stop"),
    **dict.fromkeys(("eos", "eos_token", "end_turn"), "eos"),
    **dict.fromkeys(("length", "max_tokens", "model_length", "cap"), "cap"),
    **dict.fromkeys(("refusal", "refused"), "refused"),
    **dict.fromkeys(("content_filter", "filtered"), "filtered"),
}
_FAILURES = ("abort", "error")


def is_failure(reason: str | None) -> bool:
    """Whether a finish reason says that the request broke off, so that its text is no answer."""
    return (reason or "").lower() in _FAILURES


def response_row(key: RowKey, text: str, reason: str | None, stops: Sequence[str], *, refused: bool) -> ResponseRow:
    """A text that ran past a stop string ends there, as it would have here, even if a cap came later."""
    finish = "refused" if refused else _FINISHES.get((reason or "").lower(), "unknown")
    ends = [text.index(stop) for stop in stops if stop in text]
    if ends and finish not in ("refused", "filtered"):
        finish = "stop"
    return ResponseRow.of(key, text[: min(ends, default=len(text))], finish, reason)

"""Reading a server's reply. The client's own types accept any body, so it is read here."""

import json
import re
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec

from lmtrial.sources.responses import is_failure

CLAMP = -9999.0  # what vLLM and OpenAI send for a log-probability of minus infinity
# Finish reasons after which the text is no answer, beyond those of `is_failure`: Mistral's and DeepSeek's.
_INTERRUPTIONS = ("server_interrupted", "insufficient_system_resource")
# Codes of a prompt that was moderated: Azure's two, OpenAI's, and Alibaba's.
_FILTER_CODES = ("content_filter", "ResponsibleAIPolicyViolation", "content_policy_violation", "data_inspection_failed")
_SURROGATE = re.compile("[\ud800-\udfff]")


class Unreadable(Exception):
    """A body that is no whole completion. The argument says why."""


class Interrupted(Unreadable):
    """A completion that the server itself broke off."""


@dataclass(eq=False)
class ErrorReply(Exception):
    """What a server says in the place of a completion. Some say it under the status 200.

    `filtered_as` is set where it is this one prompt that gets no answer, as when a moderator turns it away.
    """

    status: int
    text: str
    parameter: str | None = None
    filtered_as: str | None = None
    is_out_of_quota: bool = False
    wait_seconds: float | None = None  # as the server asks


class _Chunk(msgspec.Struct):
    """A piece of a content that is a list, as Mistral's is."""

    type: str = "text"
    text: str = ""
    refusal: str = ""
    thinking: "str | list[_Chunk]" = ""


class _Message(msgspec.Struct):
    content: str | list[_Chunk] | None = None
    refusal: str | None = None
    reasoning: Any = None
    reasoning_content: Any = None


class Choice(msgspec.Struct):
    message: _Message | None = None
    text: str | msgspec.UnsetType | None = msgspec.UNSET
    finish_reason: str | None = None
    logprobs: Any = None
    prompt_logprobs: Any = None


class Completion(msgspec.Struct):
    choices: Annotated[list[Choice], msgspec.Meta(min_length=1, max_length=1)]
    model: str | None = None
    system_fingerprint: str | None = None
    provider: Any = None
    usage: Any = None

    @property
    def about(self) -> dict[str, str]:
        """What the server says of itself."""
        said = {"model": self.model, "system_fingerprint": self.system_fingerprint, "provider": self.provider}
        return {name: whole_text(value) for name, value in said.items() if value and isinstance(value, str)}

    def count(self, name: str) -> int | None:
        """A count of tokens in `usage`. A server that does not count may send zeros, so it needs a counted prompt."""
        usage = self.usage if isinstance(self.usage, dict) else {}
        counts = [usage.get("prompt_tokens"), usage.get(name)]
        return counts[1] if all(type(each) is int and 0 <= each < 1 << 31 for each in counts) and counts[0] else None


@dataclass(frozen=True)
class Said:
    """`reasoning` is the thinking, where the server gives it apart from the answer."""

    text: str
    reasoning: str
    reason: str | None
    is_refusal: bool

    @property
    def is_damaged(self) -> bool:
        """Whether the answer holds half of a character, which no file can store."""
        return bool(_SURROGATE.search(self.text))


def read_completion(body: bytes) -> Completion:
    """Python's own reader, since it takes half of a character, so that one odd reply does not block its cell."""
    try:
        fields = json.loads(body.decode(errors="surrogateescape"))
    except (ValueError, RecursionError) as error:
        raise Unreadable(str(error)) from error
    if _error_in(fields):
        raise read_error(200, body)
    try:
        completion = msgspec.convert(fields, Completion)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Unreadable(str(error)) from error
    reason = completion.choices[0].finish_reason
    if is_failure(reason) or reason in _INTERRUPTIONS:
        raise Interrupted(f"its finish reason is {reason!r}")
    return completion


def read_error(status: int, body: bytes) -> ErrorReply:
    text = body.decode(errors="replace")
    try:
        error = _error_in(json.loads(text))
    except (ValueError, RecursionError):
        error = None
    if not isinstance(error, dict):
        return ErrorReply(status, text)
    message = error["message"] if isinstance(error.get("message"), str) else ""
    return ErrorReply(
        status,
        whole_text(json.dumps(error, ensure_ascii=False)),
        parameter=error["param"] if isinstance(error.get("param"), str) else None,
        filtered_as=_filtered_as(status, error, message),
        is_out_of_quota="insufficient_quota" in (error.get("code"), error.get("type")),
    )


def said_in(completion: Completion, *, chat: bool) -> Said:
    (choice,) = completion.choices
    message, reason = choice.message, choice.finish_reason
    if not chat:
        message = None if choice.text is msgspec.UNSET else _Message(choice.text)
    if message is None and reason != "content_filter":
        raise Unreadable(f"it has no `{'message' if chat else 'text'}`")
    message = message or _Message()
    chunks = message.content if isinstance(message.content, list) else [_Chunk(text=message.content or "")]
    text, refusal = _text_of(chunks), message.refusal or "".join(chunk.refusal for chunk in chunks)
    if not (text or refusal or reason):
        raise Unreadable("it has neither a text nor a finish reason")
    thoughts = [message.reasoning, message.reasoning_content, "".join(_text_of(chunk.thinking) for chunk in chunks)]
    reasoning = next((each for each in thoughts if each and isinstance(each, str)), "")
    return Said(text or refusal, whole_text(reasoning), reason and whole_text(reason), bool(refusal))


def whole_text(text: str) -> str:
    return _SURROGATE.sub("\N{REPLACEMENT CHARACTER}", text)


def _text_of(content: str | list[_Chunk]) -> str:
    return content if isinstance(content, str) else "".join(chunk.text for chunk in content if chunk.type == "text")


def _error_in(fields: object) -> object:
    """OpenRouter puts the error of a provider that failed half-way into the choice."""
    if not isinstance(fields, dict):
        return None
    choices = fields["choices"] if isinstance(fields.get("choices"), list) else []
    return fields.get("error") or next(filter(None, map(_error_in, choices)), None)


def _filtered_as(status: int, error: dict[str, Any], message: str) -> str | None:
    if status == 500 and message.startswith("Failed to parse input") and "\N{REPLACEMENT CHARACTER}" in message:
        return "broken_character"  # llama.cpp cannot send a response that holds one, however often it is asked
    if status not in (200, 400, 403):
        return None
    inner: dict[str, Any] = error["innererror"] if isinstance(error.get("innererror"), dict) else {}
    metadata: dict[str, Any] = error["metadata"] if isinstance(error.get("metadata"), dict) else {}
    for code in (error.get("code"), inner.get("code")):
        if code in _FILTER_CODES:
            return str(code)
    if error.get("code") == "invalid_prompt" and "usage polic" in message:  # OpenAI has other faults under this code
        return "invalid_prompt"
    return "moderation" if "flagged_input" in metadata or "reasons" in metadata else None  # OpenRouter's

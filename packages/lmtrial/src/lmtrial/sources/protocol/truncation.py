"""Whether a server read the whole prompt. Ollama cuts one that is too long, or drops its first turns, and says nothing.

Its `usage` counts the tokens that it did read. So a prompt is sent twice, once with a few more words at its start. If
the count does not grow, the start was not read. That needs no tokenizer.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from custody import RunFailed
from lmscore.kit import Turn

Asked = str | Sequence[Turn]
_LONG_BYTES = 2000  # a token has a byte or more, and no server starts with a context of under 2,048 tokens
_PADDING = "one two three four "
_SLACK_TOKENS = 8
_ROUND_CONTEXT = 512  # contexts are multiples of this


@dataclass
class PromptCheck:
    """`count` asks the server, and gives its count of the prompt's tokens, if it has one."""

    count: Callable[[Asked], int | None]
    _whole_bytes: int = 0  # the largest sizes that have been checked
    _whole_tokens: int = 0

    def before(self, prompt: Asked) -> None:
        """Check a prompt if it is long, and longer than any that was checked."""
        if size_of(prompt) > max(_LONG_BYTES, self._whole_bytes):
            self._require_whole(prompt, self.count(prompt))

    def after(self, prompt: Asked, tokens: int | None, *, is_known_to_cut: bool) -> None:
        """Check a prompt whose reply counts fewer tokens than it has words, or just as many as fill a context."""
        if tokens is None or (size_of(prompt) <= self._whole_bytes and tokens <= self._whole_tokens):
            return
        if is_known_to_cut or _is_too_few(prompt, tokens) or -tokens % _ROUND_CONTEXT <= _SLACK_TOKENS:
            self._require_whole(prompt, tokens)

    def _require_whole(self, prompt: Asked, tokens: int | None) -> None:
        if tokens is not None:
            padded = self.count(_padded(prompt))
            if _is_too_few(prompt, tokens) if padded is None else padded <= tokens:
                raise RunFailed(
                    f"the server cut its prompt short. It counted {tokens:,} tokens in "
                    f"{len(_text(prompt).split()):,} words, and no more once words were added at the start. Give the "
                    "server a longer context (for Ollama, OLLAMA_CONTEXT_LENGTH), or lower `shots`."
                )
        self._whole_bytes = max(self._whole_bytes, size_of(prompt))
        self._whole_tokens = max(self._whole_tokens, tokens or 0)


def _text(prompt: Asked) -> str:
    return prompt if isinstance(prompt, str) else "\n".join(turn["content"] for turn in prompt)


def size_of(prompt: Asked) -> int:
    return len(_text(prompt).encode(errors="replace"))


def _is_too_few(prompt: Asked, tokens: int) -> bool:
    return tokens + _SLACK_TOKENS < len(_text(prompt).split())


def _padded(prompt: Asked) -> Asked:
    """A system turn is kept when others are dropped, so the words go into the first turn of the user."""
    if isinstance(prompt, str):
        return _PADDING + prompt
    first = next((turn for turn in prompt if turn["role"] == "user"), prompt[0])
    return [Turn(role=turn["role"], content=_PADDING + turn["content"]) if turn is first else turn for turn in prompt]

"""One request to the run's own vLLM: token ids go in, and token ids and log-probabilities come out."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated

import msgspec

from custody import RunFailed
from lmscore.kit import Tokens
from lmtrial.sources.protocol.replies import CLAMP

Alternatives = dict[int, float]  # log-probabilities at one position, by token id
# Whatever the version of vLLM takes for its defaults, nothing but the task's own keys may shape a draw.
_PLAIN = {"temperature": 0, "top_p": 1, "top_k": 0, "min_p": 0, "repetition_penalty": 1}


class _Entry(msgspec.Struct, gc=False):
    logprob: float


class _Logprobs(msgspec.Struct):
    top_logprobs: list[dict[str, float]]


class Choice(msgspec.Struct):
    finish_reason: str
    token_ids: list[int] | None = None
    logprobs: _Logprobs | None = None
    prompt_logprobs: list[dict[int, _Entry] | None] | None = None

    def generated(self) -> list[Alternatives]:
        """For each token that was generated."""
        positions = self.logprobs.top_logprobs if self.logprobs else []
        return [{int(name.removeprefix("token_id:")): value for name, value in each.items()} for each in positions]

    def prompted(self, start: int) -> list[Alternatives]:
        """For each token of the prompt from the position `start` on."""
        positions = (self.prompt_logprobs or [])[start:]
        return [{token: entry.logprob for token, entry in (each or {}).items()} for each in positions]


class _Usage(msgspec.Struct):
    prompt_tokens: int


class Completion(msgspec.Struct):
    model: str
    usage: _Usage
    choices: Annotated[list[Choice], msgspec.Meta(min_length=1, max_length=1)]


@dataclass(frozen=True)
class Completions:
    """Of one model on the server: the weights alone, or with their adapter."""

    ask: Callable[[str, Mapping[str, object], type[Completion]], Completion]
    model: str

    def complete(self, prompt: Tokens, **fields: object) -> Choice:
        body = {"model": self.model, "prompt": list(prompt), "return_tokens_as_token_ids": True, **_PLAIN, **fields}
        reply = self.ask("/v1/completions", body, Completion)
        if (reply.model, reply.usage.prompt_tokens) != (self.model, len(prompt)):
            raise RunFailed(
                f"vLLM was sent {len(prompt):,} tokens for {self.model!r}, and answered for "
                f"{reply.usage.prompt_tokens:,} tokens and {reply.model!r}"
            )
        (choice,) = reply.choices
        if choice.finish_reason not in ("stop", "length"):
            raise RunFailed(f"vLLM broke off a request, with the finish reason {choice.finish_reason!r}")
        return choice


def log_likelihoods(tokens: Tokens, positions: list[Alternatives]) -> tuple[float, ...]:
    """Of each token at its position."""
    if len(positions) != len(tokens) or any(token not in each for token, each in zip(tokens, positions, strict=True)):
        raise RunFailed(
            "vLLM did not give the log-probabilities that it was asked for. It may be too old to know "
            "`logprob_token_ids`: lmtrial is tested with vLLM 0.32."
        )
    values = tuple(each[token] for token, each in zip(tokens, positions, strict=True))
    if not all(CLAMP < value < math.inf for value in values):
        raise RunFailed(
            f"vLLM gave {CLAMP:g} for a token, which stands for minus infinity and is no log-likelihood. The model's "
            "numbers may have overflowed: try another `dtype`."
        )
    return tuple(min(value, 0.0) for value in values)

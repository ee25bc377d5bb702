"""Likelihoods from a server that gives the log-probabilities of its prompt: `echo` with `logprobs`.

The server does the tokenizing. Its `text_offset` is not used, since SGLang's is always -1, and vLLM's counts the
characters of tokens, which are not always the prompt's.
"""

import collections
import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import msgspec

from custody import BadInput, RunFailed
from lmtrial.sources.protocol.replies import CLAMP, Completion

_ROUNDING = 1e-3  # by which a certain token's log-probability may lie above 0
_LEAST_SHARING = 3  # questions with the same options, for a look at their tokens to pay


class _Logprobs(msgspec.Struct):
    tokens: list[str]
    token_logprobs: list[float | None]
    top_logprobs: list[dict[str, float] | None] | None = None


@dataclass(frozen=True)
class Scored:
    """One option after its prompt, and the reply that gave it. `token_id` is known for one token on vLLM."""

    log_likelihood: float
    tokens: int
    completion: Completion
    token_id: int | None = None


@dataclass(frozen=True)
class _Echoed:
    tokens: list[str]
    values: list[float | None]
    completion: Completion


class Echo:
    """`complete` sends the fields of one request to /completions. `score` may be called from several threads."""

    def __init__(self, complete: Callable[[Mapping[str, object]], Completion]) -> None:
        self._complete = complete
        self._token_ids: dict[tuple[str, tuple[str, ...]], list[int] | None] = {}
        self._names_ids = True  # until a reply shows otherwise

    def learn_tokens(self, questions: Iterable[tuple[str, Sequence[str]]]) -> None:
        """Find the options that many prompts share and that are one token each, such as letters.

        vLLM then scores them in one request, from its prefix cache, which `echo` would bypass.
        """
        counts = collections.Counter((_last_line(prompt), tuple(options)) for prompt, options in questions)
        for (line, options), count in counts.items():
            if self._names_ids and count >= _LEAST_SHARING and (line, options) not in self._token_ids:
                scored = self._score_by_echo(line, options)
                self._names_ids = scored[0].completion.choices[0].prompt_logprobs is not None
                found = [each.token_id for each in scored if each.token_id is not None]
                self._token_ids[line, options] = found if len(found) == len(options) else None

    def score(self, prompt: str, options: Sequence[str]) -> list[Scored]:
        key = _last_line(prompt), tuple(options)
        if token_ids := self._token_ids.get(key):
            if scored := self._score_next_tokens(prompt, token_ids):
                return scored
            self._token_ids[key] = None
        return self._score_by_echo(prompt, options)

    def _score_next_tokens(self, prompt: str, token_ids: Sequence[int]) -> list[Scored] | None:
        """None from a vLLM that is too old to know `logprob_token_ids`."""
        fields = {"logprob_token_ids": sorted(set(token_ids)), "return_tokens_as_token_ids": True}
        completion = self._complete({"prompt": prompt, "logprobs": 1, "repetition_penalty": 1, **fields})
        logprobs = _logprobs_in(completion)
        given = (logprobs.top_logprobs[0] if logprobs and logprobs.top_logprobs else None) or {}
        values = [given.get(f"token_id:{token}") for token in token_ids]
        return None if None in values else [Scored(_total([value]), 1, completion) for value in values]

    def _score_by_echo(self, prompt: str, options: Sequence[str]) -> list[Scored]:
        alone, scored = functools.cache(lambda: self._echoed(prompt).tokens), []
        for option in options:
            whole = self._echoed(prompt + option)
            start = _start_by_text(whole.tokens, prompt, option)
            if start is None:
                start = len(alone())
                if whole.tokens[:start] != alone() or len(whole.tokens) == start:
                    raise _across_the_boundary(prompt, option)
            count = len(whole.tokens) - start
            token_id = _token_id(whole, start) if count == 1 else None
            scored.append(Scored(_total(whole.values[start:]), count, whole.completion, token_id))
        return scored

    def _echoed(self, text: str) -> _Echoed:
        """The tokens of the text alone, without the one that the server had to generate."""
        completion = self._complete({"prompt": text, "echo": True, "logprobs": 1})
        logprobs, counted = _logprobs_in(completion), completion.count("prompt_tokens")
        generated = completion.count("completion_tokens")
        count = len(logprobs.tokens) - (1 if generated is None else generated) if logprobs else 0
        # Some servers count a BOS that they do not echo.
        is_whole = count in (counted, counted - 1) if counted else text in (completion.choices[0].text or "")
        if not (logprobs and count > 0 and is_whole and len(logprobs.token_logprobs) == len(logprobs.tokens)):
            raise BadInput(
                "the server does not give the log-probabilities of a prompt (`echo` with `logprobs`), so it cannot "
                "score by likelihood. vLLM and SGLang do; llama.cpp, Ollama and most APIs do not. For a choice task, "
                'show the options in `prompt`, and set answer = "letter".'
            )
        return _Echoed(logprobs.tokens[:count], logprobs.token_logprobs[:count], completion)


def _logprobs_in(completion: Completion) -> _Logprobs | None:
    try:
        return msgspec.convert(completion.choices[0].logprobs, _Logprobs)
    except msgspec.ValidationError:
        return None


def _last_line(prompt: str) -> str:
    """With any line breaks after it. No tokenizer looks further back to cut what follows."""
    return prompt[prompt.rstrip().rfind("\n") + 1 :]


def _start_by_text(tokens: Sequence[str], prompt: str, option: str) -> int | None:
    """Where the option's tokens begin, if they plainly spell it, which saves a request for the prompt alone.

    A server may show a token without its leading space, and a part of a character as no text at all.
    """
    if prompt[-1:].isspace() or not (prompt[-1:] + option).isascii():
        return None
    start, spelled = len(tokens), ""
    while start > 1 and len(spelled) < len(option):
        start -= 1
        spelled = tokens[start] + spelled
    return start if spelled == option and tokens[start - 1].endswith(prompt[-1:]) else None


def _token_id(whole: _Echoed, at: int) -> int | None:
    """vLLM lists each position's tokens by id. Its text and its value show which of them stood there."""
    positions = whole.completion.choices[0].prompt_logprobs
    if not (isinstance(positions, list) and len(positions) == len(whole.tokens) and isinstance(positions[at], dict)):
        return None
    wanted = {"decoded_token": whole.tokens[at], "logprob": whole.values[at]}.items()
    found = [name for name, entry in positions[at].items() if isinstance(entry, dict) and wanted <= entry.items()]
    return int(found[0]) if len(found) == 1 and found[0].isdecimal() else None


def _total(values: Sequence[float | None]) -> float:
    numbers = [value for value in values if value is not None and CLAMP < value <= _ROUNDING]
    if len(numbers) < len(values):
        odd = next(value for value in values if value not in numbers)
        meaning = ", which stands for minus infinity" if odd == CLAMP else ""
        raise RunFailed(f"the server gave {odd} for a token of an option{meaning}. That is no log-likelihood.")
    return min(math.fsum(numbers), 0.0)


def _across_the_boundary(prompt: str, option: str) -> BadInput:
    remedy = "Start `choice` with a space or a line break, or move the boundary."
    if prompt[-1:].isspace():
        remedy = "The prompt ends in a space or line break: move that to the start of `choice`."
    return BadInput(
        f"on this server a token spans the boundary between {prompt[-20:]!r} and {option[:20]!r}, so the option would "
        f"be scored as other text. {remedy}"
    )

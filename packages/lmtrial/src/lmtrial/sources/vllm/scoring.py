"""Likelihoods from vLLM, in as few requests as keep its prefix cache in use."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from lmscore.kit import FirstChoices, Pair, Tokens
from lmtrial.sources.vllm.completions import Alternatives, Completions, log_likelihoods

_MOST_LAST_TOKENS = 128  # vLLM's limit on `logprob_token_ids`


@dataclass(frozen=True)
class Fork:
    """Pairs that differ in their last token alone, which is never fed. One request scores them all.

    Where each option is one token, the `stem` is empty. The request then needs no `prompt_logprobs`, which would make
    vLLM compute the shots again for every question.
    """

    prompt: Tokens
    stem: Tokens
    last_tokens: list[int]
    places: list[int]  # of these pairs among all


def forks(pairs: Sequence[Pair]) -> list[Fork]:
    found: list[Fork] = []
    growing: dict[tuple[tuple[int, ...], tuple[int, ...]], Fork] = {}
    for place, pair in enumerate(pairs):
        key = tuple(pair.prompt), tuple(pair.candidate[:-1])
        if key not in growing or len(growing[key].places) == _MOST_LAST_TOKENS:
            growing[key] = Fork(*key, [], [])
            found.append(growing[key])
        growing[key].last_tokens.append(pair.candidate[-1])
        growing[key].places.append(place)
    return found


def score_fork(server: Completions, fork: Fork) -> list[tuple[float, ...]]:
    """For each of its pairs, the log-likelihood of each token of the candidate."""
    choice = server.complete(
        [*fork.prompt, *fork.stem],
        max_tokens=1,
        logprobs=1,
        logprob_token_ids=sorted(set(fork.last_tokens)),
        prompt_logprobs=0 if fork.stem else None,
    )
    stem = log_likelihoods(fork.stem, choice.prompted(len(fork.prompt)))
    last = choice.generated()
    return [stem + log_likelihoods([token], last) for token in fork.last_tokens]


def score_by_token(server: Completions, pair: Pair) -> tuple[float, ...]:
    """The slow and plain way, which needs no `prompt_logprobs`: a request for each token of the candidate."""
    return log_likelihoods(pair.candidate, _token_by_token(server, pair))


def first_choices_of(server: Completions, pair: Pair, *, by_token: bool) -> FirstChoices:
    """As in our own engine, a tie for first place goes to the lowest id."""
    if by_token:
        positions = _token_by_token(server, pair)
    else:
        choice = server.complete([*pair.prompt, *pair.candidate], max_tokens=1, prompt_logprobs=2)
        positions = choice.prompted(len(pair.prompt))
    values = log_likelihoods(pair.candidate, positions)
    firsts = [max(sorted(each), key=each.__getitem__) for each in positions]
    leads = map(_lead, pair.candidate, positions)
    return FirstChoices(math.fsum(values), firsts == list(pair.candidate), abs(min(leads)))


def _token_by_token(server: Completions, pair: Pair) -> list[Alternatives]:
    """Each position has the candidate's token, and the model's first choice."""
    positions = []
    for at, token in enumerate(pair.candidate):
        fed = [*pair.prompt, *pair.candidate[:at]]
        positions += server.complete(fed, max_tokens=1, logprobs=1, logprob_token_ids=[token]).generated()
    return positions


def _lead(token: int, alternatives: Alternatives) -> float:
    """Over the best other token. If vLLM named none, that one has at most all the probability that is left."""
    value = alternatives[token]
    others = [each for other, each in alternatives.items() if other != token]
    return value - max(others, default=min(value, math.log(max(-math.expm1(value), 1e-7))))

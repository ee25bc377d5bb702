"""A response that is being decoded, the choice of its next token, and the independent execution."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import cast

import torch
from torch import Tensor

from lmscore.engine.calls import Ending, Meter, Sampled, Stops, Tokens
from lmscore.engine.choosing import gumbel
from lmscore.engine.choosing.keys import Sampling
from lmscore.engine.constrain import Matcher, mask_logits
from lmscore.engine.decoder import Decoder, attention
from lmscore.engine.logits import finite, require_usable, top_two_ids

Choice = tuple[int, float, int]  # a token, its margin and its rival
_LARGE_VOCABULARY = 4096  # under this, sorting the logits costs less than loading a kernel


@dataclass(eq=False)
class Row:
    """`calls` is how many calls it answers: equal requests may share a row. Rows of an earlier `part` start first."""

    prompt: Tokens
    matcher: Matcher | None
    calls: int = 1
    holds_stop: Callable[[Tokens], bool] | None = None  # asked after each token
    sampling: Sampling | None = None
    seed: int = 0
    forced: Mapping[int, int] = field(default_factory=dict)
    part: int = 0
    tokens: list[int] = field(default_factory=list)
    margins: list[float] = field(default_factory=list)
    rivals: list[int] = field(default_factory=list)
    sampled: Sampled | None = None

    @property
    def position(self) -> int:
        """Of its latest token."""
        return len(self.prompt) + len(self.tokens) - 1

    def take(self, choice: Choice, stops: Stops, meter: Meter) -> None:
        token = self.forced.get(len(self.tokens), choice[0])
        self.tokens.append(token)
        self.margins.append(choice[1])
        self.rivals.append(choice[2] if token == choice[0] else choice[0])
        reason: Ending | None = stops.reason(len(self.prompt), len(self.tokens), token)
        if reason != "eos" and self.holds_stop and self.holds_stop(self.tokens):
            reason = "stop"
        meter.advance(self.calls * (stops.max_new - len(self.tokens) + 1 if reason else 1) / stops.max_new)
        if reason:
            self.sampled = Sampled(tuple(self.tokens), tuple(self.margins), reason, tuple(self.rivals))
            meter.answered(len(self.prompt), len(self.tokens), calls=self.calls)
        elif self.matcher:
            self.matcher.consume_token(token)

    def hand_over(self) -> Sampled:
        """The response of a row that has ended. The row forgets its tokens, so that memory does not grow."""
        sampled = cast(Sampled, self.sampled)
        self.sampled, self.matcher = Sampled((), (), sampled.stop_reason), None
        self.tokens, self.margins, self.rivals = [], [], []
        return sampled


def in_starting_order(rows: Sequence[Row]) -> list[Row]:
    """Part by part, with the prompts that begin alike as neighbours."""
    return sorted(rows, key=lambda row: (row.part, tuple(row.prompt)))


def choices(logits: Tensor, rows: Sequence[Row], places: Sequence[int], *, plain: bool = False) -> list[Choice]:
    """The choice of each row at a place in its response. A greedy tie goes to the lowest id.

    The rows agree in their sampling, and in whether they have a schema. `plain` leaves the compiled kernel aside.
    """
    if matchers := [row.matcher for row in rows if row.matcher]:
        require_usable(logits)
        mask_logits(logits, matchers)
    if sampling := rows[0].sampling:
        require_usable(logits)
        keys = gumbel.split_mix(torch.tensor([row.seed for row in rows]), torch.tensor(places))
        tokens, margins, rivals = _drawn(logits, keys, sampling, plain)
        return list(zip(tokens.tolist(), margins.tolist(), rivals.tolist(), strict=True))
    ids, scores = top_two_ids(logits)
    top, second = scores.cpu()
    leads = (first - other for first, other in zip(finite(top), second.tolist(), strict=True))
    best, runners_up = ids.tolist()
    return list(zip(best, leads, runners_up, strict=True))


def choose(logits: Tensor, rows: Sequence[Row], stops: Stops, meter: Meter, *, plain: bool = False) -> None:
    for row, choice in zip(rows, choices(logits, rows, [len(row.tokens) for row in rows], plain=plain), strict=True):
        row.take(choice, stops, meter)


def _drawn(logits: Tensor, keys: Tensor, sampling: Sampling, plain: bool) -> tuple[Tensor, Tensor, Tensor]:
    if logits.is_cuda:
        return gumbel.draw(logits, keys.to(logits.device), sampling)
    logits = logits.cpu()  # MPS has no float64
    if not plain and logits.shape[1] >= _LARGE_VOCABULARY:
        from lmscore.engine.compiled import draws, threads

        if threads.START_TEAM:
            return draws.draw(logits, keys, sampling)
    return gumbel.draw(logits, keys, sampling)


def decode_independent(decoder: Decoder, row: Row, stops: Stops, meter: Meter) -> None:
    """One call alone, with a cache of its own."""
    cache = decoder.new_cache(min(len(row.prompt) + stops.max_new, stops.context_length), decoder.shape.kv_heads)

    def attend(depth: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        seen = cache[depth, :, : row.position + 1]
        seen[0, -len(keys) :], seen[1, -len(keys) :] = keys, values
        return attention(queries, seen[0], seen[1], None, causal=not row.tokens)

    while not row.sampled:
        fed = row.tokens[-1:] or row.prompt
        positions = decoder.ids(range(row.position + 1 - len(fed), row.position + 1))
        state = decoder.forward(decoder.ids(fed), positions, attend, slice(-1, None), meter)
        choose(decoder.logits(state, meter), [row], stops, meter, plain=True)

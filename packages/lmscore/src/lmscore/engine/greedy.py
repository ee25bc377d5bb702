"""Greedy decoding: the choice of a token, and the independent execution."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from torch import Tensor

from lmscore.engine.calls import Ending, Meter, Sampled, Stops, Tokens
from lmscore.engine.constrain import Matcher, mask_logits
from lmscore.engine.decoder import Decoder, attention
from lmscore.engine.logits import finite, require_usable, top_two


@dataclass
class Row:
    """A prompt that is being decoded. `calls` is how many calls it answers: equal prompts may share a row."""

    prompt: Tokens
    matcher: Matcher | None
    calls: int = 1
    holds_stop: Callable[[Tokens], bool] | None = None  # asked after each token
    tokens: list[int] = field(default_factory=list)
    margins: list[float] = field(default_factory=list)
    sampled: Sampled | None = None

    @property
    def position(self) -> int:
        """Of its latest token."""
        return len(self.prompt) + len(self.tokens) - 1

    def take(self, token: int, margin: float, stops: Stops, meter: Meter) -> None:
        self.tokens.append(token)
        self.margins.append(margin)
        reason: Ending | None = stops.reason(len(self.prompt), len(self.tokens), token)
        if reason != "eos" and self.holds_stop and self.holds_stop(self.tokens):
            reason = "stop"
        meter.advance(self.calls * (stops.max_new - len(self.tokens) + 1 if reason else 1) / stops.max_new)
        if reason:
            self.sampled = Sampled(tuple(self.tokens), tuple(self.margins), reason)
            meter.answered(len(self.prompt), len(self.tokens), calls=self.calls)
        elif self.matcher:
            self.matcher.consume_token(token)


def best_tokens(logits: Tensor, rows: Sequence[Row]) -> list[tuple[int, float]]:
    """Each row's plain argmax, and its margin; a tie goes to the lowest id. All have a schema, or none has."""
    if matchers := [row.matcher for row in rows if row.matcher]:
        require_usable(logits)
        mask_logits(logits, matchers)
    best, top, second = top_two(logits)
    margins = (first - other for first, other in zip(finite(top.cpu()), second.tolist(), strict=True))
    return list(zip(best.tolist(), margins, strict=True))


def choose(logits: Tensor, rows: Sequence[Row], stops: Stops, meter: Meter) -> None:
    for row, (token, margin) in zip(rows, best_tokens(logits, rows), strict=True):
        row.take(token, margin, stops, meter)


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
        choose(decoder.logits(state, meter), [row], stops, meter)

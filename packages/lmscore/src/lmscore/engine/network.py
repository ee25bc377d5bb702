"""The one interface to loaded weights, and our decoder behind it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from lmscore.engine.batch.schedule import decode_shared
from lmscore.engine.calls import Execution, Meter, Pair, Sampled, Score, Stops, Tokens
from lmscore.engine.constrain import Matcher
from lmscore.engine.decoder import Decoder
from lmscore.engine.greedy import Row, decode_independent
from lmscore.engine.score import Reading, read_independent, read_shared
from lmscore.engine.walk import Budget


class Network(Protocol):
    @property
    def vocab_size(self) -> int: ...

    def read(self, pairs: Sequence[Pair], eos_id: int | None, execution: Execution, meter: Meter) -> list[Reading]:
        """Each candidate's tokens, and then EOS unless it is None."""

    def finish(self, rows: Sequence[Row], stops: Stops, execution: Execution, meter: Meter) -> None:
        """Decode each row until it stops."""


@dataclass(frozen=True)
class DecoderNetwork:
    decoder: Decoder
    budget: Budget

    @property
    def vocab_size(self) -> int:
        return self.decoder.shape.vocab_size

    def read(self, pairs: Sequence[Pair], eos_id: int | None, execution: Execution, meter: Meter) -> list[Reading]:
        read = read_shared if execution == "shared" else read_independent
        return read(self.decoder, pairs, eos_id, self.budget, meter)

    def finish(self, rows: Sequence[Row], stops: Stops, execution: Execution, meter: Meter) -> None:
        if execution == "shared":
            decode_shared(self.decoder, rows, stops, self.budget, meter)
        else:
            for row in rows:
                decode_independent(self.decoder, row, stops, meter)


def score(network: Network, pairs: Sequence[Pair], eos_id: int, execution: Execution, meter: Meter) -> list[Score]:
    readings = zip(pairs, _read(network, pairs, eos_id, execution, meter), strict=True)
    return [Score(tuple(pair.candidate), values[:-1], eos) for pair, (values, eos) in readings if eos]


def likelihoods(network: Network, pairs: Sequence[Pair], execution: Execution, meter: Meter) -> list[tuple[float, ...]]:
    return [values for values, _ in _read(network, pairs, None, execution, meter)]


def _read(
    network: Network, pairs: Sequence[Pair], eos_id: int | None, execution: Execution, meter: Meter
) -> list[Reading]:
    readings = network.read(pairs, eos_id, execution, meter) if pairs else []
    for pair in pairs:
        meter.answered(len(pair.prompt), len(pair.candidate))
    return readings


def decode(
    network: Network,
    prompts: Sequence[Tokens],
    matcher: Matcher | None,
    stops: Stops,
    execution: Execution,
    meter: Meter,
    holds_stop: Callable[[Tokens], bool] | None = None,
) -> list[Sampled]:
    """Greedy tokens for each prompt. Under `shared`, a prompt that comes again is decoded once."""
    keys = [tuple(prompt) if execution == "shared" else index for index, prompt in enumerate(prompts)]
    rows: dict[object, Row] = {}
    for key, prompt in zip(keys, prompts, strict=True):
        if key not in rows:
            rows[key] = Row(prompt, matcher.deep_copy() if matcher else None, calls=0, holds_stop=holds_stop)
        rows[key].calls += 1
    network.finish(list(rows.values()), stops, execution, meter)
    return [sampled for key in keys if (sampled := rows[key].sampled)]

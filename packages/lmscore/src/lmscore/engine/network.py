"""The one interface to loaded weights, and our decoder behind it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from lmscore.engine.calls import Execution, Meter, Pair, Sampled, Score, Stops, Tokens
from lmscore.engine.constrain import Matcher
from lmscore.engine.decoder import Decoder
from lmscore.engine.greedy import Row, decode_independent
from lmscore.engine.score import score_independent, score_shared
from lmscore.engine.walk import Budget
from lmscore.engine.waves import decode_shared


class Network(Protocol):
    @property
    def vocab_size(self) -> int: ...

    def score(self, pairs: Sequence[Pair], eos_id: int, execution: Execution, meter: Meter) -> list[Score]: ...

    def finish(self, rows: Sequence[Row], stops: Stops, execution: Execution, meter: Meter) -> None:
        """Decode each row until it stops."""


@dataclass(frozen=True)
class DecoderNetwork:
    decoder: Decoder
    budget: Budget

    @property
    def vocab_size(self) -> int:
        return self.decoder.shape.vocab_size

    def score(self, pairs: Sequence[Pair], eos_id: int, execution: Execution, meter: Meter) -> list[Score]:
        score = score_shared if execution == "shared" else score_independent
        return score(self.decoder, pairs, eos_id, self.budget, meter)

    def finish(self, rows: Sequence[Row], stops: Stops, execution: Execution, meter: Meter) -> None:
        if execution == "shared":
            decode_shared(self.decoder, rows, stops, self.budget, meter)
        else:
            for row in rows:
                decode_independent(self.decoder, row, stops, meter)


def decode(
    network: Network,
    prompts: Sequence[Tokens],
    matcher: Matcher | None,
    stops: Stops,
    execution: Execution,
    meter: Meter,
) -> list[Sampled]:
    """Greedy tokens for each prompt. Under `shared`, a prompt that comes again is decoded once."""
    keys = [tuple(prompt) if execution == "shared" else index for index, prompt in enumerate(prompts)]
    rows: dict[object, Row] = {}
    for key, prompt in zip(keys, prompts, strict=True):
        if key not in rows:
            rows[key] = Row(prompt, matcher.deep_copy() if matcher else None, calls=0)
        rows[key].calls += 1
    network.finish(list(rows.values()), stops, execution, meter)
    return [sampled for key in keys if (sampled := rows[key].sampled)]

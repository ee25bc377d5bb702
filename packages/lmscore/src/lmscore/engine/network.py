"""The one interface to loaded weights, and our decoder behind it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from lmscore.engine.batch.schedule import decode_shared
from lmscore.engine.calls import Execution, Meter, Pair, Request, Sampled, Score, Stops, Tokens
from lmscore.engine.choosing.rows import Row, decode_independent
from lmscore.engine.decoder import Decoder
from lmscore.engine.score import Reading, read_independent, read_shared
from lmscore.engine.walk import Budget


class Network(Protocol):
    @property
    def vocab_size(self) -> int: ...

    def read(self, pairs: Sequence[Pair], eos_id: int | None, execution: Execution, meter: Meter) -> list[Reading]:
        """Each candidate's tokens, and then EOS unless it is None."""

    def finish(self, rows: Sequence[Row], stops: Stops, execution: Execution, meter: Meter) -> Iterator[Row]:
        """Decode each row until it stops, and yield it then."""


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

    def finish(self, rows: Sequence[Row], stops: Stops, execution: Execution, meter: Meter) -> Iterator[Row]:
        if execution == "shared":
            yield from decode_shared(self.decoder, rows, stops, self.budget, meter)
        else:
            for row in rows:
                decode_independent(self.decoder, row, stops, meter)
                yield row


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


def stream(
    network: Network,
    parts: Sequence[Sequence[Request]],
    new_row: Callable[[Tokens], Row],
    stops: Stops,
    execution: Execution,
    meter: Meter,
) -> Iterator[tuple[int, list[Sampled]]]:
    """Each part's responses, once it has them all. Under `shared`, a request that comes again is decoded once."""
    own = _rows_of(parts, new_row, shares=execution == "shared")
    asked: dict[Row, list[int]] = {}  # the part of each call that a row answers
    for index, rows in enumerate(own):
        for row in rows:
            asked.setdefault(row, []).append(index)
    yield from ((index, []) for index, rows in enumerate(own) if not rows)
    found: list[dict[Row, Sampled]] = [{} for _ in parts]
    counts = [len(set(rows)) for rows in own]
    for row in network.finish(list(asked), stops, execution, meter) if asked else ():
        sampled = row.hand_over()
        for index in dict.fromkeys(asked[row]):
            found[index][row] = sampled
            if len(found[index]) == counts[index]:
                responses, found[index] = [found[index][each] for each in own[index]], {}
                yield index, responses


def _rows_of(parts: Sequence[Sequence[Request]], new_row: Callable[[Tokens], Row], *, shares: bool) -> list[list[Row]]:
    rows: dict[object, Row] = {}
    prompts: dict[tuple[int, ...], tuple[int, ...]] = {}  # the repeats of a prompt hold one copy of it

    def row_of(request: Request, part: int) -> Row:
        row = new_row(prompts.setdefault(tokens := tuple(request.prompt), tokens))
        row.seed, row.forced, row.part, row.calls = request.seed, dict(request.forced), part, 0
        key = (row.prompt, request.seed if row.sampling else 0, request.forced) if shares else len(rows)
        row = rows.setdefault(key, row)
        row.calls += 1
        return row

    return [[row_of(request, index) for request in part] for index, part in enumerate(parts)]

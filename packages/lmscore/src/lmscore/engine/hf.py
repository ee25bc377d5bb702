"""Any other causal model, through transformers (the `hf` extra).

Nothing is assumed of its cache, so `shared` here shares no prefix. It batches only sequences of one length: even
padding on the right changes the scores of a model whose rotary positions depend on the length, such as Phi-3.
"""

import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from lmscore.engine.calls import Execution, Meter, Pair, Stops
from lmscore.engine.greedy import Row, choose
from lmscore.engine.score import Reading, read_logits, targets

T = TypeVar("T")
_BATCH_LOGITS = 1 << 25  # floats; a single sequence may take more
_BATCH_ROWS = 64
_CACHE_NAMES = ("cache", "past_key_values")  # it goes back in under the name that this version of transformers gave it


@dataclass(frozen=True)
class HfNetwork:
    model: Any
    vocab_size: int

    def read(self, pairs: Sequence[Pair], eos_id: int | None, execution: Execution, meter: Meter) -> list[Reading]:
        wanted = [targets(pair, eos_id) for pair in pairs]
        fed = [[*pair.prompt, *each[:-1]] for pair, each in zip(pairs, wanted, strict=True)]
        readings = {}
        for batch in self._batches(range(len(pairs)), lambda index: len(fed[index]), execution):
            output = self.forward([fed[index] for index in batch], max(len(wanted[index]) for index in batch), meter)
            for index, logits in zip(batch, output.logits, strict=True):
                readings[index] = read_logits(wanted[index], [logits[-len(wanted[index]) :].float()], eos_id)
                meter.advance(1)
        return [readings[index] for index in range(len(pairs))]

    def finish(self, rows: Sequence[Row], stops: Stops, execution: Execution, meter: Meter) -> None:
        for batch in self._batches(rows, lambda row: len(row.prompt), execution):
            cache: dict[str, Any] = {}
            while live := [index for index, row in enumerate(batch) if not row.sampled]:
                # A model that returns no cache sees each row whole. A finished row is fed its last token again.
                steps = len(batch[live[0]].tokens)
                whole = [[*row.prompt, *row.tokens, *row.tokens[-1:] * (steps - len(row.tokens))] for row in batch]
                output = self.forward(
                    [row[-1:] for row in whole] if cache else whole, 1, meter, use_cache=True, **cache
                )
                cache = {name: value for name, value in output.items() if name in _CACHE_NAMES}
                choose(output.logits[live, -1].float(), [batch[index] for index in live], stops, meter)

    def forward(self, rows: list[list[int]], keep: int, meter: Meter, *, use_cache: bool = False, **more: Any) -> Any:
        """The output has logits for at least the last `keep` positions."""
        tokens = torch.tensor(rows, device=self.model.device)
        if "logits_to_keep" in inspect.signature(self.model.forward).parameters:
            more["logits_to_keep"] = keep
        output = self.model(input_ids=tokens, use_cache=use_cache, **more)
        meter.forwarded(tokens.numel())
        meter.projected_positions += len(rows) * output.logits.shape[1]
        return output

    def _batches(self, items: Iterable[T], length: Callable[[T], int], execution: Execution) -> Iterator[list[T]]:
        for width, group in itertools.groupby(sorted(items, key=length), length):
            fitting = max(1, min(_BATCH_ROWS, _BATCH_LOGITS // (width * self.vocab_size)))
            while batch := list(itertools.islice(group, fitting if execution == "shared" else 1)):
                yield batch

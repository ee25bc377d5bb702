"""Any other causal model, through transformers (the `hf` extra).

`shared` packs sequences into one (see `packed`), if a check finds that the model runs them so as it runs them alone.
If not, it shares no prefix, and batches only sequences of one length: even padding on the right changes the scores of
a model whose rotary positions depend on the length, such as Phi-3.
"""

import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch

from lmscore.engine.calls import Execution, Meter, Pair, Stops
from lmscore.engine.choosing.rows import Row, choose
from lmscore.engine.packed import decode_packed, fault, read_packed
from lmscore.engine.score import Reading, read_logits, targets

T = TypeVar("T")
_BATCH_LOGITS = 1 << 25  # floats; a single sequence may take more
_BATCH_ROWS = 64
_CACHE_NAMES = ("cache", "past_key_values")  # it goes back in under the name that this version of transformers gave it


@dataclass(frozen=True)
class HfNetwork:
    model: Any
    vocab_size: int
    faults: dict[int, str | None] = field(default_factory=dict)  # what the check found, by length

    def read(self, pairs: Sequence[Pair], eos_id: int | None, execution: Execution, meter: Meter) -> list[Reading]:
        lengths = [len(pair.prompt) + len(targets(pair, eos_id)) - 1 for pair in pairs]
        packs = self._packs(lengths, execution, meter)
        together, apart = (
            [pair for pair, each in zip(pairs, packs, strict=True) if each == kind] for kind in (True, False)
        )
        packed = iter(read_packed(self.model, together, eos_id, meter) if together else [])
        whole = iter(self._read_whole(apart, eos_id, execution, meter))
        return [next(packed if each else whole) for each in packs]

    def finish(self, rows: Sequence[Row], stops: Stops, execution: Execution, meter: Meter) -> Iterator[Row]:
        lengths = [min(len(row.prompt) + stops.max_new - 1, stops.context_length) for row in rows]
        packs = self._packs(lengths, execution, meter)
        if together := list(itertools.compress(rows, packs)):
            yield from decode_packed(self.model, together, stops, meter)
        for _, part in itertools.groupby([row for row in rows if not row.sampled], lambda row: row.part):
            yield from self._finish_whole(list(part), stops, execution, meter)

    def _packs(self, lengths: Sequence[int], execution: Execution, meter: Meter) -> list[bool]:
        """Which sequences of these lengths are packed. The check is made at the longest's, rounded up."""
        if execution != "shared":
            return [False] * len(lengths)
        config = self.model.config.get_text_config()
        limit = getattr(config, "max_position_embeddings", None) or max(lengths)
        rope = getattr(config, "rope_parameters", None) or {}
        if rope.get("rope_type") == "longrope":  # past this length, it turns all of a sequence's positions otherwise
            limit = rope.get("original_max_position_embeddings") or getattr(
                config, "original_max_position_embeddings", 0
            )
        if max(lengths) > limit:
            meter.notes.add(f"sequences of over {limit:,} tokens share no prefix in this model, and so run more slowly")
        if not (fitting := [length for length in lengths if length <= limit]):
            return [False] * len(lengths)
        checked = max(2, min(limit, 1 << (max(32, *fitting) - 1).bit_length()))
        if checked not in self.faults:
            self.faults[checked] = fault(self.model, self.vocab_size, checked)
        if reason := self.faults[checked]:
            meter.notes.add(f"this model shares no prefix, and so runs more slowly: {reason}")
        return [length <= limit and not reason for length in lengths]

    def _read_whole(
        self, pairs: Sequence[Pair], eos_id: int | None, execution: Execution, meter: Meter
    ) -> list[Reading]:
        wanted = [targets(pair, eos_id) for pair in pairs]
        fed = [[*pair.prompt, *each[:-1]] for pair, each in zip(pairs, wanted, strict=True)]
        sharing: dict[object, list[int]] = {}  # the pairs that each sequence answers
        for index, tokens in enumerate(fed):
            sharing.setdefault(tuple(tokens) if execution == "shared" else index, []).append(index)
        readings = {}
        for batch in self._batches(sharing.values(), lambda own: len(fed[own[0]]), execution):
            keep = max(len(wanted[index]) for own in batch for index in own)
            for own, logits in zip(
                batch, self.forward([fed[own[0]] for own in batch], keep, meter).logits, strict=True
            ):
                for index in own:
                    readings[index] = read_logits(wanted[index], [logits[-len(wanted[index]) :].float()], eos_id)
                meter.advance(len(own))
        return [readings[index] for index in range(len(pairs))]

    def _finish_whole(self, rows: Sequence[Row], stops: Stops, execution: Execution, meter: Meter) -> Iterator[Row]:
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
            yield from batch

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

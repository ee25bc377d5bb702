"""Teacher-forced scores, in both executions.

The state at a token predicts the next one. So n targets are read at n states: the prompt's last, which predicts the
first of them, and then each target's own but the last's. The targets are a candidate's tokens, and then perhaps EOS.
"""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from lmscore.engine.calls import EosScore, Meter, Pair, Tokens
from lmscore.engine.decoder import Decoder, attention
from lmscore.engine.logits import eos_columns, eos_scores, finite
from lmscore.engine.prefixes import Indices, build_tree
from lmscore.engine.walk import Budget, Walk

Reading = tuple[tuple[float, ...], EosScore | None]  # a log-likelihood for each target


def targets(pair: Pair, eos_id: int | None) -> Tokens:
    return pair.candidate if eos_id is None else [*pair.candidate, eos_id]


def read_independent(
    decoder: Decoder, pairs: Sequence[Pair], eos_id: int | None, budget: Budget, meter: Meter
) -> list[Reading]:
    """One forward for each pair, and nothing shared."""

    def causal(depth: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        return attention(queries, keys, values, None, causal=True)

    readings = []
    for pair in pairs:
        wanted = targets(pair, eos_id)
        tokens = decoder.ids([*pair.prompt, *wanted[:-1]])
        read = slice(len(pair.prompt) - 1, None)
        states = decoder.forward(tokens, decoder.ids(range(len(tokens))), causal, read, meter)
        parts = torch.split(states, budget.projected_rows(decoder.shape.vocab_size))
        readings.append(read_logits(wanted, (decoder.logits(part, meter) for part in parts), eos_id))
        meter.advance(1)
    return readings


def read_logits(wanted: Tokens, logits: Iterable[Tensor], eos_id: int | None) -> Reading:
    """One pair's reading from the logits of its states, which may come in parts."""
    values: list[float] = []
    for part in logits:
        log_probs = part.log_softmax(-1)
        values += finite(log_probs[range(len(part)), list(wanted[len(values) : len(values) + len(part)])])
    return tuple(values), None if eos_id is None else eos_scores(eos_columns(log_probs[-1:], eos_id))[0]


def read_shared(
    decoder: Decoder, pairs: Sequence[Pair], eos_id: int | None, budget: Budget, meter: Meter
) -> list[Reading]:
    """Every distinct prefix is computed once, and every state that is read is projected once."""
    lookups = Lookups(pairs, eos_id, decoder.device, meter)
    rows = budget.shared_rows(decoder.shape.vocab_size)
    for _, states in Walk(decoder, lookups.tree, budget, meter).states(lookups.nodes):
        for at in range(0, len(states), rows):
            lookups.take(decoder.logits(states[at : at + rows], meter, multiple=8))
    return lookups.readings()


class Lookups:
    """What pairs want of the states in their prefix tree. All stays on the device until `readings`, the only wait."""

    def __init__(self, pairs: Sequence[Pair], eos_id: int | None, device: torch.device, meter: Meter) -> None:
        wanted = [targets(pair, eos_id) for pair in pairs]
        self.eos_id, self.meter = eos_id, meter
        self.tree = build_tree([(pair.prompt, each[:-1]) for pair, each in zip(pairs, wanted, strict=True)])
        self.bounds = np.cumsum([0, *map(len, wanted)])
        # A lookup is one (state, target) of one pair. Sorted by state, each part of the walk owns a run of them.
        self.nodes, states = np.unique(np.concatenate(self.tree.tails), return_inverse=True)
        self.order = np.argsort(states, kind="stable")
        self.states: Indices = states[self.order]
        self.last_states: Indices = states[self.bounds[1:] - 1]
        self.endings, self.ended = np.unique(self.last_states, return_counts=True)
        tokens = np.fromiter(itertools.chain.from_iterable(wanted), np.int64)[self.order]
        self.lookups = torch.from_numpy(np.stack([self.states, tokens])).to(device)
        self.ending_rows = torch.from_numpy(self.endings).to(device)
        self.values = torch.empty(len(tokens), dtype=torch.float32, device=device)
        self.eos: list[Tensor] = []  # a column for each field of an `EosScore`, with a row for each ending
        self.taken = 0

    def take(self, logits: Tensor) -> None:
        """The logits of the next of `nodes`."""
        first, self.taken = self.taken, self.taken + len(logits)
        own, ends = (slice(*np.searchsorted(each, [first, self.taken])) for each in (self.states, self.endings))
        log_probs = logits.log_softmax(-1)
        self.values[own] = log_probs[self.lookups[0, own] - first, self.lookups[1, own]]
        if self.eos_id is not None and ends.start < ends.stop:
            parts = eos_columns(log_probs.index_select(0, self.ending_rows[ends] - first), self.eos_id)
            # Small tensors kept from each part would pin the freed logits around them in the heap: gigabytes in all.
            self.eos = self.eos or [part.new_empty(len(self.endings)) for part in parts]
            for column, part in zip(self.eos, parts, strict=True):
                column[ends] = part
        self.meter.advance(int(self.ended[ends].sum()))

    def readings(self) -> list[Reading]:
        values = finite(self.values.cpu()[torch.from_numpy(np.argsort(self.order))])
        eos = eos_scores(self.eos) if self.eos else None
        endings = np.searchsorted(self.endings, self.last_states).tolist()
        return [
            (tuple(values[start:stop]), eos[ending] if eos else None)
            for (start, stop), ending in zip(itertools.pairwise(self.bounds.tolist()), endings, strict=True)
        ]

"""Greedy decoding in the shared execution.

Prompts are prefilled as a prefix tree, and decode in waves of neighbours in that tree. A wave keeps the prefix that
all its rows share once; each row keeps the rest of its prompt, aligned to the right so that all rows write their
next token to the same column.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lmscore.engine.calls import Meter, Stops
from lmscore.engine.decoder import Decoder
from lmscore.engine.greedy import Row, choose
from lmscore.engine.prefixes import Indices, build_tree
from lmscore.engine.walk import Budget, Walk

# A wave of this many rows keeps the matrix kernels busy. It ends early, rather than lose this much shared prefix.
_BUSY_ROWS, _WORTH_SHARING = 64, 16


@dataclass(frozen=True)
class Wave:
    start: int
    stop: int
    shared: int  # tokens that all its prompts begin with
    longest: int

    def columns(self, stops: Stops) -> int:
        return self.longest - self.shared + min(stops.max_new - 1, stops.context_length - self.shared)

    def slots(self, stops: Stops) -> int:
        return (self.stop - self.start) * self.columns(stops)


def plan_waves(lengths: Sequence[int], common: Sequence[int], stops: Stops, *, slots: int, rows: int) -> list[Wave]:
    """Cut prompts, in the tree's order, into runs that fit the cache. One prompt always fits."""
    waves = [Wave(0, 1, lengths[0], lengths[0])]
    for index in range(1, len(lengths)):
        last = waves[-1]
        wider = Wave(last.start, index + 1, min(last.shared, common[index]), max(last.longest, lengths[index]))
        count = index - last.start
        loses = count >= _BUSY_ROWS and last.shared - wider.shared >= _WORTH_SHARING
        if loses or count == rows or wider.slots(stops) > slots:
            waves.append(Wave(index, index + 1, lengths[index], lengths[index]))
        else:
            waves[-1] = wider
    return waves


def decode_shared(decoder: Decoder, rows: Sequence[Row], stops: Stops, budget: Budget, meter: Meter) -> None:
    """Decode rows whose prompts all differ."""
    tree = build_tree([(row.prompt, ()) for row in rows])
    ordered = [rows[index] for index in tree.order]
    leaves = np.concatenate([tree.tails[index] for index in tree.order])
    slots = budget.cache_bytes // decoder.new_cache(decoder.shape.kv_heads).nbytes
    waves = plan_waves([len(row.prompt) for row in ordered], tree.common, stops, slots=slots, rows=budget.rows)
    storage = decoder.new_cache(max(wave.slots(stops) for wave in waves) * decoder.shape.kv_heads)
    walk = Walk(decoder, tree, budget, meter)
    for wave in waves:
        batch = _Batch(decoder, ordered[wave.start : wave.stop], wave, storage, wave.columns(stops))
        states = batch.prefill(walk, leaves[wave.start : wave.stop])
        while True:
            size = budget.projected_rows(decoder.shape.vocab_size)
            size = math.ceil(len(states) / math.ceil(len(states) / size))
            for at in range(0, len(states), size):
                choose(decoder.logits(states[at : at + size], meter), batch.rows[at : at + size], stops, meter)
            batch.drop_finished()
            if not batch.rows:
                break
            states = batch.step(meter)


class _Batch:
    """The live rows of a wave, and their keys and values."""

    prefix: Tensor  # [depth, 2, kv_heads, shared, head]

    def __init__(self, decoder: Decoder, rows: list[Row], wave: Wave, storage: Tensor, columns: int) -> None:
        self.decoder, self.rows, self.shared = decoder, rows, wave.shared
        self.filled = wave.longest - wave.shared
        size = (len(rows), decoder.shape.kv_heads, columns)
        # [depth, 2, rows, kv_heads, columns, head]
        self.own = torch.unflatten(storage[:, :, : math.prod(size)], 2, size)
        self.padding = storage.new_zeros(len(rows), 1, 1, columns)  # -inf to the left of a short prompt

    def prefill(self, walk: Walk, leaves: Indices) -> Tensor:
        parts, index = [], 0
        for read, states in walk.states(leaves):
            parts.append(states)
            for leaf in read.tolist():
                if index == 0:
                    self.prefix = walk.path(leaf, slice(self.shared)).transpose(2, 3).contiguous()
                rest = walk.path(leaf, slice(self.shared, None)).transpose(2, 3)
                start = self.filled - rest.shape[3]
                self.own[:, :, index, :, start : self.filled] = rest
                self.padding[index, ..., :start] = -math.inf
                index += 1
        return torch.cat(parts)

    def step(self, meter: Meter) -> Tensor:
        self.filled += 1
        tokens = self.decoder.ids([row.tokens[-1] for row in self.rows])
        positions = self.decoder.ids([row.position for row in self.rows])
        return self.decoder.forward(tokens, positions, self._attend, slice(None), meter)

    def drop_finished(self) -> None:
        """The last live rows move into the gaps, so that only they are copied."""
        for index in reversed(range(len(self.rows))):
            if self.rows[index].sampled:
                last, row = len(self.rows) - 1, self.rows.pop()
                if index < last:
                    self.rows[index], self.padding[index] = row, self.padding[last]
                    self.own[:, :, index, :, : self.filled] = self.own[:, :, last, :, : self.filled]

    def _attend(self, depth: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """One softmax over both parts. The prefix meets all rows in one matrix product."""
        count, kv_heads, head = keys.shape
        prefix, own = self.prefix[depth], self.own[depth, :, :count, :, : self.filled]
        own[0, :, :, -1], own[1, :, :, -1] = keys, values
        queries = torch.unflatten(queries / math.sqrt(head), 1, (kv_heads, -1))  # [rows, kv_heads, group, head]
        on_prefix = _across_rows(queries, prefix[0].mT)
        on_own = (queries @ own[0].mT).add_(self.padding[:count, ..., : self.filled])
        weights = torch.cat([on_prefix, on_own], dim=-1).softmax(-1)
        mixed = (weights[..., self.shared :] @ own[1]).add_(_across_rows(weights[..., : self.shared], prefix[1]))
        return mixed.flatten(1)


def _across_rows(left: Tensor, right: Tensor) -> Tensor:
    """[rows, kv_heads, group, a] @ [kv_heads, a, b] -> [rows, kv_heads, group, b], without repeating `right`."""
    product = left.transpose(0, 1).flatten(1, 2) @ right
    return torch.unflatten(product, 1, (len(left), left.shape[2])).transpose(0, 1)

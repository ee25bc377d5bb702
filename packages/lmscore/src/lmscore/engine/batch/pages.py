"""The keys and values of the rows that decode together, and attention over them.

What a row does not share lies in pages, which it takes as it grows.
"""

import abc
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lmscore.engine.batch.stems import Stem
from lmscore.engine.decoder import Attend, Decoder

_HIDDEN = -1e30  # finite, so that a page of which a query sees nothing gets a weight of 0 and not NaN


@dataclass(eq=False)
class Place:
    """One row's past: its stems, and then `length` slots of its pages."""

    stems: list[Stem]
    length: int = 0
    pages: list[int] = field(default_factory=list)

    @property
    def start(self) -> int:
        return self.stems[-1].stop if self.stems else 0


class Pool(abc.ABC):
    """Up to `capacity` pages of `size` slots. A `past` is keys and values, [depth, 2, length, kv_heads, head]."""

    def __init__(self, decoder: Decoder, pages: int, size: int) -> None:
        self.decoder, self.capacity, self.size = decoder, pages, size

    def pages(self, slots: int) -> int:
        return -(-slots // self.size)

    @abc.abstractmethod
    def as_stem(self, past: Tensor) -> Tensor:
        """The cache of a stem, which lies outside the pool."""

    @abc.abstractmethod
    def store(self, place: Place, past: Tensor) -> None:
        """Give a new row its first pages."""

    @abc.abstractmethod
    def release(self, places: Sequence[Place]) -> None: ...

    @abc.abstractmethod
    def attention(self, places: Sequence[Place], counts: Sequence[int]) -> Attend:
        """For a step that feeds each of all the live rows `counts` tokens, row after row."""


class TorchPool(Pool):
    """The pages in use are always the first of the pool, so that one batched product reads them all in place.

    Each page and each stem gives a softmax of its own, and these are then weighted by their sums.
    """

    def __init__(self, decoder: Decoder, pages: int, size: int) -> None:
        super().__init__(decoder, pages, size)
        shape = decoder.shape
        # Left unwritten, so that the system gives memory only to the pages that come into use.
        self.cache = decoder.embedding.new_empty(shape.depth, 2, pages, shape.kv_heads, size, shape.head_size)
        self.owners: list[Place] = []  # of each page in use

    def as_stem(self, past: Tensor) -> Tensor:
        return past.transpose(2, 3).contiguous()

    def store(self, place: Place, past: Tensor) -> None:
        first, place.length = len(self.owners), past.shape[2]
        self._grow([place], [0])
        padded = functional.pad(past, (0, 0, 0, 0, 0, -place.length % self.size))
        pages = torch.unflatten(padded, 2, (len(place.pages), self.size))
        self.cache[:, :, first : len(self.owners)] = pages.transpose(3, 4)

    def release(self, places: Sequence[Place]) -> None:
        """The last pages in use move into the gaps."""
        freed = {page for place in places for page in place.pages}
        used = len(self.owners) - len(freed)
        gaps = sorted(page for page in freed if page < used)
        moved = [page for page in range(used, len(self.owners)) if page not in freed]
        for gap, page in zip(gaps, moved, strict=True):
            owner = self.owners[gap] = self.owners[page]
            owner.pages[owner.pages.index(page)] = gap
        del self.owners[used:]
        if gaps:
            target, source = self.decoder.ids([gaps, moved])
            for layer in self.cache:
                layer[:, target] = layer[:, source]

    def attention(self, places: Sequence[Place], counts: Sequence[int]) -> Attend:
        first = len(self.owners)
        self._grow(places, counts)
        self.cache[:, :, first : len(self.owners)] = 0
        return _Step(self, places, counts).attend

    def _grow(self, places: Sequence[Place], counts: Sequence[int]) -> None:
        for place, count in zip(places, counts, strict=True):
            while len(place.pages) * self.size < place.length + count:
                place.pages.append(len(self.owners))
                self.owners.append(place)


class _Step:
    """The indexes of one step, which serve every layer. A part is one query head's softmax over one page or stem."""

    def __init__(self, pool: TorchPool, places: Sequence[Place], counts: Sequence[int]) -> None:
        shape, ids, size, used = pool.decoder.shape, pool.decoder.ids, pool.size, len(pool.owners)
        self.cache, kv_heads, group = pool.cache[:, :, :used], shape.kv_heads, shape.heads // shape.kv_heads
        fed, lengths = np.array(counts), np.array([place.length for place in places])
        firsts, widest = np.cumsum([0, *counts]), max(counts)
        row = np.repeat(np.arange(len(places)), fed)  # of each token
        turn = np.arange(len(row)) - firsts[row]
        table = np.array([*itertools.zip_longest(*(place.pages for place in places), fillvalue=-1)]).T  # [rows, pages]
        rows, ranks = np.nonzero(table >= 0)
        owner, rank = np.empty((2, used), np.int64)  # of each page
        owner[table[rows, ranks]], rank[table[rows, ranks]] = rows, ranks
        slot = lengths[row] + turn
        self.page, self.slot = ids(np.stack([table[row, slot // size], slot % size]))

        # Each page meets `widest` tokens of its row, the last one repeated if need be.
        turns = np.minimum(np.arange(widest), fed[owner, None] - 1)  # [used, widest]
        self.asking = ids(((firsts[owner, None] + turns)[:, None] * kv_heads + np.arange(kv_heads)[:, None]).ravel())
        last_seen = ids(np.repeat((lengths[owner] - rank * size)[:, None] + turns, group, axis=1))
        unseen = torch.arange(size, device=last_seen.device) > last_seen[:, None, :, None]
        self.mask = torch.zeros(unseen.shape, dtype=torch.float32, device=unseen.device).masked_fill_(unseen, _HIDDEN)

        # For each token and key head, where its groups of parts lie among all of them; -1 is a last one of no weight.
        head, own = np.arange(kv_heads)[:, None], table[row][:, None]
        on_pages = np.where(own < 0, -1, (own * kv_heads + head) * widest + turn[:, None, None])
        on_stems = np.full((len(row), kv_heads, max(len(place.stems) for place in places)), -1)
        self.stems: list[tuple[Tensor, slice]] = []
        total = used * kv_heads * widest
        for level in range(on_stems.shape[2]):
            at = 0
            for stems, run in itertools.groupby(place.stems[level : level + 1] for place in places):
                start, at = at, at + len(list(run))
                if stems and stems[0].cache is not None:
                    tokens, count = slice(int(firsts[start]), int(firsts[at])), int(firsts[at] - firsts[start])
                    on_stems[tokens, :, level] = total + np.arange(kv_heads * count).reshape(kv_heads, count).T
                    self.stems.append((stems[0].cache, tokens))
                    total += kv_heads * count
        groups = np.concatenate([on_pages, on_stems], axis=2)[:, :, None]
        parts = np.where(groups < 0, total * group, groups * group + np.arange(group)[:, None])
        self.parts = ids(parts.reshape(len(row) * shape.heads, -1))
        self.nothing = pool.cache.new_zeros(1, shape.head_size), self.mask.new_full((1,), -math.inf)

    def attend(self, depth: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        count, kv_heads, head = keys.shape
        own_keys, own_values = self.cache[depth]
        own_keys[self.page, :, self.slot], own_values[self.page, :, self.slot] = keys, values
        queries = (queries / math.sqrt(head)).reshape(count, kv_heads, -1, head)
        asking = queries.flatten(0, 1).index_select(0, self.asking).view(len(own_keys), kv_heads, -1, head)
        found = [_partial(asking, own_keys, own_values, self.mask)]
        for cache, tokens in self.stems:  # all the rows of a stem meet it in one product
            asking = queries[tokens].transpose(0, 1).reshape(1, kv_heads, -1, head)
            found.append(_partial(asking, cache[depth, :1], cache[depth, 1:], None))
        found.append(self.nothing)
        mixed = torch.cat([each.reshape(-1, head) for each, _ in found]).float()
        weights = torch.cat([sums.flatten() for _, sums in found])[self.parts].softmax(-1)
        merged = functional.embedding_bag(self.parts, mixed, mode="sum", per_sample_weights=weights)
        return merged.view(count, -1).to(keys.dtype)


def _partial(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    """Attention of scaled queries over some of their keys, and the logarithm of its softmax's sum, in float32."""
    if mask is None and queries.device.type == "cpu":  # the fused kernel, whose public form withholds the sums
        mixed, sums = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(queries, keys, values, scale=1.0)
        return mixed, sums
    return partial_attention(queries, keys, values, mask)


def partial_attention(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    scores = (queries @ keys.mT).float()
    if mask is not None:
        scores += mask
    weights = scores.softmax(-1)
    return weights.to(values.dtype) @ values, scores.amax(-1).sub_(weights.amax(-1).log_())

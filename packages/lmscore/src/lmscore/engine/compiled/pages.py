"""The pages that the compiled attention reads: those of the rows that decode, and those of a walk."""

import itertools
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from lmscore.engine.batch.pages import Place, Pool
from lmscore.engine.compiled.attention import SLOTS, Visits, attend, write
from lmscore.engine.compiled.vectors import aligned
from lmscore.engine.decoder import Attend, Decoder
from lmscore.engine.prefixes import Indices
from lmscore.engine.shape import Shape


class CompiledPool(Pool):
    """A `Place` holds its pages' addresses. A page never moves, and the one that was freed last is taken first."""

    def __init__(self, decoder: Decoder, pages: int, size: int) -> None:
        if size > SLOTS:
            raise ValueError(f"a page of the compiled attention has at most {SLOTS} slots")
        super().__init__(decoder, pages, size)
        self.page_bytes = SLOTS * decoder.slot_bytes
        self.cache = aligned(pages * self.page_bytes // 4)
        self.free: list[int] = self._addresses(self.cache)[::-1].tolist()

    def as_stem(self, past: Tensor) -> Tensor:
        cache = aligned(self.pages(past.shape[2]) * self.page_bytes // 4)
        self._write(past, self._addresses(cache))
        return cache

    def store(self, place: Place, past: Tensor) -> None:
        place.length = past.shape[2]
        self._grow(place, 0)
        self._write(past, np.array(place.pages, np.int64))

    def release(self, places: Sequence[Place]) -> None:
        self.free += (page for place in places for page in place.pages)

    def attention(self, places: Sequence[Place], counts: Sequence[int]) -> Attend:
        firsts = [0, *itertools.accumulate(counts)]
        # A visit's address, its first token and the one after its last; how many slots the first sees, and each next.
        visits: list[tuple[int, int, int, int, int]] = []
        for level in range(max(len(place.stems) for place in places)):
            at = 0
            for stems, run in itertools.groupby(place.stems[level : level + 1] for place in places):
                start, at = at, at + len(list(run))
                if stems and stems[0].cache is not None:
                    for rank, page in enumerate(self._addresses(stems[0].cache).tolist()):
                        length = stems[0].stop - stems[0].start - rank * self.size
                        visits.append((page, firsts[start], firsts[at], length, 0))
        written = []
        for place, (first, stop) in zip(places, itertools.pairwise(firsts), strict=True):
            self._grow(place, stop - first)
            seen = place.length + 1
            visits += [(page, first, stop, seen - rank * self.size, 1) for rank, page in enumerate(place.pages)]
            slots = range(place.length, place.length + stop - first)
            written += [(place.pages[slot // self.size], slot % self.size) for slot in slots]
        (pages, offsets), planned = np.array(written).T.copy(), self._planned(np.array(visits))

        def attend_over_pages(depth: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            write(keys, values, depth, pages, offsets)
            return attend(queries, keys.shape[1], depth, planned)

        return attend_over_pages

    def _planned(self, visits: Indices) -> Visits:
        pages, firsts, stops, seen, growth = visits.T
        starts, visit = np.cumsum(stops - firsts) - (stops - firsts), np.repeat(np.arange(len(visits)), stops - firsts)
        counts = (seen[visit] + growth[visit] * (np.arange(len(visit)) - starts[visit])).clip(0, self.size)
        table = np.ascontiguousarray(np.stack([pages, firsts, stops, starts], axis=1))
        return Visits(table, ((1 << counts) - 1).astype(np.uint32))

    def _addresses(self, cache: Tensor) -> Indices:
        return cache.data_ptr() + np.arange(0, 4 * len(cache), self.page_bytes)

    def _grow(self, place: Place, count: int) -> None:
        while len(place.pages) * self.size < place.length + count:
            place.pages.append(self.free.pop())

    def _write(self, past: Tensor, pages: Indices) -> None:
        if past.shape[2]:
            slots = np.arange(past.shape[2])
            write(past[:, 0], past[:, 1], 0, pages[slots // self.size], slots % self.size)


class TreeAttention:
    """For a chunk of a walk: a node sees each held node that is itself or its ancestor."""

    def __init__(self, shape: Shape, nodes: Indices, held: Indices, ends: Indices) -> None:
        count, floats = -(-len(held) // SLOTS), 2 * SLOTS * shape.kv_heads * shape.head_size
        self.cache, slots = aligned(count * floats), np.arange(len(held))
        pages = self.cache.data_ptr() + 4 * floats * np.arange(count)
        self.pages, self.slots = pages[slots // SLOTS], slots % SLOTS
        # A slot's bit comes on at the first token that sees it, and goes off at the first that no longer does.
        firsts, stops = ((each - nodes[0]).clip(0, len(nodes)) for each in (held, ends))
        changes = np.zeros((count, len(nodes) + 1), np.int64)
        np.add.at(changes, (slots // SLOTS, firsts), 1 << self.slots)
        np.subtract.at(changes, (slots // SLOTS, stops), 1 << self.slots)
        first, stop = firsts[::SLOTS], np.maximum.reduceat(stops, slots[::SLOTS])
        table = np.stack([pages, first, stop, np.arange(count) * changes.shape[1] + first], axis=1)
        self.visits = Visits(table, changes.cumsum(1).astype(np.uint32).ravel())

    def __call__(self, queries: Tensor, cache: Tensor) -> Tensor:
        write(cache[0], cache[1], 0, self.pages, self.slots)
        return attend(queries, cache.shape[2], 0, self.visits)

"""Attention over pages in one pass, with a running softmax for each query.

In a page, each layer's key head has its keys as [head, slot] and then its values as [slot, head]. So the scores and
the mixing are both plain products. Pages are named by address, and may lie anywhere.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from lmscore.engine.compiled.threads import compiled, in_parallel, inner, team
from lmscore.engine.compiled.vectors import (
    WIDTH,
    exp,
    greatest,
    leading_zeros,
    load,
    load_one,
    maximum,
    spread,
    stack_space,
    store,
    tile_product,
    total,
    where_set,
)
from lmscore.engine.prefixes import Indices

SLOTS = 32  # in a page: one bit of a mask for each
_TILE = 4  # queries that meet a page together
_QUERIES = 96  # in one task, at most, unless one token has more
_WRITTEN = 16  # tokens in one task
_HIDDEN = -1e30
_LEEWAY = 8.0  # by which a score may pass the one that its query's weights are measured from
_plain_tile, _fetching_tile = tile_product(_TILE, 1, lines=0), tile_product(_TILE, 1, lines=WIDTH // 16)
_space_for_weights = stack_space(_TILE * SLOTS)


@dataclass(frozen=True)
class Visits:
    """Which tokens see which slots. A visit is one page's meeting with a run of tokens."""

    table: Indices  # [visits, 4]: the page's address, the first token, the token after the last, the first mask
    masks: NDArray[np.uint32]  # for each token of each visit, the slots that it sees


def write(keys: Tensor, values: Tensor, depth: int, pages: Indices, slots: Indices) -> None:
    """Put [tokens, kv_heads, head] into each token's page and slot, at `depth`; or [layers, ...], from there on."""
    shape, strides = (1, *keys.shape)[-4:], (0, *keys.stride())[-4:]
    if keys.stride() != values.stride() or strides[2:] != (shape[3], 1) or shape[1] != len(pages):
        raise ValueError("the keys and values do not lie as the kernel reads them")
    _write(team(), (keys.data_ptr(), values.data_ptr()), strides[:2], shape, depth, pages, slots)


def attend(queries: Tensor, kv_heads: int, depth: int, visits: Visits) -> Tensor:
    """[tokens, heads, head] -> [tokens, heads * head]. Each token must see some slot."""
    tokens, heads, head = queries.shape
    if queries.stride()[1:] != (head, 1):
        raise ValueError("the queries do not lie as the kernel reads them")
    mixed, threads = queries.new_empty(tokens, heads * head), team()
    size = max(1, min(_QUERIES * kv_heads // heads, tokens * kv_heads // (4 * threads[1])))  # tokens in one task
    places, shape = (queries.data_ptr(), queries.stride(0), mixed.data_ptr()), (tokens, heads, kv_heads, head)
    _attend(threads, size, places, shape, depth, visits.table, visits.masks)
    return mixed


@compiled
def _write(threads: Any, sources: Any, strides: Any, shape: Any, depth: int, pages: Any, slots: Any) -> None:
    tasks = shape[0] * ((shape[1] + _WRITTEN - 1) // _WRITTEN)
    in_parallel(threads, _write_some, tasks, (sources, strides, shape, depth, pages, slots))


@inner
def _write_some(index: int, sources: Any, strides: Any, shape: Any, depth: int, pages: Any, slots: Any) -> None:
    layers, tokens, kv_heads, head = shape
    layer, first = index % layers, index // layers * _WRITTEN
    for kv_head in range(kv_heads):
        keys = ((depth + layer) * kv_heads + kv_head) * 2 * SLOTS * head
        for token in range(first, min(first + _WRITTEN, tokens)):
            page, slot, source = pages[token], slots[token], layer * strides[0] + token * strides[1] + kv_head * head
            for at in range(head):
                store(page, keys + at * SLOTS + slot, load_one(sources[0], source + at))
            for at in range(0, head, WIDTH):
                store(page, keys + (SLOTS + slot) * head + at, load(sources[1], source + at))


@compiled
def _attend(threads: Any, size: int, places: Any, shape: Any, depth: int, table: Any, masks: Any) -> None:
    tasks = (shape[0] + size - 1) // size * shape[2]
    in_parallel(threads, _attend_some, tasks, (size, places, shape, depth, table, masks))


@inner
def _attend_some(index: int, size: int, places: Any, shape: Any, depth: int, table: Any, masks: Any) -> None:
    """`size` tokens' queries of one key head. Each has a record: itself, its mix, its sums by lane, its base score."""
    (queries, stride, mixed), (tokens, heads, kv_heads, head) = places, shape
    kv_head, first, group = index % kv_heads, index // kv_heads * size, heads // kv_heads
    stop, length = min(first + size, tokens), 2 * head + 2 * WIDTH
    memory = np.empty(((stop - first) * group + 1) * length, np.float32)
    records = (np.int64(memory.ctypes.data) + 63) // 64 * 64
    owners = np.empty((stop - first) * group, np.int64)  # each query's token, which saves a division in the loop
    for query in range(len(owners)):
        owners[query] = query // group
        record, source = records + 4 * query * length, (first + query // group) * stride
        for at in range(0, head, WIDTH):
            given = load(queries, source + (kv_head * group + query % group) * head + at)
            store(record, at, given * spread(1 / math.sqrt(head)))
            store(record, head + at, spread(0))
        store(record, 2 * head, spread(0))
        store(record, 2 * head + WIDTH, _HIDDEN)

    offset, visit = 4 * (depth * kv_heads + kv_head) * 2 * SLOTS * head, _next_visit(table, 0, first, stop)
    while visit < len(table):
        coming = _next_visit(table, visit + 1, first, stop)
        page, ahead = table[visit, 0] + offset, table[min(coming, len(table) - 1), 0] + offset
        own = table[visit, 3] - table[visit, 1] + first  # the mask of this task's first token
        end = (min(stop, table[visit, 2]) - first) * group
        for query in range((max(first, table[visit, 1]) - first) * group, end, _TILE):
            a, b, c, d = query, min(query + 1, end - 1), min(query + 2, end - 1), min(query + 3, end - 1)
            seen = masks[own + owners[a]], masks[own + owners[b]], masks[own + owners[c]], masks[own + owners[d]]
            if seen[0] | seen[1] | seen[2] | seen[3]:
                step = 4 * length
                tile = records + a * step, records + b * step, records + c * step, records + d * step
                _meet(tile, d - a + 1, seen, page, head, ahead)
                ahead = 0
        visit = coming

    for query in range((stop - first) * group):
        record, target = records + 4 * query * length, (first + query // group) * heads + kv_head * group
        scale = spread(1 / total(load(record, 2 * head)))
        for at in range(0, head, WIDTH):
            store(mixed, (target + query % group) * head + at, load(record, head + at) * scale)
    memory[0] = 0  # numba frees an array after its last use by name


@inner
def _next_visit(table: Any, visit: int, first: int, stop: int) -> int:
    while visit < len(table) and (table[visit, 2] <= first or stop <= table[visit, 1]):
        visit += 1
    return visit


@inner
def _meet(records: Any, count: int, seen: Any, page: int, head: int, ahead: int) -> None:
    """Add one page to the records of `count` queries, and meanwhile fetch the page `ahead`, unless that is 0."""
    weights, used = _space_for_weights(), 64 - leading_zeros(np.int64(seen[0] | seen[1] | seen[2] | seen[3]))
    excess = spread(0)
    for slot in range(0, used, WIDTH):
        scores = _tile(records, page, 4 * slot, SLOTS, head, ahead, 4 * slot * head)
        for query in range(_TILE):
            shown = where_set(seen[query] >> slot, scores[query], spread(_HIDDEN))
            store(weights, query * SLOTS + slot, shown)
            excess = maximum(shown - spread(load_one(records[query], 2 * head + WIDTH)), excess)
    if greatest(excess) > _LEEWAY:
        for query in range(count):
            _raise_base(records[query], head, weights + 4 * query * SLOTS, used)
    for slot in range(0, used, WIDTH):
        for query in range(_TILE):
            if query < count:
                record, at = records[query], query * SLOTS + slot
                weight = exp(load(weights, at) - spread(load_one(record, 2 * head + WIDTH)))
                weight = where_set(seen[query] >> slot, weight, spread(0))
                store(record, 2 * head, load(record, 2 * head) + weight)
                store(weights, at, weight)
    rows, values = (weights, weights + 4 * SLOTS, weights + 8 * SLOTS, weights + 12 * SLOTS), 4 * SLOTS * head
    for at in range(0, head, WIDTH):  # the slots from `used` on may never have been written
        added = _tile(rows, page, values + 4 * at, head, used, ahead, values + 4 * at * SLOTS)
        for query in range(_TILE):
            if query < count:
                store(records[query], head + at, load(records[query], head + at) + added[query])


@inner
def _tile(rows: Any, page: int, start: int, stride: int, terms: int, ahead: int, fetched: int) -> Any:
    if ahead:
        return _fetching_tile(rows, page + start, stride, terms, ahead + fetched, WIDTH)
    return _plain_tile(rows, page + start, stride, terms, 0, 0)


@inner
def _raise_base(record: int, head: int, scores: int, used: int) -> None:
    """If one of these scores is far above a query's base, measure its weights from that score instead."""
    tops, base = spread(_HIDDEN), load_one(record, 2 * head + WIDTH)
    for slot in range(0, used, WIDTH):
        tops = maximum(load(scores, slot), tops)
    top = greatest(tops)
    if top - base > _LEEWAY:
        shrink = exp(spread(base - top))
        for at in range(head, 2 * head + WIDTH, WIDTH):
            store(record, at, load(record, at) * shrink)
        store(record, 2 * head + WIDTH, top)

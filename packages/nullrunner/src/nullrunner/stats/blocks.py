"""Permutations are worked on in blocks, one thread a block. No result depends on the blocks' size or the threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from nullrunner.stats.kernel import Array

_LANES = 64
_WORKING_BYTES = 768 << 20  # for the blocks in flight, each of which takes about 64 bytes an item and lane


def _cores() -> int:
    """Those that this process may use, which on a cluster are fewer than the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def plan_blocks(n: int, total: int, jobs: int | None) -> tuple[Sequence[int], int]:
    """The size of each block, and how many may be worked on at once."""
    room, jobs = _WORKING_BYTES // (64 * n), jobs or _cores()
    lanes = _LANES if room >= _LANES * jobs else _LANES // 2
    return [min(lanes, total - start) for start in range(0, total, lanes)], max(1, min(jobs, room // lanes))


def in_order(work: Callable[[Array], Array], blocks: Iterable[Array], jobs: int) -> Iterator[Array]:
    """Like `map`, on threads. Blocks are drawn here, one after another, and only just ahead of the workers."""
    if jobs == 1:
        yield from map(work, blocks)
        return
    with ThreadPoolExecutor(jobs) as pool:
        pending: deque[Future[Array]] = deque()
        for block in blocks:
            pending.append(pool.submit(work, block))
            if len(pending) > jobs:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)

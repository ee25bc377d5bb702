"""The stretches of prompt that neighbouring rows have in common, whose keys and values are kept once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor


@dataclass(eq=False)
class Stem:
    start: int
    stop: int
    cache: Tensor | None = None  # in the layout of the pool, once the walk has passed it


def find_stems(common: Sequence[int], *, shortest: int, saving: int) -> list[list[Stem]]:
    """For each row in the tree's order, its stems from the root on. `common` is as in `Tree`.

    Each stem is one more attention call, so it must be `shortest` tokens long and save `saving` slots of the cache.
    """
    shared, stems = np.asarray(common), list[list[Stem]]([] for _ in common)
    waiting = [(0, len(common), 0)]
    while waiting:
        first, last, start = waiting.pop()
        if last - first < 2:
            continue
        stop = int(shared[first + 1 : last].min())
        if stop - start >= shortest and (stop - start) * (last - first - 1) >= saving:
            stem, start = Stem(start, stop), stop
            for own in stems[first:last]:
                own.append(stem)
        cuts = (first + 1 + np.flatnonzero(shared[first + 1 : last] == stop)).tolist()
        waiting += [(one, other, start) for one, other in zip([first, *cuts], [*cuts, last], strict=True)]
    return stems

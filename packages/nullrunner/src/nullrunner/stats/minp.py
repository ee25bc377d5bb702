"""Westfall–Young min-p over one family of statistics."""

import math
from dataclasses import dataclass

import numpy as np

from nullrunner.stats.kernel import Array


@dataclass(frozen=True)
class Corrected:
    """Nothing here is rounded."""

    observed: float
    threshold: float | None
    raw_p: float
    adj_p: float


def permutations_needed(family_size: int, requested: int, alpha: float) -> int:
    """Enough for the least adjusted p to fall below alpha / 2."""
    return max(requested, 100 * math.ceil(2.0 * (family_size + 1) / alpha / 100.0))


def correct(observed: Array, permuted: Array) -> list[Corrected]:
    """`permuted` is [cell, permutation], with NaN where a permutation left the cell unscorable."""
    least = np.ones(permuted.shape[1])
    uncorrected = []
    for value, row in zip(observed.tolist(), permuted, strict=True):
        order = np.argsort(row)[: np.count_nonzero(~np.isnan(row))]  # NaN sorts last
        column, m = row[order], len(order)
        p = (m - np.searchsorted(column, column) + (value >= column)) / (m + 1)
        least[order] = np.minimum(least[order], p)
        threshold = float(column[round(0.95 * (m - 1))]) if m else None
        uncorrected.append((value, threshold, (m - int(np.searchsorted(column, value)) + 1) / (m + 1)))
    least.sort()
    return [
        Corrected(value, threshold, raw_p, (int(np.searchsorted(least, raw_p, "right")) + 1) / (len(least) + 1))
        for value, threshold, raw_p in uncorrected
    ]

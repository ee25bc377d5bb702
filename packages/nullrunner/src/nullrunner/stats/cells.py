"""The statistic of each cell, for a block of labellings: A* of the AUROC, or of the share of pairs won.

Both classes give [cell, lane], in probe order and then stratum order, with NaN where a cell is unscorable.
"""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from nullrunner.items.labelled import ALL, Items, members
from nullrunner.stats.kernel import Array, doubled_wins, varies
from nullrunner.stats.permute import Partition
from nullrunner.stats.probes import FIXED, PROBES


def _fixed_scores(items: Items) -> dict[str, Array]:
    """[item, 1]. Only their order matters, so each is replaced by its place among the distinct values."""
    values = {name: [probe(text) for text in items.texts] for name, probe in FIXED.items()}
    return {name: np.unique(each, return_inverse=True)[1].reshape(-1, 1) for name, each in values.items()}


def _astar(share: Array, scorable: Array) -> Array:
    return np.where(scorable, np.maximum(share, 1.0 - share), np.nan)


class RankedCells:
    """The cells of the pooled and grouped tests. No permutation changes a stratum's count of each class."""

    def __init__(self, items: Items, folds: Array) -> None:
        strata = dict(sorted(members(items.strata).items()))
        self.sizes = {name: len(indices) for name, indices in strata.items()}
        self._strata, self._folds = Partition.of(strata.values()), folds
        labels = np.array(items.labels)
        self._ones = np.array([[labels[indices].sum()] for indices in strata.values()])
        self._pairs = self._ones * (self._strata.sizes[:, None] - self._ones)
        self._possible = (self._pairs > 0) & [[len(set(folds[indices])) > 1] for indices in strata.values()]
        fixed = _fixed_scores(items)
        self._fixed = {name: (self._doubled_ranks(each), self._varies(each)) for name, each in fixed.items()}

    def statistics(self, labels: Array, fitted: Mapping[str, Array]) -> Array:
        found = {
            name: (doubled_wins(scores, labels, self._strata.order, self._strata.bounds), self._varies(scores))
            for name, scores in fitted.items()
        }
        wide = labels.astype(np.int64)
        for name, (ranks, varied) in self._fixed.items():
            found[name] = (ranks @ wide - self._ones * (self._ones + 1), varied)
        pairs = np.maximum(self._pairs, 1)
        return np.vstack([_astar(found[name][0] / 2 / pairs, found[name][1] & self._possible) for name in PROBES])

    def _varies(self, scores: Array) -> Array:
        return varies(scores, self._strata.order, self._strata.bounds, self._folds)

    def _doubled_ranks(self, scores: Array) -> sparse.csr_matrix:
        """[stratum, item]: twice each item's mid-rank in its stratum, so that a rank sum is a product with labels."""
        strata = self._strata
        keys = strata.owner * len(scores) + scores[strata.order, 0]
        ordered = np.sort(keys)
        ranks = np.searchsorted(ordered, keys) + np.searchsorted(ordered, keys, "right") + 1
        return sparse.csr_matrix((ranks - 2 * strata.bounds[strata.owner], strata.order, strata.bounds))


class PairedCells:
    """The cells of the paired test. Items 2i and 2i + 1 are a pair."""

    def __init__(self, items: Items) -> None:
        strata = members(items.strata[::2])
        if len(strata) > 1:
            strata[ALL] = list(range(len(items) // 2))
        self.sizes = {name: len(strata[name]) for name in sorted(strata)}
        parts = Partition.of([strata[name] for name in self.sizes])
        self._sum = sparse.csr_matrix((np.ones(len(parts.order), np.int64), parts.order, parts.bounds))
        self._pairs, self._fixed = parts.sizes[:, None], _fixed_scores(items)

    def statistics(self, labels: Array, fitted: Mapping[str, Array]) -> Array:
        scores, rows = {**fitted, **self._fixed}, []
        towards_one = 2 * labels[::2].astype(np.int64) - 1
        for name in PROBES:
            signs = np.sign(scores[name][::2] - scores[name][1::2]) * towards_one
            rows.append(_astar((self._sum @ (signs + 1)) / 2 / self._pairs, self._sum @ np.abs(signs) > 0))
        return np.vstack(rows)

"""The picker's own fitted rule: how much more often than by chance an option's features were keyed elsewhere.

The probes' scores compare options across questions. This one compares them with their siblings: a feature weighs
(keyed − expected) / √(variance + 1), counted in the other folds. Keys at random give the expectation and variance.
"""

import numpy as np
from scipy import sparse

from nullrunner.stats.features import Features
from nullrunner.stats.kernel import FOLDS, Array, compiled


class ExcessScores:
    """`bounds` cuts the items into questions."""

    def __init__(self, features: Features, bounds: Array) -> None:
        n, sizes, self._features = bounds[-1], np.diff(bounds), features
        ends = np.append(features.cuts[:, 0], len(features.holders))
        held = sparse.csr_matrix((np.ones(len(features.holders)), features.holders, ends), shape=(len(ends) - 1, n))
        chances = sparse.csc_matrix((np.repeat(1 / sizes, sizes), np.arange(n), bounds))
        keyed = held @ chances  # [feature, question]: the chance that the keyed option holds it
        elsewhere = 1 - np.eye(FOLDS)[features.folds[bounds[:-1]]]  # [question, fold]
        self._expected = keyed @ elsewhere
        keyed.data *= 1 - keyed.data
        self._scale = features.repeats[:, None] / np.sqrt(keyed @ elsewhere + 1)

    def scores(self, labels: Array) -> Array:
        """[item, lane], as whole numbers of 1e-6. As with the probes, the lowest looks most like a key."""
        sums = _sums(self._features.holders, self._features.cuts, self._expected, self._scale, labels)
        scores: Array = np.rint(sums * -1e6).astype(np.int64)
        return scores


@compiled
def _sums(holders: Array, cuts: Array, expected: Array, scale: Array, labels: Array) -> Array:
    lanes = labels.shape[1]
    sums = np.zeros(labels.shape)
    keyed, total, weight = np.empty((FOLDS, lanes), np.int32), np.empty(lanes, np.int32), np.empty(lanes)
    for feature in range(len(cuts)):
        total[:] = 0
        for fold in range(FOLDS):
            for lane in range(lanes):
                keyed[fold, lane] = cuts[feature, fold + 1] - cuts[feature, fold]
            for entry in range(cuts[feature, fold], cuts[feature, fold + 1]):
                item = holders[entry]
                for lane in range(lanes):
                    keyed[fold, lane] -= labels[item, lane]
            for lane in range(lanes):
                total[lane] += keyed[fold, lane]
        for fold in range(FOLDS):
            by_chance, times = expected[feature, fold], scale[feature, fold]
            for lane in range(lanes):
                weight[lane] = (total[lane] - keyed[fold, lane] - by_chance) * times
            for entry in range(cuts[feature, fold], cuts[feature, fold + 1]):
                item = holders[entry]
                for lane in range(lanes):
                    sums[item, lane] += weight[lane]
    return sums

"""The compiled loops: held-out scores and AUROC for a block of permutations at once.

Arrays are [item, lane], a lane being one permutation. Every inner loop runs over lanes and has no branch, so it becomes
vector code, and a lane's arithmetic does not depend on its neighbours: any block size gives the same bits.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

FOLDS = 5


def compiled(function: Function) -> Function:
    try:
        return cast(Function, numba.njit(nogil=True, cache=True, error_model="numpy")(function))
    except RuntimeError:  # neither the package's folder nor the home folder can be written
        return cast(Function, numba.njit(nogil=True, error_model="numpy")(function))


@compiled
def feature_sums(holders: Array, cuts: Array, repeats: Array, logs: Array, labels: Array) -> Array:
    """For each item, the sum over its features of log(c1 + 0.5) − log(c0 + 0.5), counted in the other folds.

    `holders[cuts[f, k] : cuts[f, k + 1]]` are the items of fold k that hold feature f, which stands for `repeats[f]`
    features with those same holders. `logs[c]` is log(c + 0.5).
    """
    lanes = labels.shape[1]
    sums = np.zeros(labels.shape)
    counts, total, weight = np.empty((FOLDS, lanes), np.uint32), np.empty(lanes, np.uint32), np.empty(lanes)
    for feature in range(len(cuts)):
        total[:] = 0
        for fold in range(FOLDS):
            for lane in range(lanes):
                counts[fold, lane] = 0
            for entry in range(cuts[feature, fold], cuts[feature, fold + 1]):
                item = holders[entry]
                for lane in range(lanes):
                    counts[fold, lane] += labels[item, lane]
            for lane in range(lanes):
                total[lane] += counts[fold, lane]
        for fold in range(FOLDS):
            held_out = cuts[feature, fold + 1] - cuts[feature, fold]
            seen = np.uint32(cuts[feature, FOLDS] - cuts[feature, 0] - held_out)
            if held_out == 0 or seen < 2:
                continue
            times = repeats[feature]
            for lane in range(lanes):
                ones = np.uint32(total[lane] - counts[fold, lane])
                weight[lane] = times * (logs[ones] - logs[np.uint32(seen - ones)])
            for entry in range(cuts[feature, fold], cuts[feature, fold + 1]):
                item = holders[entry]
                for lane in range(lanes):
                    sums[item, lane] += weight[lane]
    return sums


@compiled
def finish_scores(sums: Array, used: Array, folds: Array, labels: Array) -> Array:
    """Scores in units of 1e-9. Each of an item's `used` features adds log((N0 + 1) / (N1 + 1)) to its sum."""
    lanes = labels.shape[1]
    sizes, ones = np.zeros(FOLDS, np.int64), np.zeros((FOLDS, lanes), np.int64)
    for item in range(len(folds)):
        fold = folds[item]
        sizes[fold] += 1
        for lane in range(lanes):
            ones[fold, lane] += labels[item, lane]
    offset, scale = np.empty((FOLDS, lanes)), np.empty((FOLDS, lanes))
    for lane in range(lanes):
        for fold in range(FOLDS):
            n1 = ones[:, lane].sum() - ones[fold, lane]
            n0 = len(folds) - sizes[fold] - n1
            offset[fold, lane] = np.log((n0 + 1) / (n1 + 1))
            scale[fold, lane] = 1e9 if n0 and n1 else 0.0  # trained on one class, the fold scores 0
    scores = np.empty(labels.shape, np.int64)
    for item in range(len(folds)):
        fold, times = folds[item], used[item]
        for lane in range(lanes):
            scores[item, lane] = np.floor((sums[item, lane] + times * offset[fold, lane]) * scale[fold, lane] + 0.5)
    return scores


@compiled
def doubled_wins(scores: Array, labels: Array, order: Array, bounds: Array) -> Array:
    """Twice Mann–Whitney's U for each [stratum, lane]: label 1 over label 0 counts two, and a tie one."""
    lanes = labels.shape[1]
    wins = np.empty((len(bounds) - 1, lanes), np.int64)
    for stratum in range(len(bounds) - 1):
        keys = np.empty((bounds[stratum + 1] - bounds[stratum], lanes), np.int64)
        for row in range(len(keys)):
            item = order[bounds[stratum] + row]
            for lane in range(lanes):
                keys[row, lane] = 2 * scores[item, lane] + labels[item, lane]  # among ties, label 0 sorts first
        _sort_lanes(keys)
        zeros, below, won = np.zeros(lanes, np.int64), np.zeros(lanes, np.int64), np.zeros(lanes, np.int64)
        for row in range(len(keys)):
            before = max(row - 1, 0)
            for lane in range(lanes):
                label, tied = keys[row, lane] & 1, keys[row, lane] >> 1 == keys[before, lane] >> 1
                below[lane] += (zeros[lane] - below[lane]) * (not tied)
                won[lane] += label * (zeros[lane] + below[lane])
                zeros[lane] += 1 - label
        wins[stratum] = won
    return wins


@compiled
def varies(scores: Array, order: Array, bounds: Array, folds: Array) -> Array:
    """For each [stratum, lane], whether the scores differ within some fold."""
    lanes = scores.shape[1]
    differ = np.zeros((len(bounds) - 1, lanes), np.int64)
    for stratum in range(len(bounds) - 1):
        last = np.full(FOLDS, -1)
        for item in order[bounds[stratum] : bounds[stratum + 1]]:
            other, last[folds[item]] = last[folds[item]], item
            if other >= 0:
                for lane in range(lanes):
                    differ[stratum, lane] |= scores[item, lane] ^ scores[other, lane]
    found: Array = differ != 0
    return found


@compiled
def _sort_lanes(keys: Array) -> None:
    """Batcher's merge exchange (Knuth, 5.2.2 M). Its comparisons are fixed beforehand, so all lanes sort together."""
    top = 1
    while 2 * top < len(keys):
        top *= 2
    p = top
    while p:
        q, r, d = top, 0, p
        while d:
            for first in range(r, len(keys) - d, 2 * p):
                # Rows i with i & p == r come p at a time, and so do their partners: two plain runs of memory.
                last = min(first + p, len(keys) - d)
                _exchange(keys[first:last].ravel(), keys[first + d : last + d].ravel())
            d, q, r = q - p, q // 2, p
        p //= 2


@compiled
def _exchange(low: Array, high: Array) -> None:
    for index in range(len(low)):
        low[index], high[index] = min(low[index], high[index]), max(low[index], high[index])

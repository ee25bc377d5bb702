"""The compiled loops: held-out scores and AUROC for a block of permutations at once.

Arrays are [item, lane], a lane being one permutation. Scoring loops run over lanes and have no branch, so they become
vector code, and a lane's arithmetic does not depend on its neighbours: any block size gives the same bits.
"""

import contextlib
import itertools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
import numpy.typing as npt
from numba.core.caching import FunctionCache

Array = npt.NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

FOLDS = 5
_TILE = 64  # items transposed at a time, which stay in the cache


class _CacheIfRoom(FunctionCache):
    def save_overload(self, signature: object, result: object) -> None:
        with contextlib.suppress(OSError):  # a full disk costs the next process a compilation, and nothing more
            super().save_overload(signature, result)  # type: ignore[no-untyped-call]


def compiled(function: Function) -> Function:
    dispatcher: Any = numba.njit(nogil=True, error_model="numpy")(function)
    with contextlib.suppress(RuntimeError):  # neither the package's folder nor the home folder can be written
        # What `cache=True` does, but that takes no other class.
        dispatcher._cache = _CacheIfRoom(function)  # type: ignore[no-untyped-call]
    return cast(Function, dispatcher)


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


def doubled_wins(scores: Array, labels: Array, order: Array, bounds: Array) -> Array:
    """Twice Mann–Whitney's U for each [stratum, lane]: label 1 over label 0 counts two, and a tie one."""
    keys = _sort_keys(scores, labels, order)
    for start, stop in itertools.pairwise(bounds.tolist()):
        keys[:, start:stop].sort()  # numpy's sort is vector code, and numba's is not
    return _count_wins(keys, bounds)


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
def _sort_keys(scores: Array, labels: Array, order: Array) -> Array:
    """[lane, item in `order`]: the score, with the label as its last bit, so that among ties label 0 sorts first."""
    keys = np.empty((labels.shape[1], len(order)), np.int64)
    for start in range(0, len(order), _TILE):
        for lane in range(labels.shape[1]):
            for row in range(start, min(start + _TILE, len(order))):
                keys[lane, row] = 2 * scores[order[row], lane] + labels[order[row], lane]
    return keys


@compiled
def _count_wins(keys: Array, bounds: Array) -> Array:
    wins = np.empty((len(bounds) - 1, len(keys)), np.int64)
    for lane in range(len(keys)):
        for stratum in range(len(bounds) - 1):
            zeros = below = won = last = 0  # label-0 items so far, and those of them with a lower score
            for key in keys[lane, bounds[stratum] : bounds[stratum + 1]]:
                score, label = key >> 1, key & 1
                below = below if score == last else zeros
                won += label * (zeros + below)
                zeros, last = zeros + 1 - label, score
            wins[stratum, lane] = won
    return wins

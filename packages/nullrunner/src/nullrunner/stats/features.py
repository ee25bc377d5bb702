"""A fitted probe's features, laid out once so that any labelling can be scored from them."""

import itertools
from array import array
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nullrunner.stats.kernel import FOLDS, Array, feature_sums, finish_scores


@dataclass(frozen=True)
class Features:
    """The arguments of `kernel.feature_sums` and `kernel.finish_scores`, which describe them."""

    holders: Array
    cuts: Array
    repeats: Array
    logs: Array
    used: Array
    folds: Array

    def scores(self, labels: Array) -> Array:
        """Held-out scores, [item, lane], as whole numbers of 1e-9."""
        sums = feature_sums(self.holders, self.cuts, self.repeats, self.logs, labels)
        return finish_scores(sums, self.used, self.folds, labels)


def lay_out(probe: Callable[[str], list[str]], texts: Sequence[str], folds: Array) -> Features:
    return arrange(incidence(probe, [texts[index] for index in np.argsort(folds, kind="stable")]).tocsc(), folds)


def arrange(matrix: sparse.csc_matrix, folds: Array) -> Features:
    """`matrix` is an `incidence` whose rows are the items sorted by fold, and within a fold in their own order."""
    by_fold = np.argsort(folds, kind="stable").astype(np.uint32)
    # A feature counts only where two other items hold it. Those with the same holders, such as the pieces of one rare
    # word, always have the same weight, and are scored once.
    alike = defaultdict(list)
    for feature in np.flatnonzero(np.diff(matrix.indptr) > 2).tolist():
        alike[matrix.indices[matrix.indptr[feature] : matrix.indptr[feature + 1]].tobytes()].append(feature)
    repeats = np.array([len(features) for features in alike.values()], np.float64)
    matrix = matrix[:, [features[0] for features in alike.values()]]

    membership = np.eye(FOLDS, dtype=np.int32)[folds[by_fold]]  # [item, fold]
    held = matrix.T @ membership  # [feature, fold]
    cuts = np.cumsum(np.column_stack([matrix.indptr[:-1], held]), axis=1, dtype=np.int64)
    counted = (held.sum(axis=1, keepdims=True) - held >= 2) * repeats[:, None].astype(np.int32)
    used = np.empty(len(folds))
    used[by_fold] = ((matrix @ counted) * membership).sum(axis=1)
    logs = np.log(np.arange(len(folds) + 1) + 0.5)
    return Features(by_fold[matrix.indices], np.ascontiguousarray(cuts), repeats, logs, used, folds)


def incidence(probe: Callable[[str], list[str]], texts: Sequence[str]) -> sparse.csr_matrix:
    """[item, feature]. Features are numbered as they first appear, so sums run in one order in every process."""
    numbers: dict[str, int] = defaultdict(itertools.count().__next__)
    entries, ends = array("i"), [0]
    for text in texts:
        entries.extend(set(map(numbers.__getitem__, probe(text))))
        ends.append(len(entries))
    rows = (np.ones(len(entries), np.int8), np.frombuffer(entries, np.intc), ends)
    return sparse.csr_matrix(rows, shape=(len(texts), len(numbers)))

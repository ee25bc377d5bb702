"""A contrast is a weighted sum of cells, less a constant. Every figure and every claim gets its interval here."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lmtrial.stats import intervals
from lmtrial.stats.general import SumOfParts
from lmtrial.stats.intervals import Floats, Ints
from lmtrial.stats.parts import Bounds, Part, Replicated, mean_part, replicates_part, sampling_parts

_ROUNDING = 1e-12  # three thirds less three thirds is 0, whatever the arithmetic leaves


@dataclass(frozen=True)
class Term:
    """One cell's `values[question, repeat]`. A `replicate` is what its set is known by, and its number in that set."""

    weight: float
    values: Floats
    replicate: tuple[Hashable, int] | None = None


@dataclass(frozen=True)
class PairedTerms:
    """Terms on the same questions, in the same order. With `sizes`, each term is a ratio of sums."""

    terms: Sequence[Term]
    clusters: Ints | None = None
    sizes: Floats | None = None

    def values(self) -> Floats:
        """The weighted sum within each question. A question's repeats count only through their mean."""
        weighted = np.array([term.weight * term.values.mean(axis=1) for term in self.terms])
        total = weighted.sum(axis=0)
        return np.where(np.abs(total) > _ROUNDING * np.abs(weighted).sum(axis=0), total, 0.0)

    def part(self, bounds: Bounds | None) -> Part:
        own = bounds_of_sum([term.weight for term in self.terms], bounds)
        return mean_part(self.values(), own, clusters=self.clusters, sizes=self.sizes)

    def replicated(self) -> dict[Hashable, Replicated]:
        """For each set of replicates, what this sum would be if one replicate stood for its whole set."""
        sums: dict[Hashable, dict[int, Floats]] = defaultdict(dict)
        for term in self.terms:
            if term.replicate:
                name, number = term.replicate
                sums[name][number] = sums[name].get(number, 0.0) + term.weight * term.values.mean(axis=1)
        return {
            name: Replicated(len(rows) * np.array([rows[number] for number in sorted(rows)]), self.clusters, self.sizes)
            for name, rows in sums.items()
        }


@dataclass(frozen=True)
class Contrast:
    """`sets` share no question, and so are independent. `bounds` are those of one score."""

    sets: Sequence[PairedTerms]
    bounds: Bounds | None
    right_or_wrong: bool = False  # whether each question has one score, which is 0 or 1
    minus: float = 0.0

    @property
    def estimate(self) -> float:
        means = (
            each.values().mean() if each.sizes is None else each.values().sum() / each.sizes.sum() for each in self.sets
        )
        return math.fsum(means) - self.minus

    @property
    def is_counted(self) -> bool:
        """Whether it is one accuracy or one paired difference of two, for which there are exact counts."""
        first, *others = self.sets
        weights = sorted(term.weight for term in first.terms)
        plain = not others and first.clusters is None and not any(term.replicate for term in first.terms)
        return self.right_or_wrong and plain and weights in ([1], [-1, 1])

    def evidence(self) -> intervals.Evidence | SumOfParts:
        """About other questions of the same kind, and other replicates of the same kind if it has any."""
        return self.score_interval() if self.is_counted else self.sum_of_parts()

    def score_interval(self) -> intervals.Evidence:
        """Wilson's for one cell, and Tango's for two."""
        (only,) = self.sets
        first, *second = (term.values[:, 0] == 1 for term in sorted(only.terms, key=lambda term: -term.weight))
        if second:
            return replace(intervals.paired(first, second[0], only.clusters), minus=self.minus)
        return intervals.accuracy(first, only.clusters, minus=self.minus)

    def sum_of_parts(self) -> SumOfParts:
        parts = [each.part(self.bounds) for each in self.sets]
        return SumOfParts((*parts, *filter(None, [self.replicates_part()])), self.minus)

    def replicates_part(self) -> Part | None:
        by_name = defaultdict(list)
        for each in self.sets:
            for name, replicated in each.replicated().items():
                by_name[name].append(replicated)
        return replicates_part(list(by_name.values())) if by_name else None

    def evidence_on_these_questions(self) -> SumOfParts:
        """Only the sampling of responses is random. Terms of one sign need the same number of repeats."""
        parts = []
        for each in self.sets:
            # Cells that sample with one seed may err together. Those that add up are therefore added repeat by
            # repeat. Between those that are subtracted, erring together only makes the interval wider than it need be.
            for sign in (1, -1):
                if terms := [term for term in each.terms if sign * term.weight > 0]:
                    values = np.sum([term.weight * term.values for term in terms], axis=0)
                    parts += sampling_parts(values, bounds_of_sum([term.weight for term in terms], self.bounds))
        return SumOfParts(parts, self.minus)


def bounds_of_sum(weights: Sequence[float], bounds: Bounds | None) -> Bounds | None:
    if bounds is None:
        return None
    ends = [sorted(weight * end for end in bounds) for weight in weights]
    return math.fsum(low for low, _ in ends), math.fsum(high for _, high in ends)

"""The independent parts of an estimate. Each says what it adds to the estimate, and how uncertain that is.

`general.py` joins any parts into one interval, so a new design only has to say what its parts are.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from lmtrial.stats.intervals import Floats, Ints, smoothed_design_effect

Bounds: TypeAlias = tuple[float, float]

_ROUNDING = 1e-12  # a spread that is this small beside the estimate is only the error of arithmetic


@dataclass(frozen=True)
class Part:
    """One independent share of an estimate."""

    estimate: float
    variance: float  # of the estimate
    degrees: float  # of freedom, with which the variance is known
    third: float = 0.0  # the estimate's third cumulant, which measures its skew
    down: float = 0.0  # how far below the estimate a question that was not drawn could score
    up: float = 0.0  # and how far above
    chances: float = 1.0  # the effective number of questions that could have shown such a score
    shared: float = 0.0  # the share of `variance` that another part has counted already

    def times(self, weight: float) -> "Part":
        down, up = (self.down, self.up) if weight > 0 else (self.up, self.down)
        return replace(
            self,
            estimate=weight * self.estimate,
            variance=weight**2 * self.variance,
            third=weight**3 * self.third,
            down=abs(weight) * down,
            up=abs(weight) * up,
            shared=weight**2 * self.shared,
        )


def mean_part(
    values: Floats, bounds: Bounds | None, *, clusters: Ints | None = None, sizes: Floats | None = None
) -> Part:
    """The mean of `values`, or with `sizes` the ratio of the two sums. It needs two questions or clusters.

    `bounds` are those of one value: (0, 1) for an accuracy, and (-1, 1) for a paired difference of two.
    """
    sizes = np.ones(len(values)) if sizes is None else sizes
    totals, unit_sizes = unit_totals(values, clusters), unit_totals(sizes, clusters)
    size = float(unit_sizes.sum())
    estimate, shares = float(totals.sum()) / size, unit_sizes / size
    # How far the estimate moves when one unit is left out, scaled so that the squares add up to its variance.
    moves = math.sqrt(1 - 1 / len(totals)) * (totals - estimate * unit_sizes) / (size - unit_sizes)
    variance, third, units = float(moves @ moves), float((moves * moves) @ moves), 1 / float(shares @ shares)
    if bounds is None:
        # With no bounds, the sample's own extreme stands for one. If it has no spread either, nothing is known.
        reach = units * float(np.abs(moves).max())
        reach = reach if reach > _ROUNDING * abs(estimate) else math.inf
        # A sample understates a long tail, so its skew is doubled. That factor was set by simulation.
        return Part(estimate, variance, units - 1, 2 * third, reach, reach, units)
    chances = float(len(values))
    if clusters is not None:
        squares = float(((values - estimate) ** 2).sum())
        imagined, largest = max(bounds[1], -bounds[0]) ** 2, len(values) / units
        chances /= min(smoothed_design_effect(len(values) ** 2 * variance, squares, imagined, largest), largest)
    return Part(estimate, variance, units - 1, third, estimate - bounds[0], bounds[1] - estimate, chances)


@dataclass(frozen=True)
class Replicated:
    """What each replicate of one set adds to the estimate on one set of questions: `values[replicate, question]`."""

    values: Floats
    clusters: Ints | None = None
    sizes: Floats | None = None


def replicates_part(sets: Sequence[Sequence[Replicated]]) -> Part:
    """What drawing other seeds or prompts would add. Each independent set of replicates lists its sets of questions.

    The parts of the questions already hold the noise of each replicate on each question, so that is `shared`.
    """
    variances, degrees, shared = [], [], 0.0
    for question_sets in sets:
        count = len(question_sets[0].values)
        deviations = np.zeros(count)
        for each in question_sets:
            own, noise = _deviations_and_noise(each)
            deviations += own
            shared += noise / (count * (count - 1))
        variances.append(float(deviations @ deviations) / (count * (count - 1)))
        degrees.append(count - 1)
    variance = math.fsum(variances)
    spread = math.fsum(each**2 / own for each, own in zip(variances, degrees, strict=True))
    welch = variance**2 / spread if spread else 0.0
    return Part(0.0, variance, max(welch, min(degrees)), shared=shared)


def _deviations_and_noise(replicated: Replicated) -> tuple[Floats, float]:
    """How far each replicate lies from their mean, and the sum of squares that the questions alone would give that."""
    sizes = np.ones(replicated.values.shape[1]) if replicated.sizes is None else replicated.sizes
    centred = replicated.values - replicated.values.mean(axis=0)
    deviations = centred.sum(axis=1) / sizes.sum()
    residuals = np.array([unit_totals(row, replicated.clusters) for row in centred - np.outer(deviations, sizes)])
    units = residuals.shape[1]
    return deviations, float((residuals**2).sum() / sizes.sum() ** 2) * units / (units - 1)


def sampling_parts(values: Floats, bounds: Bounds | None) -> list[Part]:
    """The mean of `values[question, repeat]` where the questions are fixed, and only the repeats are drawn."""
    return [mean_part(repeats, bounds).times(1 / len(values)) for repeats in values]


def unit_totals(values: Floats, clusters: Ints | None) -> Floats:
    """The total of each cluster. With no clusters, each question is a unit of its own."""
    if clusters is None:
        return values
    return np.asarray(np.bincount(np.unique(clusters, return_inverse=True)[1], weights=values), dtype=np.float64)

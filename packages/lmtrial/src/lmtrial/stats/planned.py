"""The power of the general interval, from the parts that a design should give."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
from scipy import special

from lmtrial.stats.decision import Region, rounded
from lmtrial.stats.general import SumOfParts
from lmtrial.stats.intervals import Floats, critical_value
from lmtrial.stats.parts import Bounds, Part

Growth: TypeAlias = Literal["questions", "repeats", "replicates"]

WANTED = 0.8
MOST_QUESTIONS = 10_000_000
_QUANTILES = (np.arange(32) + 0.5) / 32
_DEVIATES = np.linspace(-4.5, 4.5, 19)  # of a standard normal
_MOST_SKEW = 0.6  # beyond this, the correction for skew would not keep the draws in order


@dataclass(frozen=True)
class PlannedLabels:
    """People's labels on a `share` of a set's questions, which correct its judge."""

    share: float
    unexplained: float  # the variance of one question's label that the judge's score leaves
    reach: float  # how far a label can be from that score

    def part(self, n: float) -> Part:
        count = n * self.share
        variance = self.unexplained * (1 - self.share) / count
        return Part(0.0, variance, max(count - 2, 1), 0.0, self.reach, self.reach, count)


@dataclass(frozen=True)
class PlannedSet:
    """One independent set of questions. The variances are of the contrast's value on one question, weights included."""

    n: float
    between_questions: float  # with the design effect of any clusters
    between_repeats: float = 0.0  # of one repeat of one replicate
    interaction: float = 0.0  # how one replicate differs from the others on one question, beyond its own level
    third: float = 0.0  # the third central moment
    down: float = 0.0
    up: float = 0.0
    units_per_question: float = 1.0  # under 1 where questions share clusters, or documents differ in size
    chances_per_question: float = 1.0
    labels: PlannedLabels | None = None


@dataclass(frozen=True)
class Design:
    """`between_replicates` is the variance of one replicate's level, summed over the independent `replicate_sets`."""

    sets: Sequence[PlannedSet]
    repeats: int = 1
    replicates: int = 1
    replicate_sets: int = 0
    between_replicates: float = 0.0
    these_questions: bool = False
    bounded: bool = True

    @property
    def n(self) -> int:
        return round(sum(each.n for each in self.sets))

    @property
    def growths(self) -> list[Growth]:
        """What there could be more of."""
        present: dict[Growth, bool] = {
            "questions": not self.these_questions,
            "repeats": self.repeats > 1,
            "replicates": self.replicate_sets > 0,
        }
        return [growth for growth, there in present.items() if there]

    def grown(self, growth: Growth, factor: float) -> "Design":
        if growth == "questions":
            return replace(self, sets=[replace(each, n=each.n * factor) for each in self.sets])
        if growth == "repeats":
            return replace(self, repeats=round(self.repeats * factor))
        return replace(self, replicates=round(self.replicates * factor))

    def parts(self) -> list[Part]:
        if self.these_questions:
            variance = math.fsum(each.between_repeats / each.n for each in self.sets) / self.repeats
            reach = max(max(each.down, each.up) / each.n for each in self.sets)
            return [Part(0.0, variance, self.repeats - 1, 0.0, reach, reach, self.repeats)]
        noises = [
            (each.interaction + each.between_repeats / self.repeats) / (each.n * self.replicates) for each in self.sets
        ]
        parts = [
            Part(
                0.0,
                each.between_questions / each.n + noise,
                max(each.n * each.units_per_question - 1, 1),
                each.third / each.n**2,
                each.down,
                each.up,
                each.n * each.chances_per_question,
            )
            for each, noise in zip(self.sets, noises, strict=True)
        ]
        parts += (each.labels.part(each.n) for each in self.sets if each.labels)
        if self.replicate_sets:
            shared, degrees = math.fsum(noises), self.replicate_sets * (self.replicates - 2) + 1
            parts.append(Part(0.0, self.between_replicates / self.replicates + shared, degrees, shared=shared))
        return parts


@dataclass(frozen=True)
class Prospect:
    """Where the interval's limits would fall, measured from the truth: `lows[design, width, draw]`, and `highs`.

    A draw is the estimate's error, at one of the `_DEVIATES`. A width is one of some equally likely errors in the
    variance, which matter most in the part with the fewest degrees of freedom. A claim that must hold in several
    designs has the product of their powers.
    """

    lows: Floats
    highs: Floats

    @classmethod
    def of(cls, designs: Sequence[Design], alpha: float) -> "Prospect":
        return cls(*np.stack([cls._limits(design, alpha) for design in designs], axis=1))

    @staticmethod
    def _limits(design: Design, alpha: float) -> Floats:
        whole = SumOfParts(design.parts())
        deviation = max(whole.standard_error, 1e-12)
        thirds = whole.column("third") / (1 if design.bounded else 2)  # without bounds, the interval doubles them
        skew = min(max(thirds.sum() / deviation**3, -_MOST_SKEW), _MOST_SKEW)
        errors = deviation * (_DEVIATES + skew / 6 * (_DEVIATES**2 - 1))
        variances = np.tile(whole.column("variance"), (len(_QUANTILES), 1, 1))
        if not design.these_questions:  # there, each question has a variance of its own, and their errors even out
            degrees = whole.column("degrees")
            variances[:, 0, degrees.argmin()] *= special.chdtri(degrees.min(), _QUANTILES) / degrees.min()
        # Where scores are skewed, a sample whose mean errs towards the long tail also varies more.
        below, above = whole.distances(alpha, np.maximum(variances + np.outer(errors, thirds) / deviation**2, 0))
        chance_skew = 0.0 if design.these_questions else _widening_by_chance(whole, design, alpha) / deviation**2
        return np.maximum.accumulate([errors - below - chance_skew, errors + above + chance_skew], axis=-1)

    def power(self, truth: float, region: Region) -> float:
        inside = _share_under(region.ceiling - truth, self.highs) - _share_under(region.floor - truth, self.lows)
        return float(np.maximum(inside, 0).mean(axis=1).prod())

    def detectable(self, truth: float, region: Region, possible: Bounds | None) -> float | None:
        """The true difference nearest the margin that has 80% power; for a region with two ends, its least width."""
        far = float(max(-self.lows.min(), self.highs.max()))
        lowest, highest = possible or (-math.inf, math.inf)
        if math.isfinite(region.floor) and math.isfinite(region.ceiling):
            widest = min(abs(truth) + far, max(highest, -lowest))
            return nearest_with_power(0.0, widest, lambda width: self.power(truth, Region(-width, width)))
        if math.isfinite(region.floor):
            start, end = region.floor, min(region.floor + far, highest)
        else:
            start, end = region.ceiling, max(region.ceiling - far, lowest)
        return nearest_with_power(start, end, lambda difference: self.power(difference, region))


def _widening_by_chance(whole: SumOfParts, design: Design, alpha: float) -> float:
    """A sample of few units is skewed by chance, which can only widen. This is its mean, times the variance."""
    variances, units = whole.column("variance")[: len(design.sets)], whole.column("degrees")[: len(design.sets)] + 1
    spread_of_third = math.sqrt(float((6 * variances**3 / (units + 3) ** 2).sum())) * (1 if design.bounded else 2)
    return critical_value(alpha, None) ** 2 / 2 * spread_of_third / math.sqrt(2 * math.pi)


def _share_under(margin: float, limits: Floats) -> Floats:
    """Of the draws, along the last axis of `limits`, which rise with them."""
    under = (limits < margin).sum(axis=-1, keepdims=True)
    step = np.clip(under, 1, len(_DEVIATES) - 1)
    before, after = (np.take_along_axis(limits, place, axis=-1) for place in (step - 1, step))
    between = np.clip((margin - before) / np.maximum(after - before, 1e-100), 0, 1)
    deviate = _DEVIATES[step - 1] + between * (_DEVIATES[1] - _DEVIATES[0])
    return np.asarray(special.ndtr(deviate)[..., 0])


def nearest_with_power(start: float, end: float, power_at: Callable[[float], float]) -> float | None:
    """The value nearest `start` that has the wanted power, which rises towards `end`."""
    if power_at(end) < WANTED:
        return None
    while abs(end - start) > 2e-7 * max(1, abs(end)):
        middle = (start + end) / 2
        start, end = (start, middle) if power_at(middle) >= WANTED else (middle, end)
    return rounded(end)


def least_with_power(least: int, n: int, power_at: Callable[[int], float], most: int = MOST_QUESTIONS) -> int | None:
    """Where power crosses 80%. Whole counts make it a sawtooth, so search from `n`, to agree with the power there."""
    low, high = least, n
    while power_at(high) < WANTED:
        if high >= most:
            return None
        low, high = high + 1, min(2 * high, most)
    return bisect_left(range(high), True, lo=min(low, high), key=lambda size: power_at(size) >= WANTED)

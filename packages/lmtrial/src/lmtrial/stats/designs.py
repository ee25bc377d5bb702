"""The probability that the rule supports a claim, for each kind of design and a given true difference."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from lmtrial.stats.counts import Counts, Number, Pairs, Proportion
from lmtrial.stats.decision import Region
from lmtrial.stats.intervals import (
    LEAST_CLUSTERS,
    LEAST_STRATUM,
    Floats,
    Ints,
    Stratum,
    critical_value,
    effective_clusters,
    kept_clusters,
)

_REACH = 6  # standard deviations, beyond which a count is too rare to matter
_MOST_TERMS = 4000
_EFFECT_QUANTILES = (np.arange(24) + 0.5) / 24


@dataclass(frozen=True)
class Unpaired:
    """An accuracy against a constant."""

    baseline: float

    @property
    def possible(self) -> tuple[float, float]:
        return -self.baseline, 1 - self.baseline

    def variance(self, truth: float) -> float:
        return max(0.0, (self.baseline + truth) * (1 - self.baseline - truth))

    def typical_counts(self, estimates: Floats, truth: float, n: Floats) -> Counts:
        return Proportion(np.clip(self.baseline + estimates, 0, 1) * n, n)

    def exact_power(self, n: int, truth: float, region: Region, z: float) -> float:
        trials = np.array([float(n)])
        first = _least_count(trials, lambda right: Proportion(right, n).low(z) - self.baseline > region.floor + 1e-12)
        stop = _least_count(trials, lambda right: Proportion(right, n).high(z) - self.baseline > region.ceiling - 1e-12)
        return float(_between(first, stop, trials, self.baseline + truth)[0])


@dataclass(frozen=True)
class Paired:
    """Two cells that differ on the share `disagree` of the questions."""

    disagree: float

    @property
    def possible(self) -> tuple[float, float]:
        return -self.disagree, self.disagree

    def variance(self, truth: float) -> float:
        return max(0.0, self.disagree - truth**2)

    def typical_counts(self, estimates: Floats, truth: float, n: Floats) -> Counts:
        # A draw with a larger difference tends to have more discordant pairs: this is their regression on it.
        slope = truth * (1 - self.disagree) / self.variance(truth) if self.variance(truth) else 0.0
        estimates = np.clip(estimates, -1, 1)
        discordant = np.clip(self.disagree + slope * (estimates - truth), abs(estimates), 1)
        return Pairs((discordant + estimates) / 2 * n, (discordant - estimates) / 2 * n, n)

    def exact_power(self, n: int, truth: float, region: Region, z: float) -> float:
        """Given the number of discordant pairs, the gains are binomial, and those that support the claim are a run."""
        discordant, probability = _likely_counts(n, self.disagree)
        first, stop = np.zeros_like(discordant), discordant + 1
        if math.isfinite(region.floor):
            first = _least_count(discordant, lambda won: Pairs(won, discordant - won, n).exceeds(region.floor, z))
        if math.isfinite(region.ceiling):
            stop = _least_count(discordant, lambda won: ~Pairs(discordant - won, won, n).exceeds(-region.ceiling, z))
        share_gained = (1 + truth / self.disagree) / 2 if self.disagree else 0.5
        return float((probability * _between(first, stop, discordant, share_gained)).sum())


@dataclass(frozen=True)
class Layout:
    """How the questions fall into strata and clusters, as shares, so that it can be imagined at another n."""

    weights: Floats
    shares: Floats  # each stratum's, of all the questions
    cluster_share: float | None = None  # effective clusters for each question
    design_effect: float = 1.0
    whole_effect: float = 1.0  # the rule's design effect when every value is the same

    @property
    def least_n(self) -> int:
        """Below this the rule gives no figure."""
        for_strata = LEAST_STRATUM / self.shares.min() if len(self.shares) > 1 else 1
        for_clusters = LEAST_CLUSTERS / self.cluster_share if self.cluster_share else 1
        return math.ceil(max(for_strata, for_clusters) - 1e-9)


def layout_of(n: int, strata: list[Stratum], clusters: Ints | None, correlation: float) -> Layout:
    weights = np.array([stratum.weight for stratum in strata])
    sizes = np.array([len(stratum.rows) for stratum in strata])
    if clusters is None:
        return Layout(weights, sizes / n)
    labels = kept_clusters(clusters, strata)
    effective = effective_clusters(labels)
    row_weights = np.repeat(weights / sizes, sizes)
    if_identical = float((np.bincount(labels, weights=row_weights) ** 2).sum() / (row_weights**2).sum())
    return Layout(weights, sizes / n, effective / n, 1 + correlation * (if_identical - 1), len(labels) / effective)


def approximate_power(
    outcome: Paired | Unpaired, layout: Layout, n: int, truth: float, region: Region, alpha: float
) -> float:
    """Take the estimate as normal, and find the estimates at which the rule's own limits meet the margins."""
    sizes = layout.shares * n
    spread = math.sqrt(layout.design_effect * outcome.variance(truth) * (layout.weights**2 / sizes).sum())
    z = _critical_values(layout, n, alpha, constant=spread == 0)[:, None, None]
    deviations = np.linspace(-4, 4, 17)
    estimates = truth + max(spread, 1e-9) * deviations
    counts = outcome.typical_counts(estimates[:, None], truth, sizes)  # [estimate, stratum]

    def share_below(margin: float, limits: Floats) -> Floats:
        """For each critical value, the share of draws whose limit is under the margin."""
        return np.asarray(special.ndtr([np.interp(margin, row, deviations, -np.inf, np.inf) for row in limits]))

    start, stop = np.zeros(len(z)), np.ones(len(z))
    if math.isfinite(region.floor):
        below = np.linalg.norm(layout.weights * (counts.estimate - counts.low(z)), axis=2)  # [z, estimate]
        start = share_below(region.floor, estimates - below)
    if math.isfinite(region.ceiling):
        above = np.linalg.norm(layout.weights * (counts.high(z) - counts.estimate), axis=2)
        stop = share_below(region.ceiling, estimates + above)
    return float(np.maximum(stop - start, 0).mean())


def _critical_values(layout: Layout, n: int, alpha: float, *, constant: bool) -> Floats:
    """Equally likely ones: the rule estimates its design effect, which therefore varies as a chi-squared does."""
    if layout.cluster_share is None:
        return np.array([critical_value(alpha, None)])
    clusters = layout.cluster_share * n
    if constant:
        effects = np.array([layout.whole_effect])
    else:
        effects = layout.design_effect * special.chdtri(clusters - 1, _EFFECT_QUANTILES) / (clusters - 1)
    return np.asarray(critical_value(alpha, clusters) * np.sqrt(np.maximum(effects, 1)))


def _likely_counts(n: int, share: float) -> tuple[Floats, Floats]:
    """A binomial's counts, with their probabilities. Past about half a million questions, evenly spaced ones."""
    reach = _REACH * (math.sqrt(n * share * (1 - share)) + 2)
    first, last = max(0, math.floor(n * share - reach)), min(n, math.ceil(n * share + reach))
    stride = ((last - first) // _MOST_TERMS + 1) | 1  # odd, since power differs between even and odd counts
    counts = np.arange(first, last + 1, stride, dtype=np.float64)
    logs = special.xlogy(counts, share) + special.xlog1py(n - counts, -share)
    logs -= special.gammaln(counts + 1) + special.gammaln(n - counts + 1)
    return counts, special.softmax(logs)


def _least_count(trials: Floats, holds: Callable[[Floats], Number]) -> Floats:
    """For each number of trials, the least count from which `holds` is true; one more than the trials if none is."""
    low, high = np.zeros_like(trials), trials + 1
    while (searching := low < high).any():
        middle = np.minimum((low + high) // 2, trials)
        held = holds(middle)
        low, high = np.where(searching & ~held, middle + 1, low), np.where(searching & held, middle, high)
    return low


def _between(first: Floats, stop: Floats, trials: Floats, share: float) -> Floats:
    """The probability that a binomial count is at least `first` and under `stop`."""

    def at_least(count: Floats) -> Floats:
        tail = special.betainc(np.maximum(count, 1), np.maximum(trials - count + 1, 1), min(max(share, 0.0), 1.0))
        return np.where(count <= 0, 1.0, np.where(count > trials, 0.0, tail))

    return np.maximum(at_least(first) - at_least(stop), 0.0)

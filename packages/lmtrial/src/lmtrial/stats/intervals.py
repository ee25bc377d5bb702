"""From right and wrong answers to an estimate with its interval: plain or paired, clustered, surface-controlled."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import special

from custody import BadInput
from lmtrial.stats.counts import Counts, Pairs, Proportion

Bools: TypeAlias = NDArray[np.bool_]
Ints: TypeAlias = NDArray[np.integer[Any]]
Floats: TypeAlias = NDArray[np.float64]

LEAST_CLUSTERS = 10
LEAST_STRATUM = 10


@dataclass(frozen=True)
class Evidence:
    """A weighted sum of strata, less a constant. A plain figure is one stratum of weight 1."""

    strata: tuple[tuple[float, Counts], ...]
    minus: float = 0.0
    design_effect: float = 1.0
    clusters: float | None = None  # their effective number

    @property
    def estimate(self) -> float:
        return math.fsum(weight * counts.estimate for weight, counts in self.strata) - self.minus

    def interval(self, alpha: float) -> tuple[float, float]:
        """Two-sided, at level 1 - alpha. Strata are joined by MOVER, which leaves a single one as it is."""
        # A score statistic grows as the root of the counts, so this is to divide them by the design effect.
        z = critical_value(alpha, self.clusters) * math.sqrt(self.design_effect)
        below = math.hypot(*(weight * (counts.estimate - counts.low(z)) for weight, counts in self.strata))
        above = math.hypot(*(weight * (counts.high(z) - counts.estimate) for weight, counts in self.strata))
        return self.estimate - below, self.estimate + above


@dataclass(frozen=True)
class Controlled:
    """A surface-controlled figure. With no option count left, `evidence` is None and `chance` and `n` are 0."""

    evidence: Evidence | None
    chance: float
    n: int
    left_out: list[int]


@dataclass(frozen=True)
class Stratum:
    weight: float
    rows: Ints


def accuracy(correct: Bools, clusters: Ints | None, *, minus: float = 0.0) -> Evidence:
    """An accuracy less a constant, with Wilson's interval."""
    return replace(_evidence(correct, None, [Stratum(1.0, np.arange(len(correct)))], clusters), minus=minus)


def paired(first: Bools, second: Bools, clusters: Ints | None) -> Evidence:
    """The first accuracy less the second, on the same questions, with Tango's interval."""
    return _evidence(first, second, [Stratum(1.0, np.arange(len(first)))], clusters)


def controlled(
    correct: Bools,
    hits: Bools,
    option_counts: Ints,
    clusters: Ints | None,
    *,
    over: Bools | float | Literal["chance"] | None = None,
    smoothed: bool = True,
) -> Controlled:
    """The accuracy if the picker, right at `hits`, were right only by chance; less a constant or another cell's."""
    require_same_length(len(correct), hits, option_counts)
    strata, left_out = surface_strata(hits, option_counts)
    if not strata:
        return Controlled(None, 0.0, 0, left_out)
    kept = np.concatenate([stratum.rows for stratum in strata])
    chance = math.fsum(1 / option_counts[kept]) / len(kept)
    if isinstance(over, np.ndarray):
        evidence = _evidence(correct, over, strata, clusters, smoothed)
    else:
        minus = chance if over == "chance" else float(over or 0.0)
        evidence = replace(_evidence(correct, None, strata, clusters, smoothed), minus=minus)
    return Controlled(evidence, chance, len(kept), left_out)


def surface_strata(hits: Bools, option_counts: Ints) -> tuple[list[Stratum], list[int]]:
    """The picker's hits and misses within each option count, weighted as by chance; and the counts left out."""
    hits = np.asarray(hits, dtype=bool)
    kept, left_out = [], []
    for options in np.unique(option_counts).tolist():
        here = option_counts == options
        hit, missed = np.flatnonzero(here & hits), np.flatnonzero(here & ~hits)
        if min(len(hit), len(missed)) < LEAST_STRATUM:
            left_out.append(options)
        else:
            kept.append((options, hit, missed))
    n = sum(len(hit) + len(missed) for _, hit, missed in kept)
    strata = []
    for options, hit, missed in kept:
        share = (len(hit) + len(missed)) / n
        strata += [Stratum(share / options, hit), Stratum(share * (1 - 1 / options), missed)]
    return strata, left_out


def effective_clusters(clusters: Ints) -> float:
    """n² / Σ size²: the number of clusters if they are of one size, and fewer if not."""
    sizes = np.unique(clusters, return_counts=True)[1]
    return len(clusters) ** 2 / int(sizes @ sizes) if len(clusters) else 0.0


def require_enough_clusters(clusters: Ints, *, of: str = "the questions") -> None:
    effective = effective_clusters(clusters)
    if effective >= LEAST_CLUSTERS:
        return
    sizes = np.unique(clusters, return_counts=True)[1]
    if len(sizes) < LEAST_CLUSTERS:
        found = f"{len(sizes)} cluster{'' if len(sizes) == 1 else 's'}"
    else:
        found = (
            f"{len(sizes)} clusters so unequal (the largest holds {sizes.max() / len(clusters):.0%}) "
            f"that they count as {math.floor(effective * 10) / 10:g}"
        )
    raise BadInput(
        f"{of} fall into {found}, and an interval needs at least {LEAST_CLUSTERS}: "
        "add questions from other clusters, or cluster by something finer"
    )


def kept_clusters(clusters: Ints, strata: list[Stratum]) -> Ints:
    """The cluster of each row of the strata in turn, numbered from 0. Too few are refused."""
    kept = np.concatenate([clusters[stratum.rows] for stratum in strata])
    if len(kept) == len(clusters):
        require_enough_clusters(kept)
    else:
        require_enough_clusters(kept, of=f"the {len(kept)} questions that the surface control keeps")
    return np.unique(kept, return_inverse=True)[1]


def critical_value(alpha: float, clusters: float | None) -> float:
    """Of a two-sided interval: the normal's, or with clusters Student's on one degree fewer."""
    require_alpha(alpha)
    return -float(special.ndtri(alpha / 2) if clusters is None else special.stdtrit(clusters - 1, alpha / 2))


def require_alpha(alpha: float) -> None:
    if not 0 < alpha < 1:
        raise BadInput(f"alpha is {alpha:g}, and must be above 0 and below 1")


def require_same_length(n: int, *columns: NDArray[Any] | None) -> None:
    if n < 1:
        raise BadInput("there are no questions, and a figure needs at least one")
    for column in columns:
        if column is not None and len(column) != n:
            raise BadInput(f"{len(column)} values were given for {n} questions")


def _evidence(
    first: Bools, second: Bools | None, strata: list[Stratum], clusters: Ints | None, smoothed: bool = False
) -> Evidence:
    require_same_length(len(first), second, clusters)
    if not all(side is None or side.dtype == bool or np.isin(side, (0, 1)).all() for side in (first, second)):
        raise ValueError("these intervals are for answers that are right or wrong, and some score is neither 0 nor 1")
    values = np.asarray(first, dtype=np.float64)
    if second is not None:
        values = values - second
    counted = tuple((stratum.weight, _count(values[stratum.rows], paired=second is not None)) for stratum in strata)
    if clusters is None:
        return Evidence(counted)
    labels = kept_clusters(clusters, strata)
    residuals = np.concatenate([s.weight * (values[s.rows] - values[s.rows].mean()) / len(s.rows) for s in strata])
    effective = effective_clusters(labels)
    # One question that scores wholly otherwise than its stratum has a residual of about this size.
    typical = math.sqrt(math.fsum(each.weight**2 / len(each.rows) for each in strata) / len(residuals))
    effect = (
        _smoothed_effect(residuals / typical, labels, effective)
        if smoothed
        else _design_effect(residuals, labels, effective)
    )
    return Evidence(counted, design_effect=effect, clusters=effective)


def _count(values: Floats, *, paired: bool) -> Counts:
    above, below = int((values > 0).sum()), int((values < 0).sum())
    return Pairs(above, below, len(values)) if paired else Proportion(above, len(values))


def smoothed_design_effect(clustered: float, independent: float, imagined: float, largest: float) -> float:
    """The ratio of two sums of squares, with one `imagined` square added, for which whole clusters are alike.

    A sample that hardly varies cannot show how alike a cluster's questions are. The imagined question keeps the
    effect near its `largest` there, and counts for little once many real questions vary.
    """
    return max((clustered + imagined * largest) / (independent + imagined), 1.0)


def _smoothed_effect(residuals: Floats, labels: Ints, effective: float) -> float:
    clustered = effective / (effective - 1) * float((np.bincount(labels, weights=residuals) ** 2).sum())
    return smoothed_design_effect(clustered, float(residuals @ residuals), 1.0, len(residuals) / effective)


def _design_effect(residuals: Floats, labels: Ints, effective: float) -> float:
    """The rule `design_effect@1`. It is far too small where only a few answers differ, and serves old folders."""
    if not residuals.any():  # nothing shows how alike a cluster's questions are, so each cluster counts as one
        return len(residuals) / effective
    totals = np.bincount(labels, weights=residuals)
    return max(1.0, effective / (effective - 1) * float((totals**2).sum() / (residuals**2).sum()))

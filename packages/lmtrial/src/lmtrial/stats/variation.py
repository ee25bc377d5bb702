"""How much scores vary, which is what power needs to know: as a claim states it, or as a pilot showed it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from lmtrial.stats.contrast import Contrast, PairedTerms, bounds_of_sum
from lmtrial.stats.corrected import label_reach
from lmtrial.stats.parts import Bounds, replicates_part
from lmtrial.stats.planned import PlannedLabels, PlannedSet

NOISE_SHARE = 0.5  # of a variance that is not stated, the share that more repeats or replicates would average out
JUDGE_ERRS = 0.15  # the share of responses on which a judge and people are taken to disagree, as GPT-4 does on NQ301


@dataclass(frozen=True)
class Assumed:
    """Of one cell's score, or of one paired difference. Without `question_sd`, scores are taken to lie at the bounds.

    `level` is where the mean score lies between the bounds, from 0 to 1. `gap` is a paired difference, likewise.
    """

    bounds: Bounds | None
    level: float
    gap: float
    disagree: float
    correlation: float
    question_sd: float | None = None
    repeat_sd: float | None = None


def assumed_set(
    assumed: Assumed, weights: Sequence[float], n: int, units: float, *, repeated: bool, replicated: bool
) -> PlannedSet:
    """`weights` has one for each side that is on these questions. `units` is their effective number of clusters."""
    paired, net = min(weights) < 0 < max(weights), math.fsum(weights)
    differences = math.fsum(weight**2 for weight in weights) / (2 if paired else 1)
    low, high = assumed.bounds or (0.0, 0.0)
    span, level = high - low, assumed.level
    at_bounds = span**2 * differences * (max(assumed.disagree - assumed.gap**2, 0) if paired else level * (1 - level))
    noise = NOISE_SHARE * at_bounds if repeated or replicated else 0.0
    between = at_bounds - noise if assumed.question_sd is None else differences * assumed.question_sd**2
    if assumed.repeat_sd is not None:
        noise = differences * assumed.repeat_sd**2
    elif assumed.question_sd is not None and (repeated or replicated):
        noise = between * NOISE_SHARE / (1 - NOISE_SHARE)
    effect = 1 + assumed.correlation * (n / units - 1)
    mean = net * (low + level * span)
    least, most = bounds_of_sum(weights, (low, high)) or (0.0, 0.0)
    return PlannedSet(
        n=n,
        between_questions=between * effect,
        between_repeats=noise if repeated else 0.0,
        interaction=0.0 if repeated else noise,
        third=0.0
        if paired or noise or assumed.question_sd is not None
        else between * effect**2 * net * span * (1 - 2 * level),
        down=mean - least,
        up=most - mean,
        units_per_question=units / n,
        chances_per_question=1 / effect,
    )


def measured_set(pilot: PairedTerms, bounds: Bounds | None, n: int) -> PlannedSet:
    """A set of `n` questions that vary as the pilot's did."""
    part, size = pilot.part(bounds), len(pilot.terms[0].values)
    repeats, replicates = _repeats(pilot), _replicates(pilot)
    # These two are variances of one question's value, after its repeats and replicates were averaged.
    sampling = math.fsum(
        term.weight**2 * float(term.values.var(axis=1, ddof=1).mean()) / term.values.shape[1]
        for term in pilot.terms
        if term.values.shape[1] > 1
    )
    replicated = [[each] for each in pilot.replicated().values()]
    noise = max(sampling, size * replicates_part(replicated).shared if replicated else 0.0)
    return PlannedSet(
        n=n,
        between_questions=max(size * part.variance - noise, 0.0),
        between_repeats=sampling * repeats * replicates,
        interaction=(noise - sampling) * replicates,
        third=part.third * size**2,
        down=part.down,
        up=part.up,
        units_per_question=(part.degrees + 1) / size,
        chances_per_question=part.chances / size,
    )


def with_labels(planned: PlannedSet, share: float, weights: Sequence[float], span: float, repeats: int) -> PlannedSet:
    """The set, if its scores are a judge's, whose errors are independent. `weights` has one for each cell."""
    variance = planned.between_questions + planned.between_repeats / repeats
    signal = (1 - 2 * JUDGE_ERRS) ** 2 * variance
    noise = JUDGE_ERRS * (1 - JUDGE_ERRS) * span**2 * math.fsum(weight**2 for weight in weights) / repeats
    labels = PlannedLabels(share, variance * noise / (signal + noise), label_reach(weights, span))
    return replace(planned, labels=labels)


def measured_between_replicates(pilot: Contrast) -> float:
    part = pilot.replicates_part()
    return max(part.variance - part.shared, 0.0) * max(map(_replicates, pilot.sets)) if part else 0.0


def _repeats(terms: PairedTerms) -> int:
    return max(int(term.values.shape[1]) for term in terms.terms)


def _replicates(terms: PairedTerms) -> int:
    """The size of the smallest set of replicates, which is 1 if there are none."""
    return min((len(each.values) for each in terms.replicated().values()), default=1)

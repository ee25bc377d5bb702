"""A judge's mean, corrected by people's labels on a random sample of the questions.

This is PPI++ (Angelopoulos, Duchi and Zrnic, 2023): weight × mean(judge) + mean(label − weight × judge). Whatever the
judge's bias is, the estimate is one of what people would say. A judge that follows the labels only makes it sharper.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lmtrial.stats.intervals import Floats, Ints
from lmtrial.stats.parts import Part, mean_part

_TINY = 1e-12


def judge_weight(judge: Floats, labels: Floats) -> float:
    """The slope of the labels on the judge's scores of the same questions, kept from 0 to 1."""
    centred = judge - judge.mean()
    return float(np.clip(centred @ labels / max(centred @ centred, _TINY), 0, 1))


def label_reach(weights: Sequence[float], span: float) -> float:
    """The `span` of `corrected_parts` for a weighted sum of scores, given the range of one."""
    return span * max(math.fsum(max(sign * weight, 0) for weight in weights) for sign in (1, -1))


def corrected_parts(judge: Floats, labels: Floats, span: float, clusters: Ints | None = None) -> list[Part]:
    """`judge` has a score for each question, and `labels` has NaN where a question has no label.

    For a paired claim both are differences. `span` is how far a label can be from the judge's score.
    """
    sampled = ~np.isnan(labels)
    people, beside = labels[sampled], judge[sampled]
    n, total, weight = len(people), len(judge), judge_weight(beside, people)

    # The first part: how far the labelled questions may stray from all those that were judged.
    error, unlabelled = mean_part(people - weight * beside, (-span, span)), 1 - n / total
    straying = replace(
        error,
        variance=error.variance * unlabelled * (n - 1) / (n - 2),
        degrees=n - 2,
        third=error.third * unlabelled**2,
        down=span,
        up=span,
    )
    # The second part: how far people's mean on all those questions may stray from their mean on others of the kind.
    spread, whole = float(people.var(ddof=1)), mean_part(judge, None, clusters=clusters)
    variance = spread / total + _added_by_clusters(judge, whole, beside, people)
    return [straying, Part(weight * float(judge.mean()), variance, min(n - 1, whole.degrees))]


def _added_by_clusters(judge: Floats, whole: Part, beside: Floats, people: Floats) -> float:
    """Labels are drawn question by question, so only the judge's scores show how alike a cluster's questions are."""
    spread = float(people.var(ddof=1))
    slope = float((beside - beside.mean()) @ people) / max((len(people) - 1) * spread, _TINY)
    seen = max(whole.variance - mean_part(judge, None).variance, 0) / max(slope**2, _TINY)
    if_all_alike = spread * max(1 / whole.chances - 1 / len(judge), 0)
    return min(seen, if_all_alike)

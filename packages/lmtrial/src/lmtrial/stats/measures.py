"""From the repeats of each question to one value for it. Arrays are [question, repeat]."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from lmtrial.stats.intervals import Floats


def pass_at(k: int, scores: Floats) -> Floats:
    """The chance that `k` repeats, drawn without replacement, hold a right one. Each score is 0 or 1."""
    repeats = scores.shape[1]
    by_count_right = [1 - math.comb(repeats - right, k) / math.comb(repeats, k) for right in range(repeats + 1)]
    return np.array([by_count_right[round(right)] for right in scores.sum(axis=1).tolist()])


def majority(answers: Sequence[Sequence[Hashable | None]], scores: Floats) -> Floats:
    """The score of each question's commonest answer. Answers that tie share it, and None has no vote."""
    return np.array([_majority(given, own) for given, own in zip(answers, scores.tolist(), strict=True)])


def _majority(answers: Sequence[Hashable | None], scores: Sequence[float]) -> float:
    votes: dict[Hashable, list[float]] = defaultdict(list)
    for answer, score in zip(answers, scores, strict=True):
        if answer is not None:
            votes[answer].append(score)
    if not votes:
        return min(scores)
    most = max(map(len, votes.values()))
    winning = [score for voters in votes.values() if len(voters) == most for score in voters]
    return math.fsum(winning) / len(winning)

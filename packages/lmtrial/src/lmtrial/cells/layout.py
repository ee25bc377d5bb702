"""Which question each row of a cell asks."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lmtrial.core.names import RowKey
from lmtrial.core.records import Variant
from lmtrial.core.rows import Question

Ints = NDArray[np.int64]


@dataclass(frozen=True)
class RowLayout:
    """For each row: the place of its question (`owners`), its rotation and its repeat.

    It is known before any answer, so `plan` finds power from it.
    """

    questions: Sequence[Question]
    owners: Ints
    rotations: Ints
    repeats: Ints
    rotated: bool

    @classmethod
    def of(cls, questions: Sequence[Question], variant: Variant = "plain", repeats: int = 1) -> "RowLayout":
        counts = [question.option_count or 1 if variant == "rotated" else 1 for question in questions]
        rotations = np.array([rotation for count in counts for rotation in range(count)])
        owners = np.repeat(np.arange(len(questions)), counts)
        numbers = np.tile(np.arange(repeats), len(owners))
        return cls(questions, owners.repeat(repeats), rotations.repeat(repeats), numbers, variant == "rotated")

    @functools.cached_property
    def asked(self) -> list[Question]:
        return [self.questions[owner] for owner in self.owners.tolist()]

    @functools.cached_property
    def keys(self) -> list[RowKey]:
        ids = (question.id for question in self.asked)
        return list(map(RowKey, ids, self.rotations.tolist(), self.repeats.tolist()))

    @property
    def clusters(self) -> Ints | None:
        """The rows that are not independent of each other share a number. None means that all are independent."""
        if self.questions[0].cluster is not None:
            return np.array([question.cluster for question in self.questions])[self.owners]
        return self.owners if self.rotated or self.repeats.any() else None

    @property
    def option_counts(self) -> Ints | None:
        if self.questions[0].option_count is None:
            return None
        return np.array([question.option_count for question in self.questions])[self.owners]

"""Scores: the scale that they are on, the mark of one row, and the scores of a whole cell."""

from dataclasses import dataclass
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from lmtrial.core.records import Record

# A row on a scale other than right or wrong is `scored`. The outcomes after that have the worst score.
# `hidden` is never stored: in a view, it stands for a verdict on a response that people have yet to label.
Outcome = Literal["right", "wrong", "scored", "unparsed", "cut_off", "timed_out", "no_verdict", "hidden"]


class Scale(Record, frozen=True, kw_only=True):
    """The values that a score can take. A `binary` score is 0 or 1, and a bound of None is no bound."""

    low: float | None
    high: float | None
    binary: bool = False
    unit: str = "score"
    lower_is_better: bool = False

    def __post_init__(self) -> None:
        if self.binary and (self.low, self.high) != (0, 1):
            raise ValueError("a scale of right or wrong runs from 0 to 1")
        if self.low is not None and self.high is not None and self.low >= self.high:
            raise ValueError(f"a scale cannot run from {self.low:g} to {self.high:g}")

    @property
    def is_share(self) -> bool:
        """Whether it runs from 0 to 1, so that its figures are shown as percentages."""
        return (self.low, self.high) == (0, 1)


RIGHT_OR_WRONG = Scale(low=0.0, high=1.0, binary=True, unit="accuracy")


class Mark(msgspec.Struct, frozen=True, gc=False):
    """What a scorer says of one row.

    `answer` is what it read there: a text in a plain form, or the index of an option in the task's own order.
    `size` is the row's weight, for a score that is a ratio of sums. `remark` may say why the row got its score.
    """

    score: float
    outcome: Outcome
    answer: int | str | None = None
    size: float = 1.0
    remark: str | None = None

    @classmethod
    def of(cls, right: bool, answer: int | str | None) -> "Mark":
        return cls(float(right), "right" if right else "wrong", answer)


@dataclass(frozen=True)
class Scores:
    """For each row of a cell: its score, the place of its question in the task, and its weight."""

    values: NDArray[np.float64]
    question: NDArray[np.int64]
    sizes: NDArray[np.float64]
    scale: Scale

    def __post_init__(self) -> None:
        if not len(self.values) == len(self.question) == len(self.sizes):
            raise ValueError("each score needs one question and one size")
        if not (np.isfinite(self.values).all() and np.isfinite(self.sizes).all() and (self.sizes > 0).all()):
            raise ValueError("a score must be a finite number, with a size above 0")
        low, high = self.scale.low, self.scale.high
        if (low is not None and (self.values < low).any()) or (high is not None and (self.values > high).any()):
            raise ValueError("a score lies outside its scale")
        if self.scale.binary and not np.isin(self.values, (0, 1)).all():
            raise ValueError("a score of right or wrong must be 0 or 1")

    @property
    def mean(self) -> float:
        return float(np.average(self.values, weights=self.sizes))

    @property
    def correct(self) -> NDArray[np.bool_]:
        if not self.scale.binary:
            raise ValueError("these scores are not right or wrong")
        return np.asarray(self.values == 1)

    def where(self, kept: NDArray[np.bool_]) -> "Scores":
        return Scores(self.values[kept], self.question[kept], self.sizes[kept], self.scale)

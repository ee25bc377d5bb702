"""`answer = "given"`: each score is the one that another tool gave."""

import math

import msgspec

from lmtrial.core.rows import Case, GivenRow
from lmtrial.core.scores import Mark, Scale
from lmtrial.scorers.scorer import Scorer


class GivenScore(Scorer[GivenRow]):
    id = "given@1"
    needs_target = False
    takes_range = True

    @property
    def scale(self) -> Scale:
        low, high = self.task.range or (0.0, 1.0)
        return Scale(
            low=low if math.isfinite(low) else None,
            high=high if math.isfinite(high) else None,
            lower_is_better=self.task.lower_is_better,
        )

    @property
    def identity(self) -> dict[str, object]:
        """By its scale, since an infinite `range` has no form in JSON."""
        return {"rule": self.name(), "scale": msgspec.to_builtins(self.scale)}

    @property
    def method(self) -> str:
        return "Its scores were given by another tool, and were not marked again."

    def mark(self, row: GivenRow, case: Case) -> Mark:
        if self.task.range is None and row.score in (0, 1):
            return Mark.of(row.score == 1, None)
        return Mark(row.score, "scored")

"""The rule of a text task: the bits that a model needs for a document, over its bytes."""

import math

from lmtrial.core.rows import Case, TextRow
from lmtrial.core.scores import Mark, Scale
from lmtrial.core.trial import TaskTable
from lmtrial.scorers.scorer import Scorer


class BitsPerByte(Scorer[TextRow]):
    id = "bits_per_byte@1"
    needs_target = False

    @classmethod
    def takes(cls, task: TaskTable) -> bool:
        return task.answer is None and task.text is not None

    @classmethod
    def spelling(cls) -> None:
        return None

    @property
    def scale(self) -> Scale:
        return Scale(low=0.0, high=None, unit="bits per byte", lower_is_better=True)

    @property
    def method(self) -> str:
        window = f"{self.task.window:,} tokens" if self.task.window else "each model's context length"
        return (
            f"Each document was scored whole, in windows of {window} with each token scored once. The score is the "
            "bits of all documents over their bytes."
        )

    def mark(self, row: TextRow, case: Case) -> Mark:
        """Each document weighs as much as its bytes, so the mean of the scores is the ratio of the sums."""
        size = case.question.bytes or 1
        return Mark(abs(row.log_likelihood) / math.log(2) / size, "scored", size=float(size))

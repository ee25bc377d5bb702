"""`answer = "likeliest"`: right if each token of the target is the model's first choice."""

from lmtrial.core.rows import Case, Question, TargetRow
from lmtrial.core.scores import Mark
from lmtrial.scorers.scorer import Scorer


class LikeliestTarget(Scorer[TargetRow]):
    id = "likeliest@1"

    @property
    def method(self) -> str:
        return "A question counted as right if each token of its target was the model's likeliest."

    def question_fault(self, question: Question) -> str | None:
        return None if (question.target or "").strip() else "its target is blank"

    def mark(self, row: TargetRow, case: Case) -> Mark:
        return Mark.of(row.is_likeliest, None)

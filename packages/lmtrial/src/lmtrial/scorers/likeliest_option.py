"""The rule of a choice task: a model's answer is the option with the highest log-likelihood."""

from lmtrial.core.rows import Case, ChoiceRow, Question
from lmtrial.core.scores import Mark
from lmtrial.core.trial import Metric, TaskTable
from lmtrial.scorers.scorer import Scorer


class LikeliestOption(Scorer[ChoiceRow]):
    id = "likeliest_option@1"
    needs_target = False

    @classmethod
    def takes(cls, task: TaskTable) -> bool:
        return task.answer is None and task.text is None and not task.is_scored_by_lm_eval

    @classmethod
    def spelling(cls) -> None:
        return None

    @property
    def method(self) -> str:
        metric = self.task.metric
        score = "total log-likelihood" if metric == "total" else f"log-likelihood {metric.replace('_', ' ')}"
        tie = "went to the first" if self.task.ties == "first" else "counted as wrong"
        return f"A model's answer was the option with the highest {score}, and a tie {tie}."

    def right_answer(self, question: Question) -> int | None:
        return question.key

    def mark(self, row: ChoiceRow, case: Case) -> Mark:
        picked = pick(row, self.task.metric, first_of_tie=self.task.ties == "first")
        return Mark.of(picked == case.question.key, picked)


def pick(row: ChoiceRow, metric: Metric, *, first_of_tie: bool = False) -> int | None:
    """The index of the likeliest option in the task's own order, whatever the rotation. A tie gives None."""
    lengths = {"total": None, "per_character": row.characters, "per_token": row.tokens}[metric]
    scores = row.log_likelihoods
    if lengths:
        scores = [total / length for total, length in zip(scores, lengths, strict=True)]
    best = max(scores)
    if scores.count(best) > 1 and not first_of_tie:
        return None
    return (scores.index(best) + row.rotation) % len(scores)

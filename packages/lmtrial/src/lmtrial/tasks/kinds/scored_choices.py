"""A choice task of lm-eval's whose score is the task's own function of the options' likelihoods."""

from lmtrial.core.rows import AnswerRow, ChoiceRow, Question
from lmtrial.core.trial import TaskTable
from lmtrial.tasks.kinds.kind import TaskKind


class ScoredChoices(TaskKind):
    """Its questions need not have one key, so it has no chance level and no controls."""

    name = "scored choices"
    row = ChoiceRow
    keys = ("context", "range", "lower_is_better")

    def takes(self, task: TaskTable) -> bool:
        return task.answer is None and task.text is None and task.is_scored_by_lm_eval

    def foreign_key_fault(self, key: str, owner: TaskKind) -> str:
        return f"`{key}` has no effect where lm-eval's code scores the options, as `lm_eval.metric` says: remove it"

    def fits(self, row: AnswerRow, task: TaskTable, question: Question) -> bool:
        return isinstance(row, ChoiceRow) and len(row.log_likelihoods) == len(question.options or row.characters)

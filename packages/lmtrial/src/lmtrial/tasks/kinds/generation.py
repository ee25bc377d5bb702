"""A generation task: a response to the prompt, which the task's `answer` rule marks."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from custody import BadInput
from lmtrial.core.rows import AnswerRow, Question, ResponseRow
from lmtrial.core.trial import TaskTable
from lmtrial.scorers.catalog import todays_rule
from lmtrial.tasks.kinds.choice import OPTION_KEYS
from lmtrial.tasks.kinds.kind import TaskKind


class Generation(TaskKind):
    name = "generation"
    row = ResponseRow
    keys: ClassVar[tuple[str, ...]] = (
        *("target", "targets", "at_cap", "range", "lower_is_better"),
        *("constrained", "stop", "max_tokens", "repeats", "temperature", "top_k", "top_p"),
    )

    def takes(self, task: TaskTable) -> bool:
        return task.answer is not None

    def foreign_key_fault(self, key: str, owner: TaskKind) -> str:
        fault = f"`{key}` is for a {owner.name} task, and `answer` makes this a generation task: remove one of them"
        return fault + ('. Only answer = "letter" keeps the options.' if key in OPTION_KEYS else "")

    def faults(self, task: TaskTable, given: Mapping[str, Any]) -> Iterator[str]:
        if task.target and task.targets:
            yield "`targets` takes the place of `target`: remove one of them"
        if not (task.target or task.targets or self.has_options) and todays_rule(task).needs_target:
            yield 'a generation task needs `target`, the right answer, such as target = "{{ answer }}"'
        if task.is_constrained and not task.answer_table.json:
            yield '`constrained` goes with answer = { json = "schema.json" }'
        try:
            _ = task.sampling
        except BadInput as error:
            yield str(error)
        if task.is_compact and not task.is_constrained:
            yield "`compact` has no effect without `constrained`"
        if task.shots and not (task.target or task.targets or task.shot_answer or self.has_options):
            yield "with no `target`, the shots need `shot_answer`"

    def fits(self, row: AnswerRow, task: TaskTable, question: Question) -> bool:
        if not isinstance(row, ResponseRow):
            return False
        return row.response is None if task.private else row.response is not None and row.outcome is None

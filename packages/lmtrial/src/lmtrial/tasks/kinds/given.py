"""A task whose scores are given: another tool asked the model and marked its answers."""

from collections.abc import Iterator, Mapping
from typing import Any

from lmtrial.core.rows import AnswerRow, GivenRow, Question
from lmtrial.core.trial import GIVEN, TaskTable
from lmtrial.tasks.kinds.kind import TaskKind

_PROMPTING_KEYS = ("system", "preamble", "shots", "shots_file", "shot_answer", "allow")


class Given(TaskKind):
    name = GIVEN
    row = GivenRow
    keys = ("range", "lower_is_better", "repeats", "score")

    def takes(self, task: TaskTable) -> bool:
        return task.answer == GIVEN

    def foreign_key_fault(self, key: str, owner: TaskKind) -> str:
        return f"`{key}` has no effect where the scores are given: remove it"

    def faults(self, task: TaskTable, given: Mapping[str, Any]) -> Iterator[str]:
        yield from (self.foreign_key_fault(key, self) for key in _PROMPTING_KEYS if key in given)

    def fits(self, row: AnswerRow, task: TaskTable, question: Question) -> bool:
        return isinstance(row, GivenRow)

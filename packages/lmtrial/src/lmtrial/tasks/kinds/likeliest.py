"""`answer = "likeliest"`: the likelihood of the target after the prompt, token by token. Nothing is generated."""

from collections.abc import Iterator, Mapping
from typing import Any

from lmtrial.core.rows import AnswerRow, Question, TargetRow
from lmtrial.core.trial import TaskTable
from lmtrial.tasks.entries import Entry
from lmtrial.tasks.kinds.kind import TaskKind
from lmtrial.tasks.templates import Values, render


class Likeliest(TaskKind):
    name = "likeliest"
    row = TargetRow
    keys = ("target",)

    def takes(self, task: TaskTable) -> bool:
        return task.answer == "likeliest"

    def foreign_key_fault(self, key: str, owner: TaskKind) -> str:
        return f'`{key}` has no effect under answer = "likeliest", which scores one `target` and generates nothing'

    def faults(self, task: TaskTable, given: Mapping[str, Any]) -> Iterator[str]:
        if task.target is None:
            yield 'answer = "likeliest" needs `target`, with any space before it, such as target = " {{ word }}"'

    def choices(self, task: TaskTable, entry: Entry, values: Values) -> tuple[str, ...]:
        return (render("target", task.target or "", values, entry=entry),)

    def fits(self, row: AnswerRow, task: TaskTable, question: Question) -> bool:
        return isinstance(row, TargetRow)

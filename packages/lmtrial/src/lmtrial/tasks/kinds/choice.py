"""A choice task: the likelihood of each option after the prompt."""

from collections.abc import Iterator, Mapping
from typing import Any

from lmtrial.core.rows import AnswerRow, ChoiceRow, Question
from lmtrial.core.trial import TaskTable
from lmtrial.tasks.entries import Entry
from lmtrial.tasks.kinds.kind import TaskKind
from lmtrial.tasks.templates import Option, Values, render

OPTION_KEYS = (
    *("options", "key", "key_kind", "keys_file", "shots_keys_file", "join_continuations", "max_dropped"),
    *("fixed_options", "controls", "choices_only"),
)


class Choice(TaskKind):
    name = "choice"
    row = ChoiceRow
    has_options = True
    keys = (*OPTION_KEYS, "choice", "metric", "ties", "context")

    def takes(self, task: TaskTable) -> bool:
        return task.answer is None

    def foreign_key_fault(self, key: str, owner: TaskKind) -> str:
        return f"`{key}` is for a {owner.name} task: add `{'text' if owner.name == 'text' else 'answer'}`, or remove it"

    def faults(self, task: TaskTable, given: Mapping[str, Any]) -> Iterator[str]:
        if task.context is not None and "rotated" in task.controls:
            yield "with `context` each option is scored apart, so the control rotated would test nothing: remove it"

    def choices(self, task: TaskTable, entry: Entry, values: Values) -> tuple[str, ...]:
        # A task that has no `context` may have a field that is called `option`.
        own = ({**each, **({} if task.context is None else {"option": Option.of(each)})} for each in values["options"])
        return tuple(render("choice", task.choice, values | option, entry=entry) for option in own)

    def fits(self, row: AnswerRow, task: TaskTable, question: Question) -> bool:
        if not isinstance(row, ChoiceRow):
            return False
        counts = {len(row.log_likelihoods), len(row.characters), len(row.tokens or row.characters)}
        return counts == {question.option_count}

"""A choice task: the likelihood of each option after the prompt."""

from lmtrial.core.rows import AnswerRow, ChoiceRow, Question
from lmtrial.core.trial import TaskTable
from lmtrial.tasks.entries import Entry
from lmtrial.tasks.kinds.kind import TaskKind
from lmtrial.tasks.templates import Values, render


class Choice(TaskKind):
    name = "choice"
    row = ChoiceRow
    has_options = True
    keys = (
        *("options", "key", "key_kind", "keys_file", "shots_keys_file", "join_continuations", "max_dropped"),
        *("fixed_options", "choice", "metric", "controls", "choices_only"),
    )

    def takes(self, task: TaskTable) -> bool:
        return task.answer is None

    def foreign_key_fault(self, key: str, owner: TaskKind) -> str:
        return f"`{key}` is for a {owner.name} task: add `answer`, or remove it"

    def choices(self, task: TaskTable, entry: Entry, values: Values) -> tuple[str, ...]:
        return tuple(render("choice", task.choice, values | option, entry=entry) for option in values["options"])

    def fits(self, row: AnswerRow, task: TaskTable, question: Question) -> bool:
        if not isinstance(row, ChoiceRow):
            return False
        counts = {len(row.log_likelihoods), len(row.characters), len(row.tokens or row.characters)}
        return counts == {question.option_count}

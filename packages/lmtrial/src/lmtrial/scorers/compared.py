"""`answer = { regex = "…", compare = "…" }`: the group is compared by another rule. A target is the bare answer."""

from typing import ClassVar

from lmtrial.core.records import RulePin
from lmtrial.core.rows import Case, ResponseRow
from lmtrial.core.scores import Mark
from lmtrial.core.trial import TaskTable
from lmtrial.scorers.isolated.mathematics import Math
from lmtrial.scorers.last_number import LastNumber
from lmtrial.scorers.reading.numbers import only_number
from lmtrial.scorers.regex import Regex
from lmtrial.scorers.scorer import ResponseScorer
from lmtrial.scorers.words import Words


class _OfGroup(ResponseScorer):
    """Gives the rule that follows it among a class's bases the group, in the place of the whole response."""

    compared_as: ClassVar[str]

    def __init__(self, task: TaskTable, pin: RulePin) -> None:
        super().__init__(task, pin)
        self._regex = Regex(task, pin)

    @classmethod
    def takes(cls, task: TaskTable) -> bool:
        return task.answer_table.regex is not None and cls.name() == f"regex_{task.answer_table.compare}"

    @classmethod
    def spelling(cls) -> None:
        return None

    @property
    def method(self) -> str:
        return self.method_of(f"{self._regex.compared_by}, compared {self.compared_as}")

    def mark_row(self, row: ResponseRow, case: Case) -> Mark | None:
        group = self._regex.parse(row.response or "")
        return None if group is None else self.mark_response(group, case)


class RegexNumber(_OfGroup, LastNumber):
    id = "regex_number@1"
    compared_as = "as a number"

    def parse(self, response: str) -> str | None:
        return only_number(response)


class RegexWords(_OfGroup, Words):
    id = "regex_words@1"
    compared_as = "without case, punctuation and articles"


class RegexMath(_OfGroup, Math):
    id = "regex_math@1"
    compared_as = "as mathematics, by math-verify"
    is_bare = True

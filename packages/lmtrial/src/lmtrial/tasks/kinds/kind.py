"""What every kind of task has."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from lmtrial.core.rows import AnswerRow, ChoiceRow, Question, ResponseRow
from lmtrial.core.trial import TaskTable
from lmtrial.tasks.entries import Entry
from lmtrial.tasks.templates import Values


class TaskKind(ABC):
    """`row` is the type of what a model gives for each call. A source goes by that, and not by the kind.

    A kind that `has_options` reads options and a key from its files, so it has a chance level and can be controlled.
    `keys` are those of its keys that some other kind does not have.
    """

    name: ClassVar[str]
    row: ClassVar[type[AnswerRow]]
    has_options: ClassVar[bool] = False
    keys: ClassVar[tuple[str, ...]] = ()

    @property
    def asks_likelihoods(self) -> bool:
        return self.row is ChoiceRow

    @property
    def asks_responses(self) -> bool:
        return self.row is ResponseRow

    @abstractmethod
    def takes(self, task: TaskTable) -> bool:
        """Whether a task's keys make it a task of this kind."""

    def foreign_key_fault(self, key: str, owner: "TaskKind") -> str:
        return f"`{key}` is for a {owner.name} task, and this is a {self.name} task: remove it"

    def faults(self, task: TaskTable, given: Mapping[str, Any]) -> Iterator[str]:
        """What is wrong with its own keys. `given` holds the keys that `trial.toml` sets."""
        return iter(())

    def choices(self, task: TaskTable, entry: Entry, values: Values) -> tuple[str, ...]:
        """The texts whose likelihoods after the prompt are asked for."""
        return ()

    def sizes(self, task: TaskTable, entry: Entry, text: str) -> dict[str, int]:
        """The `bytes` and `words` of a question, where its score is divided by them."""
        return {}

    @abstractmethod
    def fits(self, row: AnswerRow, task: TaskTable, question: Question) -> bool:
        """Whether a stored row has the form that an answer to this question must have."""

"""What a trial asks of a model, wherever it runs."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from lmscore.kit import Sampled
from lmtrial.core.records import CellPin, ModelPin
from lmtrial.core.rows import AnswerRow, Case, ResponseRow
from lmtrial.tasks.preparation import PreparedTask
from lmtrial.tasks.prompts import Call


@dataclass(frozen=True)
class CellWork:
    name: str
    pin: CellPin
    task: PreparedTask

    @property
    def calls(self) -> Sequence[Call]:
        return self.task.scripts[self.pin.variant].calls

    def calls_of(self, index: int) -> Sequence[Call]:
        return self.calls[self.pin.parts[index]]

    def cases_of(self, index: int) -> list[Case]:
        """The question of each row of a part."""
        return [self._cases[call.id] for call in self.calls_of(index)]

    def as_stored(self, rows: Sequence[AnswerRow]) -> list[AnswerRow]:
        """Rows as a part holds them, which for a private task is without their responses."""
        if not self.task.table.private:
            return list(rows)
        return [row.without_text() if isinstance(row, ResponseRow) else row for row in rows]

    @functools.cached_property
    def _cases(self) -> dict[str, Case]:
        return {case.question.id: case for case in self.task.cases}


@dataclass(frozen=True)
class Inspection:
    """A cell as `plan` shows it. Tokens are counted only where the tokenizer is at hand."""

    first_prompt: str
    first_choices: Sequence[str]
    prompt_tokens: int | None = None
    longest_prompt: int | None = None
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Answered:
    """`about` is what the source says of itself, which is kept with the rows.

    `sampled` has the tokens of a local model's responses, for a replay. `together` is as in `PartHeader`.
    """

    rows: Sequence[AnswerRow]
    about: dict[str, str]
    sampled: Sequence[Sampled] = ()
    together: tuple[int, ...] = ()
    margins: Sequence[float] = ()  # for each target, how far a log-likelihood must move to change its mark


class Source(Protocol):
    @property
    def pin(self) -> ModelPin: ...

    @property
    def warnings(self) -> Sequence[str]: ...

    def inspect(self, cell: CellWork) -> Inspection:
        """Raise all that a run of this cell would refuse, without any weights."""

    def require_ready(self) -> None:
        """Raise what only this machine lacks, such as a key, before the run is on record."""

    def answer(self, cell: CellWork, index: int, advance: Callable[[float], None]) -> Answered:
        """The rows of one part. `advance` is told of rows done."""

    def answer_calls(self, cell: CellWork, calls: Sequence[Call], advance: Callable[[float], None]) -> Answered:
        """For a replay: any of a cell's calls, with nothing written."""

    def release(self) -> None:
        """Free what answering took, before the next model needs the room."""

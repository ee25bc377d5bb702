"""What every rule that marks rows has, and what those that read a response have in common."""

import contextlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import msgspec

from lmtrial.core.records import RulePin
from lmtrial.core.rows import Case, Question, ResponseRow
from lmtrial.core.scores import RIGHT_OR_WRONG, Mark, Scale
from lmtrial.core.trial import MARKING_KEYS, TaskTable, given_keys

Row = TypeVar("Row")


class Scorer(ABC, Generic[Row]):
    """One rule, for one task. `verify` makes one too, so making it must run no user's code and need no extra.

    `id` is permanent, as NAME@NUMBER: a rule that gives any row another mark needs a new number. A rule is `stored` if
    its marks are not those of our own code. Then `run` seals them, and `verify` takes them as they are.
    """

    id: ClassVar[str]
    stored: ClassVar[bool] = False
    needs_target: ClassVar[bool] = True
    takes_range: ClassVar[bool] = False  # whether the task's `range` gives its scale

    def __init__(self, task: TaskTable, pin: RulePin) -> None:
        self.task, self.pin = task, pin

    @classmethod
    def name(cls) -> str:
        return cls.id.partition("@")[0]

    @classmethod
    def takes(cls, task: TaskTable) -> bool:
        return task.answer == cls.name()

    @classmethod
    def spelling(cls) -> str | None:
        """The value of `answer` that chooses this rule, as a message shows it."""
        return f'"{cls.name()}"'

    @classmethod
    def own_files(cls, task: TaskTable) -> list[str]:
        """The files of the trial's folder that the rule reads. The lock pins them."""
        return []

    @classmethod
    def settings(cls, task: TaskTable, files: Mapping[str, bytes]) -> dict[str, Any]:
        """All else that the lock pins of the rule, such as a library's version. `files` holds its own files."""
        return {}

    @property
    def scale(self) -> Scale:
        return RIGHT_OR_WRONG

    @property
    def identity(self) -> dict[str, object]:
        """What makes two tasks' rules the same rule. A correction of the rule does not make a claim a new one."""
        keys = {key: value for key, value in given_keys(self.task).items() if key in MARKING_KEYS}
        return {"rule": self.name(), **keys, "files": sorted(self.pin.files.values()), "settings": self.pin.settings}

    @property
    @abstractmethod
    def method(self) -> str:
        """A sentence for a paper's methods, which says how a row was scored."""

    def question_fault(self, question: Question) -> str | None:
        """Why no answer to this question could get a fair mark."""
        return None

    def warnings(self, questions: Sequence[Question]) -> Iterator[str]:
        """Where the rule works as it is written, and probably not as its user means."""
        return iter(())

    def right_answer(self, question: Question) -> int | str | None:
        """The right answer in the form of a mark's `answer`, if the rule has one."""
        return None

    def require_ready(self, folder: Path) -> None:
        """Raise what would keep a stored rule from marking on this machine, before any model is asked."""

    @contextlib.contextmanager
    def running(self, folder: Path) -> Iterator[None]:
        """A stored rule marks only inside this block, where it may start what it needs."""
        yield

    @abstractmethod
    def mark(self, row: Row, case: Case) -> Mark: ...

    def marks(self, rows: Sequence[Row], cases: Sequence[Case]) -> list[Mark]:
        return [self.mark(row, case) for row, case in zip(rows, cases, strict=True)]


class ResponseScorer(Scorer[ResponseRow]):
    """A rule for generated text. A response that was cut off, refused or filtered is not read."""

    # What parts the answer from the thinking, and belongs to neither. The indentation of a first line of code stays.
    gap_after_thinking: ClassVar[re.Pattern[str]] = re.compile(r"\s*\n| (?! )")

    def mark(self, row: ResponseRow, case: Case) -> Mark:
        if row.finish == "in_thinking" or (row.finish == "cap" and self.task.at_cap == "cut_off"):
            return Mark(self.worst, "cut_off")
        found = None if row.finish in ("refused", "filtered") else self.mark_row(self._after_thinking(row), case)
        return found or Mark(self.worst, "cut_off" if row.finish == "cap" else "unparsed")

    def _after_thinking(self, row: ResponseRow) -> ResponseRow:
        if row.thinking is None or not (gap := self.gap_after_thinking.match(row.response or "")):
            return row
        return msgspec.structs.replace(row, response=gap.string[gap.end() :])

    @property
    def worst(self) -> float:
        return (self.scale.high if self.scale.lower_is_better else self.scale.low) or 0.0

    def method_of(self, scored_by: str) -> str:
        """The `method` of a rule, from the words that follow "scored by"."""
        best = ", against the best of its targets" if self.task.targets else ""
        lost = "counted as wrong" if self.scale.binary else "got the worst score"
        if self.task.at_cap == "mark":
            return f"Each response was scored by {scored_by}{best}, even at the cap. One that was unparsed {lost}."
        return f"Each response was scored by {scored_by}{best}, and one that was unparsed or cut off {lost}."

    def mark_row(self, row: ResponseRow, case: Case) -> Mark | None:
        """For a rule that needs more of a row than its response."""
        return self.mark_response(row.response or "", case)

    @abstractmethod
    def mark_response(self, response: str, case: Case) -> Mark | None:
        """The mark of a whole response, or None if it holds no answer that the rule can read."""


class MatchingScorer(ResponseScorer):
    """A rule that reads responses and targets into a plain form, in which equal answers are equal texts.

    There is one reading, and nothing is salvaged.
    """

    target_advice: ClassVar[str] = ""  # follows the refusal of a target

    @abstractmethod
    def parse(self, response: str) -> str | None: ...

    @property
    @abstractmethod
    def compared_by(self) -> str:
        """The words that follow "scored by"."""

    def parse_target(self, target: str) -> str | None:
        return self.parse(target)

    @property
    def method(self) -> str:
        return self.method_of(self.compared_by)

    def question_fault(self, question: Question) -> str | None:
        for target in question.all_targets:
            if self.parse_target(target) is None:
                fault = f"its `answer` rule cannot read the target {target[-80:]!r}, so no response could be right"
                return fault + self.target_advice
        return None

    def right_answer(self, question: Question) -> str | None:
        return self.parse_target(question.target or "")

    def mark_response(self, response: str, case: Case) -> Mark | None:
        answer = self.parse(response)
        if answer is None:
            return None
        return Mark.of(answer in map(self.parse_target, case.question.all_targets), answer)

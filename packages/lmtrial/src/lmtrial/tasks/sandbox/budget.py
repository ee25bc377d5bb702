"""How much work one template may do for one row. Work is counted and not timed, so every machine decides alike."""

from collections.abc import Iterable, Iterator
from typing import Any

from jinja2.utils import Namespace

from custody import BadInput

MAX_STEPS = 500_000
MAX_CHARACTERS = 10_000_000
MAX_DIGITS = 10_000
# A long row, or a long template, raises the budget by this much for each of its characters.
STEPS_A_CHARACTER = 2
CHARACTERS_A_CHARACTER = 50

MAX_TASK_CHARACTERS = 500_000_000
TASK_CHARACTERS_A_CHARACTER = 30  # of the rows: enough for a prompt in each rotation of 26 options


class OverBudget(Exception):
    """Its text continues a sentence about the template."""


class Budget:
    """A step is one value that the template computes, or one item of a list or a loop."""

    def __init__(self, inputs: object) -> None:
        self._inputs: object | None = inputs
        self._steps, self._max_steps = 0, MAX_STEPS
        self._characters, self._max_characters = 0, MAX_CHARACTERS

    def spend(self, steps: int = 0, characters: int = 0) -> None:
        self._steps += steps
        self._characters += characters
        if self._steps > self._max_steps or self._characters > self._max_characters:
            self.require_room()

    def spend_on(self, value: object) -> None:
        if isinstance(value, str):
            self.spend(1, len(value))
        else:
            for characters in _sizes(value):
                self.spend(1, characters)

    def require_room(self, steps: int = 0, characters: int = 0) -> None:
        """Refuses work that is about to be done, if it would not fit."""
        steps, characters = steps + self._steps, characters + self._characters
        if steps <= self._max_steps and characters <= self._max_characters:
            return
        if self._inputs is not None:  # measured only now, since few templates come this far
            size, self._inputs = size_of(self._inputs), None
            self._max_steps += STEPS_A_CHARACTER * size
            self._max_characters += CHARACTERS_A_CHARACTER * size
        if steps > self._max_steps:
            raise OverBudget(f"it takes more than {self._max_steps:,} steps, the limit for this row: shorten its loops")
        if characters > self._max_characters:
            raise OverBudget(
                f"it makes more than {self._max_characters:,} characters of text, the limit for this row: "
                "put a long text into the file instead"
            )


class TaskBudget:
    """The text of all of a task's prompts, which are held at once. It may be too much though no row's is."""

    def __init__(self, rows: Iterable[object]) -> None:
        self._unmeasured_rows, self._characters, self._max_characters = iter(rows), 0, MAX_TASK_CHARACTERS

    def spend_on(self, *texts: str) -> None:
        self._characters += sum(map(len, texts))
        if self._characters > self._max_characters:
            self._max_characters += TASK_CHARACTERS_A_CHARACTER * sum(map(size_of, self._unmeasured_rows))
        if self._characters > self._max_characters:
            raise BadInput(
                f"its prompts have more than {self._max_characters:,} characters in all, the limit for this task: "
                "shorten its templates, or set a smaller `sample`"
            )


def size_of(value: object) -> int:
    """About as many characters as it has when it is printed."""
    return len(value) if isinstance(value, str) else sum(characters + 1 for characters in _sizes(value))


def require_short_number(digits: float) -> None:
    if digits > MAX_DIGITS:
        raise OverBudget(f"it makes a number of more than {MAX_DIGITS:,} digits, which is the limit")


def _sizes(value: object) -> Iterator[int]:
    """The characters of each value inside it. A list that is held twice counts twice, as it does in print."""
    waiting: list[Any] = [value]
    while waiting:
        each = waiting.pop()
        if isinstance(each, Namespace):
            each = each._Namespace__attrs
        if isinstance(each, dict):
            waiting += each.items()
        elif isinstance(each, list | tuple | range):
            waiting += each
        elif isinstance(each, int):
            require_short_number(each.bit_length() * 0.3)
        yield len(each) if isinstance(each, str | bytes) else 0

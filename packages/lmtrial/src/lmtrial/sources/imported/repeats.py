"""Which of the logged answers to a question are its repeats."""

import dataclasses
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from custody import BadInput
from lmtrial.sources.imported.logged import Answer, Logged


class Repeats:
    """The repeats that count are the first `wanted` in all of a cell's rows, and every question must have just those.

    A later one never stands in for one that is missing or failed, since the long and hard responses fail most often.
    """

    def __init__(self, wanted: int, rows: Iterable[Logged], counts: Counter[str]) -> None:
        self._wanted, self._counts = wanted, counts
        numbers = {_number(each) for row in rows if row.repeat or row.later for each in _spread(row)}
        self._numbers = sorted(number for number in numbers if number is not None)[:wanted]

    def answers(self, question: str, rows: Sequence[Logged]) -> list[tuple[Logged, Answer]]:
        if self._wanted == 1 == len(rows) and rows[0].answer and not rows[0].later:  # by far the commonest case
            return [(rows[0], rows[0].answer)]
        spread = [each for row in rows for each in _spread(row)]
        if not rows:
            raise BadInput(f"question {question} is missing: no row answers it")
        unnumbered = [row for row in spread if _number(row) is None]
        if self._wanted == 1 and (unnumbered or len({row.answer for row in spread if row.answer}) <= 1):
            return [self._one(f"question {question}", rows)]
        if unnumbered:
            found = repr(unnumbered[0].repeat) if unnumbered[0].repeat else "none"
            raise BadInput(
                f"{unnumbered[0].place} needs a whole number in the column `repeat`, and has {found}: the task's "
                f"`repeats` is {self._wanted:,}"
            )
        numbered = defaultdict(list)
        for row in spread:
            numbered[_number(row)].append(row)
        if len(numbered) < self._wanted:
            raise BadInput(
                f"question {question} has {len(numbered):,} of the task's {self._wanted:,} `repeats`: add the others, "
                "each under a number of its own, or lower `repeats`"
            )
        if lacking := [number for number in self._numbers if number not in numbered]:
            raise BadInput(
                f"question {question} lacks repeat {lacking[0]}, which others have, and a later one cannot stand in "
                "for it: ask it again, or number the repeats of every question alike"
            )
        self._counts["later_repeats"] += len(spread) - sum(len(numbered[number]) for number in self._numbers)
        return [self._one(f"question {question}, repeat {number},", numbered[number]) for number in self._numbers]

    def _one(self, what: str, rows: Sequence[Logged]) -> tuple[Logged, Answer]:
        answers = {row.answer: row for row in rows if row.answer}
        if not answers:
            raise BadInput(f"{what} failed, in {rows[0].place}, and a failure is no answer: ask it again")
        if len(answers) > 1:
            first, second, *_ = answers.values()
            raise BadInput(
                f"{what} has conflicting answers, in {first.place} and {second.place}: keep one run. If they are "
                "repeats, give them in one table, numbered in a column `repeat`."
            )
        self._counts["repeated"] += len(rows) - 1
        ((answer, row),) = answers.items()
        return row, answer


def _spread(row: Logged) -> Iterator[Logged]:
    """A row for each answer that it holds."""
    yield row
    for number, answer in enumerate(row.later, start=1):
        yield dataclasses.replace(row, answer=answer, repeat=str(number), later=())


def _number(row: Logged) -> int | None:
    """A spreadsheet, or pandas, may save 3 as 3.0."""
    found = re.fullmatch(r"([0-9]{1,18})(?:\.0+)?", row.repeat)
    return int(found[1]) if found else None

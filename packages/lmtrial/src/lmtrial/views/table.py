"""A table as plain text, which the page, Markdown and TeX each escape and set."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from lmtrial.core.result import Figure
from lmtrial.core.scores import Scale
from lmtrial.views.wording import on_scale

# Widths on A4, in digits of the table's type.
_PAPER, _PLOT, _WIDEST_NAME, _PADDING = 88, 14, 18, 1.5
_SMALL = 0.88  # of a header and of an aside


@dataclass(frozen=True)
class Value:
    """`aside` is set smaller, or in brackets."""

    text: str
    aside: str = ""

    def __str__(self) -> str:
        return f"{self.text} ({self.aside})" if self.aside else self.text


@dataclass(frozen=True)
class Table:
    """The first `left` columns are words. `figures`, one for each row, may be drawn on an axis over `span`."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Value]]
    notes: Sequence[str] = ()
    left: int = 1
    figures: Sequence[Figure | None] = ()
    span: tuple[float, float] = (0, 1)
    span_in_words: str = "0 to 100%"

    def for_paper(self) -> list["Table"]:
        """In pieces that fit the width of A4 in type that can be read. Each keeps the first column."""
        widths = [self._width(column) for column in range(len(self.header))]
        room = _PAPER - min(widths[0], _WIDEST_NAME)
        pieces: list[list[int]] = [[]]
        used = float(_PLOT if self.figures else 0)
        for column, width in enumerate(widths[1:], 1):
            if pieces[-1] and used + width > room:
                pieces.append([])
                used = 0
            pieces[-1].append(column)
            used += width
        return [
            dataclasses.replace(
                self,
                header=[self.header[column] for column in (0, *columns)],
                rows=[[row[column] for column in (0, *columns)] for row in self.rows],
                left=1 + sum(column < self.left for column in columns),
                figures=self.figures if columns[:2] == [1, 2] else (),
            )
            for columns in pieces
        ]

    def _width(self, column: int) -> float:
        """A header breaks between its words, and a spread stands under its mean."""
        longest_word = max(map(len, self.header[column].replace("_", "_ ").split()), default=0)
        values = (max(*map(len, row[column].text.split(" ±")), _SMALL * len(row[column].aside)) for row in self.rows)
        return _PADDING + max(min(longest_word, _WIDEST_NAME), *values)


def ranged(score: float | None, low: float | None, high: float | None, scale: Scale) -> Value:
    """A score, with its interval if it has one."""
    if low is None or high is None:
        return Value(on_scale(score, scale))
    return Value(on_scale(score, scale), " to ".join(on_scale(limit, scale).removesuffix("%") for limit in (low, high)))

"""A table as plain text, which the page, Markdown and TeX each escape and set."""

from collections.abc import Sequence
from dataclasses import dataclass

from lmtrial.core.result import Figure


@dataclass(frozen=True)
class Value:
    """`aside` is set smaller, or in brackets."""

    text: str
    aside: str = ""

    def __str__(self) -> str:
        return f"{self.text} ({self.aside})" if self.aside else self.text


@dataclass(frozen=True)
class Table:
    """The first `left` columns are words. `figures`, one for each row, may be drawn beside them."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Value]]
    notes: Sequence[str] = ()
    left: int = 1
    figures: Sequence[Figure | None] = ()

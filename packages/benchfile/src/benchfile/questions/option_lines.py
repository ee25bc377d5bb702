"""Options as lettered lines, by clause O2 of crosswalk's contract: one parser for HLE and for any other file."""

import re
import string
from dataclasses import dataclass

OPTION_LINE = r"^\s*\(?([A-Z])[\.\):]\s+(.*\S)\s*$"
# The same matches as OPTION_LINE. The contract's form takes quadratic time on a letter that only spaces follow.
_OPTION_LINE = re.compile(r"\s*+\(?([A-Z])[.):]\s++(.*\S)")


@dataclass(frozen=True)
class OptionBlock:
    """The options of a question, in their order. `text_after` is whether anything but spaces follows them."""

    letters: tuple[str, ...]
    texts: tuple[str, ...]
    text_after: bool = False
    lines: range = range(0)

    @property
    def consecutive(self) -> bool:
        return self.letters == tuple(string.ascii_uppercase[: len(self.letters)])


def parse_options(question: str, *, option_line: str = OPTION_LINE, join_continuations: bool = False) -> OptionBlock:
    """The last contiguous block of option lines. Lines end at LF only, and a blank line ends a block.

    With `join_continuations`, other lines join the option above them, after one space. An `A` that follows such a line
    begins a new block, so that a lettered list in the question's own text is not taken for options.
    """
    match = (_OPTION_LINE if option_line == OPTION_LINE else re.compile(option_line)).match
    block: list[tuple[str, list[str]]] = []
    ended = text_after = False
    first = last = 0
    for number, line in enumerate(question.split("\n")):
        if found := match(line):
            letter, text = found[1] or "", found[2] or ""
            if ended or (letter == "A" and block and len(block[-1][1]) > 1):
                block = []
            if not block:
                first = number
            last = number + 1
            block.append((letter, [text]))
            ended = text_after = False
        elif not line.strip():
            ended = True
        elif join_continuations and block and not ended:
            block[-1][1].append(line.strip())
            last = number + 1
        else:
            ended, text_after = True, bool(block)
    letters, texts = tuple(letter for letter, _ in block), tuple(" ".join(lines) for _, lines in block)
    return OptionBlock(letters, texts, text_after, range(first, last))


def key_letter(answer: str) -> str:
    """`answer.strip().upper()`, without surrounding parentheses or a trailing period."""
    return answer.strip().upper().lstrip("(").rstrip(").")

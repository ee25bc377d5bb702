"""O2's option parser, its drop rules and its items: one parser for HLE and for `build-mc`."""

import random
import re
import string
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from crosswalk.formats.batch_v1 import OPTION_LINE
from crosswalk.formats.items_v1 import Item, in_order
from crosswalk.formats.reasons_v1 import IDENTICAL, NO_SINGLE_KEY, NOT_CONSECUTIVE, TOO_FEW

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


@dataclass(frozen=True)
class KeptQuestion:
    """A question that was kept. `keyed` is the position of its key among `options`."""

    id: str
    category: str
    options: tuple[str, ...]
    keyed: int

    def items(self, *, positions: bool = False) -> list[Item]:
        return [
            Item(self.id, text, 0 if place == self.keyed else 1, self.category, position=place if positions else None)
            for place, text in enumerate(self.options)
        ]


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


def drop_reason(texts: Sequence[str], keyed: Sequence[int], *, consecutive: bool = True) -> str | None:
    """The first of the contract's four reasons that applies. `keyed` holds the positions that the key matches."""
    if len(texts) < 2:
        return TOO_FEW
    if not consecutive:
        return NOT_CONSECUTIVE
    if len(keyed) != 1:
        return NO_SINGLE_KEY
    return IDENTICAL if len(set(texts)) < len(texts) else None


def keyed_letters(questions: Sequence[KeptQuestion]) -> dict[str, int]:
    """How often each position is keyed, by its letter, or by its number past Z."""
    counts = Counter(question.keyed for question in questions)
    return {string.ascii_uppercase[place] if place < 26 else str(place + 1): counts[place] for place in sorted(counts)}


def draw_pairs(questions: Iterable[KeptQuestion], *, seed: int) -> list[Item]:
    """O1: each keyed option against one of its distractors."""
    draws = random.Random(seed)
    pairs: list[Item] = []
    for question in sorted(questions, key=lambda question: question.id):
        items = in_order(question.items())
        pairs += (item for item in items if item.label == 0)
        pairs.append(draws.choice([item for item in items if item.label == 1]))
    return in_order(pairs)

"""The multiple-choice questions that were kept, as items and as pairs."""

import random
import string
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from crosswalk.formats.items_v1 import Item, in_order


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

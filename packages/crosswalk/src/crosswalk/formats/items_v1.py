"""What every builder gives: items, dropped rows and counts."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from custody import canonical_json

MAX_DROPPED_PERCENT = 10
NO_CATEGORY = "(none)"


class Item(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """One line of an item file. `id` is its group and `category` its stratum; label 0 is keyed, or an answer."""

    id: str
    text: str
    label: int
    category: str
    file: str | None = None
    position: int | None = None


class Drop(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A row that gave no item, named by id and never by its text. `place` is where a user's table has it."""

    id: str
    reason: str
    place: str | None = None


@dataclass(frozen=True)
class BuiltItems:
    """`eligible` is the number of rows that the parser was given, of which the gate takes its share."""

    items: Sequence[Item]
    dropped: Sequence[Drop]
    eligible: int
    reasons: Sequence[str]
    counts: Mapping[str, int]
    tallies: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    pairs: Sequence[Item] = ()
    notes: Sequence[str] = ()

    def dropped_by_reason(self) -> dict[str, int]:
        return dict.fromkeys(self.reasons, 0) | Counter(drop.reason for drop in self.dropped)


def in_order(items: Iterable[Item]) -> list[Item]:
    """O5: sorted by (group, text, label), so that no draw depends on the order of rows."""
    return sorted(items, key=lambda item: (item.id, item.text, item.label))


def item_lines(items: Iterable[Item]) -> bytes:
    """JSONL in ASCII, since the pinned tool splits lines at every Unicode line break."""
    return b"".join(canonical_json(msgspec.to_builtins(item)) for item in items)

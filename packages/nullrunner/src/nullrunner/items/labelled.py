"""Texts with a label of 0 or 1, and the groups that they form."""

import dataclasses
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from benchfile import Row

ALL = "_all"

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Items:
    """Columns of one length, in file order. `others` are the fields that no test reads."""

    texts: Sequence[str]
    labels: Sequence[int]
    strata: Sequence[str]
    groups: Sequence[str] | None = None
    positions: Sequence[str] | None = None
    others: Sequence[Row] | None = None

    def __len__(self) -> int:
        return len(self.texts)

    def select(self, indices: Sequence[int]) -> "Items":
        columns: Any = (getattr(self, field.name) for field in dataclasses.fields(self))
        chosen: Any = (column and [column[index] for index in indices] for column in columns)
        return Items(*chosen)


def members(keys: Iterable[Key]) -> dict[Key, list[int]]:
    """The indices under each key, keys in order of first appearance."""
    found = defaultdict(list)
    for index, key in enumerate(keys):
        found[key].append(index)
    return dict(found)


def paired(items: Items) -> Items:
    """The groups with exactly one item of each label, end to end in order of first appearance."""
    groups = members(items.groups or ()).values()
    pairs = [group for group in groups if sorted(items.labels[index] for index in group) == [0, 1]]
    return items.select([index for pair in pairs for index in pair])


def one_key_each(items: Items) -> bool:
    """Whether these are the options of questions: groups, each with exactly one item of label 0."""
    groups = members(items.groups or ()).values()
    return bool(groups) and all(sum(items.labels[index] == 0 for index in group) == 1 for group in groups)

"""The controls of O6, and the order in which a run takes its steps."""

import dataclasses
import random
from collections.abc import Iterator
from dataclasses import dataclass

from nullrunner.formats.settings_v1 import Options
from nullrunner.tables.items import Items, members

PRIMARY = "primary"
TOOL_EXPLAIN = "tool-explain"
PLANTED_RUNS = 4
GROUPED_SHUFFLES = 10  # one would void 5% of audits by chance


@dataclass(frozen=True)
class Step:
    """One test of one file. `explain` asks the pinned tool for its own tables."""

    name: str
    items: Items
    seed: int | None = None
    explain: bool = False


def planted_fraction(n: int) -> float:
    return 0.6 if n < 1496 else 0.3


def plant(items: Items, seed: int) -> Items:
    """Append `x` to a fraction of the label-1 items."""
    ones = [index for index in _draw_order(items) if items.labels[index] == 1]
    chosen = set(random.Random(seed).sample(ones, round(planted_fraction(len(items)) * len(ones))))
    texts = [text + "x" if index in chosen else text for index, text in enumerate(items.texts)]
    return dataclasses.replace(items, texts=texts)


def shuffle(items: Items, seed: int) -> Items:
    """Permute the labels within each group; without groups, within each stratum."""
    order, groups = _draw_order(items), items.groups or items.strata
    generator, labels = random.Random(seed), list(items.labels)
    for places in members(groups[index] for index in order).values():
        drawn = [items.labels[order[place]] for place in places]
        generator.shuffle(drawn)
        for place, label in zip(places, drawn, strict=True):
            labels[order[place]] = label
    return dataclasses.replace(items, labels=labels)


def run_steps(items: Items, options: Options) -> Iterator[Step]:
    for s in range(PLANTED_RUNS):
        yield Step(f"planted-{s}", plant(items, options.planted_seed + s), options.planted_seed + s)
    for i in range(GROUPED_SHUFFLES if options.test == "grouped" else 1):
        yield Step(f"shuffled-{i}", shuffle(items, options.shuffle_seed + i), options.shuffle_seed + i)
    yield Step(PRIMARY, items)
    # Section 6 asks for the tool's --explain tables, and O1 fixes a primary command without that flag.
    if options.engine != "native" and options.test == "pooled":
        yield Step(TOOL_EXPLAIN, items, explain=True)


def _draw_order(items: Items) -> list[int]:
    """O5: draws run over the items sorted by (group, text, label), so that the file's order does not matter."""
    groups = items.groups or items.strata
    return sorted(range(len(items)), key=lambda index: (groups[index], items.texts[index], items.labels[index]))

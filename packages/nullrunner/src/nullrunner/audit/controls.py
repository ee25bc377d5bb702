"""The controls of O6, and the order in which a run takes its steps."""

import dataclasses
import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from nullrunner.formats.outcome_v1 import planted_fraction
from nullrunner.formats.plan_v1 import AuditPlan
from nullrunner.formats.settings_v1 import AuditSettings
from nullrunner.formats.step_v1 import PRIMARY, TOOL_EXPLAIN, control_names
from nullrunner.items.labelled import Items, members


@dataclass(frozen=True)
class AuditStep:
    """One test of one file. `explain` asks the pinned tool for its own tables."""

    name: str
    items: Items
    seed: int | None = None
    explain: bool = False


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


def steps_of(plan: AuditPlan, items: Items) -> Iterable[AuditStep]:
    return run_steps(items, plan.options) if plan.kind == "run" else [AuditStep(PRIMARY, items, explain=plan.explain)]


def run_steps(items: Items, options: AuditSettings) -> Iterator[AuditStep]:
    planted, shuffled = control_names(options.test)
    for seed, name in enumerate(planted, options.planted_seed):
        yield AuditStep(name, plant(items, seed), seed)
    for seed, name in enumerate(shuffled, options.shuffle_seed):
        yield AuditStep(name, shuffle(items, seed), seed)
    yield AuditStep(PRIMARY, items)
    # Section 6 asks for the tool's --explain tables, and O1 fixes a primary command without that flag.
    if options.engine != "native" and options.test == "pooled":
        yield AuditStep(TOOL_EXPLAIN, items, explain=True)


def _draw_order(items: Items) -> list[int]:
    """O5: draws run over the items sorted by (group, text, label), so that the file's order does not matter."""
    groups = items.groups or items.strata
    return sorted(range(len(items)), key=lambda index: (groups[index], items.texts[index], items.labels[index]))

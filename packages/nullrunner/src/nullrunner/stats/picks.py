"""The surface picker, as its callers see it. numba loads only when it runs."""

import string
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from custody import BadInput
from nullrunner.items.labelled import Items, members


@dataclass(frozen=True)
class Picks:
    """For each question, the index of the option picked and its fold; for each fold, the rule that it used.

    `p` is the share of permutations of the keys on which the whole picker, fitted afresh, does at least as well.
    """

    picks: list[int]
    folds: list[int]
    rules: list[str]
    accuracy: float
    chance: float
    p: float


def permutations_for(texts: Iterable[str]) -> int:
    """Each fits every rule 25 times, so a large file gets fewer. They move only p, whose floor is then 0.005."""
    return 600 if sum(map(len, texts)) <= 1_000_000 else 200


def pick_options(
    options: Sequence[Sequence[str]], keys: Sequence[int], *, units: Sequence[str], positions: bool, seed: int
) -> Picks:
    """Pick one option of each question by its look. Nothing that decides a pick has seen a key of that fold.

    Questions with equal `units` share a fold, and so do those with the same set of options. With `positions`, a rule
    may pick by place, the first being A.
    """
    if not len(options) == len(keys) == len(units) > 0:
        raise BadInput("the surface picker needs at least one question, and a key and a unit for each")
    for number, (texts, key) in enumerate(zip(options, keys, strict=True), 1):
        if not 0 <= key < len(texts):
            raise BadInput(f"question {number} has {len(texts)} options, and so none at its key's index, {key}")
    from nullrunner.stats.picker import cross_fit

    places = [[_letter(index) if positions else "" for index in range(len(texts))] for texts in options]
    return cross_fit(options, keys, units=units, places=places, seed=seed)


def pick_items(items: Items, *, seed: int, jobs: int | None = None) -> Picks:
    """The same for grouped items with one key in each group. Positions count where the items have them."""
    from nullrunner.stats.picker import cross_fit

    groups, positions = members(items.groups or ()), items.positions or [""] * len(items)
    options = [[items.texts[index] for index in inside] for inside in groups.values()]
    keys = [[items.labels[index] for index in inside].index(0) for inside in groups.values()]
    places = [[positions[index] for index in inside] for inside in groups.values()]
    return cross_fit(options, keys, units=list(groups), places=places, seed=seed, jobs=jobs)


def _letter(index: int) -> str:
    return string.ascii_uppercase[index] if index < 26 else str(index + 1)

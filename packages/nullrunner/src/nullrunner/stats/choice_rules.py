"""Choice rules: how often a rule that never reads the question picks the keyed option."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nullrunner.items.labelled import Items
from nullrunner.stats.kernel import Array, compiled
from nullrunner.stats.minp import Corrected
from nullrunner.stats.permute import Partition
from nullrunner.stats.probes import FITTED, tokens

# Credit is counted in whole numbers, so that three thirds equal one. A tie of more than 30 may be rounded down.
_WHOLE = math.lcm(*range(1, 31))
# The rules' names are stored in reports and in picks, and so are never reworded.
FITTED_RULES = [f"lowest {probe} score" for probe in FITTED]


def text_rules(texts: Sequence[str], groups: Sequence[Sequence[int]]) -> dict[str, Array]:
    """By rule, a value for each item. A rule picks the lowest in a group."""
    lengths = np.array([len(text) for text in texts])
    return {"longest": -lengths, "shortest": lengths, "most shared words": -_shared_words(texts, groups)}


def position_rules(positions: Sequence[str]) -> dict[str, Array]:
    names, each = sorted(set(positions) - {""}, key=lambda name: (len(name), name)), np.array(positions, object)
    return {f"position {name}": -(each == name).astype(np.int64) for name in names}


class ChoiceRules:
    """Each rule picks the items of a group that have its lowest value; they split the credit."""

    def __init__(self, items: Items, groups: Sequence[Sequence[int]]) -> None:
        self._groups = Partition.of(groups)
        values = text_rules(items.texts, groups)
        credits = {name: self._credit(value[:, None])[:, 0] for name, value in values.items()}
        for name, value in position_rules(items.positions or []).items():
            credits[name] = self._credit(value[:, None])[:, 0] * (value < 0)
        self._fixed = np.array(list(credits.values()))
        self.names = [*credits, *FITTED_RULES]
        at_random = 1 / self._groups.sizes[self._groups.owner] / len(groups)
        self.chance = float(np.mean(1 / self._groups.sizes))
        # A position that only some questions have can be right only in those.
        self._chances = [float(row[self._groups.order] @ at_random) / _WHOLE for row in self._fixed]
        self._chances += [self.chance] * len(FITTED)

    def statistics(self, labels: Array, fitted: Mapping[str, Array]) -> Array:
        """Accuracy, [rule, lane]."""
        keyed = 1 - labels.astype(np.int64)
        earned = [self._fixed @ keyed, *((self._credit(fitted[probe]) * keyed).sum(axis=0) for probe in FITTED)]
        accuracy: Array = np.vstack(earned) / (_WHOLE * len(self._groups.sizes))
        return accuracy

    def report(self, corrected: Sequence[Corrected], *, n_perm: int, alpha: float) -> dict[str, Any]:
        rules = [
            {
                "rule": name,
                "accuracy": round(found.observed, 4),
                "chance": round(chance, 4),
                "raw_p": round(found.raw_p, 4),
                "adj_p": round(found.adj_p, 4),
                "separates": found.adj_p < alpha,
            }
            for name, chance, found in zip(self.names, self._chances, corrected, strict=True)
        ]
        best = max(range(len(rules)), key=lambda index: (corrected[index].observed, -corrected[index].adj_p))
        return {
            "n_groups": len(self._groups.sizes),
            "chance": round(self.chance, 4),
            "n_perm": n_perm,
            "separates": any(rule["separates"] for rule in rules),
            "best": rules[best],
            "rules": rules,
        }

    def _credit(self, values: Array) -> Array:
        return _credit(np.ascontiguousarray(values), self._groups.order, self._groups.bounds)


def _shared_words(texts: Sequence[str], groups: Sequence[Sequence[int]]) -> Array:
    """How many of each option's distinct words also occur in a sibling."""
    shared = np.zeros(len(texts), np.int64)
    for group in groups:
        vocabularies = [set(tokens(texts[index])) for index in group]
        holders = Counter(word for vocabulary in vocabularies for word in vocabulary)
        shared[list(group)] = [sum(holders[word] > 1 for word in vocabulary) for vocabulary in vocabularies]
    return shared


@compiled
def _credit(values: Array, order: Array, bounds: Array) -> Array:
    """What each [item, lane] would earn if it were the keyed one."""
    credit = np.zeros(values.shape, np.int64)
    for group in range(len(bounds) - 1):
        options = order[bounds[group] : bounds[group + 1]]
        for lane in range(values.shape[1]):
            lowest, ties = values[options[0], lane], 0
            for item in options:
                lowest = min(lowest, values[item, lane])
            for item in options:
                ties += values[item, lane] == lowest
            share = _WHOLE // ties
            for item in options:
                credit[item, lane] = share * (values[item, lane] == lowest)
    return credit

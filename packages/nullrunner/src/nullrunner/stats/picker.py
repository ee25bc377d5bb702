"""The surface picker: nested cross-fitting of the choice rules.

A fold takes the rule that is right most often in the other folds. In that count, a fitted rule scores each of those
folds from the rest of them, so that neither the choice nor any score behind it has seen this fold's keys. The best of a
dozen counts is often best by luck, so the rule that reads all features starts ahead, by the largest standard error
that a count can have.
"""

import itertools
import math
import random
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from nullrunner.items.labelled import members
from nullrunner.stats.blocks import in_order, plan_blocks
from nullrunner.stats.choice_rules import FITTED_RULES, position_rules, text_rules
from nullrunner.stats.excess import ExcessScores
from nullrunner.stats.features import arrange, incidence
from nullrunner.stats.kernel import FOLDS, Array, compiled
from nullrunner.stats.picks import Picks, permutations_for
from nullrunner.stats.probes import FITTED

ALL_FEATURES = "all features together"
NO_RULE = "seeded draw"  # for a fold that holds every question, and so has none to learn from

Questions = Sequence[Sequence[str]]


def cross_fit(
    options: Questions,
    keys: Sequence[int],
    *,
    units: Sequence[str],
    places: Questions,
    seed: int,
    jobs: int | None = None,
) -> Picks:
    """`places` names each option's position, or is empty text. Lane 0 has the true keys; the others, permuted ones."""
    draws = random.Random(seed)
    clusters = _clusters(options, units)
    folds = _deal(clusters, draws)
    # Every rule takes the first of the options that tie, so each question's options are laid out in a drawn order.
    drawn = [draws.sample(range(len(texts)), len(texts)) for texts in options]
    rules = _Rules(options, places, drawn, folds)
    lanes = 1 + permutations_for(itertools.chain.from_iterable(options))
    sizes, jobs = plan_blocks(sum(map(len, options)), lanes, jobs)
    permuted = _PermutedKeys(options, keys, clusters, draws.getrandbits(64))

    def hits(among: _RulesAmong) -> Array:
        return np.concatenate(list(in_order(among.hits, permuted.blocks(sizes), jobs)), axis=2)

    def choose(inside: Array) -> Array:
        counts = hits(_RulesAmong(rules, inside)).sum(axis=0).astype(np.float64)
        counts[rules.names.index(ALL_FEATURES)] += math.sqrt(inside.sum()) / 2
        best: Array = counts.argmax(axis=0)
        return best

    used = range(folds.max() + 1)
    if len(used) == 1:
        names, picks = [NO_RULE], np.array([order[0] for order in drawn])
        right = np.concatenate([(block == picks[:, None]).sum(axis=0) for block in permuted.blocks(sizes)])
    else:
        chosen = np.array([choose(folds != fold) for fold in used])  # [fold, lane]
        everything = _RulesAmong(rules, np.full(len(folds), True))
        right = np.take_along_axis(hits(everything)[: len(used)], chosen[:, None, :], axis=1).sum(axis=(0, 1))
        names, picks = [rules.names[rule] for rule in chosen[:, 0]], np.empty(len(options), np.int64)
        for rule, picked in enumerate(everything.picks(np.array(keys)[:, None])):
            mine = chosen[everything.folds, 0] == rule
            picks[everything.questions[mine]] = picked[mine, 0]
    return Picks(
        picks=picks.tolist(),
        folds=folds.tolist(),
        rules=names,
        accuracy=int(right[0]) / len(options),
        chance=math.fsum(1 / len(texts) for texts in options) / len(options),
        p=int((right >= right[0]).sum()) / len(right),
    )


def _clusters(options: Questions, units: Sequence[str]) -> Array:
    """Each question's cluster: all that a chain of equal units and equal sets of options joins it to."""
    alike = [*members(units).values(), *members(map(frozenset, options)).values()]
    links = np.array([(each[0], question) for each in alike for question in each]).T
    graph = sparse.coo_matrix((np.ones(links.shape[1]), links), shape=(len(units), len(units)))
    found = connected_components(graph, directed=False)[1].tolist()
    numbers = {label: number for number, label in enumerate(dict.fromkeys(found))}  # whatever order scipy gives them
    return np.array([numbers[label] for label in found])


def _deal(clusters: Array, draws: random.Random) -> Array:
    """Each question's fold. The largest cluster goes first, and each to the fold that is then smallest."""
    waiting = list(members(clusters.tolist()).values())
    draws.shuffle(waiting)
    folds, sizes = np.empty(len(clusters), np.int64), [0] * FOLDS
    for questions in sorted(waiting, key=len, reverse=True):
        fold = sizes.index(min(sizes))
        folds[questions] = fold
        sizes[fold] += len(questions)
    return folds


class _PermutedKeys:
    """A permutation moves all the keys of a cluster on by one drawn number of options, around the end.

    So keys that agree within a cluster go on agreeing, and a repeated question counts once. A repeat's options are
    counted in the order of its first appearance.
    """

    def __init__(self, options: Questions, keys: Sequence[int], clusters: Array, seed: int) -> None:
        first: dict[frozenset[str], Sequence[str]] = {}
        rings = []
        for texts in options:
            order = first.setdefault(frozenset(texts), texts)
            rings.append([index for _, index in sorted((order.index(text), index) for index, text in enumerate(texts))])
        self._rings, self._sizes = np.concatenate(rings), np.array([[len(ring)] for ring in rings])
        self._starts = np.cumsum(self._sizes, axis=0) - self._sizes
        self._keyed = np.array([[ring.index(key)] for ring, key in zip(rings, keys, strict=True)])
        self._clusters, self._seed = clusters, seed

    def blocks(self, sizes: Sequence[int]) -> Iterator[Array]:
        """Keys, [question, lane]. Every call gives the same ones."""
        draws, count = random.Random(self._seed), int(self._clusters.max()) + 1
        drawn = (np.frombuffer(draws.randbytes(4 * count), "<u4") for _ in itertools.count())
        lanes = itertools.chain([np.zeros(count, np.uint32)], drawn)
        for size in sizes:
            moves = np.column_stack(list(itertools.islice(lanes, size)))[self._clusters]
            yield self._rings[self._starts + (self._keyed + moves) % self._sizes]


class _Rules:
    """All that the rules read of the options, which no key changes. Items are options, sorted by fold."""

    def __init__(self, options: Questions, places: Questions, drawn: Sequence[Sequence[int]], folds: Array) -> None:
        items = [
            (question, index) for question in np.argsort(folds, kind="stable").tolist() for index in drawn[question]
        ]
        texts = [options[question][index] for question, index in items]
        self.owners, self.indices = np.array(items).T
        self.folds = folds[self.owners]
        fixed = text_rules(texts, list(members(self.owners.tolist()).values()))
        fixed |= position_rules([places[question][index] for question, index in items])
        self.names, self.fixed = [*fixed, *FITTED_RULES, ALL_FEATURES], list(fixed.values())
        self.features = [incidence(probe, texts) for probe in FITTED.values()]


class _RulesAmong:
    """The rules on some of the questions. A fitted rule scores each fold from the others among them."""

    def __init__(self, rules: _Rules, inside: Array) -> None:
        items = np.flatnonzero(inside[rules.owners])
        self._owners, self._indices = rules.owners[items], rules.indices[items]
        self._bounds = np.flatnonzero(np.diff(self._owners, prepend=-1, append=-1))
        self.questions, self.folds = self._owners[self._bounds[:-1]], rules.folds[items][self._bounds[:-1]]
        self._fixed = [self._lowest(values[items, None]) for values in rules.fixed]
        self._fitted = [arrange(matrix[items].tocsc(), rules.folds[items]) for matrix in rules.features]
        self._excess = [ExcessScores(features, self._bounds) for features in self._fitted]

    def picks(self, keys: Array) -> list[Array]:
        """For each rule, [question, lane] in the order of `questions`. A fixed rule has one lane for all."""
        labels = np.ascontiguousarray(keys[self._owners] != self._indices[:, None], np.uint8)
        fitted = [self._lowest(features.scores(labels)) for features in self._fitted]
        together = np.sum([each.scores(labels) for each in self._excess], axis=0)
        return [*self._fixed, *fitted, self._lowest(together)]

    def hits(self, keys: Array) -> Array:
        """How many picks are right, [fold, rule, lane]."""
        right = np.array([picked == keys[self.questions] for picked in self.picks(keys)])
        return np.array([right[:, self.folds == fold].sum(axis=1) for fold in range(FOLDS)])

    def _lowest(self, values: Array) -> Array:
        picked: Array = self._indices[_first_lowest(np.ascontiguousarray(values), self._bounds)]
        return picked


@compiled
def _first_lowest(values: Array, bounds: Array) -> Array:
    """For each [question, lane], the first of its items that has the lowest value."""
    found = np.empty((len(bounds) - 1, values.shape[1]), np.int64)
    for question in range(len(bounds) - 1):
        found[question] = bounds[question]
        for item in range(bounds[question] + 1, bounds[question + 1]):
            for lane in range(values.shape[1]):
                if values[item, lane] < values[found[question, lane], lane]:
                    found[question, lane] = item
    return found

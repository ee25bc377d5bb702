"""Seeded imaginary trials whose truth is known, for the tests and for benchmarks/claim_rates.py."""

import functools
from dataclasses import dataclass

import numpy as np

from lmtrial.stats import intervals
from lmtrial.stats.contrast import Contrast, PairedTerms, Term
from lmtrial.stats.decision import claimed_region
from lmtrial.stats.general_power import general_power
from lmtrial.stats.planned import Design
from lmtrial.stats.power import power_of
from lmtrial.stats.variation import Assumed, assumed_set

ALPHA = 0.05
DRAWS = 2000
CORRELATION = 0.2
DISAGREE = 0.2


@dataclass(frozen=True)
class World:
    """A model of accuracy `skill`, which gives the picker's answer instead on the share `follows` of the questions."""

    n: int
    paired: bool = False  # with a second model, which is right where the first is, the share DISAGREE aside
    clusters: int = 0
    unequal: bool = False  # every fifth cluster is four times as large
    options: tuple[int, ...] = ()  # the counts, in equal shares; with any, the figure is surface-controlled
    skill: float = 0.6
    follows: float = 0.0

    def __str__(self):
        parts = [f"{'controlled ' * bool(self.options)}{'paired' if self.paired else 'accuracy'}", f"n = {self.n}"]
        parts += [f"{self.clusters} {'unequal' if self.unequal else 'equal'} clusters"] * bool(self.clusters)
        parts += [f"{'/'.join(map(str, self.options))} options"] * bool(self.options)
        return ", ".join(parts + [f"follows {self.follows:.0%}"] * bool(self.follows))

    @functools.cached_property
    def labels(self):
        if not self.clusters:
            return None
        ends = np.cumsum([4 if self.unequal and g % 5 == 0 else 1 for g in range(self.clusters)])
        return np.searchsorted(ends * self.n, np.arange(self.n) * ends[-1], side="right")

    @functools.cached_property
    def option_counts(self):
        return np.resize(self.options, self.n)

    @functools.cached_property
    def hits(self):
        """The picker is right 15 points more often than chance."""
        return np.random.default_rng(0).random(self.n) < 1 / self.option_counts + 0.15

    def truth(self, difference):
        """The figure's true value, when `draw` is given this difference."""
        if self.paired:
            return (1 - self.follows) * difference
        chance = np.mean(1 / np.array(self.options)) if self.options else 0
        return self.follows * chance + (1 - self.follows) * (self.skill + difference)

    def kinds(self, rng, shares):
        """One kind for each question. Each cluster has its own shares, so that its questions correlate."""
        if self.clusters:
            shares = rng.dirichlet(np.array(shares) * (1 / CORRELATION - 1), self.clusters)[self.labels]
        return (rng.random((self.n, 1)) > np.cumsum(shares, axis=-1)).sum(axis=1)

    def draw(self, rng, difference):
        """Who is right: the first model, and the second if there is one."""
        if self.paired:
            half = (1 - DISAGREE) / 2
            kinds = self.kinds(rng, [(DISAGREE + difference) / 2, half, (DISAGREE - difference) / 2, half])
            models = [kinds <= 1, (kinds == 1) | (kinds == 2)]
        else:
            models = [self.kinds(rng, [self.skill + difference, 1 - self.skill - difference]) == 0]
        if self.follows:
            following = rng.random(self.n) < self.follows
            models = [np.where(following, self.hits, correct) for correct in models]
        return models

    def evidence(self, rng, difference):
        first, *second = self.draw(rng, difference)
        if self.options:
            over = second[0] if second else None
            result = intervals.controlled(first, self.hits, self.option_counts, self.labels, over=over)
            assert not result.left_out
            return result.evidence
        terms = [Term(sign, cell[:, None].astype(float)) for sign, cell in zip((1, -1), [first, *second], strict=False)]
        return Contrast([PairedTerms(terms, self.labels)], (0, 1), right_or_wrong=True).evidence()


@functools.cache
def interval(evidence, alpha):
    """Evidence is hashed by its counts, which repeat often."""
    return evidence.interval(alpha)


def supported(world, rng, difference, *, test, margin, m=1, against=0.0):
    low, high = interval(world.evidence(rng, difference), ALPHA / m)
    return claimed_region(test, margin).verdict(low - against, high - against) == "supported"


def false_support(world, draws=DRAWS):
    """How often each claim is supported when it is only just false; and how often any of five such claims is."""
    rng, truth = np.random.default_rng(1), world.truth(0.0)
    limits = np.array([interval(world.evidence(rng, 0.0), ALPHA) for _ in range(draws)]) - truth

    def rate(test, margin, shift=0.0):
        return np.mean([claimed_region(test, margin).verdict(*pair) == "supported" for pair in limits + shift])

    def any_of_five():
        tests = ["greater", "less", "greater", "less", "greater"]
        return any(supported(world, rng, 0.0, test=test, margin=0, m=5, against=truth) for test in tests)

    return {
        "greater": rate("greater", 0),
        "less": rate("less", 0),
        "equivalent": rate("equivalent", 0.1, shift=0.1),
        "any of five": np.mean([any_of_five() for _ in range(draws)]),
    }


def coverage(world, draws=DRAWS):
    """The share of intervals that hold the truth, the mean estimate, and the truth."""
    rng, truth = np.random.default_rng(2), world.truth(0.05)
    found = [world.evidence(rng, 0.05) for _ in range(draws)]
    covered = [low <= truth <= high for low, high in (interval(evidence, ALPHA) for evidence in found)]
    return np.mean(covered), np.mean([evidence.estimate for evidence in found]), truth


def stated_power(world, test, margin, expect, m):
    if world.clusters and not world.options:
        assumed = Assumed((0, 1), world.skill + expect, expect, DISAGREE, CORRELATION)
        weights, units = [1, -1] if world.paired else [1], intervals.effective_clusters(world.labels)
        design = Design([assumed_set(assumed, weights, world.n, units, repeated=False, replicated=False)])
        return general_power([design], claimed_region(test, margin), ALPHA / m, expect, None)
    return power_of(
        n=world.n,
        test=test,
        margin=margin,
        alpha=ALPHA,
        m=m,
        expect=expect,
        paired=world.paired,
        disagree=DISAGREE,
        baseline=None if world.paired else world.skill,
        clusters=world.labels,
        strata=np.column_stack([world.hits, world.option_counts]) if world.options else None,
        correlation=CORRELATION,
    )


def stated_and_simulated_power(world, test, margin, expect, m, draws=DRAWS):
    stated = stated_power(world, test, margin, expect, m)
    rng, against = np.random.default_rng(3), world.truth(0.0)
    found = [supported(world, rng, expect, test=test, margin=margin, m=m, against=against) for _ in range(draws)]
    return stated.power, np.mean(found)


def both(**settings):
    return [World(paired=paired, **settings) for paired in (False, True)]


PLAIN = [*both(n=30), *both(n=200), *both(n=1000)]
CLUSTERED = [
    *both(n=30, clusters=10),
    *both(n=30, clusters=20, unequal=True),
    *both(n=200, clusters=10),
    *both(n=200, clusters=20, unequal=True),
    *both(n=1000, clusters=100),
    *both(n=1000, clusters=30, unequal=True),
]
CONTROLLED = [
    *both(n=200, options=(4,)),
    *both(n=1000, options=(2, 4, 5)),
    *both(n=200, options=(4,), clusters=20),
    *both(n=1000, options=(2, 4, 5), clusters=30, unequal=True),
]
FOLLOWING = [
    World(200, options=(4,), follows=1.0),
    World(1000, options=(2, 4, 5), follows=1.0),
    *both(n=200, options=(4,), follows=0.5),
    *both(n=1000, options=(2, 4, 5), clusters=30, unequal=True, follows=0.5),
]


def claims_of_middling_power(world):
    """(test, margin, expect, m): power near a half is where an error in it shows most."""
    effect = 1 + CORRELATION * (world.n / world.clusters - 1) if world.clusters else 1
    step = round(min(0.45 * (effect / world.n) ** 0.5, 0.06), 3)  # about a standard error
    return [("greater", 0.0, 2.5 * step, 1), ("less", step, -2 * step, 5), ("equivalent", 3.5 * step, step / 2, 1)]

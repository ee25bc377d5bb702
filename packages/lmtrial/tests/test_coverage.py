"""Error rates, in seeded draws. The rule aims at 2.5% in each direction; 2,000 draws measure that to ±0.7 points."""

import numpy as np
import pytest

from lmtrial.stats.intervals import accuracy

from . import draws
from .draws import World


@pytest.mark.slow
@pytest.mark.parametrize("world", draws.PLAIN + draws.CLUSTERED[:2] + draws.CLUSTERED[6:8], ids=str)
def test_a_false_claim_is_rarely_supported_alone_or_among_five(world):
    assert max(draws.false_support(world).values()) < 0.04


@pytest.mark.slow
@pytest.mark.parametrize("world", draws.CONTROLLED + draws.FOLLOWING[2:5], ids=str)
def test_a_controlled_interval_holds_the_truth_in_about_95_percent(world):
    covered, estimate, truth = draws.coverage(world)
    # Clusters leave each stratum only a few effective pairs, and Tango's limits for so few are wider than they need be.
    assert 0.93 < covered < (0.99 if world.clusters and world.paired else 0.98)
    assert estimate == pytest.approx(truth, abs=0.005)


def test_clusters_restore_the_coverage_that_ignoring_them_loses():
    world, rng = World(600, clusters=30, unequal=True), np.random.default_rng(0)
    ignoring = [accuracy(*world.draw(rng, 0.0), None).interval(0.05) for _ in range(300)]
    assert np.mean([low < world.skill < high for low, high in ignoring]) < 0.7
    assert draws.coverage(world, 300)[0] > 0.91


@pytest.mark.parametrize(("follows", "expected"), [(1.0, (1 / 2 + 1 / 4 + 1 / 5) / 3), (0.0, 0.65)])
def test_a_model_that_follows_the_cue_scores_chance_and_one_that_ignores_it_keeps_its_accuracy(follows, expected):
    world = World(600, options=(2, 4, 5), follows=follows)
    assert world.hits.mean() > 0.42
    assert draws.coverage(world, 100)[1] == pytest.approx(expected, abs=0.006)

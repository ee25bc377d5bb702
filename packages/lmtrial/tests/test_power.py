import math

import numpy as np
import pytest
from scipy import stats

from custody import BadInput
from lmtrial.stats.counts import Pairs, Proportion
from lmtrial.stats.decision import claimed_region
from lmtrial.stats.intervals import Evidence
from lmtrial.stats.power import power_of

from . import draws

USUAL = {"n": 300, "test": "greater", "margin": 0.0, "alpha": 0.05, "m": 1, "expect": 0.05, "paired": True}
UNPAIRED = {"paired": False, "baseline": 0.25}
CLAIMS = [("greater", 0.0, 0.2), ("greater", -0.2, 0.0), ("less", 0.1, -0.15), ("equivalent", 0.4, 0.05)]


def power(**changes):
    return power_of(**USUAL | changes)


def supports(counts, test, margin, minus=0.0):
    limits = draws.interval(Evidence(((1.0, counts),), minus), 0.05 / 2)
    return claimed_region(test, margin).verdict(*limits) == "supported"


@pytest.mark.parametrize(("test", "margin", "expect"), CLAIMS)
@pytest.mark.parametrize(("n", "disagree"), [(1, 0.3), (25, 0.2), (25, 0.4), (25, 1.0)])
def test_paired_power_is_the_sum_over_every_table_that_the_rule_supports(n, disagree, test, margin, expect):
    tables = [(gained, lost, n - gained - lost) for gained in range(n + 1) for lost in range(n + 1 - gained)]
    shares = [(disagree + expect) / 2, (disagree - expect) / 2, 1 - disagree]
    expected = sum(
        math.factorial(n) * math.prod(p**k / math.factorial(k) for p, k in zip(shares, table, strict=True))
        for table in tables
        if supports(Pairs(*table[:2], n), test, margin)
    )
    found = power(n=n, test=test, margin=margin, expect=expect, m=2, disagree=disagree)
    assert found.power == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("test", "margin", "expect"), CLAIMS)
@pytest.mark.parametrize(("n", "baseline"), [(1, 0.5), (40, 0.15), (40, 0.8)])
def test_unpaired_power_is_the_sum_over_every_count_that_the_rule_supports(n, baseline, test, margin, expect):
    counts = [right for right in range(n + 1) if supports(Proportion(right, n), test, margin, baseline)]
    found = power(n=n, test=test, margin=margin, expect=expect, m=2, paired=False, baseline=baseline)
    assert found.power == pytest.approx(stats.binom.pmf(counts, n, baseline + expect).sum(), abs=1e-6)


@pytest.mark.parametrize("n", [140_000, 2_000_000])
def test_at_a_large_n_power_is_the_normal_formulas(n):
    expect = 2.5 * math.sqrt(0.2 / n)
    assert power(n=n, expect=expect).power == pytest.approx(stats.norm.cdf(2.5 - 1.959964), abs=1e-3)


@pytest.mark.parametrize("design", [{}, UNPAIRED])
@pytest.mark.parametrize(("test", "sign"), [("greater", 1), ("less", -1)])
def test_the_detectable_difference_and_the_needed_n_are_where_power_reaches_80_percent(design, test, sign):
    settings = design | {"test": test, "expect": sign * 0.05}
    found = power(**settings)
    assert power(**settings | {"expect": found.detectable}).power == pytest.approx(0.8, abs=1e-4)
    assert power(**settings, n=found.needed_n - 1).power < 0.8 <= power(**settings, n=found.needed_n).power


def test_for_equivalence_the_detectable_figure_is_the_narrowest_margin():
    found = power(test="equivalent", margin=0.05, expect=None)
    assert (found.power, found.needed_n, found.assumptions) == (None, None, ("disagree", "no_difference"))
    narrower, wider = (power(test="equivalent", margin=found.detectable + by, expect=0.0) for by in (-1e-6, 1e-6))
    assert narrower.power < 0.8 <= wider.power


def test_what_is_out_of_reach_is_none():
    assert power(n=10).detectable is None
    assert power(expect=0.0).needed_n is None
    assert power(expect=-0.05).needed_n is None
    assert power(expect=1e-5, **UNPAIRED).needed_n is None


def test_cells_that_never_differ_are_surely_equivalent_and_never_greater():
    assert power(expect=0.0, disagree=0.0, test="equivalent", margin=0.05).power == 1
    assert power(expect=0.0, disagree=0.0).power == 0
    clusters = np.arange(300) // 10  # as 30 questions, which cannot show so narrow a margin
    assert power(expect=0.0, disagree=0.0, test="equivalent", margin=0.05, clusters=clusters).power == 0


def test_clusters_cost_power_as_their_questions_correlate():
    clusters = np.arange(3000) // 10
    apart, usual, alike = (power(n=3000, clusters=clusters, **UNPAIRED, correlation=each) for each in (0, 0.2, 1))
    assert apart.power > usual.power > alike.power
    assert alike.power == pytest.approx(power(n=300, **UNPAIRED).power, abs=0.03)
    assert alike.needed_n == pytest.approx(10 * power(**UNPAIRED).needed_n, rel=0.05)
    assert usual.assumptions == ("cluster_correlation", "approximate")


def test_few_clusters_are_named_and_the_needed_n_keeps_enough_of_them():
    found = power(clusters=np.arange(300) // 15, expect=0.7, **UNPAIRED)
    assert ("few_clusters" in found.assumptions, found.needed_n) == (True, 150)


def test_a_controlled_claim_with_no_option_count_left_has_no_power():
    found = power(strata=np.column_stack([np.arange(300) < 9, np.full(300, 4)]))
    assert (found.power, found.detectable, found.assumptions) == (None, None, ("no_option_count_left",))


def test_an_accuracy_stands_in_for_the_baseline_and_is_named_where_it_conflicts():
    assert power(paired=False, accuracy=0.3) == power(**UNPAIRED) == power(**UNPAIRED, accuracy=0.3)
    assert power(**UNPAIRED, accuracy=0.6).assumptions == ("accuracy_from_expect",)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"expect": -0.3}, "set disagree to at least 0.3"),
        ({"expect": 5}, "five points of accuracy are 0.05"),
        ({"disagree": 20}, "disagree is 20, and must be from 0 to 1"),
        ({"accuracy": 60}, "accuracy is 60, and must be from 0 to 1"),
        ({"accuracy": 0.02}, "leaves the other cell -0.03"),
        ({"accuracy": 0.98}, "set disagree to at most 0.09"),
        (UNPAIRED | {"expect": 0.8}, "an accuracy of 1.05.*from -0.25 to 0.75"),
        ({"paired": False}, "needs its baseline or its accuracy"),
        ({"n": 0}, "no questions"),
        ({"clusters": np.arange(300) % 5}, "5 clusters"),
    ],
)
def test_impossible_settings_are_refused(settings, message):
    with pytest.raises(BadInput, match=message):
        power(**settings)


MANY_CLUSTERS = draws.both(n=1000, clusters=100)


@pytest.mark.slow
@pytest.mark.parametrize("world", draws.PLAIN + MANY_CLUSTERS + draws.CONTROLLED[:4], ids=str)
def test_stated_power_is_within_three_points_of_the_simulated(world):
    for claim in draws.claims_of_middling_power(world):
        stated, simulated = draws.stated_and_simulated_power(world, *claim)
        assert stated == pytest.approx(simulated, abs=0.03), claim


@pytest.mark.slow
@pytest.mark.parametrize("world", draws.both(n=200, clusters=20, unequal=True), ids=str)
def test_with_few_clusters_stated_power_is_rough(world):
    for claim in draws.claims_of_middling_power(world):
        stated, simulated = draws.stated_and_simulated_power(world, *claim)
        assert stated == pytest.approx(simulated, abs=0.15), claim

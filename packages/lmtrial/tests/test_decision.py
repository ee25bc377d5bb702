import subprocess
import sys

import numpy as np
import pytest
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.proportion import proportions_ztest

from custody import BadInput
from lmtrial.stats.counts import Pairs, Proportion
from lmtrial.stats.decision import DIGITS, decide
from lmtrial.stats.intervals import Evidence


def evidence(counts, minus=0.0):
    return Evidence(((1.0, counts),), minus)


def decision(counts, test="greater", margin=0.0, alpha=0.05, m=1, minus=0.0):
    return decide(evidence(counts, minus), test=test, margin=margin, alpha=alpha, m=m)


@pytest.mark.parametrize(
    ("test", "margin", "verdict"),
    [
        ("greater", 0.0, "supported"),
        ("greater", -0.02, "supported"),
        ("greater", 0.05, "inconclusive"),
        ("greater", 0.08, "contradicted"),
        ("less", 0.0, "contradicted"),
        ("less", 0.05, "inconclusive"),
        ("less", 0.08, "supported"),
        ("equivalent", 0.02, "contradicted"),
        ("equivalent", 0.05, "inconclusive"),
        ("equivalent", 0.08, "supported"),
    ],
)
def test_the_verdict_is_where_the_whole_interval_lies(test, margin, verdict):
    found = decision(Pairs(125, 75, 1000), test, margin)  # 0.022 to 0.078
    assert (found.estimate, found.verdict) == (0.05, verdict)
    mirror = {"greater": ("less", -margin), "less": ("greater", -margin), "equivalent": (test, margin)}[test]
    assert decision(Pairs(75, 125, 1000), *mirror).verdict == verdict


@pytest.mark.parametrize(("gained", "lost", "n"), [(7, 1, 21), (1, 0, 1), (40, 25, 300), (5, 0, 14_000)])
@pytest.mark.parametrize("m", [1, 3])
def test_at_margin_zero_p_is_mcnemars_times_the_claims_rounded_up(gained, lost, n, m):
    theirs = mcnemar([[0, gained], [lost, 0]], exact=False, correction=False).pvalue
    assert 0 <= decision(Pairs(gained, lost, n), m=m).p - min(1, m * theirs) < 10**-DIGITS


def test_against_a_constant_p_is_the_score_tests():
    theirs = proportions_ztest(90, 300, 0.25, prop_var=0.25)[1]
    assert decision(Proportion(90, 300), minus=0.25).p == pytest.approx(theirs, abs=10**-DIGITS)


def test_p_is_one_where_no_alpha_would_do_and_never_zero():
    assert decision(Pairs(1, 7, 21)).p == decision(Pairs(0, 0, 21)).p == decision(Pairs(4, 4, 21)).p == 1
    assert decision(Pairs(900, 1, 1000)).p == 10**-DIGITS


def test_more_claims_widen_the_interval():
    found = decision(Pairs(40, 22, 300), m=5)
    assert (found.low, found.high) == pytest.approx(evidence(Pairs(40, 22, 300)).interval(0.01), abs=10**-DIGITS)
    assert (decision(Pairs(40, 22, 300)).verdict, found.verdict) == ("supported", "inconclusive")


@pytest.mark.parametrize("alpha", [0.05, 0.05 / 3, 1e-8])
def test_p_the_stored_interval_and_the_verdict_agree_even_a_hair_from_the_margin(alpha):
    rng = np.random.default_rng(0)
    for _ in range(5):
        counts = Proportion(int(rng.integers(100, 200)), 300)
        low, high = evidence(counts).interval(alpha / 2)
        for hair in (-1e-9, 1e-9):
            for test, limit in (("greater", low), ("less", high)):
                found = decision(counts, test, 0.01, alpha, 2, minus=limit - 0.01 + hair)
                inside = found.low > 0.01 if test == "greater" else found.high < 0.01
                expected = (hair < 0) == (test == "greater")
                assert (found.verdict == "supported") == (found.p <= alpha) == inside == expected


def test_p_is_the_least_alpha_that_supports_the_claim():
    settings = {"counts": Pairs(30, 26, 400), "test": "equivalent", "margin": 0.05, "m": 2}
    p = decision(**settings).p
    assert decision(**settings, alpha=p).verdict == "supported"
    assert decision(**settings, alpha=p - 10**-DIGITS).verdict == "inconclusive"


def test_a_perfect_score_is_not_below_one_by_an_error_of_arithmetic():
    assert decision(Proportion(50, 50), "less", 0.1, minus=0.9).verdict == "inconclusive"


def test_zero_is_stored_without_a_sign():
    assert str(decision(Proportion(3, 10), minus=0.1 + 0.2).estimate) == "0.0"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"test": "equivalent"}, "needs one above 0"),
        ({"test": "better"}, "test is 'better'"),
        ({"margin": float("nan")}, "margin is nan"),
        ({"alpha": 1.5, "m": 2}, "alpha is 1.5"),
        ({"m": 0}, "at least 1"),
    ],
)
def test_a_claim_that_cannot_be_decided_is_refused(settings, message):
    with pytest.raises(BadInput, match=message):
        decision(Pairs(7, 1, 21), **settings)


@pytest.mark.slow
def test_the_statistics_do_not_wait_for_scipy_stats_to_import():
    code = "import sys, lmtrial.stats.power; sys.exit('scipy.stats' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

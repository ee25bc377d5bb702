"""The general interval, against the reference implementation and against methods that others wrote."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats

from lmtrial.stats import intervals, measures
from lmtrial.stats.contrast import Contrast, PairedTerms, Term
from lmtrial.stats.decision import Region, decide
from lmtrial.stats.planned import Design, PlannedSet, Prospect

from . import designs
from .designs import UNIT, answers, column

SEEDS = range(8)


def assert_equal(evidence, reference, parts):
    for alpha in (0.05, 0.001):
        expected = [float(each) for each in reference.interval(parts, alpha)]
        assert [evidence.estimate, *evidence.interval(alpha)] == pytest.approx(expected, rel=1e-9, abs=1e-12)


def seeds(name, weight, rows):
    return [Term(weight / len(rows), column(row), (name, number)) for number, row in enumerate(rows)]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("signs", [(1,), (1, -1), (1, -1, -1, 1)])
def test_a_suite_of_paired_terms_with_repeats_and_clusters_equals_the_reference(reference, seed, signs):
    rng, sets, parts = np.random.default_rng(seed), [], []
    for weight, n, clustered in [(0.5, 30, False), (0.3, 200, True), (-0.2, 45, seed % 2)]:
        cells = [answers(rng, rng.beta(0.1 + seed / 4, 2, n), 1 + seed % 3) for _ in signs]
        labels = rng.integers(0, 15, n) * 3 if clustered else None
        sets.append(PairedTerms([Term(weight * sign, cell) for sign, cell in zip(signs, cells, strict=True)], labels))
        values = sum(sign * cell.mean(axis=1) for sign, cell in zip(signs, cells, strict=True))
        parts.append(reference.scaled(reference.mean(values, (-signs.count(-1), signs.count(1)), labels), weight))
    assert_equal(Contrast(sets, UNIT).evidence(), reference, parts)


@pytest.mark.parametrize("seed", SEEDS)
def test_scores_without_bounds_and_ratios_equal_the_reference(reference, seed):
    rng = np.random.default_rng(seed)
    sizes = rng.lognormal(7, 1, 200)
    first, second = sizes * rng.gamma(20, 0.05, (2, 200))
    terms = [Term(1, column(first)), Term(-1, column(second))]
    assert_equal(Contrast([PairedTerms(terms)], None).evidence(), reference, [reference.mean(first - second)])
    ratio = Contrast([PairedTerms(terms, sizes=sizes)], None)
    assert_equal(ratio.evidence(), reference, [reference.ratio(first - second, sizes)])
    assert ratio.estimate == pytest.approx((first.sum() - second.sum()) / sizes.sum())


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("design", ["two sets", "one set on both sides", "against one model"])
def test_replicates_on_a_suite_equal_the_reference(reference, seed, design):
    rng, weights, sizes = np.random.default_rng(seed), (0.25, 0.75), (40, 120)
    counts = (4, {"two sets": 3, "one set on both sides": 4, "against one model": 1}[design])
    first, second = (
        [(rng.random((count, n)) < rng.normal(0.5, 0.02 * seed, (count, 1))).astype(float) for n in sizes]
        for count in counts
    )
    clusters, sets = [None, rng.integers(0, 20, 120)], []
    for weight, ours, theirs, labels in zip(weights, first, second, clusters, strict=True):
        other = seeds("b" if design == "two sets" else "a", -weight, theirs)
        other = [Term(-weight, column(theirs[0]))] if design == "against one model" else other
        sets.append(PairedTerms([*seeds("a", weight, ours), *other], labels))
    arms = (first, second) if design == "two sets" else ([a - b for a, b in zip(first, second, strict=True)], None)
    assert_equal(Contrast(sets, UNIT).evidence(), reference, reference.replicated(*arms, (-1, 1), weights, clusters))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_claim_about_these_questions_equals_the_reference(reference, seed):
    rng = np.random.default_rng(seed)
    first, second = (answers(rng, rng.beta(0.3, 0.6, 30), repeats) for repeats in (8, 16))
    contrast = Contrast([PairedTerms([Term(1, first), Term(-1, second)])], UNIT)
    assert_equal(contrast.evidence_on_these_questions(), reference, reference.fixed_questions(first, second))


@pytest.mark.parametrize(("repeats", "replicates", "arms"), [(1, 1, 0), (16, 1, 0), (1, 5, 1), (4, 3, 2)])
def test_power_is_the_references_less_a_little_for_chance_skew(reference, repeats, replicates, arms):
    planned = PlannedSet(100, between_questions=0.05, between_repeats=0.1, interaction=0.02, down=1, up=1)
    design = Design([planned], repeats, replicates, arms, between_replicates=0.001)
    parts = reference.planned(100, 0.05, 0.1, repeats, 0.001, 0.02, replicates, arms, reach=1)
    for gap in (0.03, 0.08, 0.15):
        found = Prospect.of([design], 0.05).power(gap, Region(0, math.inf))
        assert -0.001 < reference.power(parts, gap) - found < 0.01


def test_with_equal_clusters_the_error_is_statsmodels_clustered_error():
    from statsmodels.regression.linear_model import OLS

    rng, labels = np.random.default_rng(0), np.repeat(np.arange(25), 12)
    values = rng.beta(2, 2, 25)[labels] * rng.random(300)
    fitted = OLS(values, np.ones(300)).fit(cov_type="cluster", cov_kwds={"groups": labels}, use_t=True)
    ours = Contrast([PairedTerms([Term(1, column(values))], labels)], (-0.5, 1)).evidence()
    assert ours.standard_error == pytest.approx(fitted.bse[0], rel=1e-9)
    # The side that is not skewed is Student's, and the other is a little wider.
    widening = (np.array(ours.interval(0.05)) - fitted.conf_int()[0]) * [-1, 1] / fitted.bse[0]
    assert min(widening) == pytest.approx(0, abs=1e-9)
    assert 0 < max(widening) < 0.25


def test_with_many_questions_the_interval_over_seeds_is_welchs():
    rng = np.random.default_rng(0)
    order = rng.random(100_000)  # every seed is right on the easiest questions, so these add almost nothing
    ours, base = (
        [(order < level).astype(float) for level in side] for side in ((0.62, 0.55, 0.59), (0.57, 0.54, 0.56))
    )
    evidence = Contrast([PairedTerms([*seeds("ours", 1, ours), *seeds("base", -1, base)])], UNIT).evidence()
    welch = stats.ttest_ind(np.mean(ours, axis=1), np.mean(base, axis=1), equal_var=False)
    assert evidence.interval(0.05) == pytest.approx(tuple(welch.confidence_interval()), abs=1e-4)
    found = decide(evidence, test="greater", margin=0, alpha=0.05, m=1)
    assert (found.verdict, found.p) == ("inconclusive", pytest.approx(welch.pvalue, abs=0.002))


def test_a_suite_and_a_ratio_agree_with_a_bootstrap():
    rng = np.random.default_rng(0)
    tasks, sizes = [rng.beta(2, 3, n) for n in (200, 400)], rng.uniform(500, 3000, 400)
    bits = sizes * rng.gamma(20, 0.05, 400)

    def mean_of_means(first, second, axis):
        return (first.mean(axis) + second.mean(axis)) / 2

    def ratio(totals, sizes, axis):
        return totals.sum(axis) / sizes.sum(axis)

    for contrast, data, statistic, paired in [
        (Contrast([PairedTerms([Term(0.5, column(task))]) for task in tasks], UNIT), tasks, mean_of_means, False),
        (Contrast([PairedTerms([Term(1, column(bits))], sizes=sizes)], None), (bits, sizes), ratio, True),
    ]:
        drawn = stats.bootstrap(data, statistic, paired=paired, n_resamples=4000, random_state=rng)
        expected = pytest.approx(tuple(drawn.confidence_interval), abs=0.2 * drawn.standard_error)
        assert contrast.evidence().interval(0.05) == expected


def test_two_identical_models_on_30_questions_get_tangos_limits_and_are_not_equivalent():
    cell = answers(np.random.default_rng(0), np.linspace(0, 1, 30), 16)
    evidence = Contrast([PairedTerms([Term(1, cell), Term(-1, cell)])], UNIT).evidence()
    same = np.ones(30, bool)
    assert evidence.interval(0.05) == pytest.approx(intervals.paired(same, same, None).interval(0.05))
    assert evidence.interval(0.05) == pytest.approx((-0.1135, 0.1135), abs=1e-4)
    assert decide(evidence, test="equivalent", margin=0.05, alpha=0.05, m=1).verdict == "inconclusive"


def test_one_discordant_answer_does_not_collapse_the_interval_of_20_clusters():
    labels, first = np.repeat(np.arange(20), 50), np.zeros((1000, 1))
    for discordant, least in [(0, 0.16), (1, 0.08)]:
        first[:discordant] = 1
        evidence = Contrast([PairedTerms([Term(1, first), Term(-1, 0 * first)], labels)], UNIT, True).evidence()
        low, high = evidence.interval(0.05)
        assert min(-low, high) > least


def test_scores_with_no_bounds_and_no_spread_give_no_limits_however_they_round():
    rows = np.random.default_rng(0).lognormal(size=(3, 200))
    contrast = Contrast([PairedTerms([*seeds("a", 1, rows), *seeds("b", -1, rows[::-1])])], None)
    assert contrast.evidence().interval(0.05) == (-math.inf, math.inf)


def test_only_one_accuracy_or_one_paired_difference_keeps_its_score_interval():
    first, second = (term.values for term in designs.pair(np.random.default_rng(0), 50, 0.2, 0.1))
    together = Contrast([PairedTerms([Term(-1, second), Term(1, first)])], UNIT, True)
    assert together.evidence() == intervals.paired(first[:, 0] == 1, second[:, 0] == 1, None)
    assert not Contrast([PairedTerms([Term(1, first)]), PairedTerms([Term(-1, second)])], UNIT, True).is_counted
    assert not Contrast([PairedTerms([Term(0.5, first), Term(0.5, second)])], UNIT, True).is_counted


def test_pass_at_k_is_the_share_of_all_draws_that_hold_a_right_answer():
    scores = np.tril(np.ones((7, 6)), -1)
    for k in range(1, 7):
        expected = [np.mean([max(drawn) for drawn in itertools.combinations(row, k)]) for row in scores]
        assert measures.pass_at(k, scores) == pytest.approx(expected)


def test_the_majority_shares_a_tie_and_gives_no_vote_to_what_was_not_parsed():
    given = [["4", "4", "5", None], ["4", "5", None, None], ["5", "5", "4", "6"], [None] * 4, ["4", None, None, None]]
    scores = np.array([[answer == "4" for answer in row] for row in given], float)
    assert measures.majority(given, scores).tolist() == [1, 0.5, 0, 0, 1]


@pytest.mark.slow
@pytest.mark.parametrize("scenario", designs.SOUND + designs.JUDGED, ids=str)
def test_each_design_misses_the_truth_about_as_rarely_as_it_says(scenario):
    assert designs.worst_error(scenario.limits(800)[0]) < 0.05

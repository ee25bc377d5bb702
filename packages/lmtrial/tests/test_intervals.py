import math

import numpy as np
import pytest
from scipy import optimize, stats
from statsmodels.regression.linear_model import OLS
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from custody import BadInput
from lmtrial.stats.intervals import accuracy, controlled, effective_clusters, paired, require_enough_clusters


def answers(right, n):
    return np.arange(n) < right


def pairs(gained, lost, n):
    return answers(gained, n), answers(lost, n)[::-1]


def slow_tango(gained, lost, n, z):
    """From the definition: maximise the likelihood at each difference, and find where the score statistic is ±z."""

    def score(difference):
        def misfit(q):
            shares = [q + difference, q, 1 - 2 * q - difference]
            return -sum(k * math.log(p) for k, p in zip([gained, lost, n - gained - lost], shares, strict=True) if k)

        bounds = max(0, -difference), (1 - difference) / 2
        q = optimize.minimize_scalar(misfit, bounds=bounds, method="bounded", options={"xatol": 1e-12}).x
        return (gained - lost - n * difference) / math.sqrt(n * (2 * q + difference - difference**2))

    estimate, edge = (gained - lost) / n, 1 - 1e-6
    low = -1 if lost == n else optimize.brentq(lambda d: score(d) - z, -edge, min(estimate, edge))
    high = 1 if gained == n else optimize.brentq(lambda d: score(d) + z, max(estimate, -edge), edge)
    return low, high


@pytest.mark.parametrize(("right", "n"), [(0, 1), (1, 1), (0, 30), (30, 30), (1, 30), (81, 263), (70_001, 140_000)])
@pytest.mark.parametrize("alpha", [0.05, 0.001])
def test_an_accuracy_has_statsmodels_wilson_interval(right, n, alpha):
    evidence = accuracy(answers(right, n), None, minus=0.25)
    assert evidence.estimate == pytest.approx(right / n - 0.25)
    expected = np.array(proportion_confint(right, n, alpha, "wilson")) - 0.25
    assert evidence.interval(alpha) == pytest.approx(expected, abs=1e-12)


def test_an_interval_ends_exactly_at_what_is_possible():
    for n in range(1, 40):
        assert accuracy(answers(0, n), None).interval(0.05)[0] == 0
        assert accuracy(answers(n, n), None).interval(0.05)[1] == 1
        assert paired(*pairs(0, n, n), None).interval(0.05)[0] == -1
        assert paired(*pairs(n, 0, n), None).interval(0.05)[1] == 1


def test_a_paired_difference_has_the_published_interval():
    """Fagerland, Lydersen and Laake 2014."""
    assert paired(*pairs(1, 7, 21), None).interval(0.05) == pytest.approx((-0.517, -0.026), abs=5e-4)


@pytest.mark.parametrize(
    "counts", [(0, 0, 1), (1, 0, 1), (0, 1, 1), (0, 0, 50), (9, 0, 50), (0, 50, 50), (20, 30, 50), (700, 610, 14_000)]
)
def test_a_paired_interval_is_that_of_the_definition(counts):
    expected = slow_tango(*counts, stats.norm.isf(0.005))
    assert paired(*pairs(*counts), None).interval(0.01) == pytest.approx(expected, abs=1e-6)


def test_with_no_discordant_pair_the_interval_still_has_width():
    limit = stats.chi2.isf(0.05, 1) / (50 + stats.chi2.isf(0.05, 1))
    assert paired(*pairs(0, 0, 50), None).interval(0.05) == pytest.approx((-limit, limit))


def clustered_answers(seed):
    clusters = np.repeat(np.arange(20) * 7 - 30, 8)  # labels need not count from 0
    rng = np.random.default_rng(seed)
    return rng.random(160) < np.repeat(rng.random(20), 8), clusters


def robust_design_effect(values, clusters):
    robust = OLS(values, np.ones(160)).fit(cov_type="cluster", cov_kwds={"groups": clusters - clusters.min()})
    return robust.bse[0] ** 2 / (values.var() / 160)


def test_clusters_divide_the_counts_by_statsmodels_design_effect_and_use_students_t():
    (first, clusters), (second, _) = clustered_answers(0), clustered_answers(1)
    t = stats.t.isf(0.025, 19)

    effect = robust_design_effect(first * 1.0, clusters)
    expected = proportion_confint(first.sum() / effect, 160 / effect, 2 * stats.norm.sf(t), "wilson")
    assert effect > 2
    assert accuracy(first, clusters).interval(0.05) == pytest.approx(expected)

    effect = robust_design_effect(first * 1.0 - second, clusters)
    expected = slow_tango((first & ~second).sum() / effect, (second & ~first).sum() / effect, 160 / effect, t)
    assert paired(first, second, clusters).interval(0.05) == pytest.approx(expected, abs=1e-6)


def test_the_design_effect_is_at_least_one_and_a_whole_cluster_where_nothing_varies():
    clusters = np.arange(120) // 6
    assert accuracy(np.arange(120) % 2 == 0, clusters).design_effect == 1
    assert accuracy(answers(120, 120), clusters).design_effect == 6
    assert paired(answers(50, 120), answers(50, 120), clusters).design_effect == 6


def test_ten_equal_clusters_are_enough():
    assert effective_clusters(np.arange(70) // 7) == 10
    require_enough_clusters(np.arange(70) // 7)


@pytest.mark.parametrize(
    ("clusters", "message"),
    [
        (np.zeros(100, int), "into 1 cluster, and"),
        (np.arange(100) % 9, "into 9 clusters, and an interval needs at least 10"),
        (np.minimum(np.arange(100), 50), r"51 clusters so unequal \(the largest holds 50%\) that they count as 3.9"),
    ],
)
def test_too_few_clusters_are_refused(clusters, message):
    with pytest.raises(BadInput, match=message):
        accuracy(answers(40, 100), clusters)


def test_no_questions_and_unequal_lengths_are_refused():
    with pytest.raises(BadInput, match="no questions"):
        accuracy(answers(0, 0), None)
    with pytest.raises(BadInput, match="1 values were given for 5 questions"):
        paired(answers(2, 5), answers(1, 1), None)


# (options, picker right, questions, model right): the 3-option questions have too few hits to keep
STRATA = [
    (2, True, 30, 27),
    (2, False, 10, 3),
    (4, True, 20, 15),
    (4, False, 40, 8),
    (3, True, 9, 9),
    (3, False, 50, 0),
]
WEIGHTS = np.array([0.4 / 2, 0.4 / 2, 0.6 / 4, 0.6 * 3 / 4])
CORRECT = np.concatenate([answers(right, n) for *_, n, right in STRATA])
OPTIONS, HITS = (np.repeat([row[column] for row in STRATA], [row[2] for row in STRATA]) for column in (0, 1))
KEPT = [(options == OPTIONS) & (hit == HITS) for options, hit, *_ in STRATA[:4]]


def regression(values, **covariance):
    """statsmodels' estimate of the weighted sum of the strata's means, with its robust standard error."""
    kept = np.any(KEPT, axis=0)
    return OLS(values[kept] * 1.0, np.transpose(KEPT)[kept] * 1.0).fit(**covariance).t_test(WEIGHTS)


def test_a_controlled_accuracy_weighs_each_option_count_by_its_own_chance():
    result = controlled(CORRECT, HITS, OPTIONS, None)
    assert (result.n, result.left_out, result.chance) == (100, [3], pytest.approx(0.35))
    assert result.evidence.estimate == pytest.approx(0.4 * (0.9 + 0.3) / 2 + 0.6 * (0.75 / 4 + 0.2 * 3 / 4))


def with_two_options(hit, missed):
    """The answers where the picker hits and where it misses, as arguments of `controlled`. Each weighs a half."""
    correct = np.concatenate([hit, missed])
    return correct, answers(len(hit), len(correct)), np.full(len(correct), 2), None


@pytest.mark.parametrize(
    ("counts", "published"),
    [((56, 70, 48, 80), (0.0524, 0.3339)), ((9, 10, 3, 10), (0.1705, 0.8090)), ((10, 10, 0, 20), (0.6791, 1.0))],
)
def test_two_strata_are_joined_as_in_newcombes_interval_for_a_difference(counts, published):
    """Newcombe 1998, table II, method 10. The mean of p and 1 - q is half of 1 + p - q."""
    right, hits, wrong, misses = counts
    evidence = controlled(*with_two_options(answers(right, hits), ~answers(wrong, misses))).evidence
    difference = 2 * np.array(evidence.interval(0.05)) - 1
    assert difference == pytest.approx(published, abs=5e-5)
    assert difference == pytest.approx(confint_proportions_2indep(*counts, method="newcomb"))


def test_two_like_strata_narrow_the_paired_interval_of_one_by_the_root_of_two():
    first, second = pairs(1, 7, 21)
    evidence = controlled(*with_two_options(first, first), over=np.tile(second, 2)).evidence
    widened = evidence.estimate + math.sqrt(2) * (np.array(evidence.interval(0.05)) - evidence.estimate)
    assert widened == pytest.approx((-0.517, -0.026), abs=5e-4)


@pytest.mark.parametrize("other", [None, np.arange(len(CORRECT)) % 3 == 0], ids=["accuracy", "difference"])
def test_with_many_questions_a_controlled_interval_is_that_of_a_regression(other):
    """With 1,600 copies of each question, the standard error is a 40th."""
    expected = regression(CORRECT if other is None else CORRECT * 1.0 - other, cov_type="HC0")
    copies = np.tile(np.flatnonzero(np.any(KEPT, axis=0)), 1600)
    over = None if other is None else other[copies]
    evidence = controlled(CORRECT[copies], HITS[copies], OPTIONS[copies], None, over=over).evidence
    assert evidence.estimate == pytest.approx(expected.effect.item())
    distances = 40 * (np.array(evidence.interval(0.05)) - evidence.estimate)
    assert distances == pytest.approx(expected.conf_int(0.05)[0] - expected.effect, rel=0.01)


@pytest.mark.parametrize(("over", "minus"), [("chance", 0.35), (0.5, 0.5), (0.0, 0.0)])
def test_a_controlled_accuracy_may_be_over_chance_or_a_number(over, minus):
    alone = np.array(controlled(CORRECT, HITS, OPTIONS, None).evidence.interval(0.05))
    assert controlled(CORRECT, HITS, OPTIONS, None, over=over).evidence.interval(0.05) == pytest.approx(alone - minus)


def test_the_strata_share_statsmodels_design_effect_from_the_questions_that_are_kept():
    clusters = np.arange(len(CORRECT)) // 4
    clustered = regression(CORRECT, cov_type="cluster", cov_kwds={"groups": clusters[:100]})
    # statsmodels corrects for the 4 means as well as for the number of clusters, and we only for the clusters.
    effect = (clustered.sd / regression(CORRECT, cov_type="HC0").sd).item() ** 2 * (100 - 4) / (100 - 1)
    assert effect > 2
    evidence = controlled(CORRECT, HITS, OPTIONS, clusters, smoothed=False).evidence
    assert (evidence.design_effect, evidence.clusters) == (pytest.approx(effect), 25)
    assert effect < controlled(CORRECT, HITS, OPTIONS, clusters).evidence.design_effect < 1.05 * effect
    with pytest.raises(BadInput, match="the 100 questions that the surface control keeps fall into 9 clusters"):
        controlled(CORRECT, HITS, OPTIONS, np.arange(len(CORRECT)) // 12)


def test_a_model_that_only_follows_the_picker_scores_exactly_chance():
    assert controlled(HITS, HITS, OPTIONS, None, over="chance").evidence.estimate == pytest.approx(0, abs=1e-15)


def test_with_no_option_count_left_there_is_no_figure():
    result = controlled(CORRECT, np.zeros_like(HITS), OPTIONS, None)
    assert (result.evidence, result.n, result.left_out) == (None, 0, [2, 3, 4])


def test_one_discordant_answer_does_not_collapse_a_controlled_interval_of_20_clusters():
    first, other = np.arange(1000) == 0, np.zeros(1000, bool)
    found = controlled(first, np.arange(1000) % 3 == 0, np.full(1000, 4), np.arange(1000) // 50, over=other)
    low, high = found.evidence.interval(0.05)
    assert min(-low, high) > 0.1

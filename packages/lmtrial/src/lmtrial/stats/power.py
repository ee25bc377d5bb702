"""What a claim can find, before any model runs: its power, the least difference, and the n that it needs."""

from dataclasses import dataclass, field

import numpy as np

from custody import BadInput
from lmtrial.stats.decision import Region, Test, alpha_of_each, claimed_region, rounded
from lmtrial.stats.designs import Paired, Unpaired, approximate_power, layout_of
from lmtrial.stats.intervals import Ints, Stratum, critical_value, require_same_length, surface_strata
from lmtrial.stats.planned import Growth, least_with_power, nearest_with_power

DISAGREE = 0.2  # the share of questions on which two cells differ, unless another is given
CORRELATION = 0.2  # of two questions in one cluster, unless another is given
FEW_CLUSTERS = 50
_SLACK = 1e-12  # 0.7 + 0.3 is a possible accuracy, however it rounds


@dataclass(frozen=True)
class OtherScope:
    """What a claim on repeats could find with the `scope` that it does not have."""

    scope: str
    power: float | None
    detectable: float | None


@dataclass(frozen=True)
class Power:
    """`power` and `needed_n` are None without `expect`; `needed_n` and `detectable` where 80% is out of reach.

    `detectable` is the true difference nearest the margin that is found with 80% power, with its sign. For
    `equivalent` it is the narrowest margin that is, if the truth is `expect` (or 0).

    | In `assumptions` | Means |
    |---|---|
    | `disagree` | The two cells differ on that share of the questions. |
    | `no_difference` | `detectable` takes the true difference as 0. |
    | `accuracy_from_expect` | The accuracy is taken as baseline + expect, which is not the `accuracy` given. |
    | `cluster_correlation` | Questions in a cluster correlate by `correlation`; a larger n has more such clusters. |
    | `few_clusters` | Under 50 effective clusters: the figure is rough, and can be out by ten points or more. |
    | `cue_ignored` | A model does as well where the picker is right as where it is wrong. |
    | `approximate` | The estimate is taken as normal, in place of a sum over the counts. |
    | `no_option_count_left` | The surface control keeps no question, so there is no figure at all. |
    | `pilot` | Scores vary as they did in the run numbered `pilot`. |
    | `at_bounds` | Each score is taken as the lowest or the highest of its scale, which varies most. |
    | `half_is_noise` | Half of a question's variance is noise, which repeats or replicates average out. |
    | `replicate_sd` | Replicates differ by a hundredth of the scale. |
    | `each_member` | With `every`, each member has the difference `expect`, and they are independent. |
    | `no_variances` | The scale suggests no variance, and none was stated or piloted, so there is no figure. |
    """

    power: float | None
    detectable: float | None
    needed_n: int | None
    assumptions: tuple[str, ...]
    disagree: float = DISAGREE
    pilot: int | None = None
    needed_replicates: int | None = None
    detectable_if_doubled: dict[Growth, float | None] = field(default_factory=dict)
    helps_most: Growth | None = None
    other_scope: OtherScope | None = None


def power_of(
    *,
    n: int,
    test: Test,
    margin: float,
    alpha: float,
    m: int,
    expect: float | None,
    paired: bool,
    disagree: float = DISAGREE,
    accuracy: float | None = None,
    baseline: float | None = None,
    clusters: Ints | None = None,
    strata: Ints | None = None,
    correlation: float = CORRELATION,
) -> Power:
    """The power of `decide`. A row of `strata` is a question's picker hit and option count."""
    region, level = claimed_region(test, margin), alpha_of_each(alpha, m)
    require_same_length(n, clusters, strata)
    _require_shares(disagree=disagree, accuracy=accuracy, baseline=baseline, correlation=correlation)
    truth = expect or 0.0
    outcome = _paired(truth, disagree, accuracy) if paired else _unpaired(truth, baseline, accuracy)
    groups = [Stratum(1.0, np.arange(n))] if strata is None else surface_strata(strata[:, 0] != 0, strata[:, 1])[0]
    if not groups:
        return Power(None, None, None, ("no_option_count_left",))
    layout = layout_of(n, groups, clusters, correlation)
    exact = clusters is None and strata is None

    def power_at(n: int, truth: float, region: Region) -> float:
        if exact:
            return outcome.exact_power(n, truth, region, critical_value(level, None))
        return approximate_power(outcome, layout, n, truth, region, level)

    if test == "equivalent":
        detectable = nearest_with_power(0.0, 1 - 1e-6, lambda width: power_at(n, truth, Region(-width, width)))
    else:
        least, most = outcome.possible
        start, end = min(max(margin, least), most), most if test == "greater" else least
        detectable = nearest_with_power(start, end, lambda difference: power_at(n, difference, region))
    assumed = {
        "disagree": paired,
        "no_difference": test == "equivalent" and expect is None,
        "accuracy_from_expect": (
            not paired and accuracy is not None and baseline is not None and abs(baseline + truth - accuracy) > 0.005
        ),
        "cluster_correlation": clusters is not None,
        "few_clusters": layout.cluster_share is not None and round(layout.cluster_share * n, 9) < FEW_CLUSTERS,
        "cue_ignored": strata is not None,
        "approximate": not exact,
    }
    assumptions = tuple(code for code, made in assumed.items() if made)
    if expect is None:
        return Power(None, detectable, None, assumptions)
    claim_is_true = region.floor < expect < region.ceiling
    needed_n = least_with_power(layout.least_n, n, lambda n: power_at(n, expect, region)) if claim_is_true else None
    return Power(rounded(power_at(n, expect, region)), detectable, needed_n, assumptions)


def _require_shares(**shares: float | None) -> None:
    for name, share in shares.items():
        if share is not None and not 0 <= share <= 1:
            raise BadInput(f"{name} is {share:g}, and must be from 0 to 1")


def _require_difference(expect: float) -> None:
    if not -1 <= expect <= 1:
        raise BadInput(f"expect is {expect:g}, and must be from -1 to 1: five points of accuracy are 0.05")


def _paired(expect: float, disagree: float, accuracy: float | None) -> Paired:
    _require_difference(expect)
    if abs(expect) > disagree:
        raise BadInput(
            f"expect is {expect:g}, but two cells that differ on a share of {disagree:g} of the questions cannot be "
            f"that far apart: set disagree to at least {abs(expect):g}"
        )
    if accuracy is not None:
        other = accuracy - expect
        if not -_SLACK <= other <= 1 + _SLACK:
            raise BadInput(f"accuracy {accuracy:g} less expect {expect:g} leaves the other cell {other:g}, not 0 to 1")
        most = min(accuracy + other, 2 - accuracy - other)
        if disagree > most + _SLACK:
            raise BadInput(
                f"disagree is {disagree:g}, but cells with accuracies of {accuracy:g} and {other:g} cannot differ "
                f"that often: set disagree to at most {most:g}"
            )
    return Paired(disagree)


def _unpaired(expect: float, baseline: float | None, accuracy: float | None) -> Unpaired:
    _require_difference(expect)
    if baseline is None:
        if accuracy is None:
            raise BadInput("the power of a claim on one cell needs its baseline or its accuracy")
        baseline = accuracy - expect
    if not -_SLACK <= baseline + expect <= 1 + _SLACK:
        raise BadInput(
            f"expect is {expect:g} over {baseline:g}, which is an accuracy of {baseline + expect:g}: "
            f"expect is the difference, and must be from {0 - baseline:g} to {1 - baseline:g}"
        )
    return Unpaired(baseline)

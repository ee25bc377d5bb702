"""A claim's power, before any of its answers: from what the claim assumes, or from a pilot."""

import math
from dataclasses import replace

import msgspec
import numpy as np

from lmtrial.cells.groups import Groups
from lmtrial.claims.controlled import controlled_figure, picker_hits
from lmtrial.claims.judged import has_labels
from lmtrial.claims.layout import WHOLE, ClaimLayout
from lmtrial.claims.pilots import Pilot
from lmtrial.claims.planned_design import (
    assumed_correlation,
    assumed_disagreement,
    has_declared_clusters,
    planned_design,
    term_weights,
)
from lmtrial.stats.decision import Region, alpha_of_each, claimed_region, rounded
from lmtrial.stats.general_power import general_power
from lmtrial.stats.intervals import effective_clusters
from lmtrial.stats.planned import Design, Prospect, nearest_with_power
from lmtrial.stats.power import DISAGREE, FEW_CLUSTERS, OtherScope, Power, power_of
from lmtrial.tasks.grouping.claim_faults import LEAST_FIXED_REPEATS


def claim_power(layout: ClaimLayout, groups: Groups, pilot: Pilot | None, m: int) -> Power:
    """What a claim states comes before what a pilot showed, and that before the defaults."""
    claim = layout.claim
    if (claim.disagree, claim.question_sd, claim.repeat_sd) != (None, None, None):
        return _power(layout, groups, m, None, pilot)
    return _power(layout, groups, m, pilot, pilot)


def _power(
    layout: ClaimLayout, groups: Groups, m: int, of_questions: Pilot | None, of_replicates: Pilot | None
) -> Power:
    if _is_counted(layout, groups, of_questions):
        return _counted_power(layout, groups, m, of_questions)
    claim, first = layout.claim, next(iter(layout.sums.values()))
    at_bounds = layout.scale.low is not None and layout.scale.high is not None and layout.measure.kind != "tokens"
    knows_replicates = at_bounds or of_replicates or claim.replicate_sd is not None or not first.replicate_counts
    if not (knows_replicates and (at_bounds or of_questions or claim.question_sd is not None)):
        return Power(None, None, None, ("no_variances",))
    designs = [planned_design(layout, member, groups, of_questions, of_replicates) for member in layout.sums]
    region, alpha = claimed_region(claim.test, claim.margin), alpha_of_each(groups.trial.alpha, m)
    found = general_power(designs, region, alpha, claim.expect, layout.possible(first))
    if layout.signs == [1] and claim.test != "equivalent" and not of_questions and claim.question_sd is None:
        at_limit = _designs_at_the_limit(layout, groups, of_replicates, region, alpha)
        limit = general_power(at_limit, region, alpha, None, layout.possible(first))
        found = replace(limit, power=found.power, needed_n=found.needed_n, needed_replicates=found.needed_replicates)
        designs = at_limit if claim.expect is None else designs
    assumptions = _assumptions(layout, groups, designs, of_questions, of_replicates)
    return replace(
        found,
        assumptions=assumptions,
        disagree=assumed_disagreement(layout),
        pilot=of_replicates.run if of_replicates and "pilot" in assumptions else None,
        other_scope=_other_scope(layout, designs, region, alpha),
    )


def _designs_at_the_limit(
    layout: ClaimLayout, groups: Groups, of_replicates: Pilot | None, region: Region, alpha: float
) -> list[Design]:
    """A single score varies by its level, so the least difference that can be found needs the variance at itself."""

    def designs_at(difference: float) -> list[Design]:
        there = replace(layout, claim=msgspec.structs.replace(layout.claim, expect=difference))
        return [planned_design(there, member, groups, None, of_replicates) for member in layout.sums]

    lowest, highest = layout.possible(next(iter(layout.sums.values()))) or (0.0, 0.0)
    start, end = (region.floor, highest) if math.isfinite(region.floor) else (region.ceiling, lowest)
    found = nearest_with_power(start, end, lambda each: Prospect.of(designs_at(each), alpha).power(each, region))
    return designs_at(end if found is None else found)


def _other_scope(layout: ClaimLayout, designs: list[Design], region: Region, alpha: float) -> OtherScope | None:
    if any(design.repeats < LEAST_FIXED_REPEATS or design.replicate_sets for design in designs):
        return None
    if any(each.labels for design in designs for each in design.sets):  # labels go only with the usual scope
        return None
    turned = [replace(design, these_questions=not design.these_questions) for design in designs]
    other = general_power(turned, region, alpha, layout.claim.expect, layout.possible(next(iter(layout.sums.values()))))
    return OtherScope("these_questions" if turned[0].these_questions else "same_kind", other.power, other.detectable)


def _assumptions(
    layout: ClaimLayout, groups: Groups, designs: list[Design], of_questions: Pilot | None, of_replicates: Pilot | None
) -> tuple[str, ...]:
    claim, blocks = layout.claim, [block for each in layout.sums.values() for block in each.blocks]
    clusters = [effective_clusters(block.clusters) for block in blocks if block.clusters is not None]
    no_pilot = of_questions is None
    by_default = no_pilot and claim.question_sd is None
    is_paired = any(min(own) < 0 < max(own) for own in (term_weights(layout, block) for block in blocks))
    has_noise = any(design.repeats > 1 or design.replicate_sets for design in designs)
    spread_unstated = layout.drawn is not None and claim.replicate_sd is None
    made = {
        "pilot": not no_pilot or (spread_unstated and of_replicates is not None),
        "disagree": by_default and is_paired,
        "at_bounds": by_default and not layout.scale.binary and layout.measure.kind != "flips",
        "half_is_noise": no_pilot and has_noise and claim.repeat_sd is None,
        "replicate_sd": spread_unstated and of_replicates is None,
        "no_difference": claim.test == "equivalent" and claim.expect is None,
        "cluster_correlation": no_pilot and any(has_declared_clusters(block, groups) for block in blocks),
        "few_clusters": min(clusters, default=math.inf) < FEW_CLUSTERS,
        "each_member": claim.every,
        "approximate": True,
    }
    return tuple(code for code, holds in made.items() if holds)


def _is_counted(layout: ClaimLayout, groups: Groups, pilot: Pilot | None) -> bool:
    """Whether the claim should come to one accuracy, or one paired difference of two, whose power is exact."""
    if layout.measure.kind == "surface_controlled":
        return True
    if (
        WHOLE not in layout.sums
        or layout.claim.question_sd is not None
        or has_labels(layout, layout.sums[WHOLE], groups)
    ):
        return False
    if pilot:
        return pilot.contrasts[WHOLE].is_counted
    block, *others = layout.sums[WHOLE].blocks
    weights = sorted(addend.weight for addend in block.addends)
    plain = all(groups.trial.tasks[each.cell.task].repeats == 1 and not each.replicate for each in block.addends)
    alone = weights == [1] or (
        weights == [-1, 1] and (layout.measure.kind == "flips" or not layout.minus(layout.sums[WHOLE]))
    )
    return layout.scale.is_share and plain and alone and not others and block.clusters is None


def _counted_power(layout: ClaimLayout, groups: Groups, m: int, pilot: Pilot | None) -> Power:
    claim, whole = layout.claim, layout.sums[WHOLE]
    block, baseline, strata = whole.blocks[0], layout.minus(whole), None
    paired = len(block.addends) == 2 and layout.measure.kind != "flips"
    if layout.measure.kind == "surface_controlled":
        hits = picker_hits(layout, groups)[1]
        chance = controlled_figure(layout, groups, [hits])[1].chance
        baseline = chance if isinstance(claim.over, str) else baseline
        strata = np.column_stack([hits, np.asarray(block.option_counts)])
    disagree = DISAGREE if claim.disagree is None and layout.scale.binary else assumed_disagreement(layout)
    pilot = pilot if paired and claim.accuracy is None else None
    if pilot:
        differences = pilot.contrasts[WHOLE].sets[0].values()
        # By the rule of succession, since a small pilot may well show less discordance than there is.
        seen = rounded((np.count_nonzero(differences) + 1) / (len(differences) + 2))
        disagree = max(seen, abs(claim.expect or 0.0))
    found = power_of(
        n=whole.n,
        test=claim.test,
        margin=claim.margin,
        alpha=groups.trial.alpha,
        m=m,
        expect=claim.expect,
        paired=paired,
        disagree=disagree,
        accuracy=claim.accuracy,
        baseline=None if paired else baseline,
        clusters=block.clusters,
        correlation=assumed_correlation(layout, block, groups),
        strata=strata,
    )
    more = {
        "pilot": pilot is not None,
        "at_bounds": not (pilot or layout.scale.binary or layout.measure.kind == "flips"),
    }
    assumptions = (*(code for code, holds in more.items() if holds), *found.assumptions)
    return replace(found, assumptions=assumptions, disagree=disagree, pilot=pilot.run if pilot else None)

"""A claim's power, before any of its answers: from what the claim assumes, or from a pilot."""

import math
from collections import defaultdict
from dataclasses import replace

import numpy as np

from custody import BadInput
from lmtrial.cells.groups import Groups
from lmtrial.cells.measuring import bounds_of
from lmtrial.cells.sums import Block, Sum
from lmtrial.claims.controlled import controlled_figure, picker_hits
from lmtrial.claims.layout import WHOLE, ClaimLayout
from lmtrial.claims.pilots import Pilot
from lmtrial.stats.contrast import Contrast
from lmtrial.stats.decision import alpha_of_each, claimed_region, rounded
from lmtrial.stats.general_power import general_power
from lmtrial.stats.intervals import effective_clusters
from lmtrial.stats.planned import Design, PlannedSet
from lmtrial.stats.power import DISAGREE, FEW_CLUSTERS, OtherScope, Power, power_of
from lmtrial.stats.variation import Assumed, assumed_set, measured_between_replicates, measured_set
from lmtrial.tasks.grouping.claim_faults import LEAST_FIXED_REPEATS

REPLICATE_SD = 0.01  # of the scale's range, unless another is stated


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
    designs = [_design(layout, member, groups, of_questions, of_replicates) for member in layout.sums]
    region, alpha = claimed_region(claim.test, claim.margin), alpha_of_each(groups.trial.alpha, m)
    found = general_power(designs, region, alpha, claim.expect, layout.possible(first))
    other_scope = None
    if all(design.repeats >= LEAST_FIXED_REPEATS and not design.replicate_sets for design in designs):
        turned = [replace(design, these_questions=not design.these_questions) for design in designs]
        other = general_power(turned, region, alpha, claim.expect, layout.possible(first))
        other_scope = OtherScope(
            "these_questions" if turned[0].these_questions else "same_kind", other.power, other.detectable
        )
    blocks = [block for each in layout.sums.values() for block in each.blocks]
    clusters = [effective_clusters(block.clusters) for block in blocks if block.clusters is not None]
    assumes, stated = of_questions is None and claim.question_sd is None, of_questions is None
    noisy = designs[0].repeats > 1 or bool(designs[0].replicate_sets)
    made = {
        "pilot": of_questions is not None
        or bool(of_replicates and first.replicate_counts and claim.replicate_sd is None),
        "disagree": assumes and any(min(own) < 0 < max(own) for own in (_weights(layout, block) for block in blocks)),
        "at_bounds": assumes and not layout.scale.binary and layout.measure.kind != "flips",
        "half_is_noise": stated and noisy and claim.repeat_sd is None,
        "replicate_sd": bool(first.replicate_counts) and claim.replicate_sd is None and of_replicates is None,
        "no_difference": claim.test == "equivalent" and claim.expect is None,
        "cluster_correlation": stated and any(_has_declared_clusters(block, groups) for block in blocks),
        "few_clusters": min(clusters, default=math.inf) < FEW_CLUSTERS,
        "each_member": claim.every,
        "approximate": True,
    }
    return replace(
        found,
        assumptions=tuple(code for code, holds in made.items() if holds),
        disagree=_disagree(layout),
        pilot=of_replicates.run if of_replicates and made["pilot"] else None,
        other_scope=other_scope,
    )


def _is_counted(layout: ClaimLayout, groups: Groups, pilot: Pilot | None) -> bool:
    """Whether the claim should come to one accuracy, or one paired difference of two, whose power is exact."""
    if layout.measure.kind == "surface_controlled":
        return True
    if WHOLE not in layout.sums or layout.claim.question_sd is not None:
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
    disagree = DISAGREE if claim.disagree is None and layout.scale.binary else _disagree(layout)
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
        correlation=_correlation(layout, block, groups),
        strata=strata,
    )
    more = {
        "pilot": pilot is not None,
        "at_bounds": not (pilot or layout.scale.binary or layout.measure.kind == "flips"),
    }
    assumptions = (*(code for code, holds in more.items() if holds), *found.assumptions)
    return replace(found, assumptions=assumptions, disagree=disagree, pilot=pilot.run if pilot else None)


def _design(
    layout: ClaimLayout, member: str, groups: Groups, of_questions: Pilot | None, of_replicates: Pilot | None
) -> Design:
    claim, whole, bounds = layout.claim, layout.sums[member], bounds_of(layout.scale)
    counts = whole.replicate_counts
    if of_questions:
        pilot: Contrast = of_questions.contrasts[member]
        sets = [
            measured_set(own, bounds, len(block.owners)) for own, block in zip(pilot.sets, whole.blocks, strict=True)
        ]
    else:
        sets = [_assumed_set(layout, whole, block, groups) for block in whole.blocks]
    if claim.replicate_sd is None and of_replicates:
        between_replicates = measured_between_replicates(of_replicates.contrasts[member])
    else:
        usual = REPLICATE_SD * (bounds[1] - bounds[0]) if bounds else 0.0
        between_replicates = len(counts) * (usual if claim.replicate_sd is None else claim.replicate_sd) ** 2
    return Design(
        sets,
        repeats=min(filter((1).__lt__, (_repeats(layout, block, groups) for block in whole.blocks)), default=1),
        replicates=min(counts.values(), default=1),
        replicate_sets=len(counts),
        between_replicates=between_replicates,
        these_questions=claim.scope == "these_questions",
        bounded=bounds is not None,
    )


def _assumed_set(layout: ClaimLayout, whole: Sum, block: Block, groups: Groups) -> PlannedSet:
    claim, bounds, n = layout.claim, bounds_of(layout.scale), len(block.owners)
    level = 0.5 if claim.accuracy is None else claim.accuracy
    if bounds and layout.signs == [1]:
        level = (layout.minus(whole) + (claim.expect or 0.0) - bounds[0]) / (bounds[1] - bounds[0])
    gap = _gap(layout) if len(layout.signs) == 2 else 0.0
    assumed = Assumed(
        bounds, level, gap, _disagree(layout), _correlation(layout, block, groups), claim.question_sd, claim.repeat_sd
    )
    return assumed_set(
        assumed,
        _weights(layout, block),
        n,
        n if block.clusters is None else effective_clusters(block.clusters),
        repeated=_repeats(layout, block, groups) > 1,
        replicated=any(addend.replicate for addend in block.addends),
    )


def _has_declared_clusters(block: Block, groups: Groups) -> bool:
    """Or rotations, which are alike in the same way."""
    return bool(block.rotated or (block.clustered_as and groups.trial.tasks[block.clustered_as.task].cluster))


def _correlation(layout: ClaimLayout, block: Block, groups: Groups) -> float:
    """The copies of one question get one answer."""
    return layout.claim.correlation if block.clusters is None or _has_declared_clusters(block, groups) else 1.0


def _weights(layout: ClaimLayout, block: Block) -> list[float]:
    """What each named term of the claim weighs on these questions."""
    weights: dict[int, float] = defaultdict(float)
    for addend in block.addends:
        weights[addend.term] += addend.weight
    return [max(weights.values())] if layout.measure.kind == "flips" else list(weights.values())


def _repeats(layout: ClaimLayout, block: Block, groups: Groups) -> int:
    """Those that the measure averages."""
    if layout.measure.kind in ("pass", "majority"):
        return 1
    return max(groups.trial.tasks[addend.cell.task].repeats for addend in block.addends)


def _gap(layout: ClaimLayout) -> float:
    """The expected difference, as a share of the scale's range."""
    bounds, first = bounds_of(layout.scale), next(iter(layout.sums.values()))
    return ((layout.claim.expect or 0.0) + layout.minus(first)) / (bounds[1] - bounds[0]) if bounds else 0.0


def _disagree(layout: ClaimLayout) -> float:
    """Cells that are far apart must differ often, so the default grows with the difference."""
    stated, gap = layout.claim.disagree, abs(_gap(layout)) if layout.signs == [1, -1] else 0.0
    if stated is None:
        return rounded(min(max(DISAGREE, 1.5 * gap), 1))
    if stated < gap:
        raise BadInput(
            f"expect is {layout.claim.expect or 0:g}, but two cells that differ on a share of {stated:g} of the "
            f"questions cannot be that far apart: set disagree to at least {gap:g}"
        )
    return stated

"""The design that a claim should give: its sets of questions, with the variances that it assumes or a pilot showed."""

from collections import defaultdict

from custody import BadInput
from lmtrial.cells.groups import Groups
from lmtrial.cells.measuring import bounds_of
from lmtrial.cells.sums import Block, Sum
from lmtrial.claims.judged import has_labels, labelled_rows
from lmtrial.claims.layout import ClaimLayout
from lmtrial.claims.pilots import Pilot
from lmtrial.stats.contrast import Contrast
from lmtrial.stats.decision import rounded
from lmtrial.stats.intervals import effective_clusters
from lmtrial.stats.planned import Design, PlannedSet
from lmtrial.stats.power import DISAGREE
from lmtrial.stats.variation import Assumed, assumed_set, measured_between_replicates, measured_set, with_labels

REPLICATE_SD = 0.01  # of the scale's range, unless another is stated


def planned_design(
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
    if has_labels(layout, whole, groups):
        sets = [_with_its_labels(own, layout, block, groups) for own, block in zip(sets, whole.blocks, strict=True)]
    if claim.replicate_sd is None and of_replicates:
        between_replicates = measured_between_replicates(of_replicates.contrasts[member])
    else:
        usual = REPLICATE_SD * (bounds[1] - bounds[0]) if bounds else 0.0
        between_replicates = len(counts) * (usual if claim.replicate_sd is None else claim.replicate_sd) ** 2
    return Design(
        sets,
        repeats=min({_repeats(layout, block, groups) for block in whole.blocks} - {1}, default=1),
        replicates=min(counts.values(), default=1),
        replicate_sets=len(counts),
        between_replicates=between_replicates,
        these_questions=claim.scope == "these_questions",
        bounded=bounds is not None,
    )


def _with_its_labels(planned: PlannedSet, layout: ClaimLayout, block: Block, groups: Groups) -> PlannedSet:
    kept, (low, high) = labelled_rows(block, groups), bounds_of(layout.scale) or (0.0, 1.0)
    if kept is None:
        return planned
    weights = [addend.weight for addend in block.addends]
    return with_labels(planned, float(kept.mean()), weights, high - low, _repeats(layout, block, groups))


def _assumed_set(layout: ClaimLayout, whole: Sum, block: Block, groups: Groups) -> PlannedSet:
    claim, bounds, n = layout.claim, bounds_of(layout.scale), len(block.owners)
    level = 0.5 if claim.accuracy is None else claim.accuracy
    if bounds and layout.signs == [1]:
        mean = min(max(layout.minus(whole) + (claim.expect or 0.0), bounds[0]), bounds[1])
        level = (mean - bounds[0]) / (bounds[1] - bounds[0])
    gap = _gap(layout) if len(layout.signs) == 2 else 0.0
    assumed = Assumed(
        bounds,
        level,
        gap,
        assumed_disagreement(layout),
        assumed_correlation(layout, block, groups),
        claim.question_sd,
        claim.repeat_sd,
    )
    return assumed_set(
        assumed,
        term_weights(layout, block),
        n,
        n if block.clusters is None else effective_clusters(block.clusters),
        repeated=_repeats(layout, block, groups) > 1,
        replicated=any(addend.replicate for addend in block.addends),
    )


def has_declared_clusters(block: Block, groups: Groups) -> bool:
    """Or rotations, which are alike in the same way."""
    return bool(block.rotated or (block.clustered_as and groups.trial.tasks[block.clustered_as.task].cluster))


def assumed_correlation(layout: ClaimLayout, block: Block, groups: Groups) -> float:
    """The copies of one question get one answer."""
    return layout.claim.correlation if block.clusters is None or has_declared_clusters(block, groups) else 1.0


def term_weights(layout: ClaimLayout, block: Block) -> list[float]:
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


def assumed_disagreement(layout: ClaimLayout) -> float:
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

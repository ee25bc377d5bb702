"""A claim on scores that a judge gave: what people's labels make of it, and when it can have no verdict."""

import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from custody import BadInput
from lmtrial.cells.groups import Groups
from lmtrial.cells.labelled import as_people_marked, awaits_labels, parts_with_labels, sampled
from lmtrial.cells.marking import Bools, Marker
from lmtrial.cells.measuring import Unmeasurable, bounds_of, contrast_of
from lmtrial.cells.sums import Block, Sum
from lmtrial.claims.layout import ClaimLayout
from lmtrial.core.records import TrialPlan
from lmtrial.core.result import JudgedBy
from lmtrial.core.trial import LEAST_LABELS
from lmtrial.stats.decision import Evidence, rounded
from lmtrial.stats.general import SumOfParts

MOST_WITHOUT_VERDICT = 0.02  # of a cell's responses
CORRECTED = "corrected@1"  # the id of the rule


def judged_cells(layout: ClaimLayout, groups: Groups) -> list[str]:
    """The cells whose verdicts the claim rests on. The length of a response needs no judge."""
    cells = dict.fromkeys(addend.cell for each in layout.sums.values() for addend in each.addends)
    judged = [cell.name for cell in cells if groups.trial.tasks[cell.task].answer_table.judge]
    return [] if layout.measure.kind == "tokens" else judged


def has_labels(layout: ClaimLayout, each: Sum, groups: Groups) -> bool:
    return layout.measure.kind != "tokens" and any(_with_labels(block, groups) is not None for block in each.blocks)


def require_correctable(layout: ClaimLayout, groups: Groups) -> None:
    for each in (each for each in layout.sums.values() if has_labels(layout, each, groups)):
        if each.replicate_counts or layout.claim.scope != "same_kind":
            raise BadInput(
                "there is no interval yet that covers both a sample of labels and "
                + (
                    "replicates. Take the members as fixed, with a suite; or remove `labels`."
                    if each.replicate_counts
                    else "this `scope`: remove one of the two."
                )
            )
        for block in each.blocks:
            if (kept := _with_labels(block, groups)) is not None and kept.sum() < LEAST_LABELS:
                raise BadInput(
                    f"people label {kept.sum()} of the questions of {block.selection.label}, and a corrected claim "
                    f"needs {LEAST_LABELS}: raise `labels`"
                )


def label_warnings(layout: ClaimLayout, groups: Groups) -> Iterator[str]:
    """Power is found for the judge's own scores, since nothing says beforehand how well it follows people."""
    blocks = [block for each in layout.sums.values() if has_labels(layout, each, groups) for block in each.blocks]
    samples = [kept for block in blocks if (kept := _with_labels(block, groups)) is not None]
    if samples and (labelled := sum(int(kept.sum()) for kept in samples)) < sum(map(len, samples)):
        yield (
            f"its power holds only if the judge always agrees with people. If it does not, the {labelled:,} labelled "
            "questions count for more than the others, and power is lower."
        )


def corrected_evidence(layout: ClaimLayout, each: Sum, marker: Marker, plan: TrialPlan) -> SumOfParts:
    groups, bounds = marker.groups(plan), bounds_of(layout.scale) or (0.0, 1.0)
    if waiting := [cell for cell in judged_cells(layout, groups) if awaits_labels(marker, plan, cell)]:
        raise Unmeasurable("labels", waiting[0])
    judged = contrast_of(each, functools.partial(marker.marked, plan), layout.measure, layout.scale)
    people = contrast_of(each, functools.partial(as_people_marked, marker, plan), layout.measure, layout.scale)
    parts = []
    for block, own, labelled in zip(each.blocks, judged.sets, people.sets, strict=True):
        kept = _with_labels(block, groups)
        parts += [own.part(bounds)] if kept is None else parts_with_labels(own, labelled, kept, bounds[1] - bounds[0])
    return SumOfParts(parts, layout.minus(each))


def short_of_verdicts(cells: Sequence[str], marker: Marker, plan: TrialPlan) -> str | None:
    """The first cell for which the judge too often gave no verdict."""
    for cell in cells:
        marks = marker.marked(plan, cell).marks
        if sum(mark.outcome == "no_verdict" for mark in marks) > MOST_WITHOUT_VERDICT * len(marks):
            return cell
    return None


def judged_by(layout: ClaimLayout, groups: Groups) -> JudgedBy | None:
    tables = [groups.trial.tasks[groups.plan.cells[cell].task].answer_table for cell in judged_cells(layout, groups)]
    if not tables:
        return None
    kinds = {groups.plan.judges[table.judge or ""].kind for table in tables}
    return JudgedBy(sources=sorted(kinds), corrected=any(table.labels for table in tables))


def with_own_figure(judged: JudgedBy, own: Evidence, alpha: float) -> JudgedBy:
    low, high = (rounded(limit) if math.isfinite(limit) else None for limit in own.interval(alpha))
    return JudgedBy(sources=judged.sources, corrected=True, estimate=rounded(own.estimate), low=low, high=high)


def _with_labels(block: Block, groups: Groups) -> Bools | None:
    """Whether each question of a block is labelled in all of its tasks that have labels. None if no task has any."""
    samples = [
        sampled(groups.trial, addend.cell.task, addend.selection.all_questions)[block.rows_of(addend)]
        for addend in block.addends
        if groups.trial.tasks[addend.cell.task].answer_table.labels
    ]
    return np.asarray(np.all(samples, axis=0)) if samples else None

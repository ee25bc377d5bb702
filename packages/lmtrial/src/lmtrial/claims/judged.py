"""A claim on scores that a judge gave: what people's labels make of it, and when it can have no verdict."""

import functools
import math
from collections.abc import Iterator

import numpy as np

from custody import BadInput
from lmtrial.cells.groups import Groups
from lmtrial.cells.labelled import as_people_marked, awaits_labels, parts_with_labels, sampled
from lmtrial.cells.marking import Bools, Marker
from lmtrial.cells.measuring import Unmeasurable, bounds_of, contrast_of
from lmtrial.cells.sums import Block, Sum
from lmtrial.claims.layout import ClaimLayout
from lmtrial.core.names import CellId
from lmtrial.core.records import TrialPlan
from lmtrial.core.result import JudgedBy
from lmtrial.core.terms import cells_in
from lmtrial.core.trial import LEAST_LABELS, ClaimTable, Trial
from lmtrial.stats.decision import Evidence, rounded
from lmtrial.stats.general import SumOfParts
from lmtrial.stats.variation import JUDGE_ERRS

MOST_WITHOUT_VERDICT = 0.02  # of the responses
CORRECTED = "corrected@1"  # the id of the rule


def judged_cells(layout: ClaimLayout, groups: Groups) -> list[str]:
    """The cells whose verdicts the claim rests on. The length of a response needs no judge."""
    cells = dict.fromkeys(addend.cell for each in layout.sums.values() for addend in each.addends)
    judged = [cell.name for cell in cells if groups.trial.tasks[cell.task].answer_table.judge]
    return [] if layout.measure.kind == "tokens" else judged


def has_labels(layout: ClaimLayout, each: Sum, groups: Groups) -> bool:
    return layout.measure.kind != "tokens" and any(labelled_rows(block, groups) is not None for block in each.blocks)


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
            if (kept := labelled_rows(block, groups)) is not None and kept.sum() < LEAST_LABELS:
                raise BadInput(
                    f"people label {kept.sum()} of the questions of {block.selection.label}, and a corrected claim "
                    f"needs {LEAST_LABELS}: raise `labels`"
                )


def label_warnings(layout: ClaimLayout, groups: Groups) -> Iterator[str]:
    """Nothing says beforehand how well a judge follows people, so power rests on an assumption."""
    blocks = [block for each in layout.sums.values() if has_labels(layout, each, groups) for block in each.blocks]
    samples = [kept for block in blocks if (kept := labelled_rows(block, groups)) is not None]
    if samples and (labelled := sum(int(kept.sum()) for kept in samples)) < sum(map(len, samples)):
        yield (
            f"its power assumes that the judge and people disagree on {JUDGE_ERRS:.0%} of the responses. It rests "
            f"largely on the {labelled:,} labelled questions, so any advice to add questions is for `labels` too."
        )
    yield from partly_corrected(groups.trial, layout.claim)


def partly_corrected(trial: Trial, claim: ClaimTable) -> Iterator[str]:
    """Of a claim that rests on judged tasks with labels, and on others without."""
    tables = {
        task: trial.tasks[task].answer_table for task in (CellId.of(each).task for each in cells_in(trial, claim))
    }
    without = [task for task, table in tables.items() if table.judge and not table.labels]
    if without and claim.measure != "tokens" and any(table.labels for table in tables.values()):
        yield (
            f"labels correct only a part of it. On {', '.join(without)} it takes the judge's own verdicts, with any "
            "bias that they have."
        )


def corrected_evidence(layout: ClaimLayout, each: Sum, marker: Marker, plan: TrialPlan) -> SumOfParts:
    groups, bounds = marker.groups(plan), bounds_of(layout.scale) or (0.0, 1.0)
    if waiting := [cell for cell in judged_cells(layout, groups) if awaits_labels(marker, plan, cell)]:
        raise Unmeasurable("labels", waiting[0])
    judged = contrast_of(each, functools.partial(marker.marked, plan), layout.measure, layout.scale)
    people = contrast_of(each, functools.partial(as_people_marked, marker, plan), layout.measure, layout.scale)
    parts = []
    for block, own, labelled in zip(each.blocks, judged.sets, people.sets, strict=True):
        kept = labelled_rows(block, groups)
        parts += [own.part(bounds)] if kept is None else parts_with_labels(own, labelled, kept, bounds[1] - bounds[0])
    return SumOfParts(parts, layout.minus(each))


def short_of_verdicts(layout: ClaimLayout, marker: Marker, plan: TrialPlan) -> str | None:
    """The first cell for which the judge too often gave no verdict: in all, or as the claim weighs its questions.

    A judge fails most on long or hard responses, so the few failures of a cell may all lie in one subset.
    """
    for cell in judged_cells(layout, marker.groups(plan)):
        marked = marker.marked(plan, cell)
        lacking = np.array([mark.outcome == "no_verdict" for mark in marked.marks])
        by_question = lacking.reshape(-1, marked.repeats).mean(axis=1)
        shares = [lacking.mean()]
        for each in layout.sums.values():
            if own := [addend for addend in each.addends if addend.cell.name == cell]:
                means = [by_question[addend.selection.places].mean() for addend in own]
                shares.append(np.average(means, weights=[abs(addend.weight) for addend in own]))
        if rounded(max(shares)) > MOST_WITHOUT_VERDICT:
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


def labelled_rows(block: Block, groups: Groups) -> Bools | None:
    """Whether each question of a block is labelled in all of its tasks that have labels. None if no task has any."""
    samples = [
        sampled(groups.trial, addend.cell.task, addend.selection.all_questions)[block.rows_of(addend)]
        for addend in block.addends
        if groups.trial.tasks[addend.cell.task].answer_table.labels
    ]
    return np.asarray(np.all(samples, axis=0)) if samples else None

"""The figures of one cell: its score with an interval, and all that the report shows beside it."""

import dataclasses
from collections import Counter
from typing import Any, get_args

import msgspec
import numpy as np

from custody import BadInput
from lmtrial.cells.layout import Ints
from lmtrial.cells.marking import Bools, Marked, Marker, scorer_in
from lmtrial.core.names import CellId
from lmtrial.core.records import TrialPlan
from lmtrial.core.result import CellResult, Commonest, ControlledFigure, Figure
from lmtrial.core.rows import Case, ChoiceRow, ResponseRow
from lmtrial.core.scores import Scores
from lmtrial.core.trial import SURFACE, Metric, TaskTable
from lmtrial.scorers.scorer import Scorer
from lmtrial.stats import intervals
from lmtrial.stats.decision import rounded
from lmtrial.tasks.kinds.catalog import kind_of
from lmtrial.tasks.trialfile import cells_of, parse_trial


def cell_results(marker: Marker, plan: TrialPlan) -> dict[str, CellResult]:
    trial = parse_trial(plan.text)
    results = {name: _model_cell(marker, plan, name, trial.alpha) for name in cells_of(trial)}
    for task, pin in plan.tasks.items():
        if pin.surface:
            marked = marker.marked(plan, CellId(SURFACE, task).name)
            results[CellId(SURFACE, task).name] = CellResult(
                **msgspec.structs.asdict(_figure(marked, None)),
                model=SURFACE,
                task=task,
                variant="plain",
                source="surface",
                by_category=_by_category(marked, None),
                p=pin.surface.p,
            )
    return results


def _model_cell(marker: Marker, plan: TrialPlan, name: str, alpha: float) -> CellResult:
    cell, marked, details = plan.cells[name], marker.marked(plan, name), dict[str, Any]()
    task, scorer = parse_trial(plan.text).tasks[cell.task], scorer_in(plan, cell.task)
    if kind_of(task).asks_responses:
        details = _response_details(marked, scorer)
    elif kind_of(task).has_options and marked.scale.binary:
        details = _choice_details(marked, task, scorer, alpha)
    if cell.variant == "rotated":
        details |= _rotation_details(marked, alpha)
    elif plan.tasks[cell.task].surface:
        hits = marker.marked(plan, CellId(SURFACE, cell.task).name).correct
        details["surface_controlled"] = _controlled(marked, hits[marked.layout.owners], alpha)
    about = [part.header.about for part in marked.parts]
    return CellResult(
        **msgspec.structs.asdict(_figure(marked, alpha)),
        model=cell.model,
        task=cell.task,
        variant=cell.variant,
        source=plan.models[cell.model].kind,
        scale=marked.scale,
        by_category=_by_category(marked, alpha),
        about=_said_in(about),
        **details,
    )


def _choice_details(marked: Marked, task: TaskTable, scorer: Scorer[Any], alpha: float) -> dict[str, Any]:
    rows, asked = [row for row in marked.rows if isinstance(row, ChoiceRow)], marked.layout.asked
    counted, metrics = all(row.tokens for row in rows), {}
    for metric in () if scorer.stored else get_args(Metric):
        if counted or metric != "per_token":
            other = type(scorer)(msgspec.structs.replace(task, metric=metric), scorer.pin)
            marks = marked.marks if metric == task.metric else other.marks(rows, list(map(Case, asked)))
            metrics[metric] = _figure(dataclasses.replace(marked, marks=marks), alpha)

    def shown_at(options: list[Any]) -> Counter[int]:
        pairs = zip(options, rows, strict=True)
        return Counter((option - row.rotation) % len(row.characters) for option, row in pairs if option is not None)

    picked = [mark.answer for mark in marked.marks]
    said, keyed = shown_at(picked), shown_at([question.key or 0 for question in asked])
    commonest = next((Commonest(place, count, keyed[place]) for place, count in said.most_common(1)), None)
    return {"metric": task.metric, "metrics": metrics, "counts": {"ties": picked.count(None)}, "commonest": commonest}


def _response_details(marked: Marked, scorer: Scorer[Any]) -> dict[str, Any]:
    rows = [row for row in marked.rows if isinstance(row, ResponseRow)]
    outcomes = [*(("right", "wrong") if marked.scale.binary else ("scored",)), "unparsed", "cut_off"]
    counts = dict.fromkeys(outcomes, 0) | Counter(mark.outcome for mark in marked.marks)
    counts |= Counter(row.finish for row in rows if row.finish in ("refused", "filtered"))
    counts |= Counter("empty" for row in rows if row.response is not None and not row.response.strip())
    said = Counter(mark.answer for mark in marked.marks if mark.answer is not None)
    keyed = Counter(map(scorer.right_answer, marked.layout.asked))
    commonest = next((Commonest(answer, count, keyed[answer]) for answer, count in said.most_common(1)), None)
    return {"counts": counts, "commonest": commonest}


def _rotation_details(marked: Marked, alpha: float) -> dict[str, Any]:
    layout = marked.layout
    # Within one rotation, only the task's own clusters and the repeats of a question are left.
    clusters = layout.clusters if layout.questions[0].cluster is not None or layout.repeats.any() else None
    places = [layout.rotations == rotation for rotation in range(layout.rotations.max() + 1)]
    in_all = (np.bincount(layout.owners, ~marked.correct) == 0)[layout.owners].astype(float)
    return {
        "rotations": [_subset(marked.scores, clusters, layout.option_counts, place, alpha) for place in places],
        "right_in_all": _subset(dataclasses.replace(marked.scores, values=in_all), clusters, None, places[0], alpha),
    }


def _controlled(marked: Marked, hits: Bools, alpha: float) -> ControlledFigure:
    layout = marked.layout
    try:
        found = intervals.controlled(marked.correct, hits, np.asarray(layout.option_counts), layout.clusters)
    except BadInput:  # too few clusters among the questions that are kept
        return ControlledFigure(n=0, accuracy=None, low=None, high=None, chance=None, left_out=[])
    if found.evidence is None:
        return ControlledFigure(n=0, accuracy=None, low=None, high=None, chance=None, left_out=found.left_out)
    low, high = map(rounded, found.evidence.interval(alpha))
    estimate, chance = rounded(found.evidence.estimate), rounded(found.chance)
    return ControlledFigure(n=found.n, accuracy=estimate, low=low, high=high, chance=chance, left_out=found.left_out)


def _by_category(marked: Marked, alpha: float | None) -> dict[str, Figure]:
    layout = marked.layout
    categories = [question.category or "" for question in layout.questions]
    names, numbers = np.unique(np.array(categories, object), return_inverse=True)
    if len(names) < 2:
        return {}
    clusters, counts, of_row = layout.clusters, layout.option_counts, numbers[layout.owners]
    return {name: _subset(marked.scores, clusters, counts, of_row == at, alpha) for at, name in enumerate(names)}


def _figure(marked: Marked, alpha: float | None) -> Figure:
    layout = marked.layout
    return _subset(marked.scores, layout.clusters, layout.option_counts, np.ones(len(layout.owners), bool), alpha)


def _subset(scores: Scores, clusters: Ints | None, counts: Ints | None, kept: Bools, alpha: float | None) -> Figure:
    """The figure of the rows that are `kept`. With no `alpha`, or too few clusters, it has no interval."""
    scores, low, high = scores.where(kept), None, None
    binary, mean = scores.scale.binary, rounded(scores.mean)
    if alpha is not None and binary:
        try:
            evidence = intervals.accuracy(scores.correct, None if clusters is None else clusters[kept])
            low, high = map(rounded, evidence.interval(alpha))
        except BadInput:
            pass
    return Figure(
        n=len(scores.values),
        score=mean,
        right=int(scores.correct.sum()) if binary else None,
        accuracy=mean if binary else None,
        low=low,
        high=high,
        chance=rounded((1 / counts[kept]).mean()) if binary and counts is not None else None,
    )


def _said_in(abouts: list[dict[str, str]]) -> dict[str, list[str]]:
    """Every value of each key. A part that has several values for a key has a line for each."""
    return {
        key: sorted({line for about in abouts if key in about for line in about[key].split("\n")})
        for key in sorted(set().union(*abouts))
    }

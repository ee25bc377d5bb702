"""The figures of one cell: its accuracy with an interval, and all that the report shows beside it."""

from collections import Counter
from typing import Any, get_args

import msgspec
import numpy as np

from custody import BadInput
from lmtrial.cells.marking import Bools, Ints, Marked, Marker, picks
from lmtrial.core.records import TrialPlan
from lmtrial.core.result import CellResult, Commonest, ControlledFigure, Figure
from lmtrial.core.rows import ChoiceRow, Outcome, ResponseRow
from lmtrial.core.trial import SURFACE, Metric, TaskTable
from lmtrial.stats import intervals
from lmtrial.stats.decision import rounded
from lmtrial.tasks.answers import AnswerRule
from lmtrial.tasks.trialfile import cells_of, parse_trial


def cell_results(marker: Marker, plan: TrialPlan) -> dict[str, CellResult]:
    trial = parse_trial(plan.text)
    results = {name: _model_cell(marker, plan, name, trial.alpha) for name in cells_of(trial)}
    for name, pin in plan.tasks.items():
        if pin.surface:
            marked = marker.marked(plan, f"{SURFACE}/{name}")
            results[f"{SURFACE}/{name}"] = CellResult(
                **msgspec.structs.asdict(_figure(marked, marked.correct, None)),
                model=SURFACE,
                task=name,
                variant="plain",
                source="surface",
                by_category=_by_category(marked, None),
                p=pin.surface.p,
            )
    return results


def _model_cell(marker: Marker, plan: TrialPlan, name: str, alpha: float) -> CellResult:
    cell, marked = plan.cells[name], marker.marked(plan, name)
    task = parse_trial(plan.text).tasks[cell.task]
    if task.is_choice:
        details = _choice_details(marked, task, alpha)
    else:
        details = _response_details(marked, AnswerRule(task, plan.tasks[cell.task].json_schema))
    if cell.variant == "rotated":
        details |= _rotation_details(marked, alpha)
    elif plan.tasks[cell.task].surface:
        details["surface_controlled"] = _controlled(
            marked, marker.marked(plan, f"{SURFACE}/{cell.task}").correct, alpha
        )
    about = [part.header.about for part in marked.parts]
    return CellResult(
        **msgspec.structs.asdict(_figure(marked, marked.correct, alpha)),
        model=cell.model,
        task=cell.task,
        variant=cell.variant,
        source=plan.models[cell.model].kind,
        by_category=_by_category(marked, alpha),
        about={key: sorted({each[key] for each in about if key in each}) for key in sorted(set().union(*about))},
        **details,
    )


def _choice_details(marked: Marked, task: TaskTable, alpha: float) -> dict[str, Any]:
    rows = [row for row in marked.rows if isinstance(row, ChoiceRow)]
    keys = [marked.shape.questions[owner].key or 0 for owner in marked.shape.owners.tolist()]
    counted = all(row.tokens for row in rows)
    metrics = {
        metric: _figure(
            marked, np.array([pick == key for pick, key in zip(picks(rows, metric), keys, strict=True)]), alpha
        )
        for metric in get_args(Metric)
        if counted or metric != "per_token"
    }

    def shown_at(options: list[Any]) -> Counter[int]:
        pairs = zip(options, rows, strict=True)
        return Counter((option - row.rotation) % len(row.characters) for option, row in pairs if option is not None)

    said, keyed = shown_at(list(marked.picked)), shown_at(keys)
    commonest = next((Commonest(place, count, keyed[place]) for place, count in said.most_common(1)), None)
    return {
        "metric": task.metric,
        "metrics": metrics,
        "counts": {"ties": marked.picked.count(None)},
        "commonest": commonest,
    }


def _response_details(marked: Marked, rule: AnswerRule) -> dict[str, Any]:
    rows = [row for row in marked.rows if isinstance(row, ResponseRow)]
    counts = dict.fromkeys(get_args(Outcome), 0) | Counter(marked.outcomes)
    counts |= Counter(row.finish for row in rows if row.finish in ("refused", "filtered"))
    counts |= Counter("empty" for row in rows if row.response is not None and not row.response.strip())
    pairs = zip(rows, marked.outcomes, strict=True)
    said = Counter(rule.parse(row.response) for row, outcome in pairs if row.response and outcome in ("right", "wrong"))
    keyed = Counter(rule.parse_target(question.target or "") for question in marked.shape.questions)
    commonest = next((Commonest(answer, count, keyed[answer]) for answer, count in said.most_common(1)), None)
    return {"counts": counts, "commonest": commonest}


def _rotation_details(marked: Marked, alpha: float) -> dict[str, Any]:
    shape = marked.shape
    # Within one rotation each question has one row, so only the task's own clusters are left.
    clusters = None if shape.questions[0].cluster is None else shape.clusters
    places = [shape.rotations == rotation for rotation in range(shape.rotations.max() + 1)]
    in_all = np.bincount(shape.owners, ~marked.correct) == 0
    return {
        "rotations": [_subset(marked.correct, clusters, shape.option_counts, place, alpha) for place in places],
        "right_in_all": _subset(in_all[shape.owners], clusters, None, places[0], alpha),
    }


def _controlled(marked: Marked, hits: Bools, alpha: float) -> ControlledFigure:
    try:
        found = intervals.controlled(
            marked.correct, hits, np.asarray(marked.shape.option_counts), marked.shape.clusters
        )
    except BadInput:  # too few clusters among the questions that are kept
        return ControlledFigure(n=0, accuracy=None, low=None, high=None, chance=None, left_out=[])
    if found.evidence is None:
        return ControlledFigure(n=0, accuracy=None, low=None, high=None, chance=None, left_out=found.left_out)
    low, high = map(rounded, found.evidence.interval(alpha))
    estimate, chance = rounded(found.evidence.estimate), rounded(found.chance)
    return ControlledFigure(n=found.n, accuracy=estimate, low=low, high=high, chance=chance, left_out=found.left_out)


def _by_category(marked: Marked, alpha: float | None) -> dict[str, Figure]:
    shape = marked.shape
    categories = [question.category or "" for question in shape.questions]
    names, numbers = np.unique(np.array(categories, object), return_inverse=True)
    if len(names) < 2:
        return {}
    clusters, counts, of_row = shape.clusters, shape.option_counts, numbers[shape.owners]
    return {name: _subset(marked.correct, clusters, counts, of_row == at, alpha) for at, name in enumerate(names)}


def _figure(marked: Marked, correct: Bools, alpha: float | None) -> Figure:
    return _subset(correct, marked.shape.clusters, marked.shape.option_counts, np.ones(len(correct), bool), alpha)


def _subset(correct: Bools, clusters: Ints | None, counts: Ints | None, kept: Bools, alpha: float | None) -> Figure:
    """With no `alpha`, or too few clusters, there is no interval."""
    correct, low, high = correct[kept], None, None
    if alpha is not None:
        try:
            evidence = intervals.accuracy(correct, None if clusters is None else clusters[kept])
            low, high = map(rounded, evidence.interval(alpha))
        except BadInput:
            pass
    chance = None if counts is None else rounded((1 / counts[kept]).mean())
    return Figure(
        n=len(correct), right=int(correct.sum()), accuracy=rounded(correct.mean()), low=low, high=high, chance=chance
    )

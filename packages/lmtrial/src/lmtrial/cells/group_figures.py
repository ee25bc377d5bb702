"""The figures of suites, subsets and sets of replicates."""

import functools
import statistics

import msgspec

from lmtrial.cells.figures import figure_of
from lmtrial.cells.marking import Marker
from lmtrial.cells.measuring import Unmeasurable, contrast_of
from lmtrial.cells.sums import sum_of_cell
from lmtrial.core.measures import SCORE
from lmtrial.core.names import CellId
from lmtrial.core.records import SourceKind, TrialPlan
from lmtrial.core.result import CellResult
from lmtrial.core.terms import model_groups, models_in, task_groups
from lmtrial.stats.decision import rounded

_LEAST_PINNED_FIRST: tuple[SourceKind, ...] = ("imported", "served", "local")


def group_results(marker: Marker, plan: TrialPlan) -> dict[str, CellResult]:
    """Each model or group of models, on each task or group of tasks, where one of the two is a group."""
    trial = marker.groups(plan).trial
    cells = (
        CellId(model, task)
        for model in [*trial.models, *model_groups(trial)]
        for task in [*trial.tasks, *task_groups(trial)]
        if model not in trial.models or task not in trial.tasks
    )
    return {cell.name: found for cell in cells if (found := _group_cell(marker, plan, cell))}


def _group_cell(marker: Marker, plan: TrialPlan, cell: CellId) -> CellResult | None:
    """None for ratios that cannot be added up, since they divide the same documents by other sizes."""
    groups, marked = marker.groups(plan), functools.partial(marker.marked, plan)
    trial, layout = groups.trial, sum_of_cell(groups, cell)
    try:
        contrast = contrast_of(layout, marked, SCORE, layout.scale)
    except Unmeasurable:
        return None
    seeds = cell.model in trial.replicates and cell.model not in trial.models
    prompts = any(share.replicate for share in groups.selections(cell.task))
    members = []
    if seeds:
        members = [sum_of_cell(groups, cell._replace(model=model)) for model in models_in(trial, cell.model)]
    elif prompts and cell.task in trial.replicates:
        members = [sum_of_cell(groups, cell._replace(task=task)) for task in trial.replicates[cell.task].tasks]
    scores = [contrast_of(each, marked, SCORE, layout.scale).estimate for each in members]
    sources = {plan.models[model].kind for model in models_in(trial, cell.model)}
    figure = figure_of(
        contrast,
        layout.scale,
        plan.rules,
        None if seeds and prompts else trial.alpha,  # no interval is known for two kinds of replicates
        right_or_wrong=all(marked(addend.cell.name).is_right_or_wrong for addend in layout.addends),
        chance=layout.chance,
    )
    return CellResult(
        **msgspec.structs.asdict(figure),
        model=cell.model,
        task=cell.task,
        variant="plain",
        source=next(kind for kind in _LEAST_PINNED_FIRST if kind in sources),
        scale=layout.scale,
        questions=layout.n,
        spread=rounded(statistics.stdev(scores)) if scores else None,
    )

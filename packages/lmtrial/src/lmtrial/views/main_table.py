"""The paper's main table: models by tasks, with each suite's average, and replicates as a mean with their spread."""

from collections.abc import Iterator

from lmtrial.core.result import CellResult
from lmtrial.core.terms import model_groups, task_groups
from lmtrial.findings import Findings
from lmtrial.views.table import Table, Value
from lmtrial.views.wording import cell_words, level, listed, on_scale

_AVERAGES = {
    "tasks": "the mean of",
    "questions": "the mean, weighted by size, of",
    "categories": "the mean over the categories of",
}
_MOST_NAMES = 12


def main_table(findings: Findings, *, suites_first: bool = False) -> Table:
    """A paper has its averages last. A screen may show only the first columns."""
    trial, cells = findings.trial, findings.result.cells
    tasks = [*trial.tasks, *sorted(task_groups(trial), key=lambda name: name in trial.suites)]
    tasks.sort(key=lambda name: suites_first and name not in trial.suites)
    rows = [
        [
            Value(cell_words(findings.result, f"{model}/{tasks[0]}", with_task=False)),
            *(_value(cells.get(f"{model}/{task}"), task in trial.suites and task not in trial.tasks) for task in tasks),
        ]
        for model in [*trial.models, *model_groups(trial)]
    ]
    return Table("Main results", ["Model", *tasks], rows, [note] if (note := " ".join(_notes(findings, tasks))) else [])


def group_sentences(findings: Findings) -> Iterator[str]:
    """What each suite, subset and set of replicates is."""
    for name, subset in findings.trial.subsets.items():
        count = len(findings.plan.subsets[name])
        yield f"“{name}” holds the {count:,} questions of {subset.task} where {' '.join(subset.where.split())}."
    for name, suite in findings.trial.suites.items():
        yield f"“{name}” is {_AVERAGES[suite.average]} {_names(suite.tasks or suite.models)}."
    for name, table in findings.trial.replicates.items():
        kind = "seeds" if table.models else "prompts"
        yield f"“{name}” is the mean over the {kind} {_names(table.models or table.tasks)}."


def _notes(findings: Findings, tasks: list[str]) -> Iterator[str]:
    yield from group_sentences(findings)
    if findings.trial.replicates:
        yield "A figure after ± is the standard deviation between the replicates, and is no interval."
    if any(suite.tasks for suite in findings.trial.suites.values()):
        yield f"Ranges are {level(findings.result.alpha)} intervals."
    if judged := tuple(name for name, task in findings.trial.tasks.items() if task.answer_table.judge):
        yield f"The figures for {_names(judged)} are a judge's own, and are not corrected by labels."
    units: dict[str, list[str]] = {}
    for task in tasks:
        cell = findings.result.cells.get(f"{next(iter(findings.trial.models))}/{task}")
        if cell and (cell.scale.lower_is_better or not cell.scale.is_share):
            lower = ", where lower is better" if cell.scale.lower_is_better else ""
            units.setdefault(
                f"{'their own units' if cell.scale.unit == 'score' else cell.scale.unit}{lower}", []
            ).append(task)
    yield from (f"The figures for {_names(tuple(names))} are in {unit}." for unit, names in units.items())


def _names(names: tuple[str, ...]) -> str:
    if len(names) <= _MOST_NAMES:
        return listed(names)
    return f"{', '.join(names[: _MOST_NAMES - 2])} and {len(names) - _MOST_NAMES + 2} more"


def _value(cell: CellResult | None, with_interval: bool) -> Value:
    if cell is None:
        return Value("–")

    def bare(figure: float) -> str:
        return on_scale(figure, cell.scale).removesuffix("%")

    text = on_scale(cell.score, cell.scale) + ("" if cell.spread is None else f" ± {bare(cell.spread)}")
    if not with_interval or cell.low is None or cell.high is None:
        return Value(text)
    return Value(text, f"{bare(cell.low)} to {bare(cell.high)}")

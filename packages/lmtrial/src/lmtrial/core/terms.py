"""The terms of a claim, and the models, tasks and cells that each of their names stands for."""

from typing import NamedTuple

from lmtrial.core.names import CellId
from lmtrial.core.trial import CHANCE, ClaimTable, ReplicatesTable, SuiteTable, Trial

MINUS = " - "  # a name may hold a hyphen, so the sign needs its spaces


class NamedTerm(NamedTuple):
    """A cell as a claim writes it. Its model or its task may be the name of a suite, a subset or some replicates."""

    sign: int
    cell: CellId


def terms_of_side(side: str | float) -> list[NamedTerm]:
    """Of a claim's `of` or `over`. Chance and a number have no terms."""
    if not isinstance(side, str) or side == CHANCE:
        return []
    return [NamedTerm(-1 if place else 1, CellId.of(name.strip())) for place, name in enumerate(side.split(MINUS))]


def terms_of(of: str, over: str | float) -> list[NamedTerm]:
    """The terms of `of` less `over`."""
    return [*terms_of_side(of), *(NamedTerm(-term.sign, term.cell) for term in terms_of_side(over))]


def model_groups(trial: Trial) -> dict[str, tuple[str, ...]]:
    """The names that stand where a model's would, each with its members."""
    return {name: table.models for name, table in _averages(trial) if table.models}


def task_groups(trial: Trial) -> dict[str, tuple[str, ...]]:
    """The names that stand where a task's would, each with its members."""
    subsets = {name: (table.task,) for name, table in trial.subsets.items()}
    return subsets | {name: table.tasks for name, table in _averages(trial) if table.tasks}


def _averages(trial: Trial) -> list[tuple[str, SuiteTable | ReplicatesTable]]:
    return [*trial.suites.items(), *trial.replicates.items()]


def models_in(trial: Trial, name: str) -> tuple[str, ...]:
    return model_groups(trial).get(name, (name,))


def names_under(trial: Trial, name: str) -> list[str]:
    """A task's or a group's name, then those of its members, of theirs, and so on, each once."""
    groups, found = task_groups(trial), [name]
    for each in found:
        found += (member for member in dict.fromkeys(groups.get(each, ())) if member not in found)
    return found


def tasks_in(trial: Trial, name: str) -> list[str]:
    return [each for each in names_under(trial, name) if each in trial.tasks]


def cells_under(trial: Trial, cell: CellId) -> list[CellId]:
    tasks = tasks_in(trial, cell.task)
    return [CellId(model, task, cell.variant) for model in models_in(trial, cell.model) for task in tasks]


def cells_in(trial: Trial, claim: ClaimTable) -> list[str]:
    """Every cell of one model on one task that a claim rests on."""
    terms = terms_of(claim.of, claim.over)
    return list(dict.fromkeys(cell.name for term in terms for cell in cells_under(trial, term.cell)))


def groups_of_every(trial: Trial, claim: ClaimTable) -> list[str]:
    """The groups that `every` could be about. A suite of tasks or a set of prompts comes before a suite of models."""
    cells = [term.cell for term in terms_of(claim.of, claim.over)]
    of_tasks = [cell.task for cell in cells if cell.task in task_groups(trial) and cell.task not in trial.subsets]
    of_models = [cell.model for cell in cells if cell.model in model_groups(trial) and cell.model in trial.suites]
    return list(dict.fromkeys(of_tasks or of_models))

"""What is wrong with a claim, as far as `trial.toml` alone can show."""

from collections.abc import Collection, Iterator

from lmtrial.core.measures import SPELLINGS, Measure
from lmtrial.core.names import CellId
from lmtrial.core.terms import (
    MINUS,
    cells_in,
    cells_under,
    groups_of_every,
    model_groups,
    names_under,
    task_groups,
    terms_of,
    terms_of_side,
)
from lmtrial.core.trial import CHANCE, SURFACE, ClaimTable, Trial
from lmtrial.tasks.hints import misspelling_of
from lmtrial.tasks.kinds.catalog import kind_of

LEAST_FIXED_REPEATS = 8  # for a claim about these very questions


def claim_faults(trial: Trial, claim: ClaimTable, known: Collection[str]) -> Iterator[str]:
    """`known` holds every cell of one model, or of the picker, on one task."""
    if faults := [*_side_faults(trial, claim.of, known), *_side_faults(trial, claim.over, known)]:
        yield from faults
        return
    if claim.of == CHANCE:
        yield f"`of` is a cell, and only `over` may be {CHANCE!r}"
        return
    cells = [CellId.of(name) for name in cells_in(trial, claim)]
    if (first := terms_of_side(claim.of)[0].cell).is_surface:
        yield f"{first.name} has no interval of its own, so it may only be a claim's `over`"
    if claim.of == claim.over:
        yield "`of` and `over` are one cell"
    if claim.over == CHANCE:
        yield from _chance_faults(trial, claim, cells)
    if claim.test == "equivalent" and claim.margin <= 0:
        yield "an `equivalent` claim needs a `margin` above 0, such as 0.03 for three points"
    if faults := list(_every_faults(trial, claim)):
        yield from faults
        return
    replicates = _replicates(trial, claim)
    yield from _replicate_faults(trial, claim, replicates)
    try:
        measure = Measure.of(claim.measure)
    except KeyError:
        yield f"`measure` is {claim.measure!r}. It takes {', '.join(map(repr, SPELLINGS))}, where K is a number."
        return
    yield from _measure_faults(trial, claim, measure, cells)
    if claim.scope == "these_questions":
        yield from _scope_faults(trial, claim, measure, cells, replicates)


def _side_faults(trial: Trial, side: str | float, known: Collection[str]) -> Iterator[str]:
    terms = terms_of_side(side)
    if len(terms) > 2:
        yield f"{side!r} has {len(terms)} terms, and a side is one cell or the difference of two"
        return
    for term in terms:
        missing = next((cell for cell in cells_under(trial, term.cell) if cell.name not in known), None)
        if missing or not cells_under(trial, term.cell):
            yield _no_cell(trial, term.cell, missing or term.cell)


def _no_cell(trial: Trial, named: CellId, cell: CellId) -> str:
    control = SURFACE if cell.is_surface else cell.variant
    of_model = cell.model in trial.models and control in ("choices_only", "rotated")
    if of_model and trial.models[cell.model].answers is not None:
        return (
            f"there is no cell {cell.name}: that control needs a model to ask, and the answers of {cell.model} are "
            "imported"
        )
    if cell.task in trial.tasks and kind_of(trial.tasks[cell.task]).has_options and (cell.is_surface or of_model):
        return f'{named.name} needs "{control}" among the `controls` of [tasks.{cell.task}]'
    written = named.name.removesuffix("/")
    if written.count("/") > 1 and any(sign in written for sign in "-−–+"):
        return f'there is no cell {written!r}. A difference is "A/X{MINUS}B/X": a hyphen, with a space on each side.'
    models, tasks = [*trial.models, *model_groups(trial)], [*trial.tasks, *task_groups(trial)]
    refusal = f"there is no cell {written!r}. A cell is MODEL/TASK"
    model, task = misspelling_of(named.model, models), misspelling_of(named.task, tasks)
    if not named.task and not model:
        if misspelling_of(written, [CHANCE]):
            return f"{refusal}, and the nearest is {CHANCE!r}."
        if not any(sign.isalpha() for sign in written):
            return f"{refusal}; a number takes no quotes."
    if (model, task) == named[:2] and named.variant != "plain":
        return f"{refusal}, which only /choices_only or /rotated may follow, for a choice task with that control."
    if model and task and (model, task) != named[:2]:
        return f"{refusal}, and the nearest is '{model}/{task}'."
    return f"{refusal}. The models are {', '.join(models)}, and the tasks are {', '.join(tasks)}."


def _chance_faults(trial: Trial, claim: ClaimTable, cells: list[CellId]) -> Iterator[str]:
    if MINUS in claim.of:
        yield "a difference has no chance level: give `over` a number, such as 0"
    for task in dict.fromkeys(cell.task for cell in cells):
        if not (kind := kind_of(trial.tasks[task])).has_options:
            yield f"{task} is a {kind.name} task, which has no chance level: give `over` a number"
            return


def _every_faults(trial: Trial, claim: ClaimTable) -> Iterator[str]:
    groups = groups_of_every(trial, claim) if claim.every else [""]
    if not groups:
        yield "`every` needs a suite or a set of prompts. For each of some seeds, make a suite with their `models`."
    if len(groups) > 1:
        yield f"`every` is about the members of one group, and this claim names {' and '.join(groups)}"


def _replicates(trial: Trial, claim: ClaimTable) -> list[str]:
    """Those that the claim takes as drawn. With `every`, each prompt of its group is fixed."""
    cells = [term.cell for term in terms_of(claim.of, claim.over)]
    names = [cell.model for cell in cells if cell.model not in trial.models]
    names += (name for cell in cells for name in names_under(trial, cell.task) if name not in trial.tasks)
    fixed = groups_of_every(trial, claim) if claim.every else []
    return [name for name in dict.fromkeys(names) if name in trial.replicates and name not in fixed]


def _replicate_faults(trial: Trial, claim: ClaimTable, replicates: list[str]) -> Iterator[str]:
    seeds = [name for name in replicates if trial.replicates[name].models]
    prompts = [name for name in replicates if trial.replicates[name].tasks]
    if seeds and prompts:
        yield (
            f"{seeds[0]} are replicates of a model and {prompts[0]} of a prompt, and one claim takes one kind. Make "
            f"one of them a suite, such as [suites.{prompts[0]}], which takes its members as fixed."
        )
    if replicates and claim.measure == "flips":
        yield f"flips are counted between two cells, and {replicates[0]} is a set of replicates: name one member"
    if claim.replicate_sd is not None and not replicates:
        yield "`replicate_sd` has no effect on a claim with no replicates: remove it"


def _measure_faults(trial: Trial, claim: ClaimTable, measure: Measure, cells: list[CellId]) -> Iterator[str]:
    tasks, named = {cell.task: trial.tasks[cell.task] for cell in cells}, terms_of(claim.of, claim.over)
    fewest, most = (pick(tasks, key=lambda name: tasks[name].repeats) for pick in (min, max))
    if claim.repeat_sd is not None and tasks[most].repeats == 1:
        yield "`repeat_sd` has no effect on tasks with no `repeats`: remove it"
    if measure.kind == "surface_controlled":
        yield from _surface_faults(trial, claim, cells)
    elif claim.over == CHANCE and measure.kind != "score":
        yield f"chance is a level of accuracy, and not of {claim.measure}: give `over` a number"
    if measure.kind == "pass" and tasks[fewest].repeats < measure.k:
        yield f"{claim.measure} needs `repeats` of at least {measure.k}, and {fewest} has {tasks[fewest].repeats}"
    if measure.kind in ("majority", "tokens"):
        for name, task in tasks.items():
            if not kind_of(task).asks_responses:
                yield f"`measure` {claim.measure!r} is found from responses, and {name} has none"
    if measure.kind == "majority" and tasks[most].repeats == 1:
        yield "a majority is that of a question's repeats, and these tasks have no `repeats`"
    if measure.kind == "flips":
        if [term.sign for term in named] != [1, -1]:
            yield "flips are counted between two cells: name one in `of` and one in `over`, and their share in `margin`"
        elif isinstance(claim.over, str) and (claim.margin < 0 or (claim.margin == 0 and claim.test == "less")):
            yield 'flips are a share of the questions, so `margin` must be above 0, as in test = "less", margin = 0.05'
        if tasks[most].repeats > 1 or any(cell.variant == "rotated" for cell in cells):
            yield "flips need one answer to each question, so no `repeats` and no rotated cell"


def _surface_faults(trial: Trial, claim: ClaimTable, cells: list[CellId]) -> Iterator[str]:
    named = [term.cell for term in terms_of(claim.of, claim.over)]
    if MINUS in claim.of or any(cell not in cells for cell in named):
        yield "a surface-controlled claim is about one model on one task, against another or a number"
        return
    if SURFACE not in trial.tasks[named[0].task].controls:
        yield f'this `measure` needs "{SURFACE}" among the `controls` of [tasks.{named[0].task}]'
    if any(cell.is_surface for cell in cells):
        yield 'once controlled, the picker is at chance: set over = "chance"'
    if any(cell.variant == "rotated" for cell in cells):
        yield "a rotated cell has no surface-controlled figure"
    if any(trial.tasks[cell.task].repeats > 1 for cell in cells):
        yield "a task with `repeats` has no surface-controlled figure"


def _scope_faults(
    trial: Trial, claim: ClaimTable, measure: Measure, cells: list[CellId], replicates: list[str]
) -> Iterator[str]:
    scope = 'scope = "these_questions"'
    for task in dict.fromkeys(cell.task for cell in cells):
        if (repeats := trial.tasks[task].repeats) < LEAST_FIXED_REPEATS:
            yield f"{scope} needs `repeats` of at least {LEAST_FIXED_REPEATS}, and {task} has {repeats}"
    if measure.kind not in ("score", "tokens"):
        yield f"{scope} needs a value for each repeat, and {claim.measure} has one for each question"
    if any(cell.is_surface for cell in cells):
        yield f"{scope} is about sampled responses, and the surface picker has none"
    if replicates:
        yield f"{scope} takes all but the sampling as fixed, and {replicates[0]} are drawn: make them a suite"

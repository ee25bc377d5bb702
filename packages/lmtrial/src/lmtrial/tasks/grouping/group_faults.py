"""What is wrong with a suite, a subset or a set of replicates, as far as `trial.toml` alone can show."""

from collections import Counter
from collections.abc import Collection, Iterator

from lmtrial.core.terms import model_groups, names_under, task_groups
from lmtrial.core.trial import SURFACE, ReplicatesTable, SuiteTable, Trial
from lmtrial.tasks.hints import misspelling_of

LEAST_REPLICATES = 3


def group_faults(trial: Trial, section: str, name: str) -> Iterator[str]:
    taken = [other for other in ("suites", "subsets", "replicates") if other != section]
    table = getattr(trial, section)[name]
    taken.append("models" if getattr(table, "models", ()) else "tasks")
    for other in taken:
        if name in getattr(trial, other):
            yield f"[{other}.{name}] has the same name: give this one another"
    if name == SURFACE:
        yield f"{SURFACE!r} is the name of the surface picker: give this one another"
    if section == "subsets":
        yield from _unknown_members([table.task], trial.tasks, "task", "`task` is the name of a task")
    elif bool(table.tasks) == bool(table.models):
        yield "list its members in one of `tasks` and `models`"
    elif faults := list(_member_faults(trial, name, table)):
        yield from faults
    elif isinstance(table, SuiteTable):
        yield from _suite_faults(trial, name, table)
    else:
        yield from _replicates_faults(trial, name, table)


def _member_faults(trial: Trial, name: str, table: SuiteTable | ReplicatesTable) -> Iterator[str]:
    for member, count in Counter(table.tasks or table.models).items():
        if count > 1:
            yield f"it lists {member} {count} times: list each member once"
    if table.models:
        for member in table.models:
            if member in model_groups(trial):
                yield f"{member} is a group, and `models` takes single models: list its members here"
        yield from _unknown_members(table.models, [*trial.models, *model_groups(trial)], "model", "")
        return
    for member in table.tasks:
        if name in names_under(trial, member):
            yield "it holds itself" + (f", through {member}" if member != name else "")
    known = [*trial.tasks, *task_groups(trial)]
    for member in table.tasks:
        advice = "Models go in `models`" if member in trial.models else ""
        yield from _unknown_members([member], known, "task, subset or suite", advice)


def _unknown_members(members: Collection[str], known: Collection[str], kind: str, advice: str) -> Iterator[str]:
    for member in members:
        if member not in known:
            nearest = misspelling_of(member, known)
            hint = advice or (f"The nearest is {nearest!r}" if nearest else f"The trial has {', '.join(known)}")
            yield f"there is no {kind} {member!r}. {hint}."


def _suite_faults(trial: Trial, name: str, table: SuiteTable) -> Iterator[str]:
    if table.models and table.average != "tasks":
        yield "`average` has no effect on a suite of models, which all weigh the same: remove it"
    prompts = {each: len(trial.replicates[each].tasks) for each in _replicates_under(trial, name)}
    if len(set(prompts.values())) > 1:
        sizes = ", ".join(f"{each} has {count}" for each, count in prompts.items())
        yield f"the sets of prompts in one suite are matched in their order, so they must be of one size, and {sizes}"


def _replicates_faults(trial: Trial, name: str, table: ReplicatesTable) -> Iterator[str]:
    if (count := len(table.tasks or table.models)) < LEAST_REPLICATES:
        yield (
            f"it has {count} member{'s' * (count != 1)}, and an interval over replicates needs {LEAST_REPLICATES}. Add "
            f"more, or make it [suites.{name}], which takes its members as fixed and says nothing of others."
        )
    for inner in _replicates_under(trial, name):
        yield f"it holds the replicates {inner}, and a replicate is one prompt: make [suites.{inner}] of those"


def _replicates_under(trial: Trial, name: str) -> list[str]:
    return [each for each in names_under(trial, name)[1:] if each in trial.replicates and each not in trial.tasks]

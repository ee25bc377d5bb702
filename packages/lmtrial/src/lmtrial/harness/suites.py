"""The suites of a draft: one for each of lm-eval's groups, with its weights, and one over all that was asked for."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from lmtrial.harness.catalogue import Average, Definition, Group, groups_in, tasks_in
from lmtrial.harness.converting import Converted

WHOLE = "all"


@dataclass(frozen=True)
class Suite:
    """`members` and `tasks` hold lm-eval's names. A member may be a suite, and `tasks` are all that are below it."""

    name: str
    members: list[str]
    tasks: list[str]
    average: Literal["tasks", "questions"]
    remark: str


def trial_name(name: str) -> str:
    """A few of lm-eval's names hold signs that a trial's cannot: `group::task`, or brackets."""
    return re.sub(r"[^\w.+-]+", "-", name).strip(".+-")


def suites_of(asked: Sequence[Definition | Group], tasks: Mapping[str, Converted]) -> tuple[list[Suite], list[str]]:
    """The suites, of which the last is the widest, and warnings."""
    suites, warnings = {}, []
    for top in asked:
        unlike: dict[str, str] = {}  # by group, the warning that its suite is not lm-eval's figure
        for group in reversed([each for each in groups_in(top) if each is top or not each.is_tag]):
            members = [tasks[each.name] for each in tasks_in(group)]
            if len({_scale(each) for each in members}) > 1:
                warnings.append(f"{group.name} has no suite: its tasks have scores on different scales.")
                continue
            suites[group.name] = _suite(group, members)
            if group.averages and not _same_average(group, members):
                for inner in groups_in(group):  # one warning stands for all that are below it
                    unlike.pop(inner.name, None)
                unlike[group.name] = _other_figure(group, members)
        warnings += unlike.values()
    below = {name: [name] for name in tasks} | {name: suite.tasks for name, suite in suites.items()}
    whole = _whole([each.name for each in asked if each.name in below], below, tasks)
    return [*suites.values(), *([whole] if whole else [])], warnings


def _suite(group: Group, members: Sequence[Converted]) -> Suite:
    """lm-eval averages over all the tasks below a group, and not over its subgroups."""
    names = [each.definition.name for each in members]
    if not group.averages:
        return Suite(group.name, names, names, "tasks", "lm-eval gives no figure for these together")
    same = _same_average(group, members)
    remark = "as lm-eval weighs them" + ("" if same else ", but its figure for the group is of another score")
    return Suite(group.name, names, names, "questions" if (same or group.averages[0]).by_size else "tasks", remark)


def _same_average(group: Group, members: Sequence[Converted]) -> Average | None:
    """The figure of lm-eval's that is the average of these tasks' scores. It never mixes metrics or filters."""
    first, *others = {(each.metric, each.measured.filter) for each in members}
    return None if others else next((average for average in group.averages if average.takes(*first)), None)


def _other_figure(group: Group, members: Sequence[Converted]) -> str:
    ours = dict.fromkeys(_in_words(each.metric, [each.measured.filter]) for each in members)
    theirs = dict.fromkeys(_in_words(each.metric, each.filters) for each in group.averages)
    flags = next(_flags_for(group, members), None)
    return (
        f"the suite {group.name} is not lm-eval's figure for that group: its tasks are scored by {' and '.join(ours)}, "
        f"and lm-eval averages {' and, apart, '.join(theirs)}. "
        + (f"For that figure, pass {flags}." if flags else "No such score is one that all its tasks have.")
    )


def _in_words(metric: str, filters: Sequence[str]) -> str:
    return metric if set(filters) <= {"none"} else f"{metric} under the filter {' or '.join(filters)}"


def _flags_for(group: Group, members: Sequence[Converted]) -> Iterator[str]:
    """Each way to ask for a score that all these tasks have, and that lm-eval averages."""
    measured = [each.measured for each in members]
    for metric, filter in itertools.product(measured[0].metrics, measured[0].filters):
        is_shared = all(metric in each.metrics and filter in each.filters for each in measured)
        if is_shared and any(average.takes(metric, filter) for average in group.averages):
            flags = [f"--metric {metric}"] if any(each.others for each in measured) else []
            flags += [f"--filter {filter}"] if any(each.other_filters for each in measured) else []
            yield " ".join(flags)


def _whole(names: Sequence[str], below: Mapping[str, list[str]], tasks: Mapping[str, Converted]) -> Suite | None:
    """It takes the scores from 0 to 1 that are better when higher, and no task twice."""
    members: list[str] = []
    taken: list[str] = []
    for name in sorted(names, key=lambda name: -len(below[name])):
        if _scale(tasks[below[name][0]]) == (0, 1, True) and set(taken).isdisjoint(below[name]):
            members.append(name)
            taken += below[name]
    if len(members) < 2:
        return None
    left_out = [name for name in names if name not in members]
    remark = "each weighs the same" + (
        f"; on another scale, or already in it: {', '.join(left_out)}" if left_out else ""
    )
    name = WHOLE if WHOLE not in below else f"{WHOLE}_tasks"
    return Suite(name, [each for each in names if each in members], taken, "tasks", remark)


def _scale(task: Converted) -> tuple[object, ...]:
    bounds = ("bits", "bytes") if "text" in task.keys else task.keys.get("range", (0, 1))
    return (*bounds, task.measured.higher_is_better)

"""The suites of a draft: one for each of lm-eval's groups, with its weights, and one over all that was asked for."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from lmtrial.harness.catalogue import Definition, Group, groups_in, tasks_in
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
        for group in reversed([each for each in groups_in(top) if each is top or not each.is_tag]):
            members = [tasks[each.name] for each in tasks_in(group)]
            if len({_scale(each) for each in members}) > 1:
                warnings.append(f"{group.name} has no suite: its tasks have scores on different scales.")
                continue
            suites[group.name] = _suite(group, members)
            warnings += _other_metric(group, members) if group is top else ()
    below = {name: [name] for name in tasks} | {name: suite.tasks for name, suite in suites.items()}
    whole = _whole([each.name for each in asked if each.name in below], below, tasks)
    return [*suites.values(), *([whole] if whole else [])], warnings


def _suite(group: Group, members: Sequence[Converted]) -> Suite:
    """lm-eval averages over all the tasks below a group, and not over its subgroups."""
    names = [each.definition.name for each in members]
    if not group.averages:
        return Suite(group.name, names, names, "tasks", "lm-eval gives no figure for these together")
    by_size = group.averages.get(members[0].measured.metric, next(iter(group.averages.values())))
    return Suite(group.name, names, names, "questions" if by_size else "tasks", "as lm-eval weighs them")


def _other_metric(group: Group, members: Sequence[Converted]) -> Iterator[str]:
    used = sorted({each.measured.metric for each in members})
    if group.averages and (len(used) > 1 or used[0] not in group.averages):
        shared = [
            metric
            for metric in group.averages
            if all(metric in (each.measured.metric, *each.measured.others) for each in members)
        ]
        yield (
            f"the suite {group.name} is not lm-eval's figure for that group: its tasks are scored by "
            f"{' and '.join(used)}, and lm-eval averages {' and, apart, '.join(group.averages)}."
            + (f" For that figure, pass --metric {shared[0]}." if shared else "")
        )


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

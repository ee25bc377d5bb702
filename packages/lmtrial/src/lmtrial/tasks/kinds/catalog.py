"""Every kind of task that there is. A new kind is one file, and one line here."""

from collections.abc import Iterator, Mapping
from typing import Any

from lmtrial.core.trial import TaskTable
from lmtrial.scorers.keys import answer_key_faults
from lmtrial.tasks.kinds.choice import Choice
from lmtrial.tasks.kinds.generation import Generation
from lmtrial.tasks.kinds.given import Given
from lmtrial.tasks.kinds.kind import TaskKind
from lmtrial.tasks.kinds.lettered import Lettered
from lmtrial.tasks.kinds.likeliest import Likeliest
from lmtrial.tasks.kinds.scored_choices import ScoredChoices
from lmtrial.tasks.kinds.text import Text
from lmtrial.tasks.kinds.wording_keys import wording_faults
from lmtrial.tasks.requests.keys import request_key_faults

# A task is of the first kind that takes it, so the special kinds stand before the general ones.
KINDS: tuple[TaskKind, ...] = (
    Text(),
    ScoredChoices(),
    Choice(),
    Lettered(),
    Likeliest(),
    Given(),
    Generation(),
)


def kind_of(task: TaskTable) -> TaskKind:
    return next(kind for kind in KINDS if kind.takes(task))


def kind_faults(task: TaskTable, given: Mapping[str, Any]) -> Iterator[str]:
    """Keys that are another kind's, and then what the task's own kind finds wrong."""
    kind = kind_of(task)
    for key in given:
        if key not in kind.keys and (owners := [other for other in KINDS if key in other.keys]):
            yield kind.foreign_key_fault(key, next((each for each in owners if each.name == "choice"), owners[-1]))
    yield from wording_faults(task, given)
    yield from answer_key_faults(task, given)
    yield from request_key_faults(task, given)
    yield from kind.faults(task, given)

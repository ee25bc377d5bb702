"""Keys of a task that serve one rule, and would have no effect under another."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from lmtrial.core.trial import GIVEN, TaskTable
from lmtrial.scorers.catalog import todays_rule
from lmtrial.scorers.judged import judge_key_faults

_GOES_WITH = {"match": "regex", "compare": "regex", "with": "python", "timeout": "python"}


def answer_key_faults(task: TaskTable, given: Mapping[str, Any]) -> Iterator[str]:
    answer = given["answer"] if isinstance(given.get("answer"), dict) else {}
    for key, rule in _GOES_WITH.items():
        if key in answer and rule not in answer:
            yield f"`{key}` goes with `{rule}`"
    yield from judge_key_faults(task, answer)
    if task.text and task.answer is not None:
        yield "a text task has no `answer`: remove it, or write `prompt` in the place of `text`"
    if task.range and task.answer is not None and not todays_rule(task).takes_range:
        yield '`range` goes with a scorer of your own, such as answer = { python = "score.py:mark" }'
    if task.range and task.answer == GIVEN:  # no rule has to give such a task its worst score, so it needs no bounds
        if not task.range[0] < task.range[1]:
            yield "`range` takes the lowest score and then the highest, such as [0, 10] or [0, inf]"
    elif task.range and not -math.inf < task.range[0] < task.range[1] < math.inf:
        yield "`range` takes the lowest score and then the highest, both finite, such as [0, 1]"
    if task.lower_is_better and not task.range:
        yield "`lower_is_better` has no effect without `range`"

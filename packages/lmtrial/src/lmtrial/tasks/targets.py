"""A question's right answers: its one `target`, or the list that `targets` gives."""

import ast
import contextlib
import json
import re
from typing import Any

from benchfile import as_text
from custody import BadInput
from lmtrial.core.trial import TaskTable
from lmtrial.tasks.entries import Entry
from lmtrial.tasks.templates import evaluate, render, values_of

_PRINTED = re.compile(r"\{\{[-+]?(.+?)[-+]?\}\}", re.DOTALL)


def targets_of(task: TaskTable, entry: Entry) -> list[str]:
    """Empty for a task that has neither key."""
    if task.targets:
        return _several(task, task.targets, entry)
    if not task.target:
        return []
    target = render("target", task.target, values_of(entry, ()), entry=entry)
    if not (task.answer_table.json or task.answer_table.python) and any(sign in target for sign in "[({"):
        _require_no_list(task.target, entry, target)
    return [target]


def as_list(value: Any) -> list[Any] | None:
    """A list, also from the text that a CSV file holds for one: JSON, or just what Python prints."""
    if isinstance(value, list | tuple):
        return list(value)
    if not isinstance(value, str) or not value.lstrip().startswith("["):
        return None
    with contextlib.suppress(ValueError, RecursionError):
        return list(json.loads(value))
    with contextlib.suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        # NumPy prints ['a' 'b'], which Python would read as one text.
        if isinstance(found := ast.literal_eval(value.strip()), list) and repr(found) == value.strip():
            return found
    return None


def _several(task: TaskTable, expression: str, entry: Entry) -> list[str]:
    value = evaluate("targets", expression, values_of(entry, ()), entry=entry)
    listed = as_list(value)
    if listed is None:
        advice = "Name the field that holds the list, split a text as in answer.split('|'), or use `target`."
        raise BadInput(f"`targets`, question {entry.id}: expected a list, and found {value!r:.80}. {advice}")
    if task.answer_table.json or task.answer_table.python:
        listed = [json.dumps(each, default=str) if isinstance(each, list | dict) else each for each in listed]
    if nested := [each for each in listed if isinstance(each, list | tuple | dict)]:
        raise BadInput(f"`targets`, question {entry.id}: expected a list of texts, and one entry is {nested[0]!r:.80}")
    targets = [text for text in dict.fromkeys(map(as_text, listed)) if text.strip()]
    if not targets:
        raise BadInput(f"`targets`, question {entry.id}: the list holds no answer, so no response could be right")
    return targets


def _require_no_list(template: str, entry: Entry, target: str) -> None:
    for expression in map(str.strip, _PRINTED.findall(template)):
        try:
            value = evaluate("target", expression, values_of(entry, ()), entry=entry)
        except BadInput:  # it uses a name that the template sets
            continue
        if isinstance(value, dict):
            value, expression = next(
                ((each, f"{expression}[{key!r}]") for key, each in value.items() if isinstance(each, list)), (None, "")
            )
        if isinstance(value, list | tuple):
            raise BadInput(
                f"`target`, question {entry.id}: {target:.80} holds a list, which a response would have to spell out. "
                f"If any entry is right, write targets = {json.dumps(expression)} in the place of `target`. If the "
                "list's own text is meant, add `| string` inside the braces."
            )

"""The keys that give a question its words. A task has exactly one of them."""

from collections.abc import Iterator, Mapping
from typing import Any

from lmtrial.core.trial import GIVEN, TaskTable

_WORDING_KEYS = ("prompt", "context", "messages", "text")
_EXPRESSIONS = ("messages", "targets", "bytes", "words")


def wording_faults(task: TaskTable, given: Mapping[str, Any]) -> Iterator[str]:
    keys = [key for key in _WORDING_KEYS if key in given]
    if not keys and task.answer != GIVEN:
        yield "it lacks `prompt`, or one of `context`, `messages` and `text` in its place"
    if len(keys) > 1:
        yield f"`{keys[1]}` takes the place of `{keys[0]}`: remove one of them"
    if task.messages and task.shots:
        yield "`shots` cannot go with `messages`: put any solved examples among the turns"
    for key in _EXPRESSIONS:
        if (value := given.get(key, "").strip()).startswith("{{") and value.endswith("}}"):
            yield f"`{key}` is an expression, and takes no braces: write {key} = {value[2:-2].strip()!r}"

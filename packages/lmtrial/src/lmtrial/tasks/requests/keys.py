"""The keys that cannot go with a table of lm-eval's requests, since the table has decided them."""

from collections.abc import Iterator, Mapping
from typing import Any

from lmtrial.core.trial import TaskTable

_SHOT_KEYS = ("shots", "shots_file", "shot_answer", "shots_keys_file")
_DECIDED_KEYS = (
    *("hub", "encoding", "header", "id", "system", "preamble", "messages", "choice"),
    *("options", "fixed_options", "key", "key_kind", "keys_file", "join_continuations", "max_dropped"),
)


def request_key_faults(task: TaskTable, given: Mapping[str, Any]) -> Iterator[str]:
    if task.lm_eval is None:
        if task.answer == "lm_eval":
            yield 'answer = "lm_eval" is for a task that `lmtrial init --task` drafted'
        if "boundary" in task.allow:
            yield 'allow = ["boundary"] is for a task that `lmtrial init --task` drafted'
        return
    for key in given:
        if key in _SHOT_KEYS:
            yield f"`{key}` has no effect: lm-eval's shots are in the table. Draft it again with `init --shots N`."
        elif key in _DECIDED_KEYS:
            yield f"`{key}` has no effect on a table of lm-eval's requests: remove it"
    if "rotated" in task.controls:
        yield "the control rotated cannot move the options in a prompt that lm-eval wrote: remove it"
    if task.answer == "lm_eval" and task.lm_eval.metric is None:
        yield 'answer = "lm_eval" needs `metric` in the task\'s `lm_eval` table'

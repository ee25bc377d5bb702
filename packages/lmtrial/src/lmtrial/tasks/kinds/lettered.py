"""A choice task that is asked by generation: the model writes the letter of an option."""

from lmtrial.core.trial import TaskTable
from lmtrial.tasks.kinds.choice import OPTION_KEYS
from lmtrial.tasks.kinds.generation import Generation
from lmtrial.tasks.kinds.kind import TaskKind

_NOT_ITS_OWN = ("target", "targets", "range", "lower_is_better", "constrained")


class Lettered(Generation):
    name = "letter"
    has_options = True
    keys = (*OPTION_KEYS, *(key for key in Generation.keys if key not in _NOT_ITS_OWN))

    def takes(self, task: TaskTable) -> bool:
        """With a `target`, and nothing that needs options, the task is a plain generation task."""
        needs_options = bool(task.options or task.key is not None or task.controls)
        return task.answer == "letter" and (needs_options or not (task.target or task.targets))

    def foreign_key_fault(self, key: str, owner: TaskKind) -> str:
        if key in ("target", "targets"):
            return f'under answer = "letter", the right letter follows from the options and their key: remove `{key}`'
        return f'`{key}` has no effect under answer = "letter": remove it'

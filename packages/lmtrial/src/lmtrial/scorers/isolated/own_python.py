"""`answer = { python = "score.py:mark" }`: the user's own function gives each response its score."""

import contextlib
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from custody import BadInput, RunFailed, read_pinned
from lmtrial.core.rows import Case
from lmtrial.core.scores import RIGHT_OR_WRONG, Mark, Scale
from lmtrial.core.trial import TaskTable
from lmtrial.scorers.isolated.child import Child, ChildFailed, ChildTimedOut
from lmtrial.scorers.isolated.outline import require_function
from lmtrial.scorers.scorer import ResponseScorer

_PLACE = re.compile(r"(?P<file>.+\.py):(?P<function>\w+)")


class OwnPython(ResponseScorer):
    id = "python@1"
    stored = True
    needs_target = False
    takes_range = True

    @classmethod
    def takes(cls, task: TaskTable) -> bool:
        return task.answer_table.python is not None

    @classmethod
    def spelling(cls) -> str:
        return '{ python = "score.py:mark" }'

    @classmethod
    def own_files(cls, task: TaskTable) -> list[str]:
        names = list(dict.fromkeys([_place(task)["file"], *task.answer_table.with_files]))
        for name in names:
            if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts or name.startswith("~"):
                raise BadInput(f"{name} lies outside the trial's folder. Copy it in, so that it is shared too.")
        return names

    @classmethod
    def settings(cls, task: TaskTable, files: Mapping[str, bytes]) -> dict[str, Any]:
        place = _place(task)
        require_function(files[place["file"]], place["file"], place["function"])
        return {}

    @property
    def identity(self) -> dict[str, object]:
        """Each file counts under its name. The time limit decides no score, since a scorer that reaches it stops."""
        return {**super().identity, "answer": self.task.answer_table.python, "files": self.pin.files}

    @property
    def scale(self) -> Scale:
        if self.task.range is None:
            return RIGHT_OR_WRONG
        low, high = self.task.range
        return Scale(low=low, high=high, lower_is_better=self.task.lower_is_better)

    @property
    def method(self) -> str:
        digest = self.pin.files.get(_place(self.task)["file"], "")
        return self.method_of(f"our function {self.task.answer_table.python} (SHA-256 {digest[:12]})")

    @contextlib.contextmanager
    def running(self, folder: Path) -> Iterator[None]:
        place = _place(self.task)
        files = {name: read_pinned(folder / name, digest) for name, digest in self.pin.files.items()}
        with Child(place["file"], place["function"], files) as self._child:
            yield

    def mark_response(self, response: str, case: Case) -> Mark:
        where = f"question {case.question.id}: the scorer {self.task.answer_table.python}"
        try:
            value = self._child.call([response, case.row], self.task.answer_table.timeout)
        except ChildTimedOut as error:
            raise RunFailed(f"{where} {error}. If it needs longer, set `timeout` beside `python`.") from error
        except ChildFailed as error:
            lacks_a_file = re.search("ModuleNotFoundError|FileNotFoundError", str(error))
            advice = " It sees installed packages, and of your own files only those in `with`." if lacks_a_file else ""
            raise RunFailed(f"{where} {error}.{advice}") from error
        if fault := self._value_fault(value):
            raise RunFailed(f"{where} returned {value!r:.80}, {fault}.")
        return Mark.of(bool(value), None) if self.scale.binary else Mark(float(value), "scored")

    def _value_fault(self, value: object) -> str | None:
        if not isinstance(value, int | float) or (isinstance(value, float) and not math.isfinite(value)):
            return "and must return True, False or a finite number"
        if self.task.range is None:
            return None if value in (0, 1) else "which is neither True nor False. For numbers, give the task a `range`"
        low, high = self.task.range
        return None if low <= value <= high else f"which lies outside the task's `range`, {low:g} to {high:g}"


def _place(task: TaskTable) -> re.Match[str]:
    if not (found := _PLACE.fullmatch(task.answer_table.python or "")):
        raise BadInput('`python` takes a file and a function in it, such as "score.py:mark"')
    return found

"""From the files of a cell's answers to their rows. A table that holds many tasks is read once for all of them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchfile import MAX_BYTES
from custody import BadInput, read_pinned
from lmtrial.core.trial import TaskTable
from lmtrial.sources.imported.given import read_given_log
from lmtrial.sources.imported.inspect_logs import inspect_row, read_inspect_log
from lmtrial.sources.imported.logged import Log, Logged
from lmtrial.sources.imported.tables import read_table_log


@dataclass(frozen=True)
class TaskRows:
    """`others` counts the rows of other tasks. `about` is what the files say of their origin."""

    rows: Sequence[Logged]
    others: int
    about: dict[str, str]


@dataclass(frozen=True)
class _File:
    log: Log
    by_task: Mapping[str | None, list[Logged]]


class AnswersReader:
    """It keeps only the files that name their tasks, since any other serves one cell."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._kept: dict[tuple[object, ...], _File] = {}

    def rows_of(self, task: str, files: Mapping[str, str], given: TaskTable | None = None) -> TaskRows:
        """From the bytes that have these hashes. `given` is the task's table, if only its scores are wanted."""
        read = [self._file(name, digest, given) for name, digest in files.items()]
        logs = [file.log for file in read]
        said = {key: sorted({log.about[key] for log in logs if key in log.about}) for key in ("format", "model")}
        if len(said["model"]) > 1:
            raise BadInput(f"these logs are of the models {', '.join(said['model'])}: name only those of one")
        if any(task in file.by_task for file in read):
            rows = [row for file in read for name in (task, None) for row in file.by_task.get(name, ())]
        else:
            rows = [row for log in logs for row in log.rows]
            _require_questions_shown(task, rows)
        about = {key: ", ".join(values) for key, values in said.items() if values}
        return TaskRows(rows, sum(len(log.rows) for log in logs) - len(rows), about)

    def _file(self, name: str, digest: str, given: TaskTable | None) -> _File:
        key = (name, digest, given and (given.score,))
        if key in self._kept:
            return self._kept[key]
        data = read_pinned(self.folder / name, digest, limit=MAX_BYTES)
        if given:
            log = read_given_log(data, name, given.score)
        else:
            log = read_inspect_log(data, name, inspect_row) or read_table_log(data, name)
        by_task = defaultdict(list)
        for row in log.rows:
            by_task[row.task].append(row)
        file = _File(log, dict(by_task))
        if any(by_task):
            self._kept[key] = file
        return file


def _require_questions_shown(task: str, rows: Sequence[Logged]) -> None:
    """A table may call the task by another name only if its rows show their questions, since tasks share ids."""
    for row in rows:
        if row.task and not row.fields and row.prompt is None:
            raise BadInput(
                f"{row.place} is of the task {row.task!r}, and no row is of {task!r}. If these are its answers, put "
                "that name in the column `task`, or remove the column."
            )

"""Where lm-eval defines a name. It takes many seconds to index all its files, so a name is first searched for."""

import functools
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from lmtrial.harness.library import tasks_folder

Entry = Any  # of lm-eval's index: a kind, a YAML file, its content, and the tasks of a tag

_DECLARATION = re.compile(rb"""^["']?(?:task|group)["']?: *["']?([^\s"']+)""", re.MULTILINE)


def find_entry(name: str) -> Entry | None:
    """Only the whole index knows a tag's tasks, and which of two definitions with one name lm-eval takes."""
    if whole_index.cache_info().currsize:
        return whole_index().get(name)
    files = _declaring_files().get(name, [])
    near = _installed_folder_index(files[0].parent).get(name) if len(files) == 1 else None
    return near or whole_index().get(name)


@functools.cache
def whole_index() -> dict[str, Entry]:
    return folder_index(tasks_folder())


def folder_index(folder: Path) -> dict[str, Entry]:
    from lm_eval.tasks import TaskManager

    return dict(TaskManager(include_path=folder, include_defaults=False).task_index)


_installed_folder_index = functools.cache(folder_index)  # lm-eval's own files do not change while this process runs


@functools.cache
def _declaring_files() -> dict[str, list[Path]]:
    """For each name, the files with a line that declares it as a task or a group. No YAML is parsed."""
    found = defaultdict(list)
    for path in tasks_folder().rglob("*.yaml"):
        for name in _DECLARATION.findall(path.read_bytes()):
            found[name.decode()].append(path)
    return found

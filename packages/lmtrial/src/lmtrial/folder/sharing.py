"""What would give a private task away, if its trial's folder were shared."""

import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from lmtrial.folder.archive import OWN_FOLDERS, PRIVATE
from lmtrial.tasks.preparation import PreparedTask
from lmtrial.tasks.survey.exposure import texts_in

_INSPECT_LOG = ".eval"  # an archive, which always holds the prompts


def sharing_warnings(
    folder: Path, tasks: Mapping[str, PreparedTask], answers: Mapping[str, Collection[str]]
) -> Iterator[str]:
    """`answers` are each task's files of imported answers. A task's own data is known to hold its text."""
    private = {name: task for name, task in tasks.items() if task.table.private}
    data = {_plain(file) for task in private.values() for file in (*task.pin.files, *task.pin.shots_files)}
    others = [file for file in _shared_files(folder) if file not in data] if private else []
    for name, task in private.items():
        questions = task.question_texts
        logs = {_plain(file) for file in answers.get(name, ()) if file.endswith(_INSPECT_LOG)}
        if found := [file for file in others if file in logs or any(map(questions.are_in, texts_in(folder / file)))]:
            yield (
                f"[tasks.{name}]: it is private, but the text of its questions is also in {', '.join(found)}. Keep "
                f"such files in {PRIVATE}/, which git ignores, or leave them out of what you share, as you do "
                f"{task.table.file}."
            )


def _shared_files(folder: Path) -> Iterator[str]:
    """Those that the user put there. What the trial seals holds no private text."""
    for parent, folders, files in os.walk(folder):
        skipped = (*OWN_FOLDERS, PRIVATE) if Path(parent) == folder else ()
        folders[:] = sorted(name for name in folders if name not in skipped and not name.startswith("."))
        paths = (Path(parent, name) for name in sorted(files))
        yield from (path.relative_to(folder).as_posix() for path in paths if path.is_file())


def _plain(name: str) -> str:
    return Path(os.path.normpath(name)).as_posix()

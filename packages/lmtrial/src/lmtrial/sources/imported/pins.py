"""Which files hold a cell's answers. A plan pins those that are there; a run's record pins those that came later."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path

from benchfile import SUFFIXES
from custody import BadInput, sha256_file
from custody.kit import is_litter, sha256_json
from lmtrial.core.records import AnswersPin, TrialPlan
from lmtrial.core.trial import ModelTable
from lmtrial.folder.archive import PRIVATE
from lmtrial.folder.history import History


def files_now(folder: Path, pattern: str) -> dict[str, str]:
    """Each with its hash. A folder stands for the logs and tables directly in it."""
    if (folder / pattern).is_dir():
        pattern = f"{glob.escape(pattern.rstrip('/'))}/*"
    elif os.path.lexists(folder / pattern):
        return {pattern: sha256_file(folder / pattern)}
    names = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207 (the pattern may be absolute)
    return {Path(name).as_posix(): sha256_file(folder / name) for name in sorted(names) if _is_log(folder / name)}


def answers_pin(folder: Path, history: History, pattern: str, now: dict[str, str]) -> AnswersPin:
    """The pin that stands, for as long as the files are those that it, or the first run to read them, found."""
    pins = (cell.answers for plan in _plans(history) for cell in plan.cells.values())
    earlier = next((pin for pin in pins if pin and pin.pattern == pattern), None)
    if earlier is None:
        return AnswersPin(pattern, now)
    known = pinned_files(history, earlier)
    if not now and (lost := [name for name in known if must_travel(folder, name)]):
        raise BadInput(f"{folder / lost[0]} is missing: restore it, or put the answers that replace it there")
    return earlier if not now or not known or now == known else AnswersPin(pattern, now)


def pinned_files(history: History, pin: AnswersPin) -> dict[str, str]:
    """Empty until they arrive."""
    arrivals = (run.record.arrived[pin.pattern] for run in history.runs if pin.pattern in run.record.arrived)
    return pin.files or next(arrivals, {})


def must_travel(folder: Path, name: str) -> bool:
    """Whether a file lies in what is shared of the folder."""
    path, root = Path(os.path.normpath(folder.resolve() / name)), folder.resolve()
    return path.is_relative_to(root) and not path.is_relative_to(root / PRIVATE)


def weights_digest(history: History, name: str, table: ModelTable) -> str:
    """A model stays the one it was while it keeps its name or the place of some answers, whatever those now hold."""
    patterns = set((table.answers or {}).values())
    for plan in _plans(history):
        imported = [cell for cell in plan.cells.values() if cell.answers]
        same = [cell for cell in imported if cell.model == name]
        same += (cell for cell in imported if cell.answers and cell.answers.pattern in patterns)
        if same:
            return plan.models[same[0].model].weights
    return sha256_json(["imported", sorted(patterns)])


def _plans(history: History) -> Iterator[TrialPlan]:
    """The latest first."""
    yield from (fixed.plan for fixed in reversed(history.fixed))
    yield from (run.plan for run in reversed(history.runs))


def _is_log(path: Path) -> bool:
    name = path.name.lower()
    summary = path.match("results_????-??-??T*.json")  # lm-eval writes one beside its samples
    known = name.endswith((*SUFFIXES, ".eval")) and not name.endswith(".txt")
    return path.is_file() and known and not summary and not is_litter(path.name)

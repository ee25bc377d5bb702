"""The folder of a run, a test or a self-test: whose it is, under which plan, and which of its files are sealed."""

import contextlib
import dataclasses
from collections.abc import Collection, Iterator
from pathlib import Path

from custody import BadInput, CustodyError, RunFailed, seal_bytes
from custody.kit import SUMS_NAME, compare_sums, is_litter, seal_sums, sha256_bytes
from custody.kit.folders import SUPERSEDED, claimed, holds, holds_other_files, read_json, set_aside
from nullrunner.formats.plan_v1 import PLAN


@contextlib.contextmanager
def own_folder(folder: Path) -> Iterator[None]:
    """Claim a folder that is new, empty or our own."""
    with claimed(folder):
        if _entries(folder) and not _is_ours(folder):
            raise holds_other_files(folder)
        yield


def is_finished(folder: Path) -> bool:
    return (folder / SUMS_NAME).exists()


@contextlib.contextmanager
def under_plan(folder: Path, plan: bytes) -> Iterator[None]:
    """Seal the plan. All that was done under another one is set aside, its plan last, in case of a kill."""
    if not holds(folder / PLAN, sha256_bytes(plan)):
        set_aside(folder, sorted(_entries(folder), key=lambda path: path.name == PLAN))
        seal_bytes(folder / PLAN, plan)
    try:
        yield
    except (CustodyError, OSError) as error:
        if (folder / PLAN).exists():
            raise
        if folder.is_dir():  # a later write made it again, and with no plan it would pass for a stranger's
            set_aside(folder, _entries(folder))
        raise RunFailed(
            f"{folder}, or its {PLAN}, was removed or moved during the run. The same command starts again."
        ) from error


def seal(folder: Path, names: Collection[str]) -> None:
    """Seal the sums of the run's own files. Any other that has appeared among them is set aside."""
    own = {PLAN, *names}
    own |= {str(parent) for name in own for parent in Path(name).parents}
    for entry in _entries(folder):
        for path in [entry, *entry.rglob("*")] if entry.name in own else [entry]:
            name = path.relative_to(folder).as_posix()
            if name not in own and not is_litter(name):
                set_aside(folder, [path])
    seal_sums(folder, [PLAN, *names])


def require_sums(folder: Path) -> None:
    """What was set aside is no part of the result, and need not be listed."""
    found = compare_sums(folder)
    extra = tuple(name for name in found.extra if not name.startswith(f"{SUPERSEDED}/"))
    dataclasses.replace(found, extra=extra).require(folder / SUMS_NAME)


def _entries(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if path.name != SUPERSEDED and not is_litter(path.name)]


def _is_ours(folder: Path) -> bool:
    try:
        plan = read_json(folder / PLAN)
    except BadInput:
        return False
    return isinstance(plan, dict) and str(plan.get("schema")).startswith("nullrunner_")

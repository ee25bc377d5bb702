"""The folder of a run, a test or a self-test: whose it is, and under which plan."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from custody import BadInput, seal_bytes
from custody.kit import SUMS_NAME, sha256_bytes
from custody.kit.folders import SUPERSEDED, claimed, holds, holds_other_files, read_json, set_aside
from nullrunner.formats.plan_v1 import PLAN


@contextlib.contextmanager
def own_folder(folder: Path) -> Iterator[None]:
    """Claim a folder that is new, empty or our own."""
    with claimed(folder):
        if {path.name for path in folder.iterdir()} - {SUPERSEDED} and not _is_ours(folder):
            raise holds_other_files(folder)
        yield


def is_finished(folder: Path) -> bool:
    return (folder / SUMS_NAME).exists()


def begin(folder: Path, plan: bytes) -> None:
    """Seal the plan. All that was done under another one is set aside, its plan last, in case of a kill."""
    if not holds(folder / PLAN, sha256_bytes(plan)):
        earlier = [path for path in folder.iterdir() if path.name != SUPERSEDED]
        set_aside(folder, sorted(earlier, key=lambda path: path.name == PLAN))
        seal_bytes(folder / PLAN, plan)


def _is_ours(folder: Path) -> bool:
    try:
        plan = read_json(folder / PLAN)
    except BadInput:
        return False
    return isinstance(plan, dict) and str(plan.get("schema")).startswith("nullrunner_")

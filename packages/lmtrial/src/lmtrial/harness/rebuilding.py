"""`verify --replay`: have lm-eval build a task's table again, and compare."""

import functools
import itertools
from collections.abc import Sequence
from pathlib import Path

from custody import BadInput, CheckFailed, RunFailed
from custody.kit.terminal import progress as progress_bar
from lmtrial.core.trial import LmEvalTable
from lmtrial.harness.converting import build_table
from lmtrial.harness.library import OWN_DEFINITIONS, running_lm_eval
from lmtrial.harness.pinned import pinned_definition
from lmtrial.harness.table import Request, table_bytes


def rebuilt_table_note(
    folder: Path, file: str, origin: LmEvalTable, stored: Sequence[Request], *, run_own_code: bool, progress: bool
) -> str:
    """A table that differs fails the check. One that cannot be built here, with no lm-eval or no data, gets a note."""
    try:
        again = _built_again(folder, origin, run_own_code=run_own_code, progress=progress)
    except (BadInput, RunFailed) as error:
        return f"{file} was not built again: {error}"
    lines = (table_bytes(requests).splitlines() for requests in (stored, again))
    for number, (old, new) in enumerate(itertools.zip_longest(*lines), 1):
        if old != new:
            moved = "" if origin.commit else " Its data set has no commit, so that may have changed since."
            raise CheckFailed(
                f"{folder / file} is not the table that lm-eval builds for {origin.task}: they differ first in row "
                f"{number:,}.{moved}"
            )
    return f"lm-eval built {file} again, and it is the same."


def _built_again(folder: Path, origin: LmEvalTable, *, run_own_code: bool, progress: bool) -> list[Request]:
    with running_lm_eval():
        catalogue, definition = pinned_definition(folder, origin)
        if not run_own_code and any(name.startswith(OWN_DEFINITIONS) for name in catalogue.files_of(definition)):
            raise BadInput(f"its definition is the author's, in {OWN_DEFINITIONS}/, which only --rescore runs")
        shown = functools.partial(progress_bar, shown=progress)
        table = build_table(catalogue, definition, shots=origin.shots, commit=origin.commit, progress=shown)
    return table.requests

"""A trial's task found again in lm-eval, to score its answers or to build its table a second time."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from custody import BadInput, CustodyError
from lmtrial.core.trial import LmEvalTable
from lmtrial.harness.admission import admit
from lmtrial.harness.catalogue import Catalogue, Definition, tasks_in
from lmtrial.harness.library import OWN_DEFINITIONS, installed_version, running_lm_eval
from lmtrial.harness.loading import failure, imported_config
from lmtrial.harness.marking import TaskCode
from lmtrial.harness.table import request_of


def require_library(origin: LmEvalTable) -> None:
    if (installed := installed_version()) != origin.library:
        raise BadInput(
            f"{origin.task} was drafted with lm-eval {origin.library}, and {installed} is installed. Install "
            f"lm-eval=={origin.library}, or draft the task again."
        )


def pinned_definition(folder: Path, origin: LmEvalTable) -> tuple[Catalogue, Definition]:
    """None of the task's Python has run when this returns, and its files are those that the trial pins."""
    require_library(origin)
    own = folder / OWN_DEFINITIONS
    catalogue = Catalogue(own if own.is_dir() else None)
    advice = f"If it is a task of your own, restore {own} as `lmtrial init` wrote it. Otherwise install lm-eval again."
    try:
        found = [each for each in tasks_in(catalogue.find(origin.group or origin.task)) if each.name == origin.task]
    except BadInput as error:
        raise BadInput(f"the definition of {origin.task} is missing. {advice}") from error
    if not found or catalogue.fingerprint(found[0]) != origin.definition_sha256:
        raise BadInput(f"the files that define {origin.task} have changed since it was drafted. {advice}")
    return catalogue, found[0]


@contextlib.contextmanager
def pinned_code(folder: Path, table: str, origin: LmEvalTable) -> Iterator[TaskCode]:
    with (folder / table).open("rb") as stream:
        first = request_of(json.loads(stream.readline()))
    with running_lm_eval():
        catalogue, definition = pinned_definition(folder, origin)
        if definition.config.get("unsafe_code") and not origin.allow_code:
            raise BadInput(f"{origin.task} runs the code that a model wrote, and its task lacks `allow_code = true`")
        admit(definition, metric=origin.metric, allow_code=True)  # `metric` may have been edited to one that is no mean
        try:
            code = TaskCode(imported_config(catalogue, definition), first, origin.filter)
        except CustodyError:
            raise
        except Exception as error:  # a task's code may raise anything
            raise failure(origin.task, error) from error
        yield code

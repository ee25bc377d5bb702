"""From a trial's table of a model to its source."""

import contextlib
from pathlib import Path

from lmtrial.formats.records_v1 import ModelPin, TrialPlan
from lmtrial.formats.trial_v1 import ModelTable
from lmtrial.sources.local import LocalModel, Machine
from lmtrial.sources.source import Source
from lmtrial.tasks.trialfile import parse_trial


def open_source(
    folder: Path, name: str, table: ModelTable, earlier: TrialPlan | None, machine: Machine, stack: contextlib.ExitStack
) -> Source:
    return LocalModel(folder, table, _earlier_pin(name, table, earlier), machine, stack)


def _earlier_pin(name: str, table: ModelTable, earlier: TrialPlan | None) -> ModelPin | None:
    """That of the same model, for as long as its `id` and `revision` are not edited."""
    before = parse_trial(earlier.text).models.get(name) if earlier else None
    if earlier and before and (before.id, before.revision) == (table.id, table.revision):
        return earlier.models[name]
    return None

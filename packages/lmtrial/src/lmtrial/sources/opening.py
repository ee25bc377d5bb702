"""From a trial's table of a model to its source."""

import contextlib
from collections.abc import Iterable

import msgspec

from custody import BadInput
from lmtrial.core.records import ModelPin, TrialPlan
from lmtrial.core.trial import ModelTable, TaskTable
from lmtrial.folder.archive import Archive
from lmtrial.folder.history import History
from lmtrial.sources.imported.model import ImportedModel
from lmtrial.sources.local import LocalModel, Machine
from lmtrial.sources.served import ServedModel
from lmtrial.sources.source import Source
from lmtrial.sources.vllm.launch import ADAPTER
from lmtrial.sources.vllm.model import VllmModel
from lmtrial.tasks.trialfile import parse_trial, url_fault


def open_source(
    archive: Archive,
    history: History,
    name: str,
    table: ModelTable,
    machine: Machine,
    stack: contextlib.ExitStack,
    tasks: Iterable[TaskTable] = (),
) -> Source:
    if table.answers is not None:
        return ImportedModel(archive.folder, name, table, history)
    if table.url:
        url = machine.moved.get(table.url, table.url)
        if fault := url_fault(url):
            raise BadInput(fault)
        return ServedModel(archive, table, url, stack)
    earlier = _earlier_pin(name, table, history.latest_plan)
    if table.engine == "vllm":
        return VllmModel(archive.folder, table, earlier, machine, stack, tasks)
    return LocalModel(archive.folder, table, earlier, machine, stack)


def _earlier_pin(name: str, table: ModelTable, earlier: TrialPlan | None) -> ModelPin | None:
    """That of the same model, for as long as its `id` and `revision` are not edited. Any adapter is left out."""
    before = parse_trial(earlier.text).models_and_judges.get(name) if earlier else None
    if earlier and before and (before.id, before.revision) == (table.id, table.revision):
        pin = earlier.models_and_judges[name]
        files = {file: digest for file, digest in pin.files.items() if not file.startswith(f"{ADAPTER}/")}
        return msgspec.structs.replace(pin, files=files)
    return None

"""A trial's inputs against their pins, as far as they are at hand. A benchmark's file may not be ours to pass on."""

import os
from collections.abc import Iterator
from pathlib import Path

from custody import CheckFailed, sha256_file
from custody.kit import require_sha256
from lmtrial.core.rows import ChoiceRow
from lmtrial.findings import Findings
from lmtrial.folder.archive import part_name, plan_name, questions_name
from lmtrial.sources.local import model_paths
from lmtrial.steps.imports import import_notes
from lmtrial.steps.scoring import stored_score_notes
from lmtrial.tasks.files import data_root, matching
from lmtrial.tasks.grouping.subsets import subset_ids
from lmtrial.tasks.preparation import PreparedTask, files_at, namings_kept, prepare_tasks
from lmtrial.tasks.refusals import Refusals


def check_inputs(
    findings: Findings, *, same_code: bool, pick_again: bool, read_again: bool = True
) -> tuple[dict[str, PreparedTask], list[str]]:
    """The tasks that their files give again, and notes on what could not be checked."""
    folder, trial, plan = findings.marker.archive.folder, findings.trial, findings.plan
    notes = list(_model_notes(findings))
    roots, absent = {}, set[str]()
    for name, task in trial.tasks.items():
        roots[name] = root = data_root(folder, task, plan.tasks[name].revision, download=False)
        if lacking := _absent_files(findings, name, root):
            absent |= set(plan.tasks[name].files.values())
            notes.append(
                f"{lacking[0]} is not here, so it was not checked that the questions, keys and prompts of {name} "
                "follow from it."
            )
        elif root:
            pin = plan.tasks[name]
            new = [file for file in matching(root, task.file) if file not in pin.files]
            notes += (
                f"{file} is among the files that the task {name} names, but was not there when it ran." for file in new
            )
    if not read_again:
        return {}, [*notes, *import_notes(findings, {}, same_code=same_code)]
    # Tasks on one file keep each other's shots out, so they are read again together or not at all.
    files = {
        name: files_at(folder, root, trial.tasks[name], plan.tasks[name].files, plan.tasks[name].shots_files)
        for name, root in roots.items()
        if root and absent.isdisjoint(plan.tasks[name].files.values())
    }
    refusals = Refusals()
    tasks = prepare_tasks(trial, files, None if pick_again else plan, refusals, namings=namings_kept(files, plan))
    for name in files:
        fault = _difference(findings, name, tasks[name]) if name in tasks else " ".join(refusals.found)
        if fault and same_code:
            raise CheckFailed(f"the files of the task {name} do not give what was run: {fault}")
        if fault:
            tasks.pop(name, None)
            notes.append(
                f"The files of {name} match their pins, but the code installed here reads them otherwise: {fault}"
            )
    return tasks, [*notes, *stored_score_notes(findings, tasks), *import_notes(findings, tasks, same_code=same_code)]


def _absent_files(findings: Findings, name: str, root: Path | None) -> list[str]:
    """Those that are there must match. The files of its rule are the author's own, and must be there."""
    pin, absent = findings.plan.tasks[name], []
    for file, digest in {**pin.files, **pin.shots_files, **pin.other_files}.items():
        place = findings.marker.archive.folder if file in pin.rule.files else root
        if place and os.path.lexists(place / file):
            require_sha256(place / file, expected=digest, found=sha256_file(place / file))
        elif file in pin.rule.files:
            raise CheckFailed(f"{findings.marker.archive.folder / file} is missing: the task {name} pins it")
        else:
            absent.append(file)
    return absent


def _model_notes(findings: Findings) -> Iterator[str]:
    """Of models whose files lie in the folder itself. Others are hashed only by a replay."""
    folder = findings.marker.archive.folder.resolve()
    for name, table in findings.trial.models.items():
        places = {key: folder / place for key, place in model_paths(table).items()}
        for file, digest in findings.plan.models[name].files.items() if places else ():
            path = places["model"] / file if "model" in places else places["ckpt" if file == "checkpoint" else file]
            if not Path(os.path.normpath(path)).is_relative_to(folder) or str(path.relative_to(folder)).startswith("~"):
                continue
            if path.exists():
                require_sha256(path, expected=digest, found=sha256_file(path))
            else:
                yield f"{path.relative_to(folder)}, a file of the model {name}, is not here. Only a replay needs it."


def _difference(findings: Findings, name: str, task: PreparedTask) -> str | None:
    pin, plan = findings.plan.tasks[name], plan_name(findings.result.plan)
    if task.pin.questions != pin.questions:
        return f"{questions_name(pin.questions)} holds other questions"
    for field in ("rows", "n", "dropped", "targets_sha256", "json_schema", "surface"):
        if getattr(task.pin, field) != getattr(pin, field):
            return f"{plan} has another value of `{field}`"
    for subset, table in findings.trial.subsets.items():
        if table.task == name and subset_ids(table.where, name, task.entries) != findings.plan.subsets[subset]:
            return f"{plan} pins other questions for the subset {subset}"
    for cell_name, cell in findings.plan.cells.items():
        if cell.task != name:
            continue
        script = task.scripts[cell.variant]
        if script.sha256 != cell.prompts_sha256:
            return f"{plan} pins other prompts for {cell_name}"
        for at, (row, call) in enumerate(zip(findings.marked(cell_name).rows, script.calls, strict=True)):
            if isinstance(row, ChoiceRow) and row.characters != call.characters:
                return f"{part_name(cell, at // cell.part_size)} has other lengths for the choices of question {row.id}"
    return None

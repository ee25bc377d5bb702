"""A trial's inputs against their pins, as far as they are at hand. A benchmark's file may not be ours to pass on."""

import os
from collections.abc import Iterator
from pathlib import Path

from custody import CheckFailed, sha256_file
from custody.kit import require_sha256
from lmtrial.core.rows import ChoiceRow
from lmtrial.findings import Findings
from lmtrial.folder.archive import part_name, plan_name, questions_name
from lmtrial.folder.outside import differing_outside, is_outside, outside_notes
from lmtrial.sources.local import model_paths
from lmtrial.steps.imports import import_notes, imported_files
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
    notes = [*_model_notes(findings), *outside_notes(_outside_files(findings, replay=pick_again))]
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
    earlier, by_words = None if pick_again else plan, plan.rules.standing != "standing@1"
    tasks = prepare_tasks(trial, files, earlier, refusals, namings=namings_kept(files, plan), by_words=by_words)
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
            in_cache = bool(findings.trial.tasks[name].hub) and file not in pin.rule.files
            _require_pinned(place / file, digest, outside=is_outside(place, file, follow_links=not in_cache))
        elif file in pin.rule.files:
            raise CheckFailed(f"{findings.marker.archive.folder / file} is missing: the task {name} pins it")
        else:
            absent.append(file)
    return absent


def _require_pinned(path: Path, digest: str, *, outside: bool) -> None:
    if (found := sha256_file(path)) != digest and outside:
        raise differing_outside(path)
    require_sha256(path, expected=digest, found=found)


def _outside_files(findings: Findings, *, replay: bool) -> Iterator[str]:
    """Those that are at hand, and so are read. A model that is named by a path out of the folder is only replayed."""
    folder, named = findings.marker.archive.folder, []
    for name, pin in findings.plan.tasks.items():
        task = findings.trial.tasks[name]
        data = [file for file in (*pin.files, *pin.shots_files, *pin.other_files) if file not in pin.rule.files]
        named += [*pin.rule.files, *([] if task.hub else data)]
        if task.hub and (root := data_root(folder, task, pin.revision, download=False)):
            named += (str(root / file) for file in data if is_outside(root, file, follow_links=False))
    named += (file for files in imported_files(findings).values() for file in files)
    for table in findings.trial.models.values():
        places = model_paths(table).values()
        named += (place for place in places if replay or not is_outside(folder, place, follow_links=False))
    return (name for name in named if is_outside(folder, name) and os.path.lexists(folder / name))


def _model_notes(findings: Findings) -> Iterator[str]:
    """Of models whose files lie in the folder itself. Others are hashed only by a replay."""
    folder = findings.marker.archive.folder.resolve()
    for name, table in findings.trial.models_and_judges.items():
        places = {key: folder / place for key, place in model_paths(table).items()}
        for file, digest in findings.plan.models_and_judges[name].files.items() if places else ():
            if (path := _model_file(places, file)) is None:
                continue
            if not Path(os.path.normpath(path)).is_relative_to(folder) or str(path.relative_to(folder)).startswith("~"):
                continue
            if path.exists():
                _require_pinned(path, digest, outside=is_outside(folder, path))
            else:
                yield f"{path.relative_to(folder)}, a file of the model {name}, is not here. Only a replay needs it."


def _model_file(places: dict[str, Path], file: str) -> Path | None:
    """Where a pinned file lies. None for one on the hub."""
    if file.startswith("adapter/"):
        return places["adapter"] / file.removeprefix("adapter/")
    return places["model"] / file if "model" in places else places.get("ckpt" if file == "checkpoint" else file)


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

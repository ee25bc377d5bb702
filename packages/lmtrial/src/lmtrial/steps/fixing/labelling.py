"""`label`: write the sheet on which people label a judged task's responses, and take it back."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from custody import BadInput
from custody.kit import StrPath
from custody.kit.folders import claimed
from lmtrial.cells.labelled import label_keys
from lmtrial.core.rows import Question, ResponseRow
from lmtrial.findings import Findings, derive
from lmtrial.folder.archive import PRIVATE, Archive
from lmtrial.folder.history import read_history
from lmtrial.folder.labels import RELABELLED, add_labels, replacements, write_replacements
from lmtrial.folder.results import last_sealed, require_evidence_kept
from lmtrial.judges.sheet import Item, read_sheet, sheet_bytes
from lmtrial.steps.fixing.locking import amend_command
from lmtrial.steps.inputs import check_inputs
from lmtrial.steps.reporting import write_new_file


def label(folder: StrPath, *, out: StrPath | None = None, sheet: StrPath | None = None) -> dict[str, Any]:
    """Write the responses that await labels to the new file `out`; or seal the labels of a filled `sheet`.

    The next `run` decides the claims. Under a lock, labels that replace sealed ones need `amend` first.
    """
    if (out is None) == (sheet is None):
        raise BadInput("give either --out, to write the sheet, or --from, to take it back")
    archive = Archive(folder)
    with claimed(archive.folder):
        if not last_sealed(archive):
            command = shlex.join(["lmtrial", "run", archive.argument])
            raise BadInput(f"{archive.folder} has no responses to label yet. First finish: {command}")
        require_evidence_kept(archive)
        findings = derive(archive, read_history(archive))
        items = _items(findings, with_text=out is not None)
        if not items:
            raise BadInput("no task of the last run has `labels` beside its `judge`, so there is nothing to label")
        waiting = [key for key in items if key not in findings.marker.first_labels]
        if out is not None:
            return _write(findings, Path(out), [items[key] for key in waiting or items], is_new=bool(waiting))
        return _take(findings, read_sheet(Path(sheet or ""), items, needed=waiting), items)


def _write(findings: Findings, out: Path, items: list[Item], *, is_new: bool) -> dict[str, Any]:
    if out.suffix.lower() != ".csv":
        raise BadInput(f"--out {out} must end in .csv")
    write_new_file(findings, out, sheet_bytes(items))
    verdicts, warnings = {item.task: list(item.verdicts) for item in items}, []
    if not is_new:
        warnings.append("All of these responses have labels already. Other labels would need `lmtrial amend`.")
    elif findings.marker.first_labels:
        warnings.append("The sheet has only the responses that lack a label, which may tell whose they are.")
    private = (task for task in verdicts if findings.trial.tasks[task].private)
    warnings += (f"{out} holds the text of the private task {task}." for task in private)
    return {"path": str(out), "responses": len(items), "verdicts": verdicts, "warnings": warnings}


def _take(findings: Findings, labels: Mapping[str, str], items: Mapping[str, Item]) -> dict[str, Any]:
    archive, first, path = findings.marker.archive, findings.marker.first_labels, None
    if new := {key: each for key, each in labels.items() if key not in first}:
        path = str(archive.folder / add_labels(archive, new, runs_before=len(findings.history.runs)))
    before = replacements(archive)
    after = {key: each for key, each in {**before, **labels}.items() if first.get(key, each) != each}
    if after != before:
        write_replacements(archive, after)
    replaced = sum(
        after.get(key) != findings.plan.relabelled.get(item.task, {}).get(key) for key, item in items.items()
    )
    if replaced and findings.history.lock:
        raise BadInput(
            f"{replaced:,} of these labels differ from those that the claims were decided by, and replacing labels is "
            f"an amendment. They wait in {archive.folder / RELABELLED}, and count only after: {amend_command(archive)}"
            "\n  To keep the earlier labels, give the earlier sheet again."
        )
    return {"path": path, "labels": len(new), "replaced": replaced, "warnings": []}


def _items(findings: Findings, *, with_text: bool) -> dict[str, Item]:
    """Each response that people label, by its key. Its text is read only for a new sheet."""
    items = {}
    for name, cell in findings.plan.cells.items():
        if not (keys := label_keys(findings.marker, findings.plan, name)):
            continue
        marked, verdicts = findings.marked(name), list(findings.trial.tasks[cell.task].answer_table.verdicts)
        questions, rows = marked.layout.questions, marked.rows
        if with_text and findings.trial.tasks[cell.task].private:
            questions = _private_questions(findings, cell.task)
            rows = [row for part in marked.parts for row in findings.marker.archive.whole_rows(part) or ()]
            if len(rows) < cell.rows:
                raise BadInput(f"{name} is private, and its sheet needs its responses: restore {PRIVATE}/")
        for at, key in keys.items():
            question, row = questions[marked.layout.owners[at]], rows[at]
            response, target = row.response if isinstance(row, ResponseRow) else "", " | ".join(question.all_targets)
            items[key] = Item(key, question.id, question.text or "", target, response or "", cell.task, verdicts)
    return items


def _private_questions(findings: Findings, task: str) -> list[Question]:
    tasks, _ = check_inputs(findings, same_code=False, pick_again=False)
    if task not in tasks:
        raise BadInput(f"the task {task} is private, and its sheet needs its files, as they were when it ran")
    return [case.question for case in tasks[task].cases]

"""A row for each model, question and repeat, as CSV and as parquet."""

import csv
import io
import json
import re
from typing import Any

import numpy as np

from lmtrial.cells.labelled import label_keys, labels_of
from lmtrial.cells.marking import Marked
from lmtrial.core.names import CellId
from lmtrial.core.rows import ChoiceRow, ResponseRow, TargetRow, TextRow
from lmtrial.core.trial import SURFACE
from lmtrial.findings import Findings
from lmtrial.folder.results import last_digest
from lmtrial.tasks.kinds.catalog import kind_of

Columns = dict[str, list[Any]]

_TYPES = {
    **dict.fromkeys(("model", "source", "task", "id", "category"), "string"),
    "cluster": "int64",
    "correct": "bool",
    **dict.fromkeys(("key", "picked"), "int64"),
    "log_likelihoods": "double",
    **dict.fromkeys(("surface_hit", "choices_only_correct"), "bool"),
    "rotations_correct": "int64",
    **dict.fromkeys(("response", "outcome", "finish", "target", "question", "options"), "string"),
    "score": "double",
    "repeat": "int64",
    **dict.fromkeys(("thinking", "targets"), "string"),
    "log_likelihood": "double",
    **dict.fromkeys(("judge_reply", "label"), "string"),
    **dict.fromkeys(("bytes", "words"), "int64"),
    "answer_read": "string",
    "tokens": "int64",
    "result_sha256": "string",
}
_LISTS = ("log_likelihoods", "options", "targets")
_FORMULA = re.compile(r"[\t\r']|\s*[-=+@＝＋－＠]")
_NUMBER = re.compile(r"\s*[-+]?[0-9]+(\.[0-9]+)?\s*")


def as_csv(findings: Findings) -> bytes:
    columns, sink = _columns(findings), io.StringIO()
    writer = csv.writer(sink)
    writer.writerow(columns)
    writer.writerows(zip(*(map(_field, values) for values in columns.values()), strict=True))
    return sink.getvalue().encode()


def as_parquet(findings: Findings) -> bytes:
    import pyarrow
    import pyarrow.parquet

    arrays, sink = {}, io.BytesIO()
    for name, values in _columns(findings).items():
        kind = pyarrow.type_for_alias(_TYPES[name])
        arrays[name] = pyarrow.array(values, pyarrow.list_(kind) if name in _LISTS else kind)
    pyarrow.parquet.write_table(pyarrow.table(arrays), sink, compression="zstd")
    return sink.getvalue()


def _field(value: object) -> object:
    """An apostrophe keeps a spreadsheet from running text. One that the text begins with gets another before it."""
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False)
    return int(value) if isinstance(value, bool) else value


def _columns(findings: Findings) -> Columns:
    """Those that some task has. They are null for the others."""
    cells = [_cell(findings, model, task) for model in findings.trial.models for task in findings.trial.tasks]
    return {
        name: [value for cell in cells for value in cell.get(name, [None] * len(cell["id"]))]
        for name in _TYPES
        if any(name in cell for cell in cells)
    }


def _cell(findings: Findings, model: str, task: str) -> Columns:
    table, marked = findings.trial.tasks[task], findings.marked(CellId(model, task).name)
    asked, rows = marked.layout.asked, marked.rows
    same = {"model": model, "source": findings.plan.models[model].kind, "task": task}
    same["result_sha256"] = last_digest(findings.marker.archive)
    columns: Columns = {
        **{name: [value] * len(asked) for name, value in same.items()},
        "id": [question.id for question in asked],
        "category": [question.category for question in asked],
        "question": [question.text for question in asked],
        "score": marked.scores.values.tolist(),
        "repeat": marked.layout.repeats.tolist(),
    }
    if marked.is_right_or_wrong:
        columns["correct"] = (marked.scores.values == 1).tolist()
    if table.answer_table.judge:
        columns["judge_reply"] = [mark.remark for mark in marked.marks]
        for name in columns.keys() & {"score", "correct"}:
            pairs = zip(columns[name], marked.marks, strict=True)
            columns[name] = [None if mark.outcome == "hidden" else value for value, mark in pairs]
    if table.answer_table.labels:
        keys = label_keys(findings.marker, findings.plan, CellId(model, task).name)
        labels = labels_of(findings.marker, findings.plan, task)
        columns["label"] = [labels.get(keys.get(at, "")) for at in range(len(asked))]
    if asked[0].cluster is not None:
        columns["cluster"] = [question.cluster for question in asked]
    if table.target:
        columns["target"] = [question.target for question in asked]
    if table.targets:
        columns["targets"] = [question.targets for question in asked]
    if table.text:
        columns |= {"bytes": [each.bytes for each in asked], "words": [each.words for each in asked]}
    if totals := [row.log_likelihood for row in rows if isinstance(row, TargetRow | TextRow)]:
        columns["log_likelihood"] = totals
    if responses := [row for row in rows if isinstance(row, ResponseRow)]:
        columns["response"] = [row.response for row in responses]
        columns["outcome"] = [mark.outcome for mark in marked.marks]
        columns["finish"] = [row.finish for row in responses]
        columns["tokens"] = [row.tokens for row in responses]
        columns["answer_read"] = [mark.answer if isinstance(mark.answer, str) else None for mark in marked.marks]
    if any(row.thinking is not None for row in responses):
        columns["thinking"] = [row.thinking for row in responses]
    if likelihoods := [row.log_likelihoods for row in rows if isinstance(row, ChoiceRow)]:
        columns["log_likelihoods"] = likelihoods
    if kind_of(table).has_options:
        columns["key"] = [question.key for question in asked]
        columns["picked"] = [mark.answer for mark in marked.marks]
        columns["options"] = [question.options for question in asked]
    return columns | _controls(findings, CellId(model, task), marked)


def _controls(findings: Findings, cell: CellId, marked: Marked) -> Columns:
    columns: Columns = {}
    blind, rotated = cell._replace(variant="choices_only").name, cell._replace(variant="rotated").name
    if findings.plan.tasks[cell.task].surface:
        hits = findings.marked(CellId(SURFACE, cell.task).name).correct
        columns["surface_hit"] = hits[marked.layout.owners].tolist()
    if blind in findings.plan.cells and marked.scale.binary:
        columns["choices_only_correct"] = findings.marked(blind).correct.tolist()
    if rotated in findings.plan.cells:
        layout, repeats = findings.marked(rotated).layout, findings.plan.cells[rotated].repeats
        counts = np.bincount(layout.owners * repeats + layout.repeats, findings.marked(rotated).correct)
        columns["rotations_correct"] = counts.astype(int).tolist()
    return columns

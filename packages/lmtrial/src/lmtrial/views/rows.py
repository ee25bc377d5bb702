"""A row for each model and question, as CSV and as parquet."""

import csv
import io
import json
import re
from typing import Any

import numpy as np

from lmtrial.core.rows import ChoiceRow, ResponseRow
from lmtrial.core.trial import SURFACE
from lmtrial.findings import Findings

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
}
_LISTS = ("log_likelihoods", "options")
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
    table, questions, marked = findings.trial.tasks[task], findings.questions(task), findings.marked(f"{model}/{task}")
    same = {"model": model, "source": findings.plan.models[model].kind, "task": task}
    columns: Columns = {
        **{name: [value] * len(questions) for name, value in same.items()},
        "id": [question.id for question in questions],
        "category": [question.category for question in questions],
        "correct": marked.correct.tolist(),
        "question": [question.text for question in questions],
    }
    if table.cluster:
        columns["cluster"] = [question.cluster for question in questions]
    if not table.is_choice:
        responses = [row for row in marked.rows if isinstance(row, ResponseRow)]
        return columns | {
            "response": [row.response for row in responses],
            "outcome": list(marked.outcomes),
            "finish": [row.finish for row in responses],
            "target": [question.target for question in questions],
        }
    if SURFACE in table.controls:
        columns["surface_hit"] = findings.marked(f"{SURFACE}/{task}").correct.tolist()
    if f"{model}/{task}/choices_only" in findings.plan.cells:
        columns["choices_only_correct"] = findings.marked(f"{model}/{task}/choices_only").correct.tolist()
    if f"{model}/{task}/rotated" in findings.plan.cells:
        rotated = findings.marked(f"{model}/{task}/rotated")
        columns["rotations_correct"] = np.bincount(rotated.shape.owners, rotated.correct).astype(int).tolist()
    return columns | {
        "key": [question.key for question in questions],
        "picked": list(marked.picked),
        "log_likelihoods": [row.log_likelihoods for row in marked.rows if isinstance(row, ChoiceRow)],
        "options": [question.options for question in questions],
    }

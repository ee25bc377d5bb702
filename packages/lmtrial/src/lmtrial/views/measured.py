"""The tables of what is measured beside a score: pass@k, the majority, and the lengths of responses."""

from collections.abc import Iterator, Sequence

import numpy as np

from lmtrial.core.result import CellResult, Figure
from lmtrial.core.rows import ResponseRow
from lmtrial.findings import Findings
from lmtrial.views.table import Table, Value, ranged
from lmtrial.views.wording import level, model_name

_NONE = Value("–")


def measure_tables(findings: Findings, task: str) -> Iterator[Table]:
    cells = {model_name(findings, model): findings.result.cells[f"{model}/{task}"] for model in findings.trial.models}
    yield from _repeats(findings, task, cells)
    yield from _lengths(findings, task, cells)


def pass_at(cell: CellResult) -> dict[int, Figure]:
    found = {int(name.removeprefix("pass@")): each for name, each in cell.measures.items() if name.startswith("pass@")}
    return dict(sorted(found.items()))


def _repeats(findings: Findings, task: str, cells: dict[str, CellResult]) -> Iterator[Table]:
    titles = {f"pass@{k}": f"pass@{k}" for k in sorted({k for cell in cells.values() for k in pass_at(cell)})}
    notes = ["pass@k is the chance that k responses to a question hold a right one."] if titles else []
    if any("majority" in cell.measures for cell in cells.values()):
        titles["majority"] = "Majority"
        notes.append("The majority is the score of the commonest answer that the rule read.")
    if not titles:
        return

    def value(cell: CellResult, measure: str) -> Value:
        figure = cell.measures.get(measure)
        return ranged(figure.score, figure.low, figure.high, cell.scale) if figure else _NONE

    rows = [[Value(name), *(value(cell, measure) for measure in titles)] for name, cell in cells.items()]
    notes.append(f"Ranges are {level(findings.result.alpha)} intervals.")
    yield Table(f"Over the repeats of {task}", ["Model", *titles.values()], rows, [" ".join(notes)])


def _lengths(findings: Findings, task: str, cells: dict[str, CellResult]) -> Iterator[Table]:
    """In tokens if every response has a count of them. A private task keeps no text whose characters could count."""
    said = {
        name: [row for row in findings.marked(f"{cell.model}/{task}").rows if isinstance(row, ResponseRow)]
        for name, cell in cells.items()
    }
    every = [row for rows in said.values() for row in rows]
    in_tokens = all(row.tokens is not None for row in every)
    if not every or (not in_tokens and findings.trial.tasks[task].private):
        return
    has_thinking = any(row.thinking for row in every)
    header = ["Model", "Mean", "Median", "90th percentile", "Longest", *(["Thinking"] if has_thinking else [])]
    rows = []
    for name, own in said.items():
        lengths = [row.tokens or 0 if in_tokens else len(row.response or "") + len(row.thinking or "") for row in own]
        figures = [np.mean(lengths), np.median(lengths), np.quantile(lengths, 0.9, method="inverted_cdf"), max(lengths)]
        thinking = [_share_of_thinking(own)] if has_thinking else []
        rows.append([Value(name), *(Value(f"{figure:,.0f}") for figure in figures), *thinking])
    notes = ["Each model counts its own tokens." if in_tokens else "Not every response has a count of its tokens."]
    if has_thinking:
        notes.append("A length includes the thinking, and the last column is its share of the characters.")
    title = f"Length of the responses on {task}, in {'tokens' if in_tokens else 'characters'}"
    yield Table(title, header, rows, [" ".join(notes)])


def _share_of_thinking(rows: Sequence[ResponseRow]) -> Value:
    thinking = sum(len(row.thinking or "") for row in rows)
    return Value(f"{thinking / (thinking + sum(len(row.response or '') for row in rows)):.0%}") if thinking else _NONE

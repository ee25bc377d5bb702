"""pass@k against k, on a logarithmic axis, with a line for each model."""

import math
from dataclasses import dataclass

from lmtrial.findings import Findings
from lmtrial.views.measured import pass_at
from lmtrial.views.wording import model_name

_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 344, 10, 170
_LEAST_GAP = 26  # between the labels of two ticks
_MOST_LINES = 8  # more cannot be told apart


@dataclass(frozen=True)
class Curves:
    """A line is the points of one model. A tick is a place and its label."""

    lines: dict[str, list[tuple[float, float]]]
    k_ticks: list[tuple[float, int]]
    share_ticks: list[tuple[float, str]]


def pass_curves(findings: Findings, task: str) -> Curves | None:
    models = findings.trial.models
    figures = {model_name(findings, model): pass_at(findings.result.cells[f"{model}/{task}"]) for model in models}
    figures = {name: by_k for name, by_k in figures.items() if by_k}
    if not figures or len(figures) > _MOST_LINES:
        return None
    every_k = sorted({k for by_k in figures.values() for k in by_k})
    places = {k: round(_LEFT + (_RIGHT - _LEFT) * math.log(k) / math.log(every_k[-1]), 1) for k in every_k}
    ticks: list[tuple[float, int]] = []
    for k in reversed(every_k):
        if not ticks or ticks[-1][0] - places[k] >= _LEAST_GAP:
            ticks.append((places[k], k))
    return Curves(
        {name: [(places[k], _y(figure.score)) for k, figure in by_k.items()] for name, by_k in figures.items()},
        ticks,
        [(_y(quarter / 4), f"{25 * quarter}%") for quarter in range(5)],
    )


def _y(share: float) -> float:
    return round(_BOTTOM - (_BOTTOM - _TOP) * share, 1)

"""`report.html`: one self-contained page, with no script. Item text is escaped wherever it appears."""

import importlib.resources
import shlex
from collections.abc import Sequence

from custody.page import stylesheet
from nullrunner import fields, outcome, phrases, probes
from nullrunner.phrases import Record

REPORT_PAGE = "report.html"


def render(result: Record, primary: fields.Report, explanation: Sequence[Record]) -> str:
    """When a control fails, the primary run's figures stay off the page."""
    import jinja2

    found = outcome.Outcome(**result["outcome"])
    family = fields.cells(primary) if found.has_verdict else []
    strata: dict[str, dict[str, fields.Cell]] = {}
    for cell in family:
        strata.setdefault(cell.stratum, {})[cell.probe] = cell
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(shell=shlex.join, count="{:,}".format, percent="{:.1%}".format, figure=_figure)
    template = importlib.resources.files("nullrunner").joinpath("report.html.jinja").read_text("utf-8")
    return environment.from_string(template).render(
        result=result,
        found=found,
        part_of=result.get("part_of"),
        family=family,
        strata=strata,
        columns=dict.fromkeys([*probes.PROBES, *(cell.probe for cell in family)]),
        explanation=explanation if family else [],
        rules=primary.get("choice_rules") if found.has_verdict else None,
        stylesheet=stylesheet(),
        outcome=outcome,
        phrases=phrases,
        probes=probes,
    )


def _figure(value: float | None, decimals: int) -> str:
    return "–" if value is None else f"{value:.{decimals}f}"

"""`report.html`: one self-contained page, with no script. Item text is escaped wherever it appears."""

import shlex
from collections.abc import Sequence

from custody.kit.pages import page_environment
from nullrunner.formats import nulltest_report
from nullrunner.formats import outcome_v1 as outcome
from nullrunner.stats import probes
from nullrunner.views import phrases
from nullrunner.views.phrases import Record

REPORT_PAGE = "report.html"


def render(result: Record, primary: nulltest_report.Report, explanation: Sequence[Record]) -> str:
    """When a control fails, the primary run's figures stay off the page."""
    found = outcome.Outcome(**result["outcome"])
    family = nulltest_report.cells(primary) if found.has_verdict else []
    strata: dict[str, dict[str, nulltest_report.Cell]] = {}
    for cell in family:
        strata.setdefault(cell.stratum, {})[cell.probe] = cell
    environment = page_environment("nullrunner/views")
    environment.filters.update(shell=shlex.join, count="{:,}".format, percent="{:.1%}".format, figure=_figure)
    return environment.get_template("report.html.jinja").render(
        result=result,
        found=found,
        part_of=result.get("part_of"),
        family=family,
        strata=strata,
        columns=dict.fromkeys([*probes.PROBES, *(cell.probe for cell in family)]),
        explanation=explanation if family else [],
        rules=primary.get("choice_rules") if found.has_verdict else None,
        outcome=outcome,
        phrases=phrases,
        probes=probes,
    )


def _figure(value: float | None, decimals: int) -> str:
    return "–" if value is None else f"{value:.{decimals}f}"

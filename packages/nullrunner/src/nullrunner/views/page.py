"""`report.html`: one self-contained page, with no script. Item text is escaped wherever it appears."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from custody import sha256_file
from custody.kit import pages, sha256_json
from nullrunner.formats import nulltest_report
from nullrunner.formats import outcome_v1 as outcome
from nullrunner.stats import probes
from nullrunner.views import phrases
from nullrunner.views.phrases import Record


def views_sha256() -> str:
    """Of the files that make the page and lie outside the code's digest: this folder's, and custody's."""
    own, shared = Path(__file__).parent, Path(pages.__file__).parent
    files = [own / name for name in ("page.py", "phrases.py", "report.html.jinja")]
    files += [shared / name for name in ("pages.py", "page.css", "terminal.py")]
    return sha256_json([sha256_file(file) for file in files])


def render(
    result: Record, primary: nulltest_report.Report, explanation: Sequence[Record], picks: Record | None, record: Record
) -> str:
    """When a control fails, the primary run's figures stay off the page."""
    found = outcome.Outcome(**result["outcome"])
    family = nulltest_report.cells(primary) if found.has_verdict else []
    strata: dict[str, dict[str, nulltest_report.ProbeCell]] = {}
    for cell in family:
        strata.setdefault(cell.stratum, {})[cell.probe] = cell
    environment = pages.page_environment("nullrunner/views")
    environment.filters.update(shell=shlex.join, count="{:,}".format, percent="{:.1%}".format, figure=_figure)
    return environment.get_template("report.html.jinja").render(
        result=result,
        title=record["title"] or result["source"]["name"],
        names=record["label_names"],
        picks=picks if found.has_verdict else None,
        found=found,
        part_of=result.get("part_of"),
        family=family,
        strata=strata,
        columns=dict.fromkeys([*probes.PROBES, *(cell.probe for cell in family)]),
        explanation=explanation if family else [],
        rules=primary.get("choice_rules") if found.has_verdict else None,
        outcome=outcome,
        phrases=phrases,
    )


def _figure(value: float | None, decimals: int) -> str:
    return "–" if value is None else f"{value:.{decimals}f}"

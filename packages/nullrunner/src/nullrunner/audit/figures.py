"""An audit as the numbers that may be published, for a study that it is part of. They hold no item text."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from custody import sha256_file
from custody.kit.folders import read_json
from custody.kit.result import require_same
from nullrunner.audit.verification import verify
from nullrunner.formats import nulltest_report
from nullrunner.formats.outcome_v1 import NOT_SCORABLE, Outcome, verdict_of
from nullrunner.formats.plan_v1 import PartOf, read_plan
from nullrunner.formats.settings_v1 import AuditFlags, AuditSettings, Test, given
from nullrunner.formats.step_v1 import COMMAND, PRIMARY, REPORT, TOOL_EXPLAIN, control_names


@dataclass(frozen=True)
class AuditFigures:
    """`sha256` stands for the whole folder. A single test has no `outcome`, and one step."""

    sha256: str
    source_sha256: str
    tool_sha256: str | None
    part_of: PartOf | None
    outcome: Outcome | None
    steps: list[dict[str, Any]]


def read_figures(folder: Path, *, replay: bool = False, **flags: Unpack[AuditFlags]) -> AuditFigures:
    """Verify a folder, and hold it to these flags and to the default of every other. Any engine may have run."""
    verified, plan = verify(folder, replay=replay), read_plan(folder)
    result, tool = verified.result, verified.result["engine"]["tool_sha256"]
    engine = {name: getattr(plan.options, name) for name in ("engine", "tool_sha256", "paired_tool_sha256")}
    expected = AuditSettings(**given(flags), **engine)
    require_same(dataclasses.asdict(expected), dataclasses.asdict(plan.options), at=f"{folder}: options")
    if plan.kind == "run":
        outcome, steps = Outcome(**result["outcome"]), result["steps"]
    else:
        only = nulltest_report.summary(result) | {
            "name": PRIMARY,
            "items_sha256": plan.items_sha256,
            "report_sha256": sha256_file(folder / PRIMARY / REPORT),
            "command": read_json(folder / PRIMARY / COMMAND)["argv"] if tool else None,
        }
        outcome, steps = None, [only]
    steps = [_alike(step, expected.alpha) for step in steps]
    return AuditFigures(verified.sha256, plan.source.sha256, tool, plan.part_of, outcome, steps)


def step_names(test: Test, *, controls: bool) -> list[str]:
    planted, shuffled = control_names(test)
    return [*planted, *shuffled, PRIMARY] if controls else [PRIMARY]


def check_steps(steps: Sequence[Mapping[str, Any]], test: Test, *, controls: bool, at: str) -> None:
    """That published steps are all there, and that each verdict follows from its p at the default alpha."""
    found = [step["name"] for step in steps if step["name"] != TOOL_EXPLAIN]
    require_same(step_names(test, controls=controls), found, at=f"{at}.steps")
    for step in steps:
        cell = step["worst_cell"]
        derived = verdict_of(cell["adj_p"], AuditSettings.alpha) if cell else (NOT_SCORABLE, False)
        require_same(derived, (step["verdict"], step["borderline"]), at=f"{at}, {step['name']}: verdict and borderline")


def _alike(step: Mapping[str, Any], alpha: float) -> dict[str, Any]:
    """In one form for every test and engine. The paired tool's report may not say whether it is borderline."""
    if step["verdict"] == NOT_SCORABLE:
        return {**step, "borderline": False, "worst_cell": None}
    cell = step["worst_cell"]
    astar = cell.get("astar_pair", cell.get("astar"))
    worst = {"probe": cell.get("null"), "stratum": cell.get("stratum"), "astar": astar, "adj_p": cell.get("adj_p")}
    return {**step, "borderline": verdict_of(cell["adj_p"], alpha)[1], "worst_cell": worst}

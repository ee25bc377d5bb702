"""Result files, as pure functions of the plan, the items and the steps. `verify` calls the same ones."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from nullrunner.formats import nulltest_report, outcome_v1
from nullrunner.formats.explain_v1 import cue_tables
from nullrunner.formats.plan_v1 import AuditPlan
from nullrunner.formats.settings_v1 import engine_record
from nullrunner.formats.step_v1 import PRIMARY, FinishedStep
from nullrunner.items.labelled import paired
from nullrunner.items.reading import ItemReading

RUN = "nullrunner_run_v1"
TEST = "nullrunner_test_v1"
RESULT = "result.json"


def of_test(plan: AuditPlan, reading: ItemReading, report: nulltest_report.Report) -> dict[str, Any]:
    """nulltest's fields, about the user's own file and keys."""
    return {
        **report,
        **_common(plan, reading),
        "schema": TEST,
        "battery_sha256": plan.source.sha256,
        "items_sha256": plan.items_sha256,
        "n_skipped": reading.skipped,
        "power_caveat": report["verdict"] != outcome_v1.NOT_SCORABLE and _power_n(plan, reading) < outcome_v1.SMALL_N,
        "explain": list(cue_tables(reading.items, report, test=plan.options.test)) if plan.explain else None,
    }


def of_run(plan: AuditPlan, reading: ItemReading, steps: Sequence[FinishedStep]) -> dict[str, Any]:
    items, primary = reading.items, primary_report(steps)
    summaries = [
        {field: value for field, value in vars(step).items() if field != "report"}
        | nulltest_report.summary(step.report)
        for step in steps
    ]
    found = outcome_v1.decide(summaries, n=_power_n(plan, reading))
    shown = found.planted_holds and found.shuffled_holds
    copied = ("source", "options", "study", "lock", "code", "libraries", "part_of")
    return {
        **{field: value for field, value in plan.record.items() if field in copied},
        **_common(plan, reading),
        "schema": RUN,
        "items": {
            "n": len(items),
            "n_fake": sum(items.labels),
            "n_real": len(items) - sum(items.labels),
            "n_groups": len(set(items.groups)) if items.groups else None,
            "skipped": reading.skipped,
            "sha256": plan.items_sha256,
        },
        "planted_fraction": outcome_v1.planted_fraction(len(items)),
        "outcome": dataclasses.asdict(found),
        "wording": outcome_v1.stored_wording(found),
        "primary": nulltest_report.summary(primary) | {"choice_rules": primary.get("choice_rules")} if shown else None,
        "steps": summaries,
    }


def primary_report(steps: Sequence[FinishedStep]) -> nulltest_report.Report:
    return next(step.report for step in steps if step.name == PRIMARY)


def _common(plan: AuditPlan, reading: ItemReading) -> dict[str, Any]:
    return {
        "standing": plan.standing,
        "test": plan.options.test,
        "engine": engine_record(plan.options),
        "keys": reading.keys(),
        "notes": list(reading.notes),
    }


def _power_n(plan: AuditPlan, reading: ItemReading) -> int:
    """Siblings are not independent, so the caveat counts what is: questions, pairs, or else items."""
    if plan.options.test == "grouped":
        return len(set(reading.items.groups or ()))
    return len(paired(reading.items)) // 2 if plan.options.test == "paired" else len(reading.items)

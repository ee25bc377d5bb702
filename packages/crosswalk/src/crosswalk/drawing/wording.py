"""Sections 4 and 5: the sentences that the grid and the terminal share."""

import datetime

from crosswalk.formats.records_v1 import NOT_APPLICABLE, NOT_RUN, Arm, BuildRecord, Result, Step
from nullrunner.kit import TOOL_SHA256, phrases

GENERATED = "Generated data. These benchmarks and their reviews are invented, and say nothing of any real one."
BORDERLINE_NOTE = "BORDERLINE: the adjusted p is at least 0.025 and below 0.1."
FEW_QUESTIONS = "With fewer than 700 questions, a PASS establishes nothing."
ARM_LABELS = {"paired": phrases.PAIRED_LABEL, "grouped": "exploratory, grouped test"}
STANDINGS = {
    "locked": "the lock, its gates, the data pins and the tool's pin all held",
    "pinned": "the data pins held, but the run lacked a lock or the pinned tool",
    "exploratory": "the data was not held to its pins",
}


def framing(reviewer: str) -> list[str]:
    return [
        f"{reviewer}'s verdict is theirs, quoted and never re-scored. It asks whether tasks and answer keys are "
        "correct and scoring is sound.",
        "The cue test asks whether model-free surface probes can recover the scored labels from item text alone.",
        "The two measure different properties. Where they disagree, neither is wrong.",
    ]


def day(date: datetime.date) -> str:
    return f"{date:%B} {date.day}, {date.year}"


def outcome(result: Result) -> str:
    if result.status == NOT_APPLICABLE:
        return f"cue test not applicable: {result.reason}"
    return f"not run: {result.reason}" if result.status == NOT_RUN else arm_outcome(result.arms["pooled"])


def arm_outcome(arm: Arm) -> str:
    judged = arm.outcome
    return phrases.headline(
        judged.status if judged else arm.primary.verdict, borderline=(judged or arm.primary).borderline
    )


def shown_step(arm: Arm) -> Step | None:
    """O6: the primary run is read only if both controls hold."""
    return arm.primary if arm.primary.worst_cell and (arm.outcome is None or arm.outcome.has_verdict) else None


def figures(step: Step) -> list[str]:
    """Two short sentences, of whichever figures the report gave."""
    cell = step.worst_cell
    if cell is None:
        return []
    first = [step.n and f"n = {step.n:,}", cell.astar and f"A* = {cell.astar:.3f}", f"adjusted p = {cell.adj_p:.4f}"]
    second = [f"Worst cell: {cell.probe} in {cell.stratum}."] if cell.probe else []
    return [", ".join(part for part in first if part) + ".", *second]


def controls(arm: Arm, build: BuildRecord) -> list[str]:
    if arm.outcome is None or build.balance is None:
        return []
    planted = phrases.planted(arm.outcome, build.balance.label_0 + build.balance.label_1)
    return [f"Planted cue: {planted}.", f"Shuffled labels: {phrases.shuffled(arm.outcome)}."]


def engine(arm: Arm) -> str:
    if arm.tool_sha256 is None:
        return "nullrunner's own engine"
    if arm.tool_sha256 == TOOL_SHA256:
        return "the pinned nulltest 1.4"
    return f"a tool other than nulltest 1.4 ({arm.tool_sha256[:12]})"


def counts(build: BuildRecord) -> list[str]:
    unit = "tasks" if build.builder == "graphwalks" else "questions"
    reasons = {reason: count for reason, count in build.dropped_by_reason.items() if count}
    lines = [f"Kept {build.kept:,} of {build.eligible:,} {unit}{f'. Dropped: {_listed(reasons)}' if reasons else ''}."]
    if balance := build.balance:
        lines.append(
            f"{balance.label_0 + balance.label_1:,} items: {balance.label_0:,} of label 0 and {balance.label_1:,} of "
            f"label 1, a majority rate of {balance.majority_rate:.1%}."
        )
    lines.append(
        "; ".join(f"{name.replace('_', ' ')}: {count:,}" for name, count in build.counts.items()).capitalize() + "."
    )
    return lines + [
        f"{title.replace('_', ' ').capitalize()}: {_listed(tally)}." for title, tally in build.tallies.items() if tally
    ]


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} ({count:,})" for name, count in counts.items())

"""Sections 4 and 5: the sentences that `grid.json` and an arm's plan store. `verify` derives none of them."""

from collections.abc import Sequence

from crosswalk.formats.batch_v1 import Batch
from crosswalk.formats.grid_v1 import deviation_note
from crosswalk.formats.records_v1 import (
    NOT_APPLICABLE,
    NOT_RUN,
    ArmName,
    ArmRecord,
    ArmStep,
    BenchmarkResult,
    BuildRecord,
)
from custody import Deviation
from nullrunner.kit import TOOL_SHA256, phrases

GENERATED = "Generated data. These benchmarks and their reviews are invented, and say nothing of any real one."
NO_ROW = "The grid has no row for the verdict Not enough info."
ARM_LABELS = {"paired": phrases.PAIRED_LABEL, "grouped": "exploratory, grouped test"}


def framing(reviewer: str) -> list[str]:
    return [
        f"{reviewer}'s verdict is theirs, quoted and never re-scored. It asks whether tasks and answer keys are "
        "correct and scoring is sound.",
        "The cue test asks whether model-free surface probes can recover the scored labels from item text alone.",
        "The two measure different properties. Where they disagree, neither is wrong.",
    ]


def batch_by_deviation(name: str) -> str:
    return f"The batch file is not the one first locked: it came by {name}."


def outcome(result: BenchmarkResult) -> str:
    if result.status == NOT_APPLICABLE:
        return f"cue test not applicable: {result.reason}"
    return f"not run: {result.reason}" if result.status == NOT_RUN else arm_outcome(result.arms["pooled"])


def arm_outcome(arm: ArmRecord) -> str:
    if arm.outcome:
        return phrases.headline(arm.outcome.status, borderline=arm.outcome.borderline)
    return phrases.headline(arm.primary.verdict, borderline=arm.primary.borderline)


def shown_step(arm: ArmRecord) -> ArmStep | None:
    """O6: the primary run is read only if both controls hold."""
    return arm.primary if arm.primary.worst_cell and (arm.outcome is None or arm.outcome.has_verdict) else None


def controls(arm: ArmRecord, build: BuildRecord) -> list[str]:
    if arm.outcome is None or build.balance is None:
        return []
    planted = phrases.planted(arm.outcome, build.balance.items)
    return [f"Planted cue: {planted}.", f"Shuffled labels: {phrases.shuffled(arm.outcome)}."]


def engine(arm: ArmRecord) -> str:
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
            f"{balance.items:,} items: {balance.label_0:,} of label 0 and {balance.label_1:,} of "
            f"label 1, a majority rate of {balance.majority_rate:.1%}."
        )
    counted = "; ".join(f"{name}: {count:,}" for name, count in build.counts.items())
    lines.append(f"{_spoken(counted)}.")
    return lines + [f"{_spoken(title)}: {_listed(tally)}." for title, tally in build.tallies.items() if tally]


def arm_notes(batch: Batch, build: BuildRecord, arm: ArmName, deviations: Sequence[Deviation]) -> list[str]:
    notes = [GENERATED] if batch.generated else []
    if arm != "pooled":
        notes.append(f"This arm ({ARM_LABELS[arm]}) never places a dot.")
    notes += batch.benchmarks[build.benchmark].cautions
    if count := len(build.deviations):
        notes.append(f"Deviations that stood when these items were built: {count}.")
        notes += (f"{each.name}: {deviation_note(each.text)}" for each in deviations[:count])
    return notes


def _spoken(name: str) -> str:
    return name.replace("_", " ").capitalize()


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} ({count:,})" for name, count in counts.items())

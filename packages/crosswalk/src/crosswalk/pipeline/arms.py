"""O1 and O6: a build's tests, run by nullrunner, and the numbers of each that may be published."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

import nullrunner
from crosswalk.formats.batch_v1 import Batch, ToolPins
from crosswalk.formats.folder_v1 import arm_flags, tested_file
from crosswalk.formats.records_v1 import ArmName, ArmRecord, ArmStep, BuildRecord
from crosswalk.formats.result_v1 import tested_standing
from crosswalk.formats.sentences_v1 import arm_notes
from crosswalk.prereg.plan import BatchPlan
from custody import CheckFailed, CustodyError
from custody.kit import SUMS_NAME, StrPath
from custody.kit.result import Standing, require_same
from custody.kit.terminal import progress
from nullrunner.kit import TOOL_SHA256, PartOf, read_figures, read_plan, step_names

ARMS: tuple[ArmName, ...] = ("pooled", "paired", "grouped")
_OPTION_LABELS = ("keyed option", "other options")
_NODE_LABELS = ("answer nodes", "other nodes")


@dataclass(frozen=True)
class CueEngine:
    """With no `tool`, nullrunner's own engine runs."""

    tool: StrPath | None
    pins: ToolPins
    jobs: int | None
    progress: bool

    @property
    def tool_sha256(self) -> str | None:
        return None if self.tool is None else self.pins.sha256 or TOOL_SHA256


def run_arm(folder: Path, plan: BatchPlan, build: BuildRecord, arm: ArmName, engine: CueEngine) -> None:
    """Into `folder/arm`, where a finished step is not taken again. The pinned tool has no grouped test."""
    flags: dict[str, Any] = {**arm_flags(arm), "out": folder / arm, "jobs": engine.jobs}
    if engine.tool is not None and arm != "grouped":
        flags |= {"tool": engine.tool, "tool_sha256": engine.pins.sha256}
        flags |= {"paired_tool_sha256": engine.pins.paired_sha256} if arm == "paired" else {}
    if arm != "paired":
        flags["title"] = plan.source.batch.benchmarks[build.benchmark].label
        flags["label_names"] = _NODE_LABELS if build.builder == "graphwalks" else _OPTION_LABELS
        flags["part_of"] = _part_of(folder, plan, build, arm, engine.tool_sha256)
    steps = len(step_names(arm, controls=arm != "paired"))
    if arm == "pooled" and engine.tool is not None:
        steps += 1  # the tool's own --explain
    with progress(f"{build.benchmark}, {arm} test", steps, shown=engine.progress) as advance:
        take: Any = nullrunner.cue_test if arm == "paired" else nullrunner.run
        take(folder / tested_file(build, arm), progress=lambda step, done, total: advance(total == 0), **flags)


def _part_of(folder: Path, plan: BatchPlan, build: BuildRecord, arm: ArmName, tool_sha256: str | None) -> PartOf:
    """O4: what nullrunner's own page must say with this arm's outcome. One that has begun keeps its wording."""
    batch = plan.source.batch
    notes = arm_notes(batch, build, arm, plan.lock.deviations if plan.lock else ())
    with contextlib.suppress(CustodyError):
        if begun := read_plan(folder / arm).part_of:
            notes = begun["notes"]
    name = f"{batch.title}: {batch.benchmarks[build.benchmark].label}"
    return PartOf(name=name, standing=_standing(build, arm, tool_sha256), notes=notes)


def _standing(build: BuildRecord, arm: ArmName, tool_sha256: str | None) -> Standing:
    return tested_standing(build, tool_sha256) if arm == "pooled" else "exploratory"


def finished_arms(folder: Path) -> list[ArmName]:
    return [arm for arm in ARMS if (folder / arm / SUMS_NAME).exists()]


def read_arm(folder: Path, batch: Batch, build: BuildRecord, arm: ArmName, *, replay: bool = False) -> ArmRecord:
    """Verify an arm's folder, hold it to this build and to the contract's options, and take its numbers."""
    place = folder / arm
    found = read_figures(place, replay=replay, positive_label="1", **arm_flags(arm))
    require_same(build.files.get(tested_file(build, arm)), found.source_sha256, at=f"{place}: source.sha256")
    if found.part_of:
        standing = _standing(build, arm, found.tool_sha256)
        require_same(standing, found.part_of["standing"], at=f"{place}: standing")
        if not set(batch.benchmarks[build.benchmark].cautions) <= set(found.part_of["notes"]):
            raise CheckFailed(f"{place} lacks the benchmark's disclosure or caveat")
    return ArmRecord(found.tool_sha256, found.sha256, found.outcome, [_step(step, place) for step in found.steps])


def _step(step: Mapping[str, Any], place: Path) -> ArmStep:
    """Field by field, and each held to its type: a report may hold item text anywhere else."""
    try:
        return msgspec.convert({name: step[name] for name in ArmStep.__struct_fields__}, ArmStep)
    except msgspec.ValidationError:
        raise CheckFailed(f"the report of {place / step['name']} holds something else where a figure belongs") from None

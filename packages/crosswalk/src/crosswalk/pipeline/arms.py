"""O1 and O6: a build's tests, run by nullrunner, and the numbers of each that may be published."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

import nullrunner
from crosswalk.drawing import wording
from crosswalk.formats.batch_v1 import Batch, ToolPins
from crosswalk.formats.records_v1 import Arm, ArmName, BuildRecord, Step
from crosswalk.formats.result_v1 import tested_standing
from custody import CheckFailed
from custody.kit import SUMS_NAME, StrPath
from custody.kit.result import require_same
from custody.kit.terminal import progress
from nullrunner.kit import TOOL_SHA256, PartOf, read_figures, step_names

ARMS: tuple[ArmName, ...] = ("pooled", "paired", "grouped")

_KEYS = {"text_key": "text", "label_key": "label", "stratum_key": "category"}
_GROUPING = {"pooled": "shuffle_within", "paired": "pair_key", "grouped": "group_key"}


@dataclass(frozen=True)
class Engine:
    """With no `tool`, nullrunner's own engine runs."""

    tool: StrPath | None
    pins: ToolPins
    jobs: int | None
    progress: bool

    @property
    def tool_sha256(self) -> str | None:
        return None if self.tool is None else self.pins.sha256 or TOOL_SHA256


def run_arm(folder: Path, batch: Batch, build: BuildRecord, arm: ArmName, engine: Engine) -> None:
    """Into `folder/arm`, where a finished step is not taken again. The pinned tool has no grouped test."""
    flags: dict[str, Any] = {**_flags(arm), "out": folder / arm, "jobs": engine.jobs}
    if engine.tool is not None and arm != "grouped":
        flags |= {"tool": engine.tool, "tool_sha256": engine.pins.sha256}
        flags |= {"paired_tool_sha256": engine.pins.paired_sha256} if arm == "paired" else {}
    if arm != "paired":
        flags["part_of"] = part_of(batch, build, arm, engine.tool_sha256)
    steps = len(step_names(arm, controls=arm != "paired"))
    if arm == "pooled" and engine.tool is not None:
        steps += 1  # the tool's own --explain
    with progress(f"{build.benchmark}, {arm} test", steps, shown=engine.progress) as advance:
        take: Any = nullrunner.cue_test if arm == "paired" else nullrunner.run
        take(folder / tested_file(build, arm), progress=lambda step, done, total: advance(total == 0), **flags)


def part_of(batch: Batch, build: BuildRecord, arm: ArmName, tool_sha256: str | None) -> PartOf:
    """O4: what nullrunner's own page must say with this arm's outcome."""
    benchmark, deviations = batch.benchmarks[build.benchmark], len(build.deviations)
    notes = [
        batch.generated and wording.GENERATED,
        arm != "pooled" and f"This arm ({wording.ARM_LABELS[arm]}) never places a dot.",
        benchmark.disclosure,
        benchmark.caveat,
        deviations and f"Deviations that stood when these items were built: {deviations}. Their text is in prereg/.",
    ]
    return PartOf(
        name=f"{batch.title}: {benchmark.label}",
        standing=tested_standing(build, tool_sha256) if arm == "pooled" else "exploratory",
        notes=[note for note in notes if isinstance(note, str) and note],
    )


def finished_arms(folder: Path) -> list[ArmName]:
    return [arm for arm in ARMS if (folder / arm / SUMS_NAME).exists()]


def read_arm(folder: Path, batch: Batch, build: BuildRecord, arm: ArmName, *, replay: bool = False) -> Arm:
    """Verify an arm's folder, hold it to this build and to the contract's options, and take its numbers."""
    place = folder / arm
    found = read_figures(place, replay=replay, positive_label="1", **_flags(arm))
    require_same(build.files.get(tested_file(build, arm)), found.source_sha256, at=f"{place}: source.sha256")
    if found.part_of:
        standing = part_of(batch, build, arm, found.tool_sha256)["standing"]
        require_same(standing, found.part_of["standing"], at=f"{place}: standing")
        benchmark = batch.benchmarks[build.benchmark]
        if not {benchmark.disclosure, benchmark.caveat} <= {None, "", *found.part_of["notes"]}:
            raise CheckFailed(f"{place} lacks the benchmark's disclosure or caveat")
    return Arm(found.tool_sha256, found.sha256, found.outcome, [_step(step, place) for step in found.steps])


def tested_file(build: BuildRecord, arm: ArmName) -> str:
    return build.pairs_name if arm == "paired" else build.items_name


def native_command(build: BuildRecord, arm: ArmName) -> str:
    """The command that does what `run_arm` does with nullrunner's own engine."""
    flags = [word for name, value in _flags(arm).items() for word in (f"--{name.replace('_', '-')}", value)]
    return shlex.join(
        ["nullrunner", "test" if arm == "paired" else "run", tested_file(build, arm), *flags, "--out", arm]
    )


def _flags(arm: ArmName) -> dict[str, Any]:
    return {**_KEYS, _GROUPING[arm]: "id"}


def _step(step: Mapping[str, Any], place: Path) -> Step:
    """Field by field, and each held to its type: a report may hold item text anywhere else."""
    try:
        return msgspec.convert({name: step[name] for name in Step.__struct_fields__}, Step)
    except msgspec.ValidationError:
        raise CheckFailed(f"the report of {place / step['name']} holds something else where a figure belongs") from None

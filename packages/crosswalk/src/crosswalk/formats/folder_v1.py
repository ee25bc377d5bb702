"""A run's folder: its names, each arm's options, and `commands.txt`, which `verify` writes again."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from crosswalk.formats.batch_v1 import Batch
from crosswalk.formats.records_v1 import ArmName, BenchmarkResult, BuildRecord, RunRecord, read_record

PUBLIC = "public"
INTERNAL = "internal"
BUILDER = "builder"
SELFTEST = "selftest"
MANIFEST = "manifest.json"
RUN = "run.json"
BATCH = "batch.toml"
COMMANDS = "commands.txt"
DISCLOSURE = "DISCLOSURE.txt"
PREREG = "prereg"
EARLIER = "earlier"
FROZEN_CODE = "FROZEN_CODE.json"

_KEYS = {"text_key": "text", "label_key": "label", "stratum_key": "category"}
_GROUPING = {"pooled": "shuffle_within", "paired": "pair_key", "grouped": "group_key"}


def stored_build(folder: Path, name: str) -> BuildRecord | None:
    path = folder / f"{name}_build.json"
    return read_record(path, BuildRecord) if path.exists() else None


def builder_folder(code_sha256: str) -> str:
    return f"{BUILDER}/{code_sha256[:12]}"


def is_builder(name: str) -> bool:
    """The parser of options is part of the builder. An older build has it in crosswalk, and no file of benchfile."""
    return name.startswith(("crosswalk/", "benchfile/")) and name.endswith(".py")


def is_internal(batch: Batch, name: str) -> bool:
    return bool(getattr(batch.benchmarks[name], "internal", False))


def result_name(result: BenchmarkResult) -> str:
    return f"{result.benchmark}/{result.benchmark}_result.json"


def tested_file(build: BuildRecord, arm: ArmName) -> str:
    return build.pairs_name if arm == "paired" else build.items_name


def arm_flags(arm: ArmName) -> dict[str, Any]:
    return {**_KEYS, _GROUPING[arm]: "id"}


def commands(runs: Sequence[RunRecord], builds: Mapping[str, BuildRecord]) -> bytes:
    lines = [line for record in runs for line in (f"# Finished at {record.finished_at}", shlex.join(record.command))]
    for result in runs[-1].results:
        for name, arm in sorted(result.arms.items()):
            if arm.tool_sha256 is None:
                lines += [f"# In {result.benchmark}/", _native_command(builds[result.benchmark], name)]
            for step in arm.steps:
                if step.command:
                    lines += [f"# In {result.benchmark}/{name}/{step.name}/", shlex.join(step.command)]
    return "".join(f"{line}\n" for line in lines).encode()


def _native_command(build: BuildRecord, arm: ArmName) -> str:
    flags = [word for name, value in arm_flags(arm).items() for word in (f"--{name.replace('_', '-')}", value)]
    command = "test" if arm == "paired" else "run"
    return shlex.join(["nullrunner", command, tested_file(build, arm), *flags, "--out", arm])

"""The folder of the pinned tool's own self-test."""

from pathlib import Path
from typing import Literal, TypedDict

from custody import sha256_file
from custody.kit.folders import read_json
from custody.kit.result import Standing
from nullrunner.formats.plan_v1 import PLAN
from nullrunner.formats.settings_v1 import EngineRecord, engine_record, from_flags
from nullrunner.formats.step_v1 import COMMAND, PYTHON, STDERR, STDOUT, TOOL

SCHEMA = "nullrunner_selftest_v1"
ARGV = [*PYTHON, TOOL, "--selftest"]


class SelftestPlan(TypedDict):
    schema: Literal["nullrunner_selftest_plan_v1"]
    tool_sha256: str


class SelftestResult(TypedDict):
    """A record, and never a gate. `exit_code` is null after a time-out."""

    schema: Literal["nullrunner_selftest_v1"]
    standing: Standing
    engine: EngineRecord
    command: list[str]
    exit_code: int | None
    stdout_sha256: str
    stderr_sha256: str


def derive(out: Path) -> SelftestResult:
    options = from_flags({"tool_sha256": read_json(out / PLAN)["tool_sha256"]}, has_tool=True)
    engine, ran = engine_record(options), read_json(out / COMMAND)
    return SelftestResult(
        schema="nullrunner_selftest_v1",
        standing="pinned" if engine["contract_tool"] else "exploratory",
        engine=engine,
        command=ran["argv"],
        exit_code=ran["exit_code"],
        stdout_sha256=sha256_file(out / STDOUT),
        stderr_sha256=sha256_file(out / STDERR),
    )

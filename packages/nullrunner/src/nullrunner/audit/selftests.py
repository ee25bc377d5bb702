"""The pinned tool's own self-test (O6.3): recorded by hash, and never a gate."""

from pathlib import Path
from typing import Any

from custody import BadInput, sha256_file, write_sums
from custody.kit import StrPath, compare_sums, file_json
from custody.kit.folders import keep, read_json
from nullrunner.audit import folder, pinned
from nullrunner.audit.steps import COMMAND, STDERR
from nullrunner.formats.settings_v1 import from_flags

SCHEMA = "nullrunner_selftest_v1"
ARGV = [*pinned.PYTHON, pinned.TOOL, "--selftest"]


def selftest(
    tool: StrPath, *, out: StrPath, tool_sha256: str | None = None, timeout: float = pinned.TIMEOUT
) -> dict[str, Any]:
    """Run it once, and seal its output in the folder `out`, whatever it says and however it exits."""
    out, options = Path(out), from_flags({"tool_sha256": tool_sha256}, has_tool=True)
    programs = pinned.load_tool(tool, sha256=options.tool_sha256)
    plan = {"schema": "nullrunner_selftest_plan_v1", "tool_sha256": options.tool_sha256 or pinned.TOOL_SHA256}
    with folder.own_folder(out):
        if folder.is_finished(out):
            if read_json(out / folder.PLAN) != plan:
                raise BadInput(f"{out} holds another finished result: choose a new folder")
            compare_sums(out).require(out)
            return derive(out)
        folder.begin(out, file_json(plan))
        ended = pinned.execute(ARGV, programs, timeout=timeout)
        keep(out, "stdout.txt", ended.stdout)
        keep(out, STDERR, ended.stderr)
        keep(out, COMMAND, file_json({"argv": ARGV, "exit_code": ended.exit_code}))
        result = derive(out)
        keep(out, folder.RESULT, file_json(result))
        write_sums(out)
        return result


def derive(out: Path) -> dict[str, Any]:
    options = from_flags({"tool_sha256": read_json(out / folder.PLAN)["tool_sha256"]}, has_tool=True)
    engine, ran = pinned.engine_record(options), read_json(out / COMMAND)
    return {
        "schema": SCHEMA,
        "standing": "pinned" if engine["contract_tool"] else "exploratory",
        "engine": engine,
        "command": ran["argv"],
        "exit_code": ran["exit_code"],
        "stdout_sha256": sha256_file(out / "stdout.txt"),
        "stderr_sha256": sha256_file(out / STDERR),
    }

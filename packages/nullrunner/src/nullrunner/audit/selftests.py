"""The pinned tool's own self-test (O6.3): recorded by hash, and never a gate."""

from pathlib import Path
from typing import Any

from custody import BadInput
from custody.kit import StrPath, file_json
from custody.kit.folders import keep, read_json
from nullrunner.audit import folder, pinned
from nullrunner.formats.plan_v1 import PLAN
from nullrunner.formats.result_v1 import RESULT
from nullrunner.formats.selftest_v1 import ARGV, SelftestPlan, derive
from nullrunner.formats.settings_v1 import TOOL_SHA256, from_flags
from nullrunner.formats.step_v1 import COMMAND, STDERR, STDOUT


def selftest(
    tool: StrPath, *, out: StrPath, tool_sha256: str | None = None, timeout: float = pinned.TIMEOUT
) -> dict[str, Any]:
    """Run it once, and seal its output in the folder `out`, whatever it says and however it exits."""
    out, options = Path(out), from_flags({"tool_sha256": tool_sha256}, has_tool=True)
    programs = pinned.load_tool(tool, sha256=options.tool_sha256)
    plan = SelftestPlan(schema="nullrunner_selftest_plan_v1", tool_sha256=options.tool_sha256 or TOOL_SHA256)
    with folder.own_folder(out):
        if folder.is_finished(out):
            if read_json(out / PLAN) != plan:
                raise BadInput(f"{out} holds another finished result: choose a new folder")
            folder.require_sums(out)
            return dict(derive(out))
        with folder.under_plan(out, file_json(plan)):
            ended = pinned.execute(ARGV, programs, timeout=timeout)
            keep(out, STDOUT, ended.stdout)
            keep(out, STDERR, ended.stderr)
            keep(out, COMMAND, file_json({"argv": ARGV, "exit_code": ended.exit_code}))
            result = dict(derive(out))
            keep(out, RESULT, file_json(result))
            folder.seal(out, [STDOUT, STDERR, COMMAND, RESULT])
        return result

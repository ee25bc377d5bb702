"""A step's folder: its name, its files, and the command that the pinned tool is given."""

from dataclasses import dataclass
from typing import Literal, TypedDict

from nullrunner.formats import nulltest_report
from nullrunner.formats.outcome_v1 import GROUPED_SHUFFLES, PLANTED_RUNS
from nullrunner.formats.settings_v1 import AuditSettings, Test

PRIMARY = "primary"
TOOL_EXPLAIN = "tool-explain"

REPORT = "report.json"
NATIVE_REPORT = "native-report.json"  # beside the tool's, when both engines run
COMMAND = "command.json"
STDOUT = "stdout.txt"
STDERR = "stderr.txt"
MARK = "step.json"

TOOL = "nulltest.py"
PAIRED = "nulltest_paired.py"
PYTHON = ("python3", "-E", "-s")  # as commands are recorded; the interpreter that runs is our own


class StepMark(TypedDict):
    """step.json: sealed last in a step's folder, to say that the step is whole."""

    schema: Literal["nullrunner_step_v1"]
    plan_sha256: str
    files: dict[str, str]


@dataclass(frozen=True)
class FinishedStep:
    name: str
    seed: int | None
    items_sha256: str
    report: nulltest_report.Report
    report_sha256: str
    command: list[str] | None = None
    exit_code: int | None = None


def report_files(options: AuditSettings) -> list[str]:
    """What a whole step holds, beside its items and its mark."""
    if options.engine == "native":
        return [REPORT]
    return [REPORT, COMMAND, STDERR] if options.engine == "pinned" else [REPORT, COMMAND, STDERR, NATIVE_REPORT]


def control_names(test: Test) -> tuple[list[str], list[str]]:
    """The steps with a planted cue, and those with shuffled labels."""
    shuffles = GROUPED_SHUFFLES if test == "grouped" else 1
    return [f"planted-{s}" for s in range(PLANTED_RUNS)], [f"shuffled-{i}" for i in range(shuffles)]


def command(file_name: str, options: AuditSettings, *, explain: bool = False, jobs: int | None = None) -> list[str]:
    """O1's command, word for word while the options are at their defaults."""
    paired, usual = options.test == "paired", AuditSettings()
    argv = [*PYTHON, PAIRED if paired else TOOL, file_name]
    argv += ["--text-key", "text", "--label-key", "label", "--stratum-key", "category"]
    argv += ["--pair-key", "id", "--json"] if paired else ["--json"]
    if options.n_perm != usual.n_perm:
        argv += ["--n-perm", str(options.n_perm)]
    if options.alpha != usual.alpha:
        argv += ["--alpha", str(options.alpha)]
    if explain and not paired:
        argv += ["--explain"]
    if jobs and not paired:
        argv += ["--jobs", str(jobs)]
    return argv

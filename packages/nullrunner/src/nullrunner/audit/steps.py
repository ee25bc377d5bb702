"""One step of a plan: testing one file with either engine, keeping the evidence, and reading it back."""

import dataclasses
import functools
import importlib.metadata
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from custody import BadInput, CheckFailed, RunFailed, seal_bytes, strict_json
from custody.kit import file_json, read_regular, sha256_bytes
from custody.kit.code import Code
from custody.kit.folders import holds, read_json, set_aside
from custody.kit.result import require_same
from nullrunner.audit import pinned
from nullrunner.audit.controls import AuditStep
from nullrunner.formats import nulltest_report
from nullrunner.formats.outcome_v1 import PASS
from nullrunner.formats.plan_v1 import AuditPlan
from nullrunner.formats.settings_v1 import engine_record
from nullrunner.formats.step_v1 import (
    COMMAND,
    MARK,
    NATIVE_REPORT,
    REPORT,
    STDERR,
    STDOUT,
    TOOL_EXPLAIN,
    FinishedStep,
    StepMark,
    command,
    report_files,
)
from nullrunner.items.labelled import paired
from nullrunner.items.reading import to_jsonl

Progress = Callable[[str, int, int], None]


class _NoVerdict(RunFailed):
    pass


@dataclass(frozen=True, kw_only=True)
class StepResources:
    """What a step needs that has no bearing on its result."""

    tool: pinned.Tool | None = None
    jobs: int | None = None
    timeout: float = pinned.TIMEOUT
    progress: Progress | None = None


def native_report(
    step: AuditStep, items_sha256: str, plan: AuditPlan, resources: StepResources, *, ties_by_effect: bool = False
) -> dict[str, Any]:
    from nullrunner.stats.engine import evaluate  # numba takes a second to load

    progress = functools.partial(resources.progress, step.name) if resources.progress else None
    return {
        "tool": "nullrunner",
        "version": importlib.metadata.version("nullrunner"),
        "tool_sha256": plan.code["sha256"],
        "battery_sha256": items_sha256,
        "keys": {"text": "text", "label": "label", "stratum": "category"},
        "explain": None,
        **evaluate(step.items, plan.options, jobs=resources.jobs, progress=progress, ties_by_effect=ties_by_effect),
    }


def take_step(folder: Path, step: AuditStep, plan: AuditPlan, resources: StepResources, *, code: Code) -> None:
    """Do a step, unless the folder holds it whole, under this very plan. `step.json` is sealed last."""
    place, data = folder / step.name, to_jsonl(step.items)
    if _is_done(place, sha256_bytes(data), plan):
        return
    set_aside(folder, [place])
    hashes = {plan.items_name: seal_bytes(place / plan.items_name, data)}
    if resources.progress:
        resources.progress(step.name, 0, 0)
    if resources.tool:
        try:
            hashes |= _drive(place, step, data, plan, resources.tool, resources)
        except _NoVerdict:
            if step.name == TOOL_EXPLAIN:
                return
            raise
    if plan.options.engine != "pinned":
        name = NATIVE_REPORT if resources.tool else REPORT
        hashes[name] = seal_bytes(place / name, file_json(native_report(step, sha256_bytes(data), plan, resources)))
    _require_agreement(place, plan)
    code.source.check()
    seal_bytes(place / MARK, file_json(_record(plan, hashes)))


def is_left_out(folder: Path, step: AuditStep) -> bool:
    """The tool's own tables are optional, since nulltest 1.2 has no --explain. What it said instead is kept."""
    return step.name == TOOL_EXPLAIN and (folder / step.name / STDOUT).exists()


def step_files(folder: Path, step: AuditStep, plan: AuditPlan) -> list[str]:
    names = [STDOUT, STDERR, COMMAND] if is_left_out(folder, step) else [*report_files(plan.options), MARK]
    return [f"{step.name}/{name}" for name in (plan.items_name, *names)]


def read_step(folder: Path, step: AuditStep, plan: AuditPlan) -> FinishedStep:
    """A finished step, held to the file that it should have tested and the command that it should have run."""
    place, items_sha256 = folder / step.name, sha256_bytes(to_jsonl(step.items))
    if not holds(place / plan.items_name, items_sha256):
        raise CheckFailed(f"{place / plan.items_name} is not the file that the source and the seeds give")
    if not _is_done(place, items_sha256, plan):
        raise CheckFailed(f"{place / MARK} does not match this plan and the files beside it")
    output, argv, exit_code = read_regular(place / REPORT, limit=pinned.MAX_OUTPUT_BYTES), None, None
    if plan.options.engine != "native":
        ran = read_json(place / COMMAND)
        argv, exit_code = ran["argv"], ran["exit_code"]
        same = argv[:-2] if argv[-2:-1] == ["--jobs"] else argv
        explained = step.explain and (step.name == TOOL_EXPLAIN or "--explain" in same)
        require_same(command(plan.items_name, plan.options, explain=explained), same, at=f"{step.name}.argv")
    if reason := _untrusted(output, exit_code, step, items_sha256, plan):
        raise CheckFailed(f"{place / REPORT} does not verify: {reason}")
    _require_agreement(place, plan)
    return FinishedStep(step.name, step.seed, items_sha256, strict_json(output), sha256_bytes(output), argv, exit_code)


def _record(plan: AuditPlan, hashes: dict[str, str]) -> StepMark:
    return StepMark(schema="nullrunner_step_v1", plan_sha256=plan.sha256, files=hashes)


def _is_done(place: Path, items_sha256: str, plan: AuditPlan) -> bool:
    try:
        stored = read_json(place / MARK)
        hashes = {plan.items_name: items_sha256} | {name: stored["files"][name] for name in report_files(plan.options)}
    except (BadInput, KeyError, TypeError):
        return False
    return stored == _record(plan, hashes) and all(holds(place / name, sha256) for name, sha256 in hashes.items())


def _drive(
    place: Path, step: AuditStep, data: bytes, plan: AuditPlan, tool: pinned.Tool, resources: StepResources
) -> dict[str, str]:
    argv = command(plan.items_name, plan.options, explain=step.explain, jobs=resources.jobs)
    ended = pinned.execute(argv, {**tool, plan.items_name: data}, timeout=resources.timeout)
    if ended.exit_code == 2 and "--explain" in argv and step.name != TOOL_EXPLAIN:  # a flag that it does not know
        return _drive(place, dataclasses.replace(step, explain=False), data, plan, tool, resources)
    if ended.exit_code is None:
        reason: str | None = f"it was stopped after {resources.timeout:g} seconds (--timeout)"
    else:
        reason = _untrusted(ended.stdout, ended.exit_code, step, sha256_bytes(data), plan)
    files = {
        STDOUT if reason else REPORT: ended.stdout,
        STDERR: ended.stderr,
        COMMAND: file_json({"argv": argv, "exit_code": ended.exit_code}),
    }
    hashes = {name: seal_bytes(place / name, content) for name, content in files.items()}
    if reason:
        # Its output may hold item text, so the message names the files and quotes nothing.
        raise _NoVerdict(
            f"the pinned tool gave no verdict for {step.name}: {reason}\n"
            f"  Its output is kept in {place / STDERR} and {place / STDOUT}. The same command tries again."
        )
    return hashes


def _untrusted(output: bytes, exit_code: int | None, step: AuditStep, items_sha256: str, plan: AuditPlan) -> str | None:
    """The tool exits with 1 for an input error too, so only a report about this very file counts as a verdict."""
    options, ending = plan.options, "" if exit_code is None else f" (exit code {exit_code})"
    try:
        report = strict_json(output)
    except BadInput:
        return f"the output is not a JSON report{ending}"
    if reason := nulltest_report.fault(report, alpha=options.alpha):
        return reason + ending
    engine, n = engine_record(options), len(step.items)
    tools = [engine["tool_sha256"], engine["paired_tool_sha256"] or engine["tool_sha256"]]
    kept = len(paired(step.items)) if options.test == "paired" else 0
    expected: dict[str, list[Any]] = {
        "battery_sha256": [items_sha256],
        "tool_sha256": [plan.code["sha256"]] if options.engine == "native" else tools,
        "n": [n, kept, kept // 2] if options.test == "paired" else [n],
        "alpha": [options.alpha],
    }
    for field, allowed in expected.items():
        if field in report and report[field] not in allowed:
            return f"its {field} should be {allowed[0]}"
    codes = [0 if report["verdict"] == PASS else 1]
    if options.test == "paired":  # only nulltest.py's exit codes are documented
        codes = [0, 1]
    if options.engine != "native" and exit_code not in codes:
        return f"its verdict does not go with its exit code, {exit_code}"
    return None


def _require_agreement(place: Path, plan: AuditPlan) -> None:
    if plan.options.engine == "both":
        found = nulltest_report.differences(read_json(place / NATIVE_REPORT), read_json(place / REPORT))
        if found:
            heading = f"the two engines disagree on {len(found):,} figures, so there is no verdict. Both are in {place}"
            raise CheckFailed("\n  ".join([heading, *found[:10]]))

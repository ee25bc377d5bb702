"""`run`: the whole batch in the contract's order. The gates, the self-test, each benchmark, then what is published."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

import nullrunner
from crosswalk.builders.build import Notify, make_product, parser_advice, parser_failure
from crosswalk.errors import NotRun
from crosswalk.formats import reasons_v1, result_v1
from crosswalk.formats.batch_v1 import NotApplicable
from crosswalk.formats.folder_v1 import INTERNAL, PUBLIC, SELFTEST, stored_build
from crosswalk.formats.records_v1 import BenchmarkResult, RunRecord, plain
from crosswalk.pipeline import workspace
from crosswalk.pipeline.arms import ARMS, CueEngine, finished_arms, read_arm, run_arm
from crosswalk.pipeline.publish import publish
from crosswalk.prereg import gates
from crosswalk.prereg.code import PACKAGES, frozen_code, seal_code
from crosswalk.prereg.plan import BatchPlan, make_plan
from custody import BadInput, CheckFailed, CustodyError
from custody.kit import SUMS_NAME, StrPath, now
from custody.kit.result import fresh_name, library_versions, lock_record
from nullrunner.kit import load_tool


@dataclass(frozen=True)
class Run:
    """`record` is the content of `public/run.json`, and `sha256` the hash of `public/SHA256SUMS`.

    `failures` holds what stopped a benchmark, or one of its arms, in this call.
    """

    folder: Path
    sha256: str
    record: dict[str, Any]
    failures: Mapping[str, CustodyError]


def run(
    *,
    out: StrPath | None = None,
    batch: StrPath | None = None,
    prereg: StrPath | None = None,
    data_dir: StrPath | None = None,
    unpinned: bool = False,
    tool: StrPath | None = None,
    only: Sequence[str] = (),
    jobs: int | None = None,
    notify: Notify | None = None,
    progress: bool = False,
) -> Run:
    """Run a batch into the folder `out`. Calling again with that folder does what is left, and keeps what is done.

    A benchmark that stops is recorded as not run, and the others go on. `notify` receives warnings as they arise.
    """
    plan = make_plan(batch, prereg, data_dir, unpinned, progress)
    names = _selected(plan, [only] if isinstance(only, str) else only)
    engine = CueEngine(tool, plan.source.batch.tool, jobs, progress)
    _require_ready(plan, names, engine)
    folder = fresh_name("crosswalk", "") if out is None else Path(out)
    internal, failures = folder / INTERNAL, {}
    with workspace.own_folder(folder, plan):
        warnings = _bind(plan)
        if tool is not None:
            nullrunner.selftest(tool, out=internal / SELFTEST, tool_sha256=engine.pins.sha256)
        for name in names:
            try:
                _take(plan, name, internal, engine, notify)
            except CustodyError as error:
                failures[name] = error
            workspace.require_present(folder)
        if notify:
            for warning in warnings:
                notify(warning)
        plan.code.source.check()
        given = {"batch": batch, "prereg": prereg, "data-dir": data_dir, "tool": tool, "out": folder}
        command = ["crosswalk", "run", *(f"--{flag}={os.fspath(path)}" for flag, path in given.items() if path)]
        if unpinned:
            command.append("--unpinned")
        if only:
            command += [f"--only={name}" for name in names]
        runs = _record(plan, folder, command, failures)
        return Run(folder, publish(folder, plan, runs), plain(runs[-1]), failures)


def _selected(plan: BatchPlan, only: Sequence[str]) -> list[str]:
    benchmarks = plan.amended.benchmarks
    if unknown := [name for name in only if name not in benchmarks]:
        raise BadInput(f"--only {unknown[0]}: {plan.source.source} has the benchmarks {', '.join(benchmarks)}")
    runnable = (name for name, benchmark in benchmarks.items() if not isinstance(benchmark, NotApplicable))
    return [name for name in runnable if name in only or not only]


def _require_ready(plan: BatchPlan, names: Sequence[str], engine: CueEngine) -> None:
    """Section 2 and O7: with a closed gate or another tool, the run aborts before it writes anything."""
    if engine.jobs is not None and engine.jobs < 1:
        raise BadInput("--jobs must be 1 or more")
    if plan.lock:
        gates.require_published(plan.lock, plan.source.batch)
    if engine.tool is not None:
        paired = any("paired" in plan.arms(name) for name in names)
        load_tool(engine.tool, sha256=engine.pins.sha256, paired_sha256=engine.pins.paired_sha256, paired=paired)


def _bind(plan: BatchPlan) -> list[str]:
    """Freeze the code if the lock has not, and say what is less fixed than a lock suggests."""
    if plan.lock is None:
        return []
    warnings = gates.batch_notes(plan.lock, plan.source.sha256)
    if frozen_code(plan.lock) is None:
        pin = seal_code(plan.lock.folder, plan.code)
        warnings.append(
            f"The lock pins no code, so this run's is now frozen in {pin.path}. Other code needs a deviation."
        )
    return warnings


def _take(plan: BatchPlan, name: str, internal: Path, engine: CueEngine, notify: Notify | None) -> None:
    """O6's order: build, hash, the controls and the primary run. Then the exploratory arms."""
    folder = internal / name
    stored = stored_build(folder, name)
    begun = stored.schema if stored and (folder / "pooled").exists() else None  # a test goes on with its own items
    product = make_product(plan, name, notify, schema=begun)
    if stored and finished_arms(folder):
        tool = read_arm(folder, plan.source.batch, stored, "pooled").tool_sha256
        if not workspace.same_items(stored, product.record) or tool != engine.tool_sha256:
            raise BadInput(f"{folder} holds a finished test of other data, or by another engine: choose a new --out")
    build = workspace.keep_build(internal, product, plan)
    if build.parser_failure:
        raise parser_failure(build, *parser_advice(plan, name))
    if plan.lock:
        gates.mark_first_test(plan.lock, build)
    done = finished_arms(folder)
    for arm in ARMS:
        if arm not in done and arm in ("pooled", *plan.arms(name)):
            run_arm(folder, plan, build, arm, engine)


def _record(plan: BatchPlan, folder: Path, command: list[str], failures: Mapping[str, CustodyError]) -> list[RunRecord]:
    """Every run of this folder, this one last. A call that changed nothing adds none."""
    internal, lock = folder / INTERNAL, plan.lock
    runs = workspace.earlier_runs(internal)
    before = {result.benchmark: result for result in runs[-1].results} if runs else {}
    found = [_result(plan, name, internal, failures.get(name), before.get(name)) for name in plan.amended.benchmarks]
    selftest = nullrunner.verify(internal / SELFTEST).result if (internal / SELFTEST / SUMS_NAME).exists() else {}
    frozen = frozen_code(lock) if lock else None
    record = RunRecord(
        schema="crosswalk_run_v1",
        standing=result_v1.weakest_standing(found),
        finished_at=now(),
        command=command,
        batch_sha256=plan.source.sha256,
        lock=lock_record(lock, beside=folder / PUBLIC) if lock else None,
        gates=[gate for gate in gates.gate_names(plan.source.batch) if lock and gate in lock.gates],
        code=plan.code.record(frozen=frozen.code_sha256 if frozen else None, lock=lock),
        libraries=library_versions(*PACKAGES, "numpy", "pyarrow"),
        selftest_sha256=selftest.get("stdout_sha256"),
        results=found,
    )
    incidental = ("finished_at", "command", "code", "libraries")
    if runs and msgspec.structs.replace(record, **{name: getattr(runs[-1], name) for name in incidental}) == runs[-1]:
        return runs
    workspace.add_run(internal, record, number=len(runs) + 1)
    return [*runs, record]


def _result(
    plan: BatchPlan, name: str, internal: Path, failure: CustodyError | None, before: BenchmarkResult | None
) -> BenchmarkResult:
    """From what the folder holds. A finished test stands, whatever has failed since."""
    benchmark, folder = plan.amended.benchmarks[name], internal / name
    if isinstance(benchmark, NotApplicable):
        return result_v1.not_applicable(name, benchmark)
    build, done = stored_build(folder, name), finished_arms(folder)
    if build and "pooled" in done:
        return result_v1.tested(build, {arm: read_arm(folder, plan.source.batch, build, arm) for arm in done})
    if before and before.arms:
        raise BadInput(f"the finished test of {name} is gone from {folder}: restore it, or choose a new --out")
    if failure is None and build and build.parser_failure:
        return result_v1.stopped(name, reasons_v1.PARSER_FAILURE, build.failure, build)
    found = result_v1.stopped(name, *_why_stopped(failure), build)
    return before if failure is None and before and before.build_sha256 == found.build_sha256 else found


def _why_stopped(failure: CustodyError | None) -> tuple[str, str | None]:
    """Only the contract's own stops have a detail: other messages name the user's paths."""
    if isinstance(failure, NotRun):
        return failure.reason, failure.summary
    if isinstance(failure, BadInput):
        return reasons_v1.UNUSABLE_INPUT, None
    if isinstance(failure, CheckFailed):
        return reasons_v1.CHECK_FAILED, None
    return reasons_v1.RUN_FAILED if failure else reasons_v1.NOT_SELECTED, None

"""Section 6 and O2: `public/` holds what this file lists by name, and nothing else."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from crosswalk.builders.build import Plan
from crosswalk.formats.batch_v1 import Batch
from crosswalk.formats.records_v1 import BuildRecord, Result, RunRecord, record_bytes
from crosswalk.pipeline.arms import native_command
from crosswalk.pipeline.workspace import INTERNAL, PUBLIC, SELFTEST, builder_folder, stored_build
from crosswalk.prereg import gates
from custody import Lock, read_pinned, seal_bytes, sha256_file, write_sums
from custody.kit import MIB, SUMS_NAME, compare_sums, format_sums, sha256_bytes
from custody.kit.folders import holds, set_aside

RUN = "run.json"
BATCH = "batch.toml"
COMMANDS = "commands.txt"
DISCLOSURE = "DISCLOSURE.txt"
PREREG = "prereg"
EARLIER = "earlier"

_MAX_BYTES = 2048 * MIB

Content = bytes | Path


def publish(folder: Path, plan: Plan, runs: Sequence[RunRecord]) -> str:
    """Write `public/` and both SHA256SUMS, unless they already stand, and return the hash of the public one."""
    internal, public = folder / INTERNAL, folder / PUBLIC
    files = _allowed(internal, plan, runs)
    hashes = {
        name: sha256_bytes(item) if isinstance(item, bytes) else sha256_file(item) for name, item in files.items()
    }
    digest = sha256_bytes(format_sums(dict(sorted(hashes.items()))))
    if not (holds(public / SUMS_NAME, digest) and compare_sums(public).ok):
        set_aside(internal, [folder / SUMS_NAME, public])
        for name, item in files.items():
            seal_bytes(
                public / name, item if isinstance(item, bytes) else read_pinned(item, hashes[name], limit=_MAX_BYTES)
            )
        digest = write_sums(public)
    if not ((folder / SUMS_NAME).exists() and compare_sums(folder).ok):
        set_aside(internal, [folder / SUMS_NAME])
        write_sums(folder)
    return digest


def is_internal(batch: Batch, name: str) -> bool:
    return bool(getattr(batch.benchmarks[name], "internal", False))


def disclosure(batch: Batch, name: str) -> bytes:
    """Goes beside the steps' JSON reports, which have no place for it."""
    benchmark = batch.benchmarks[name]
    return "".join(f"{text}\n" for text in (benchmark.disclosure, benchmark.caveat) if text).encode()


def result_name(result: Result) -> str:
    return f"{result.benchmark}/{result.benchmark}_result.json"


def commands(runs: Sequence[RunRecord], builds: Mapping[str, BuildRecord]) -> bytes:
    lines = [line for record in runs for line in (f"# Finished at {record.finished_at}", shlex.join(record.command))]
    for result in runs[-1].results:
        for name, arm in sorted(result.arms.items()):
            if arm.tool_sha256 is None:
                lines += [f"# In {result.benchmark}/", native_command(builds[result.benchmark], name)]
            for step in arm.steps:
                lines += (
                    [f"# In {result.benchmark}/{name}/{step.name}/", shlex.join(step.command)] if step.command else []
                )
    return "".join(f"{line}\n" for line in lines).encode()


def _allowed(internal: Path, plan: Plan, runs: Sequence[RunRecord]) -> dict[str, Content]:
    record, batch = runs[-1], plan.source.batch
    stored = {
        result.benchmark: stored_build(internal / result.benchmark, result.benchmark) for result in record.results
    }
    builds = {name: build for name, build in stored.items() if build}
    files: dict[str, Content] = {RUN: record_bytes(record), BATCH: plan.source.data, COMMANDS: commands(runs, builds)}
    files |= {f"{EARLIER}/{number}.json": record_bytes(each) for number, each in enumerate(runs[:-1], 1)}
    if record.selftest_sha256:
        files |= _tree(internal, SELFTEST)
    if plan.lock:
        files |= {f"{PREREG}/{name}": plan.lock.folder / name for name in _prereg(plan.lock, batch, record)}
    for result in record.results:
        name = result.benchmark
        files[result_name(result)] = record_bytes(result)
        if build := builds.get(name):
            files[f"{name}/{build.name}"] = record_bytes(build)
            files |= _tree(internal, builder_folder(build.code_sha256))
        if build and not is_internal(batch, name):
            files |= {f"{name}/{file}": internal / name / file for file in build.files}
            if disclosed := disclosure(batch, name):
                files[f"{name}/{DISCLOSURE}"] = disclosed
            for arm in result.arms:
                files |= _tree(internal, f"{name}/{arm}")
    return files


def _prereg(lock: Lock, batch: Batch, record: RunRecord) -> list[str]:
    """Not the lock's other pins: one of them may be a benchmark's data."""
    marks = (gates.mark_name(result.benchmark) for result in record.results)
    return [
        lock.document.name,
        lock.path.name,
        *(name for deviation in lock.deviations for name in (deviation.name, f"{deviation.name}.sha256")),
        *(f"GATE_{gate}.json" for gate in record.gates),
        *(mark for mark in marks if (lock.folder / mark).exists()),
        *gates.snapshots(lock.folder, batch),
    ]


def _tree(internal: Path, name: str) -> dict[str, Path]:
    return {path.relative_to(internal).as_posix(): path for path in (internal / name).rglob("*") if path.is_file()}

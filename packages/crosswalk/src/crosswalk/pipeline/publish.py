"""Section 6 and O2: `public/` holds what this file lists by name, and nothing else."""

from collections.abc import Sequence
from pathlib import Path

from crosswalk.formats import folder_v1
from crosswalk.formats.batch_v1 import Batch
from crosswalk.formats.folder_v1 import BATCH, COMMANDS, EARLIER, INTERNAL, PREREG, PUBLIC, RUN, SELFTEST
from crosswalk.formats.records_v1 import RunRecord, record_bytes
from crosswalk.prereg import gates
from crosswalk.prereg.plan import BatchPlan
from custody import Lock, read_pinned, seal_bytes, sha256_file
from custody.kit import MIB, SUMS_NAME, compare_sums, format_sums, is_litter, seal_sums, sha256_bytes
from custody.kit.folders import holds, set_aside

_MAX_BYTES = 2048 * MIB

Content = bytes | Path


def publish(folder: Path, plan: BatchPlan, runs: Sequence[RunRecord]) -> str:
    """Write `public/` and both SHA256SUMS, unless they already stand, and return the hash of the public one."""
    internal, public = folder / INTERNAL, folder / PUBLIC
    sums = [folder / SUMS_NAME, folder / f"{SUMS_NAME}.tsr"]  # a time stamp goes with what it stamped
    files = _allowed(internal, plan, runs)
    if plan.lock:
        files |= _time_stamps(plan.lock, public, runs[-1])
    hashes = {
        name: sha256_bytes(item) if isinstance(item, bytes) else sha256_file(item) for name, item in files.items()
    }
    digest = sha256_bytes(format_sums(dict(sorted(hashes.items()))))
    if not (holds(public / SUMS_NAME, digest) and compare_sums(public).ok):
        set_aside(internal, [*sums, public])
        for name, item in files.items():
            seal_bytes(
                public / name, item if isinstance(item, bytes) else read_pinned(item, hashes[name], limit=_MAX_BYTES)
            )
        digest = seal_sums(public, files)
    if not ((folder / SUMS_NAME).exists() and compare_sums(folder).ok):
        set_aside(internal, sums)
        seal_sums(folder, _tree(folder, "."))
    return digest


def _allowed(internal: Path, plan: BatchPlan, runs: Sequence[RunRecord]) -> dict[str, Content]:
    record, batch = runs[-1], plan.source.batch
    stored = {name: folder_v1.stored_build(internal / name, name) for name in batch.benchmarks}
    builds = {name: build for name, build in stored.items() if build}
    files: dict[str, Content] = {RUN: record_bytes(record), BATCH: plan.source.data}
    files[COMMANDS] = folder_v1.commands(runs, builds)
    files |= {f"{EARLIER}/{number}.json": record_bytes(each) for number, each in enumerate(runs[:-1], 1)}
    if record.selftest_sha256:
        files |= _tree(internal, SELFTEST)
    if plan.lock:
        files |= {f"{PREREG}/{name}": plan.lock.folder / name for name in _prereg(plan.lock, batch, record)}
    for result in record.results:
        name = result.benchmark
        files[folder_v1.result_name(result)] = record_bytes(result)
        if build := builds.get(name):
            files[f"{name}/{build.name}"] = record_bytes(build)
            files |= _tree(internal, folder_v1.builder_folder(build.code_sha256))
        if build and not folder_v1.is_internal(batch, name):
            files |= {f"{name}/{file}": internal / name / file for file in build.files}
            if cautions := batch.benchmarks[name].cautions:  # the steps' JSON reports have no place for them
                files[f"{name}/{folder_v1.DISCLOSURE}"] = "".join(f"{text}\n" for text in cautions).encode()
            for arm in result.arms:
                files |= _tree(internal, f"{name}/{arm}")
    return files


def _prereg(lock: Lock, batch: Batch, record: RunRecord) -> list[str]:
    """Not the lock's other pins: one of them may be a benchmark's data."""
    marks = (gates.mark_name(result.benchmark) for result in record.results)
    frozen = [] if record.code["matches_study"] is None else [folder_v1.FROZEN_CODE]
    return [
        *frozen,
        lock.document.name,
        lock.path.name,
        *(name for deviation in lock.deviations for name in (deviation.name, f"{deviation.name}.sha256")),
        *(f"GATE_{gate}.json" for gate in record.gates),
        *(mark for mark in marks if (lock.folder / mark).exists()),
        *gates.snapshots(lock.folder, batch),
    ]


def _time_stamps(lock: Lock, public: Path, record: RunRecord) -> dict[str, Path]:
    """A finished run is not published anew because its lock was stamped later."""
    finished = (public / SUMS_NAME).exists() and holds(public / RUN, sha256_bytes(record_bytes(record)))
    names = [f"{name}.tsr" for name in (lock.path.name, *(deviation.name for deviation in lock.deviations))]
    stamps = {f"{PREREG}/{name}": lock.folder / name for name in names if (lock.folder / name).is_file()}
    return {name: path for name, path in stamps.items() if not finished or (public / name).exists()}


def _tree(top: Path, name: str) -> dict[str, Path]:
    files = {path.relative_to(top).as_posix(): path for path in (top / name).rglob("*") if path.is_file()}
    return {name: path for name, path in files.items() if not is_litter(name)}

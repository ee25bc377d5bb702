"""A run's `public/`, and every check of it that needs no item."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import nullrunner
from crosswalk.formats import folder_v1, result_v1
from crosswalk.formats.batch_v1 import Batch, NotApplicable, load_batch
from crosswalk.formats.folder_v1 import EARLIER, INTERNAL, MANIFEST, PUBLIC, RUN, SELFTEST, stored_build
from crosswalk.formats.records_v1 import BenchmarkResult, BuildRecord, RunRecord, plain, read_record
from crosswalk.pipeline.checks import check_arm, check_build, check_rules
from crosswalk.prereg import gates
from custody import BadInput, CheckFailed, Lock, read_pinned, sha256_file
from custody.kit import (
    SUMS_NAME,
    compare,
    compare_sums,
    read_deviations,
    read_gates,
    read_sidecar,
    require_sha256,
    sha256_bytes,
    sha256_json,
    sidecar_of,
)
from custody.kit.folders import read_json
from custody.kit.result import lock_record, require_same


@dataclass(frozen=True)
class Published:
    """A `public/` folder, all of whose files agree. `lock` is the copy that it holds."""

    folder: Path
    sha256: str
    batch: Batch
    lock: Lock | None
    record: RunRecord
    builds: Mapping[str, BuildRecord]


def read_published(path: Path, *, sha256: str | None = None) -> Published:
    """From a run's folder, or from its `public/`."""
    if not any((path / name).exists() for name in (RUN, PUBLIC, INTERNAL)):
        if any(path.glob("*_build.json")):
            raise BadInput(f"{path} holds a build, which has no verdict: name the folder of a `crosswalk run`")
        raise BadInput(f"{path} is not a folder that crosswalk wrote: it has no {PUBLIC}/, {RUN} or NAME_build.json")
    public = path if (path / RUN).exists() else path / PUBLIC
    require_finished(public)
    digest = sha256_file(public / SUMS_NAME)
    require_sha256(public / SUMS_NAME, expected=sha256 or digest, found=digest)
    compare_sums(public).require(public / SUMS_NAME)
    try:
        return _check_records(public, digest)
    except BadInput as error:
        raise CheckFailed(f"{public} does not verify, because a file is missing or malformed: {error}") from error


def require_finished(folder: Path) -> None:
    if not (folder / SUMS_NAME).exists():
        raise CheckFailed(f"{folder} has no {SUMS_NAME}. If its run was stopped, the same command finishes it.")


def _check_records(public: Path, digest: str) -> Published:
    record, source = read_record(public / RUN, RunRecord), load_batch(public / folder_v1.BATCH)
    batch, lock = source.batch, _lock_copy(public, record)
    require_same(source.sha256, record.batch_sha256, at="batch_sha256")
    require_same(list(batch.benchmarks), [result.benchmark for result in record.results], at="the benchmarks")
    if lock:
        gates.require_named(lock, source)
        compare(lock.folder, gates.snapshots(lock.folder, batch)).require(f"the snapshots in {lock.folder}")
        pinned = {name: digest for name, digest in lock.pins.items() if name == folder_v1.FROZEN_CODE}
        compare(lock.folder, pinned).require(f"the code's pin in {lock.folder}")
        gates.require_build_gates(lock, batch)
        gates.require_published(lock, batch)
    builds = {}
    for result in record.results:
        name = result.benchmark
        require_same(plain(result), read_json(public / folder_v1.result_name(result)), at=folder_v1.result_name(result))
        if build := stored_build(public / name, name):
            builds[name] = build
            check_build(build)
            check_rules(build, name, source, lock, tested=bool(result.arms))
            _check_builder(public / folder_v1.builder_folder(build.code_sha256), build)
        require_same(plain(_derived(batch, result, build)), plain(result), at=name)
    require_same(result_v1.weakest_standing(record.results), record.standing, at="standing")
    selftest = nullrunner.verify(public / SELFTEST).result if (public / SELFTEST).exists() else {}
    require_same(selftest.get("stdout_sha256"), record.selftest_sha256, at="selftest_sha256")
    count = len(list((public / EARLIER).glob("*.json")))
    runs = [*(read_record(public / EARLIER / f"{number}.json", RunRecord) for number in range(1, count + 1)), record]
    read_pinned(public / folder_v1.COMMANDS, sha256_bytes(folder_v1.commands(runs, builds)))
    return Published(public, digest, batch, lock, record, builds)


def _lock_copy(public: Path, record: RunRecord) -> Lock | None:
    """Read piece by piece, since the files that the lock pins are not published."""
    if record.lock is None:
        return None
    document = public / folder_v1.PREREG / Path(record.lock["document"]).name
    pins, lock_sha256 = read_sidecar(sidecar_of(document))
    digest, gates = pins.pop(document.name), read_gates(sidecar_of(document))
    lock = Lock(document, digest, lock_sha256, pins, read_deviations(document.parent), gates)
    require_same({**lock_record(lock, beside=public), "path": record.lock["path"]}, record.lock, at="lock")
    require_same(sorted(gates), record.gates, at="gates")
    return lock


def _derived(batch: Batch, result: BenchmarkResult, build: BuildRecord | None) -> BenchmarkResult:
    benchmark = batch.benchmarks[result.benchmark]
    if isinstance(benchmark, NotApplicable):
        return result_v1.not_applicable(result.benchmark, benchmark)
    if build is None or "pooled" not in result.arms:
        return result_v1.stopped(result.benchmark, result.reason, result.detail, build)
    for name, arm in result.arms.items():
        check_arm(arm, name, build, batch.tool)
    return result_v1.tested(build, result.arms)


def _check_builder(folder: Path, build: BuildRecord) -> None:
    hashes = read_json(folder / MANIFEST)
    require_same(sha256_json(hashes), build.code_sha256, at=f"{build.name}: code_sha256")
    kept = {name: digest for name, digest in hashes.items() if folder_v1.is_builder(name)}
    compare(folder, kept).require(folder / MANIFEST)

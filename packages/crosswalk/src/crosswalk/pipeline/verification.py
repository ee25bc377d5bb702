"""`verify`: the sums of a run, of its public part or of a build, and then every derived field again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nullrunner
from crosswalk.builders.build import PACKAGES
from crosswalk.formats import result_v1
from crosswalk.formats.batch_v1 import Batch, NotApplicable, load_batch
from crosswalk.formats.records_v1 import BuildRecord, Result, RunRecord, plain, read_record
from crosswalk.pipeline.arms import read_arm
from crosswalk.pipeline.checks import check_arm, check_build, check_items, check_rebuild, check_rules
from crosswalk.pipeline.publish import BATCH, COMMANDS, EARLIER, PREREG, RUN, commands, is_internal, result_name
from crosswalk.pipeline.workspace import INTERNAL, MANIFEST, PUBLIC, SELFTEST, builder_folder, is_builder, stored_build
from crosswalk.prereg import gates
from crosswalk.prereg.deviations import amend
from custody import BadInput, CheckFailed, Lock, read_pinned, sha256_file
from custody.kit import (
    SUMS_NAME,
    StrPath,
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
from custody.kit.code import Code, code_notes
from custody.kit.folders import read_json
from custody.kit.result import lock_notes, lock_record, require_same


@dataclass(frozen=True)
class Verified:
    """`record` is the run's or the build's. `sha256` is the digest that its command printed."""

    record: dict[str, Any]
    sha256: str
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Published:
    """A `public/` folder, all of whose files agree. `lock` is the copy that it holds."""

    folder: Path
    sha256: str
    batch: Batch
    lock: Lock | None
    record: RunRecord
    builds: Mapping[str, BuildRecord]


def verify(
    path: StrPath,
    *,
    sha256: str | None = None,
    prereg: StrPath | None = None,
    data_dir: StrPath | None = None,
    replay: bool = False,
) -> Verified:
    """Check the folder of a run, its `public/` alone, or a build. Raises CheckFailed, naming what first differs.

    A forgery that is consistent throughout is caught only by `sha256`, or by `data_dir` and `replay`, which build the
    items and run the tests again. `prereg` says where the lock is now.
    """
    path = Path(path)
    if builds := sorted(path.glob("*_build.json")):
        if prereg or data_dir or replay:
            raise BadInput(f"{path} holds a build, and --prereg, --data-dir and --replay are for the folder of a run")
        return _verify_builds(builds, sha256)
    found = read_published(path, sha256=sha256)
    record, whole = found.record, found.folder != path
    if whole:
        _require_finished(path)
        compare_sums(path).require(path / SUMS_NAME)
    notes = code_notes(record.code, frozen=None, now_installed=Code.take(*PACKAGES).sha256)
    for result in record.results:
        if build := found.builds.get(result.benchmark):
            notes += _check_evidence(found, result, build, path / INTERNAL if whole else None, data_dir, replay)
    if record.lock:
        notes += lock_notes(record.lock, beside=found.folder, lock=prereg)
    elif prereg is not None:
        raise CheckFailed(f"{path} was not run under a lock")
    return Verified(plain(record), found.sha256, tuple(notes))


def read_published(path: Path, *, sha256: str | None = None) -> Published:
    """From a run's folder, or from its `public/`. This checks all that needs no item."""
    if not any((path / name).exists() for name in (RUN, PUBLIC, INTERNAL)):
        if any(path.glob("*_build.json")):
            raise BadInput(f"{path} holds a build, which has no verdict: name the folder of a `crosswalk run`")
        raise BadInput(f"{path} is not a folder that crosswalk wrote: it has no {PUBLIC}/, {RUN} or NAME_build.json")
    public = path if (path / RUN).exists() else path / PUBLIC
    _require_finished(public)
    digest = sha256_file(public / SUMS_NAME)
    require_sha256(public / SUMS_NAME, expected=sha256 or digest, found=digest)
    compare_sums(public).require(public / SUMS_NAME)
    try:
        return _check_records(public, digest)
    except BadInput as error:
        raise CheckFailed(f"{public} does not verify, because a file is missing or malformed: {error}") from error


def _require_finished(folder: Path) -> None:
    if not (folder / SUMS_NAME).exists():
        raise CheckFailed(f"{folder} has no {SUMS_NAME}. If its run was stopped, the same command finishes it.")


def _verify_builds(paths: Sequence[Path], sha256: str | None) -> Verified:
    """Several builds may share a folder. All are checked, and `sha256` picks the one to return."""
    found = {sha256_file(path): read_record(path, BuildRecord) for path in paths}
    for build in found.values():
        check_build(build)
        check_items(paths[0].parent, build)
    digest = next((each for each in found if each == str(sha256).lower()), next(iter(found)))
    require_sha256(paths[0], expected=sha256 or digest, found=digest)
    return Verified(plain(found[digest]), digest, ())


def _check_records(public: Path, digest: str) -> Published:
    record, source = read_record(public / RUN, RunRecord), load_batch(public / BATCH)
    batch, lock = source.batch, _lock_copy(public, record)
    require_same(source.sha256, record.batch_sha256, at="batch_sha256")
    require_same(list(batch.benchmarks), [result.benchmark for result in record.results], at="the benchmarks")
    if lock:
        gates.require_named(lock, source)
        compare(lock.folder, gates.snapshots(lock.folder, batch)).require(f"the snapshots in {lock.folder}")
        gates.require_build_gates(lock, batch)
        gates.require_published(lock, batch)
    builds = {}
    for result in record.results:
        name = result.benchmark
        require_same(plain(result), read_json(public / result_name(result)), at=result_name(result))
        if build := stored_build(public / name, name):
            builds[name] = build
            check_build(build)
            check_rules(build, name, source, lock, tested=bool(result.arms))
            _check_builder(public / builder_folder(build.code_sha256), build)
        require_same(plain(_derived(batch, result, build)), plain(result), at=name)
    require_same(result_v1.weakest_standing(record.results), record.standing, at="standing")
    selftest = nullrunner.verify(public / SELFTEST).result if (public / SELFTEST).exists() else {}
    require_same(selftest.get("stdout_sha256"), record.selftest_sha256, at="selftest_sha256")
    count = len(list((public / EARLIER).glob("*.json")))
    runs = [*(read_record(public / EARLIER / f"{number}.json", RunRecord) for number in range(1, count + 1)), record]
    read_pinned(public / COMMANDS, sha256_bytes(commands(runs, builds)))
    return Published(public, digest, batch, lock, record, builds)


def _lock_copy(public: Path, record: RunRecord) -> Lock | None:
    """Read piece by piece, since the files that the lock pins are not published."""
    if record.lock is None:
        return None
    document = public / PREREG / Path(record.lock["document"]).name
    pins, lock_sha256 = read_sidecar(sidecar_of(document))
    digest, gates = pins.pop(document.name), read_gates(sidecar_of(document))
    lock = Lock(document, digest, lock_sha256, pins, read_deviations(document.parent), gates)
    require_same({**lock_record(lock, beside=public), "path": record.lock["path"]}, record.lock, at="lock")
    require_same(sorted(gates), record.gates, at="gates")
    return lock


def _derived(batch: Batch, result: Result, build: BuildRecord | None) -> Result:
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
    compare(folder, {name: digest for name, digest in hashes.items() if is_builder(name)}).require(folder / MANIFEST)


def _check_evidence(
    found: Published, result: Result, build: BuildRecord, internal: Path | None, data_dir: StrPath | None, replay: bool
) -> list[str]:
    """Hold the published numbers to the items and the reports, wherever those are at hand."""
    name, notes = result.benchmark, []
    places = [*([] if is_internal(found.batch, name) else [found.folder]), *([internal] if internal else [])]
    for number, place in enumerate(places):
        require_same(plain(build), plain(stored_build(place / name, name)), at=str(place / name / build.name))
        check_items(place / name, build)
        for arm, stored in result.arms.items():
            derived = read_arm(place / name, found.batch, build, arm, replay=replay and number == 0)
            require_same(plain(derived), plain(stored), at=f"{name}.arms.{arm}")
    if result.arms and not places:
        notes.append(f"{name}: its items are internal, so its numbers were only checked against each other.")
    elif result.arms and replay:
        notes.append(f"{name}: every test was run again, and every figure agrees.")
    if data_dir is not None:
        deviations = found.lock.deviations[: len(build.deviations)] if found.lock else ()
        benchmark: Any = amend(found.batch, deviations).benchmarks[name]
        check_rebuild(build, benchmark, data_dir)
        notes.append(f"{name}: the data gives the same build again.")
    return notes

"""`verify`: the sums of a run, of its public part or of a build, and then every derived field again."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crosswalk.builders.build import check_rebuild
from crosswalk.formats import folder_v1
from crosswalk.formats.folder_v1 import INTERNAL, stored_build
from crosswalk.formats.records_v1 import BenchmarkResult, BuildRecord, FrozenCode, RunRecord, plain, read_record
from crosswalk.pipeline.arms import read_arm
from crosswalk.pipeline.checks import check_build, check_items
from crosswalk.pipeline.published import Published, read_published, require_finished
from crosswalk.prereg import gates
from crosswalk.prereg.code import PACKAGES, frozen_code
from crosswalk.prereg.deviations import amend
from custody import BadInput, Lock, sha256_file
from custody.kit import SUMS_NAME, StrPath, compare_sums, require_sha256
from custody.kit.binding import binding_notes
from custody.kit.result import require_same


@dataclass(frozen=True)
class Verified:
    """`record` is the run's or the build's. `sha256` is the digest that its command printed."""

    record: dict[str, Any]
    sha256: str
    notes: tuple[str, ...]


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
        require_finished(path)
        compare_sums(path).require(path / SUMS_NAME)
    frozen = frozen_code(found.lock) if found.lock else None
    notes = binding_notes(
        record.lock,
        record.code,
        packages=PACKAGES,
        frozen=frozen.code_sha256 if frozen else None,
        study=None,
        beside=found.folder,
        named=prereg,
    )
    if found.lock:
        notes += [*gates.batch_notes(found.lock, record.batch_sha256), *_freezing_notes(found.lock, frozen, record)]
    for result in record.results:
        if build := found.builds.get(result.benchmark):
            notes += _check_evidence(found, result, build, path / INTERNAL if whole else None, replay)
            if data_dir is not None:
                deviations = found.lock.deviations[: len(build.deviations)] if found.lock else ()
                check_rebuild(build, amend(found.batch, deviations).runnable(build.benchmark), data_dir)
                notes.append(f"{build.benchmark}: the data gives the same build again.")
    return Verified(plain(record), found.sha256, tuple(notes))


def _freezing_notes(lock: Lock, frozen: FrozenCode | None, record: RunRecord) -> list[str]:
    if frozen is None:
        return ["Nothing pinned the code: it could have changed after the lock without a deviation."]
    marks = (gates.first_test(lock, result.benchmark) for result in record.results)
    early = [mark.benchmark for mark in marks if mark and mark.tested_at < frozen.frozen_at]
    return [f"The code was frozen only at {frozen.frozen_at}, after the first test of {name}." for name in early]


def _verify_builds(paths: Sequence[Path], sha256: str | None) -> Verified:
    """Several builds may share a folder. All are checked, and `sha256` picks the one to return."""
    found = {sha256_file(path): read_record(path, BuildRecord) for path in paths}
    for build in found.values():
        check_build(build)
        check_items(paths[0].parent, build)
    digest = next((each for each in found if each == str(sha256).lower()), next(iter(found)))
    require_sha256(paths[0], expected=sha256 or digest, found=digest)
    return Verified(plain(found[digest]), digest, ())


def _check_evidence(
    found: Published, result: BenchmarkResult, build: BuildRecord, internal: Path | None, replay: bool
) -> list[str]:
    """Hold the published numbers to the items and the reports, wherever those are at hand."""
    name = result.benchmark
    places = [] if folder_v1.is_internal(found.batch, name) else [found.folder]
    if internal:
        places.append(internal)
    for number, place in enumerate(places):
        require_same(plain(build), plain(stored_build(place / name, name)), at=str(place / name / build.name))
        check_items(place / name, build)
        for arm, stored in result.arms.items():
            derived = read_arm(place / name, found.batch, build, arm, replay=replay and number == 0)
            require_same(plain(derived), plain(stored), at=f"{name}.arms.{arm}")
    if result.arms and not places:
        return [f"{name}: its items are internal, so its numbers were only checked against each other."]
    return [f"{name}: every test was run again, and every figure agrees."] if result.arms and replay else []

"""A run's folder. All work is done in `internal/`, where a rerun finds it; what it replaces is moved, never deleted."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path

from crosswalk.builders.build import UnsealedBuild, seal_product
from crosswalk.formats.folder_v1 import INTERNAL, MANIFEST, builder_folder, is_builder, stored_build
from crosswalk.formats.records_v1 import BuildRecord, FolderRecord, RunRecord, read_record, record_bytes
from crosswalk.prereg.plan import BatchPlan
from custody import BadInput, CustodyError, RunFailed, read_pinned, seal_bytes
from custody.kit import file_json, is_litter
from custody.kit.folders import claimed, holds, holds_other_files, set_aside

_BINDING = "folder.json"
_RUNS = "runs"


@contextlib.contextmanager
def own_folder(out: Path, plan: BatchPlan) -> Iterator[None]:
    """Claim a folder that is new, or belongs to this batch and lock."""
    internal = out / INTERNAL
    binding = FolderRecord("crosswalk_folder_v1", plan.source.sha256, plan.lock.lock_sha256 if plan.lock else None)
    with claimed(out):
        if not (internal / _BINDING).exists():
            if any(path != internal and not is_litter(path.name) for path in out.rglob("*")):
                raise holds_other_files(out)
            seal_bytes(internal / _BINDING, record_bytes(binding))
        elif read_record(internal / _BINDING, FolderRecord) != binding:
            raise BadInput(f"{out} holds a run of another batch file, or under another lock: choose a new folder")
        try:
            yield
        except (CustodyError, OSError):
            require_present(out)
            raise


def require_present(out: Path) -> None:
    """Whatever else failed, this is its cause."""
    if not (out / INTERNAL / _BINDING).exists():
        raise RunFailed(
            f"{out} was removed, moved or emptied while the run was writing to it\n"
            f"  If it was moved, give its new place to --out. Otherwise remove what is left of {out}, and run again."
        )


def keep_build(internal: Path, product: UnsealedBuild, plan: BatchPlan) -> BuildRecord:
    """The build that the tests go on with: the stored one, if a test of these very items has begun."""
    record = product.record
    folder = internal / record.benchmark
    stored = stored_build(folder, record.benchmark)
    if stored and (stored == record or ((folder / "pooled").exists() and same_items(stored, record))):
        for name, digest in stored.files.items():
            read_pinned(folder / name, digest)
        return stored
    set_aside(internal, [folder])
    _keep_builder(internal, plan)
    seal_product(product, folder)
    return record


def same_items(first: BuildRecord, second: BuildRecord) -> bool:
    return all(getattr(first, name) == getattr(second, name) for name in ("inputs", "parser", "standing", "files"))


def earlier_runs(internal: Path) -> list[RunRecord]:
    """The record of every run that finished in this folder, oldest first."""
    paths = (internal / _RUNS / f"{number}.json" for number in itertools.count(1))
    return [read_record(path, RunRecord) for path in itertools.takewhile(Path.exists, paths)]


def add_run(internal: Path, record: RunRecord, *, number: int) -> None:
    seal_bytes(internal / _RUNS / f"{number}.json", record_bytes(record))


def _keep_builder(internal: Path, plan: BatchPlan) -> None:
    """The builder's source as it builds, and the list of hashes that the build's `code_sha256` is the hash of."""
    folder, source = internal / builder_folder(plan.code.sha256), plan.code.source
    for name, digest in source.hashes.items():
        if is_builder(name) and not holds(folder / name, digest):
            seal_bytes(folder / name, read_pinned(source.paths[name], digest))
    if not (folder / MANIFEST).exists():
        seal_bytes(folder / MANIFEST, file_json(dict(source.hashes)))

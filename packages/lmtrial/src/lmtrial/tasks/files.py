"""The files that a task names: one, a folder or a glob, below the trial's folder or in a data set on the hub."""

import glob
import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from benchfile import MAX_BYTES, SUFFIXES
from custody import BadInput, RunFailed
from custody.kit import is_litter, read_regular, sha256_bytes
from lmtrial.core.trial import TaskTable

_SPLIT = re.compile(r"[_.-](test|dev|val|valid|validation|train)$")


@dataclass(frozen=True)
class DataFile:
    """`name` leads from the trial's folder, or from the data set's root."""

    name: str
    data: bytes
    sha256: str


def data_root(folder: Path, task: TaskTable, revision: str | None, *, download: bool) -> Path | None:
    """Where the task's files lie. On the hub that folder is named by its commit; None if it is not in the cache."""
    if task.hub is None:
        return folder
    import huggingface_hub

    names = [name for name in (task.file, task.shots_file, task.keys_file, task.shots_keys_file) if name]
    patterns = [pattern for name in names for pattern in (name, f"{name.rstrip('/')}/*")]
    try:
        return Path(
            huggingface_hub.snapshot_download(
                task.hub, repo_type="dataset", revision=revision, allow_patterns=patterns, local_files_only=not download
            )
        )
    except Exception as error:  # the hub's errors, and those of its HTTP client, share no class
        if not download:
            return None
        raise RunFailed(
            f"cannot download the data set {task.hub}: {' '.join(str(error).split())[:400]}\n"
            "  Check its name, the revision, your access and the network. With a copy on disk, remove `hub`."
        ) from error


def matching(root: Path, pattern: str) -> list[str]:
    """A folder stands for the tables directly in it."""
    place = root / pattern
    if place.is_dir():
        found = [(PurePosixPath(pattern) / path.name).as_posix() for path in place.iterdir() if _is_table(path)]
    elif os.path.lexists(place):
        return [pattern]
    else:
        names = glob.glob(pattern, root_dir=root, recursive=True)  # noqa: PTH207 (the pattern may be absolute)
        found = [Path(name).as_posix() for name in names if _is_table(root / name)]
    if not found:
        raise BadInput(
            f"there is no table at {place}. Paths in a trial lead from its folder, or from its `hub`'s root."
        )
    return sorted(found)


def read_file(root: Path, name: str) -> DataFile:
    data = read_regular(root / name, limit=MAX_BYTES)
    return DataFile(name, data, sha256_bytes(data))


def categories_of(names: Collection[str]) -> dict[str, str]:
    """What tells these files apart, less a split's name: `anatomy_test.csv` and `anatomy_dev.csv` are `anatomy`."""
    stems = [PurePosixPath(name.removesuffix(".gz")).with_suffix("").parts for name in names]
    labels = [parts[-1] for parts in stems]
    if len(set(labels)) < len(labels):  # as in anatomy/test.parquet
        common = next((at for at, level in enumerate(zip(*stems, strict=False)) if len(set(level)) > 1), 0)
        folders = ["/".join(parts[common:-1]) for parts in stems]
        labels = folders if len(set(folders)) == len(folders) else list(names)
    unsplit = [_SPLIT.sub("", label) for label in labels]
    return dict(zip(names, unsplit if len(set(unsplit)) == len(labels) else labels, strict=True))


def _is_table(path: Path) -> bool:
    name = path.name.lower()
    return path.is_file() and name.endswith(SUFFIXES) and not name.endswith(".txt") and not is_litter(path.name)

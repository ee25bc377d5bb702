"""The files that a task names: one, a folder or a glob, below the trial's folder or in a data set on the hub."""

import glob
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from benchfile import MAX_BYTES, SUFFIXES
from custody import BadInput, RunFailed
from custody.kit import is_litter, read_regular, sha256_bytes
from lmtrial.core.trial import TaskTable
from lmtrial.tasks.survey.filenames import require_no_whole_beside_parts, require_one_split

# What the library `datasets` writes beside its tables.
_ABOUT_A_DATA_SET = ("dataset_info.json", "dataset_infos.json", "dataset_dict.json")
_SEALED = (
    "lock",
    "plans",
    "questions",
    "runs",
    "parts",
    "results",
    "marks",
    "labels",
    "private",
    "journal",
    "result.json",
)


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
    patterns = list(dict.fromkeys(pattern for name in names for pattern in _hub_patterns(name)))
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
    found = [name for name in found if not _is_sealed(root, name)]
    if not found:
        raise _no_table(root, pattern)
    return sorted(found)


def read_file(root: Path, name: str) -> DataFile:
    data = read_regular(root / name, limit=MAX_BYTES)
    return DataFile(name, data, sha256_bytes(data))


def require_one_benchmark(names: Sequence[str]) -> None:
    """A folder or a glob easily takes in more than was meant."""
    require_one_split(names)
    require_no_whole_beside_parts(names)


def _hub_patterns(name: str) -> list[str]:
    """The hub matches a whole path, as it is written, and there `*` also crosses folders and `**/` needs one."""
    path = PurePosixPath(name).as_posix().replace("**/", "*")
    return ["*"] if path == "." else [name, path, f"{path}/*"]


def _no_table(root: Path, pattern: str) -> BadInput:
    place = root / pattern
    inner = sorted({path.parent.name for path in place.glob("*/*") if _is_table(path)}) if place.is_dir() else []
    if inner:
        shown = ", ".join(inner[:5]) + (", …" if inner[5:] else "")
        return BadInput(
            f"there is no table at {place}, but there are some in its folders {shown}. Name one of those, or use a "
            f"glob such as {str(PurePosixPath(pattern) / '*' / '*test*')!r}."
        )
    return BadInput(f"there is no table at {place}. Paths in a trial lead from its folder, or from its `hub`'s root.")


def _is_sealed(root: Path, name: str) -> bool:
    """Whether a trial wrote this file into its own folder, where a pattern such as `**/*.jsonl` would find it."""
    return PurePosixPath(name).parts[0] in _SEALED and (root / "trial.toml").exists() and (root / "plans").is_dir()


def _is_table(path: Path) -> bool:
    name = path.name.lower()
    is_data = name.endswith(SUFFIXES) and not name.endswith(".txt") and name not in _ABOUT_A_DATA_SET
    return is_data and path.is_file() and not is_litter(path.name)

"""An output folder that survives a kill. Files are sealed one by one; what cannot be reused is moved, never deleted."""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from custody.errors import BadInput, CustodyError
from custody.kit.result import MAX_RESULT_BYTES
from custody.pins import read_regular, sha256_bytes, sha256_file
from custody.seal import SUPERSEDED as SUPERSEDED
from custody.seal import TEMPORARY_SUFFIX, clear_temporaries, flock, require_posix, seal_bytes
from custody.strictjson import strict_json


@contextlib.contextmanager
def claimed(folder: Path, *, shared: bool = False, waiting: Callable[[], None] | None = None) -> Iterator[None]:
    """Make a folder, hold it against a second run into it, and clear what a killed one left unfinished.

    `shared` holders, such as shards, keep out only one that is not. If the folder is taken, `waiting` is called once
    and the claim waits its turn; without it, the claim is refused.
    """
    require_posix(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise BadInput(f"cannot use {folder} as the output folder: {error.strerror}") from error
    try:
        try:
            flock(descriptor, shared=shared)
        except BlockingIOError:
            if waiting is None:
                raise BadInput(f"another run is writing to {folder}: wait for it, or choose a new folder") from None
            waiting()
            flock(descriptor, shared=shared, wait=True)
        except OSError:
            pass  # some network file systems cannot lock a folder; seals are exclusive all the same
        for parent in {path.parent for path in folder.rglob(f"*{TEMPORARY_SUFFIX}")}:
            clear_temporaries(parent)
        yield
    finally:
        os.close(descriptor)


def holds_other_files(folder: Path) -> BadInput:
    return BadInput(f"{folder} holds other files, and nothing is ever overwritten: choose a new folder")


def keep(folder: Path, name: str, data: bytes) -> None:
    """Seal a file, unless an earlier attempt already sealed these bytes."""
    if not holds(folder / name, sha256_bytes(data)):
        set_aside(folder, [folder / name])
        seal_bytes(folder / name, data)


def set_aside(folder: Path, paths: Iterable[Path]) -> None:
    present = [path for path in paths if os.path.lexists(path)]
    if present:
        place = next(each for n in itertools.count(1) if not (each := folder / SUPERSEDED / str(n)).exists())
        place.mkdir(parents=True)
        for path in present:
            path.rename(place / path.name)


def holds(path: Path, sha256: str) -> bool:
    try:
        return sha256_file(path, no_symlink=True) == sha256
    except CustodyError:
        return False


def read_json(path: Path) -> Any:
    return strict_json(read_regular(path, limit=MAX_RESULT_BYTES), source=str(path))

"""What a path given to `verify` stands for: a sums file, locks and stamps."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from custody.deviations import is_deviation
from custody.errors import BadInput
from custody.gates import is_gate
from custody.litter import is_litter
from custody.locks import lock_files
from custody.seal import SUPERSEDED
from custody.sidecar import SUFFIX, is_sidecar, sidecar_of
from custody.stamps.replies import STAMP_SUFFIX, reply_of, stamped_by
from custody.sums import SUMS_NAME, read_sums


@dataclass(frozen=True)
class Scope:
    """What a path stands for. Names in the report lead from `folder`."""

    folder: Path
    sums: Path | None = None
    locks: tuple[Path, ...] = ()
    replies: tuple[Path, ...] = ()
    stamped: Path | None = None  # a file that only its stamp vouches for
    notes: tuple[str, ...] = ()


def scope_of(path: Path) -> Scope:
    if path.is_dir():
        return _folder_scope(path)
    if path.suffix == STAMP_SUFFIX and path.is_file() and not sidecar_of(path).exists():
        if not os.path.lexists(stamped_by(path)):
            return Scope(path.parent, replies=(path,))
        scope = scope_of(stamped_by(path))
        return dataclasses.replace(scope, replies=tuple(dict.fromkeys([*scope.replies, path])))
    if is_deviation(path) or is_gate(path):
        if not os.path.lexists(path):
            raise BadInput(f"there is no {path}")
        if not (locks := lock_files(path.parent)):
            raise BadInput(f"{path} is verified with its lock, and {path.parent} holds none")
        return _lock_scope(locks)
    if is_sidecar(path):
        return _lock_scope([path])
    if path.name != SUMS_NAME and sidecar_of(path).exists():
        return _lock_scope([sidecar_of(path)])
    if not os.path.lexists(reply_of(path)):
        return Scope(path.parent, sums=path)
    if _is_sums(path):
        return Scope(path.parent, sums=path, replies=(reply_of(path),))
    return Scope(path.parent, stamped=path, replies=(reply_of(path),))


def _lock_scope(locks: list[Path]) -> Scope:
    folder = locks[0].parent
    replies = [
        reply
        for reply in _replies(folder)
        if (file := stamped_by(reply)) in locks or is_deviation(file) or is_gate(file)
    ]
    return Scope(folder, locks=tuple(locks), replies=tuple(replies))


def _folder_scope(top: Path) -> Scope:
    sums = top / SUMS_NAME if os.path.lexists(top / SUMS_NAME) else None
    locks, replies, notes = [], [], []
    for folder in _folders(top):
        locks += lock_files(folder)
        replies += _replies(folder)
        if not sums and os.path.lexists(folder / SUMS_NAME):
            notes.append(f"The files that {folder / SUMS_NAME} lists were not checked: verify {folder}.")
        if any((folder / SUPERSEDED).rglob(f"*{SUFFIX}")):
            notes.append(f"The locks in {folder / SUPERSEDED}, where earlier attempts are kept, were not checked.")
    if not (sums or locks):
        raise BadInput(f"{top} holds no {SUMS_NAME} and no lock: make one with `custody sums` or `custody lock`")
    return Scope(top, sums, tuple(locks), tuple(replies), notes=tuple(notes))


def _folders(top: Path) -> Iterator[Path]:
    """A link to a folder is not followed."""

    def refuse(error: OSError) -> None:
        raise BadInput(f"cannot list {error.filename}: {error.strerror}") from error

    for folder, below, _ in os.walk(top, onerror=refuse):
        below[:] = sorted(name for name in below if name not in (SUPERSEDED, ".git") and not is_litter(name))
        yield Path(folder)


def _replies(folder: Path) -> list[Path]:
    """A `.tsr` with no file beside it is someone's data, unless its name shows that one of our records is gone."""
    return [
        reply
        for reply in sorted(folder.glob(f"?*{STAMP_SUFFIX}"))
        if not is_litter(reply.name) and (_is_record(stamped_by(reply)) or stamped_by(reply).is_file())
    ]


def _is_record(path: Path) -> bool:
    return path.name == SUMS_NAME or path.suffix == SUFFIX or is_deviation(path) or is_gate(path)


def _is_sums(path: Path) -> bool:
    if path.name == SUMS_NAME or path.suffix == SUFFIX:
        return True
    with contextlib.suppress(BadInput):
        return bool(read_sums(path))
    return False

"""Files that are written once: whole or absent, read-only, and never overwritten."""

import contextlib
import errno
import importlib.util
import os
import secrets
import tempfile
from pathlib import Path

from custody.errors import BadInput, RunFailed
from custody.pins import StrPath, sha256_bytes
from custody.strictjson import file_json

TEMPORARY_SUFFIX = ".custody-tmp"
SUPERSEDED = "superseded"  # the folder to which a run moves what it cannot reuse
_NO_LINKS = {errno.EPERM, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS}
_ATTEMPTS = 20


def check_output(path: StrPath) -> None:
    """Refuse, before any long work, a path that could not be sealed. Nothing is left on the disk."""
    path = Path(path)
    require_posix(path)
    if path.name.endswith(TEMPORARY_SUFFIX):
        raise BadInput(f"{path}: names that end in {TEMPORARY_SUFFIX} are kept for unfinished writes")
    try:
        with contextlib.suppress(FileNotFoundError):
            path.lstat()
            raise _taken(path)
        folder = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
        for part in path.absolute().relative_to(folder).parts:
            with contextlib.suppress(FileNotFoundError):
                (folder / part).lstat()  # fails otherwise for a name that is too long
        tempfile.TemporaryFile(dir=folder, suffix=TEMPORARY_SUFFIX).close()
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from error


def require_posix(path: Path) -> None:
    if importlib.util.find_spec("fcntl") is None:
        raise BadInput(f"cannot write {path}: sealing needs a POSIX system. On Windows, use WSL, or only verify.")


def flock(descriptor: int, *, shared: bool = False, wait: bool = False) -> None:
    """Raises BlockingIOError if another process holds the file, unless told to wait."""
    import fcntl  # Windows has none, and a reviewer there only reads

    fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))


def seal_json(path: StrPath, value: object) -> str:
    """Seal a value as file JSON, and return the file's SHA-256."""
    return seal_bytes(path, file_json(value))


def seal_bytes(path: StrPath, data: bytes) -> str:
    """Create `path` with mode 0444, and its folders if need be, and return its SHA-256."""
    path = Path(path)
    check_output(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        clear_temporaries(path.parent)
        if not any(_publish(path, data) for _ in range(_ATTEMPTS)):
            raise RunFailed(f"cannot write {path}: something keeps deleting its temporary file")
    except FileExistsError as error:
        raise _taken(path) from error
    except OSError as error:
        raise RunFailed(f"cannot write {path}: {error.strerror}. Nothing was left under that name.") from error
    # Some file systems cannot sync a folder; the contracts ask only for the attempt.
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        folder = os.open(path.parent, os.O_RDONLY)
        stack.callback(os.close, folder)
        os.fsync(folder)
    return sha256_bytes(data)


def clear_temporaries(folder: StrPath) -> None:
    """Remove what killed writers left directly in `folder`. A live writer holds a lock on its file."""
    for path in Path(folder).glob(f".*{TEMPORARY_SUFFIX}"):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            stack.callback(os.close, descriptor)
            flock(descriptor, shared=True)
            path.unlink()


def _publish(path: Path, data: bytes) -> bool:
    """False if another process cleared the temporary file, as it may where locks do not cross machines."""
    temporary = path.with_name(f".{secrets.token_hex(8)}{TEMPORARY_SUFFIX}")
    descriptor = _create(temporary, data)
    try:
        os.link(temporary, path)  # unlike a rename, this fails if the name is taken
    except FileNotFoundError:
        return False
    except OSError as error:
        if error.errno not in _NO_LINKS:
            raise
        os.close(_create(path, data))
    finally:
        os.close(descriptor)
        temporary.unlink(missing_ok=True)
    return True


def _create(path: Path, data: bytes) -> int:
    """Write a new read-only file, and return its descriptor, which holds the lock."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_NOFOLLOW, 0o600)
    try:
        with contextlib.suppress(OSError):
            flock(descriptor, wait=True)
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(descriptor, rest) :]
        os.fchmod(descriptor, 0o444)
        os.fsync(descriptor)
        if os.fstat(descriptor).st_mode & 0o222:
            raise OSError(errno.EPERM, "this file system cannot make a file read-only")
    except BaseException:
        os.close(descriptor)
        path.unlink(missing_ok=True)
        raise
    return descriptor


def _taken(path: Path) -> BadInput:
    found = "is a symlink" if path.is_symlink() else "already exists"
    return BadInput(f"{path} {found}, and nothing is ever overwritten: choose a new name")

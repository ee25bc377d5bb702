"""SHA-256 of regular files, and reads that hold a file to its pin."""

import errno
import functools
import hashlib
import os
import re
import stat
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from custody.errors import BadInput, CheckFailed

StrPath = str | os.PathLike[str]

MIB = 1 << 20
DIGEST = re.compile(r"[0-9a-fA-F]{64}")
_HINT_LIMIT = 16 * MIB  # a mismatch in a larger file is reported without reading it again
# Windows has neither O_NOFOLLOW nor O_NONBLOCK, and without O_BINARY it would convert line endings as it reads.
_NO_FOLLOW = getattr(os, "O_NOFOLLOW", 0)
_READ = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


def sha256_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def sha256_stream(stream: BinaryIO) -> str:
    """Hash from the current position to the end, in constant memory."""
    return _sha256_blocks(stream.read)


def sha256_file(path: StrPath, *, no_symlink: bool = False) -> str:
    """Hash a regular file. Nothing is cached: every call reads every byte."""
    descriptor = _open(path, no_symlink=no_symlink, read_only=False)  # a file object costs as much as a small file
    try:
        return _sha256_blocks(functools.partial(os.read, descriptor))
    finally:
        os.close(descriptor)


def _sha256_blocks(read: Callable[[int], bytes]) -> str:
    digest = hashlib.sha256()
    while block := read(MIB // 4):
        digest.update(block)
    return digest.hexdigest()


def parse_digest(text: str) -> str:
    """A digest as a user gave it, in lower case."""
    if not DIGEST.fullmatch(text):
        raise BadInput(f"{text!r} is not a SHA-256: expected 64 hexadecimal digits")
    return text.lower()


def open_regular(path: StrPath, *, no_symlink: bool = False, read_only: bool = False) -> BinaryIO:
    """Open a regular file. The checks are made on the descriptor, and a FIFO is refused without blocking."""
    return os.fdopen(_open(path, no_symlink=no_symlink, read_only=read_only), "rb")


def _open(path: StrPath, *, no_symlink: bool, read_only: bool) -> int:
    try:
        if no_symlink and not _NO_FOLLOW and Path(path).is_symlink():
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
        descriptor = os.open(path, _READ | (_NO_FOLLOW if no_symlink else 0))
    except OSError as error:
        if no_symlink and error.errno == errno.ELOOP:
            raise CheckFailed(f"{path} is a symlink, and a regular file is required: use the file itself") from error
        raise BadInput(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise BadInput(f"cannot read {os.fspath(path)!r}: no file can have that name") from error
    mode = os.fstat(descriptor).st_mode
    if not stat.S_ISREG(mode):
        os.close(descriptor)
        found = "a folder" if stat.S_ISDIR(mode) else "a pipe or a device"
        raise BadInput(f"{path} is {found}, and a regular file is required")
    if read_only and mode & 0o222:
        os.close(descriptor)
        raise CheckFailed(f"{path} must have no write bits, and has mode {mode & 0o777:04o}: clear them (chmod a-w)")
    return descriptor


def read_regular(path: StrPath, *, limit: int, no_symlink: bool = False, read_only: bool = False) -> bytes:
    """The whole of a regular file of at most `limit` bytes."""
    with open_regular(path, no_symlink=no_symlink, read_only=read_only) as stream:
        size = os.fstat(stream.fileno()).st_size
        if size > limit:
            raise BadInput(f"{path} has {size:,} bytes, and the limit for this input is {limit / MIB:g} MiB")
        return stream.read()


def read_pinned(
    path: StrPath, sha256: str, *, limit: int = 1024 * MIB, no_symlink: bool = False, read_only: bool = False
) -> bytes:
    """The very bytes that hashed to `sha256`."""
    data = read_regular(path, limit=limit, no_symlink=no_symlink, read_only=read_only)
    require_sha256(path, expected=sha256, found=sha256_bytes(data))
    return data


def require_sha256(path: StrPath, *, expected: str, found: str) -> None:
    if found != parse_digest(expected):
        raise CheckFailed(
            f"{path} is not the pinned file\n  expected SHA-256 {expected}\n  found    SHA-256 {found}\n"
            f"  {line_ending_hint(path, expected) or 'It was changed, cut short, or is another file'}. "
            "Restore the pinned bytes."
        )


def line_ending_hint(path: StrPath, expected: str) -> str:
    """Says so if the file would match with other line endings, the commonest innocent cause of a mismatch."""
    try:
        unix = read_regular(Path(path), limit=_HINT_LIMIT).replace(b"\r\n", b"\n")
    except BadInput:
        return ""
    if sha256_bytes(unix) == expected.lower():
        return "Its line endings were converted to CRLF, as git's autocrlf and Windows editors do"
    if sha256_bytes(unix.replace(b"\n", b"\r\n")) == expected.lower():
        return "Its line endings were converted from CRLF to LF"
    return ""

"""Where an authority's reply is kept, and what can be told of it with the standard library."""

import hashlib
from pathlib import Path

from custody.errors import CustodyError
from custody.pins import MIB, open_regular, read_regular

STAMP_SUFFIX = ".tsr"
MAX_REPLY_BYTES = MIB
ALGORITHMS = ("sha256", "sha384", "sha512")


def reply_of(stamped: Path) -> Path:
    return stamped.with_name(stamped.name + STAMP_SUFFIX)


def stamped_by(reply: Path) -> Path:
    return reply.parent / reply.name.removesuffix(STAMP_SUFFIX)


def file_digest(path: Path, algorithm: str) -> bytes:
    digest = hashlib.new(algorithm)
    with open_regular(path) as stream:
        while block := stream.read(MIB):
            digest.update(block)
    return digest.digest()


def is_reply(path: Path) -> bool:
    """Whether this is `NAME.tsr` and holds the digest of `NAME`. That tells it from a stray file, no more."""
    if path.suffix != STAMP_SUFFIX:
        return False
    try:
        data = read_regular(path, limit=MAX_REPLY_BYTES, no_symlink=True)
        return any(file_digest(stamped_by(path), algorithm) in data for algorithm in ALGORITHMS)
    except CustodyError:
        return False

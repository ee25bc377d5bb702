"""Having a file stamped, and holding a stamp against its file."""

import os
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from custody.deviations import is_deviation
from custody.errors import BadInput, CheckFailed, RunFailed
from custody.locks import TIME_FORMAT, locate, lock_files, read_lock
from custody.pins import MIB, StrPath, read_regular, sha256_bytes, sha256_file
from custody.seal import check_output, seal_bytes
from custody.sidecar import SUFFIX, document_of, is_sidecar, sidecar_of
from custody.stamps.replies import MAX_REPLY_BYTES, STAMP_SUFFIX, file_digest, is_reply, reply_of, stamped_by
from custody.sums import SUMS_NAME

if TYPE_CHECKING:
    from custody.stamps.tokens import Token

MAX_ROOTS_BYTES = 16 * MIB


class StampNotRead(BadInput):
    """The `stamp` extra is not installed. That says nothing against the stamp."""


@dataclass(frozen=True)
class Stamp:
    """A reply that is over its file. `time` and `authority` are only what it says, unless a root has `checked` it."""

    path: Path
    sha256: str
    time: str
    authority: str
    checked: bool


def stamp(path: StrPath, *, tsa: str) -> Stamp:
    """Send a file's SHA-256 to the authority at the URL `tsa`, and seal its reply beside the file, as `NAME.tsr`.

    For a lock, the file is its hash file, which covers the document and the pins.
    """
    require_tsa(tsa)
    from custody.stamps import tokens, transport

    file = _stamped_file(Path(path))
    digest = bytes.fromhex(sha256_file(file, no_symlink=True))
    reply = reply_of(file)
    _require_unstamped(file, reply)
    _require_sound_lock(file)
    check_output(reply)
    nonce = secrets.randbits(63) + 1
    data = transport.post(tsa, tokens.request(digest, nonce))
    try:
        token = tokens.read_token(data, source=f"the answer of {tsa}")
    except CheckFailed as error:
        raise RunFailed(f"{error}\n  Nothing was stamped. Check the URL, or name another authority.") from error
    if token.nonce != nonce:
        raise CheckFailed(f"{token.source} has the wrong nonce, so it answers another request. Nothing was stamped.")
    if (token.algorithm, token.imprint) != ("sha256", digest):
        raise CheckFailed(f"{token.source} stamps another digest than that of {file}. Nothing was stamped.")
    authority = tokens.authority_of(token, [])
    return Stamp(reply, seal_bytes(reply, data), token.time.strftime(TIME_FORMAT), authority, checked=False)


def require_tsa(tsa: str) -> None:
    """Refuse, without sending anything, an authority that could never be asked."""
    from custody.stamps import transport  # urllib takes longer to import than custody does

    transport.require_url(tsa)
    _require_extra("nothing can be stamped")


def read_stamp(path: StrPath, *, tsa_root: StrPath | None = None) -> Stamp | None:
    """The stamp of a file, named as for `stamp` or by its `.tsr`, or None if it has none.

    Its imprint is always checked. `tsa_root` is a file of the certificates that the reader trusts; with it, so are
    the signature and the chain, at the stamp's own time.
    """
    path = Path(path)
    reply = path if path.suffix == STAMP_SUFFIX else reply_of(_stamped_file(path))
    if not os.path.lexists(reply):
        return None
    file = stamped_by(reply)
    if not os.path.lexists(file):
        raise CheckFailed(f"{reply} stamps {file.name}, which is gone: restore it")
    _require_extra(f"the stamp {reply} was not read")
    from custody.stamps import tokens

    data = read_regular(reply, limit=MAX_REPLY_BYTES, no_symlink=True)
    token = tokens.read_token(data, source=str(reply))
    _require_over(token, file)
    roots = []
    if tsa_root is not None:
        roots = tokens.read_roots(read_regular(tsa_root, limit=MAX_ROOTS_BYTES), source=str(tsa_root))
    authority = tokens.authority_of(token, roots)
    return Stamp(reply, sha256_bytes(data), token.time.strftime(TIME_FORMAT), authority, checked=bool(roots))


def _stamped_file(path: Path) -> Path:
    if path.is_dir():
        if not os.path.lexists(path / SUMS_NAME):
            return locate(path)
        if lock_files(path):
            raise BadInput(f"{path} holds a lock and a {SUMS_NAME}: name the locked document, or {path / SUMS_NAME}")
        return path / SUMS_NAME
    if is_deviation(path):
        return document_of(path) if path.suffix == SUFFIX else path
    if path.name != SUMS_NAME and sidecar_of(path).is_file():
        return sidecar_of(path)
    return path


def _require_unstamped(file: Path, reply: Path) -> None:
    if file.suffix == STAMP_SUFFIX:
        raise BadInput(f"{file} is itself a stamp: name the file to be stamped")
    if is_reply(reply):
        raise BadInput(f"{file} is already stamped in {reply.name}, and a stamp is never replaced")
    if os.path.lexists(reply):
        raise BadInput(f"{reply} is no stamp of {file.name} as it is now, and is never overwritten: move it away first")


def _require_sound_lock(file: Path) -> None:
    if is_deviation(file):
        for sidecar in lock_files(file.parent):
            read_lock(sidecar)
    elif is_sidecar(file):
        read_lock(file)


def _require_over(token: "Token", file: Path) -> None:
    found = file_digest(file, token.algorithm)
    if found != token.imprint:
        cause = "The lock was made again" if is_sidecar(file) and not is_deviation(file) else "The file was changed"
        raise CheckFailed(
            f"{token.source} stamps other bytes than {file.name}\n"
            f"  stamped {token.algorithm} {token.imprint.hex()}\n  found   {token.algorithm} {found.hex()}\n"
            f"  {cause} after it was stamped, or this is another file's stamp."
        )


def _require_extra(outcome: str) -> None:
    try:
        import custody.stamps.tokens  # noqa: F401
    except ImportError as error:
        raise StampNotRead(
            f"{outcome}: that needs custody's `stamp` extra (pip install rfc3161-client asn1crypto)"
        ) from error

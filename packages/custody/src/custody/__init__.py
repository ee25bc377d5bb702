"""Hashes, sealed files and locks for pre-registered work. Importing this loads only the standard library."""

from custody.checking.verification import Verification, verify
from custody.coverage import find_lock
from custody.deviations import Deviation
from custody.errors import BadInput, CheckFailed, CustodyError, RunFailed
from custody.gates import Gate
from custody.locks import Lock, attest, deviate, lock, read_lock
from custody.manifest import Manifest
from custody.pins import read_pinned, sha256_file
from custody.seal import check_output, seal_bytes, seal_json
from custody.stamps.stamping import Stamp, read_stamp, stamp
from custody.strictjson import canonical_json, strict_json
from custody.sums import write_sums

__all__ = [
    "BadInput",
    "CheckFailed",
    "CustodyError",
    "Deviation",
    "Gate",
    "Lock",
    "Manifest",
    "RunFailed",
    "Stamp",
    "Verification",
    "attest",
    "canonical_json",
    "check_output",
    "deviate",
    "find_lock",
    "lock",
    "read_lock",
    "read_pinned",
    "read_stamp",
    "seal_bytes",
    "seal_json",
    "sha256_file",
    "stamp",
    "strict_json",
    "verify",
    "write_sums",
]

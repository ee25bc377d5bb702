"""What the sibling packages may use: the names here, and the modules of this folder. It is no public interface."""

# ruff: noqa: F401
from custody.advice import PASS, PASS_CAPITALISED, Advice, AsFlags, Setting, message_of, spelled
from custody.deviations import finish_deviation, read_deviations
from custody.gates import read_gates
from custody.litter import is_litter
from custody.locks import now
from custody.pins import (
    DIGEST,
    MIB,
    StrPath,
    open_regular,
    parse_digest,
    read_regular,
    require_sha256,
    sha256_bytes,
    sha256_stream,
)
from custody.sidecar import read_sidecar, sidecar_of
from custody.stamps.replies import STAMP_SUFFIX
from custody.stamps.stamping import StampNotRead, require_tsa
from custody.strictjson import InvalidJson, decode, file_json, sha256_json
from custody.sums import SUMS_NAME, compare, compare_sums, seal_sums
from custody.sumsformat import format_sums, parse_sums
from custody.text import decode_text, parse_toml

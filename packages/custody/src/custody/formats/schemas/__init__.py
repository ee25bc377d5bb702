"""The types from which the JSON Schemas in this folder are generated, by file. Only the generator imports this."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from custody.gates import GATE_NAME
from custody.locks import MAX_LINE_CHARACTERS

Sha256 = Annotated[str, Meta(pattern="^[0-9a-f]{64}$")]
Time = Annotated[str, Meta(pattern="^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}Z$")]

_EVIDENCE_HAS_BOTH_FIELDS_OR_NEITHER = {
    "if": {"properties": {"file": {"type": "null"}}},
    "then": {"properties": {"file_sha256": {"type": "null"}}},
    "else": {"properties": {"file_sha256": {"type": "string"}}},
}


class GateRecord(Struct, forbid_unknown_fields=True):
    """`GATE_NAME.json`: a sealed record that a gate is open, bound to a lock in the same folder."""

    schema: Literal["custody_gate_v1"]
    gate: Annotated[str, Meta(pattern=f"^{GATE_NAME.pattern}$")]
    by: Annotated[str, Meta(min_length=1, max_length=MAX_LINE_CHARACTERS, description="Who says that it is open.")]
    attested_at: Annotated[Time, Meta(description="UTC, by the attester's clock.")]
    lock: Annotated[str, Meta(pattern=r"^[^/]+\.sha256$", description="The name of the lock file.")]
    lock_sha256: Annotated[Sha256, Meta(description="Of the lock file's own bytes.")]
    file: Annotated[str | None, Meta(description="The evidence's name, without its folder.")]
    file_sha256: Sha256 | None
    record_sha256: Annotated[Sha256, Meta(description="Of the canonical JSON of all other fields.")]


TYPES = {"custody_gate_v1": Annotated[GateRecord, Meta(extra_json_schema=_EVIDENCE_HAS_BOTH_FIELDS_OR_NEITHER)]}

"""The types from which the JSON Schemas in this folder are generated, by file."""

from dataclasses import dataclass
from typing import Literal

from custody.gates import Gate


@dataclass(frozen=True)
class GateRecord(Gate):
    """`GATE_NAME.json`. `record_sha256` is the hash of the other fields, as canonical JSON."""

    schema: Literal["custody_gate_v1"]
    record_sha256: str


TYPES = {"custody_gate_v1": GateRecord}

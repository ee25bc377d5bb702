"""Sealed records that a gate is open, each bound to a lock."""

import dataclasses
import os
import re
from dataclasses import dataclass
from pathlib import Path

from custody.errors import BadInput, CheckFailed
from custody.pins import MIB, read_regular
from custody.seal import seal_json
from custody.sidecar import sidecar_sha256
from custody.strictjson import sha256_json, strict_json

SCHEMA = "custody_gate_v1"
GATE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")


@dataclass(frozen=True)
class Gate:
    """Who said that the gate is open, when, under which lock, and with which file as evidence."""

    gate: str
    by: str
    attested_at: str
    lock: str
    lock_sha256: str
    file: str | None
    file_sha256: str | None


def is_gate(path: Path) -> bool:
    return path.name.startswith("GATE_") and path.suffix == ".json"


def write_gate(folder: Path, gate: Gate) -> None:
    if not GATE_NAME.fullmatch(gate.gate):
        raise BadInput(f"{gate.gate!r} cannot name a gate: use up to 100 letters, digits, '.', '_' and '-'")
    path = folder / f"GATE_{gate.gate}.json"
    if os.path.lexists(path):
        raise BadInput(f"the gate {gate.gate} is already attested in {path}, and a record is never replaced")
    seal_json(path, _record(gate))


def read_gates(lock: Path) -> dict[str, Gate]:
    """The gates attested under this lock, by name. An edited one, or one from a replaced lock, is refused."""
    gates = [_read(path) for path in sorted(lock.parent.iterdir()) if is_gate(path)]
    return {gate.gate: gate for gate in gates if gate.lock == lock.name}


def _record(gate: Gate) -> dict[str, object]:
    fields = {"schema": SCHEMA, **dataclasses.asdict(gate)}
    return {**fields, "record_sha256": sha256_json(fields)}


def _read(path: Path) -> Gate:
    try:
        record = strict_json(read_regular(path, limit=MIB, no_symlink=True), source=str(path))
        gate = Gate(**{field.name: record[field.name] for field in dataclasses.fields(Gate)})
        lock = path.with_name(gate.lock)
    except BadInput as error:
        raise CheckFailed(f"{error}. Make the record with `custody attest`.") from error
    except (KeyError, TypeError, ValueError) as error:
        raise CheckFailed(f"{path} is not a {SCHEMA} record: make it with `custody attest`") from error
    if record.get("schema") != SCHEMA:
        raise CheckFailed(f"{path} has another schema than {SCHEMA}, which is all that this version reads")
    if record != _record(gate) or path.name != f"GATE_{gate.gate}.json":
        raise CheckFailed(f"{path} was edited or renamed after it was attested")
    if not gate.lock_sha256 or sidecar_sha256(lock) != gate.lock_sha256:
        raise CheckFailed(f"{path} was attested under another lock than {lock}")
    return gate

import importlib.resources
import json

import jsonschema
import pytest

from custody import BadInput, CheckFailed, attest, lock, read_lock, sha256_file

from . import support
from .support import SAMPLE, ZEROS, mode, rehash, sha256, write

prereg = support.prereg

SCHEMA = json.loads((importlib.resources.files("custody") / "formats/schemas/custody_gate_v1.schema.json").read_text())


def test_a_gate_is_sealed_with_its_lock_and_its_evidence(prereg, tmp_path):
    gate = attest(prereg, "published", by="Zoë", file=write(tmp_path / "copy.md", "page"))
    assert (gate.by, gate.file, gate.file_sha256) == ("Zoë", "copy.md", sha256(b"page"))
    assert gate.lock_sha256 == sha256_file(prereg / "PREREG.md.sha256")
    assert read_lock(prereg).gates == {"published": gate}
    assert mode(prereg / "GATE_published.json") == 0o444
    with pytest.raises(BadInput, match="already attested"):
        attest(prereg, "published", by="another")


def test_records_follow_the_published_schema(prereg):
    attest(prereg, "bare", by="me")
    attest(prereg, "backed", by="me", file=prereg / "PREREG.md")
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    validator = jsonschema.Draft202012Validator(SCHEMA)
    for path in (prereg / "GATE_bare.json", prereg / "GATE_backed.json", SAMPLE / "GATE_published.json"):
        record = json.loads(path.read_text())
        validator.validate(record)
        assert not any(validator.is_valid({**record, field: 1}) for field in [*record, "other"])


@pytest.mark.parametrize(
    "change",
    [
        *[{field: "A" * 64} for field in ("lock_sha256", "file_sha256", "record_sha256", "attested_at", "lock")],
        *[{"gate": "../x"}, {"by": ""}, {"by": "m" * 1001}, {"file": None}, {"file_sha256": None}],
    ],
    ids=range(10),
)
def test_the_schema_holds_each_field_to_its_form(change):
    record = json.loads((SAMPLE / "GATE_published.json").read_text())
    assert not jsonschema.Draft202012Validator(SCHEMA).is_valid(record | change)


@pytest.mark.parametrize("field", [*SCHEMA["$defs"]["GateRecord"]["required"], "other"])
def test_an_edit_of_any_field_is_caught(prereg, field):
    attest(prereg, "open", by="me")
    path = prereg / "GATE_open.json"
    write(path, json.dumps({**json.loads(path.read_text()), field: ZEROS}))
    with pytest.raises(CheckFailed, match="GATE_open"):
        read_lock(prereg)


@pytest.mark.parametrize("text", ["", "[]", "{}", "null", '"text"'])
def test_a_file_that_is_no_record_opens_no_gate(prereg, text):
    write(prereg / "GATE_open.json", text)
    with pytest.raises(CheckFailed, match="custody attest"):
        read_lock(prereg)


def test_a_record_cannot_open_another_gate(prereg):
    attest(prereg, "one", by="me")
    (prereg / "GATE_one.json").rename(prereg / "GATE_two.json")
    with pytest.raises(CheckFailed, match="renamed"):
        read_lock(prereg)


def test_a_record_is_bound_to_the_lock_with_its_pins(prereg):
    attest(prereg, "open", by="me")
    assert lock(write(prereg / "study.toml", "")).gates == {}
    rehash(prereg / "PREREG.md")
    with pytest.raises(CheckFailed, match="another lock"):
        read_lock(prereg)


@pytest.mark.parametrize(
    ("gate", "by"),
    [("../x", "me"), ("", "me"), ("a b", "me"), ("x" * 101, "me"), ("x", ""), ("x", "m" * 1001)],
    ids=range(6),
)
def test_a_bad_name_writes_nothing(prereg, gate, by):
    with pytest.raises(BadInput):
        attest(prereg, gate, by=by)
    assert not list(prereg.parent.rglob("*.json"))

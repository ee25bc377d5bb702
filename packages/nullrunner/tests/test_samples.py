"""Stored results keep opening, and both they and fresh ones hold to the published JSON Schemas."""

import importlib.resources
import json
import tomllib
from pathlib import Path

import jsonschema
import pytest

import nullrunner
from custody.errors import CheckFailed
from nullrunner.audit.study import read_study

from . import batteries
from .standin import write_scripted

SAMPLES = Path(__file__).with_name("samples")
SCHEMAS = {
    file.name.removesuffix(".schema.json"): json.loads(file.read_text())
    for file in importlib.resources.files("nullrunner").joinpath("formats/schemas").glob("*.json")
}


def validated(folder):
    """The schemas of all the files under a folder that name one."""
    documents = [batteries.read(path) for path in folder.rglob("*.json")]
    documents += [tomllib.loads(path.read_text()) for path in folder.rglob("*.toml")]
    named = [document for document in documents if "schema" in document]
    for document in named:
        jsonschema.Draft202012Validator(SCHEMAS[document["schema"]]).validate(document)
    return {document["schema"] for document in named}


@pytest.mark.parametrize(
    ("name", "standing"), [("run", "locked"), ("test", "exploratory"), ("selftest", "exploratory")]
)
def test_a_stored_result_still_verifies_and_replays(name, standing):
    assert nullrunner.verify(SAMPLES / name, replay=True).result["standing"] == standing


@pytest.mark.parametrize("name", ["test", "selftest"])
def test_a_lock_is_not_accepted_for_a_result_that_had_none(name):
    with pytest.raises(CheckFailed, match="was not run under a lock"):
        nullrunner.verify(SAMPLES / name, lock=SAMPLES / "study")


def test_the_stored_study_still_opens():
    study, _ = read_study(SAMPLES / "study/study.toml")
    assert (study.file, study.test, study.seed) == ("claims.jsonl", "pooled", 20260724)


def test_every_schema_has_a_sample_that_holds_to_it():
    assert validated(SAMPLES) == SCHEMAS.keys()


def test_fresh_output_of_every_kind_holds_to_its_schema(tmp_path):
    file = batteries.write(tmp_path / "a.jsonl", batteries.questions(20, cue="!"))
    pairs = batteries.write(tmp_path / "b.jsonl", [row | {"id": i // 2} for i, row in enumerate(batteries.claims())])
    tool = write_scripted(tmp_path / "tool", "'NOT_SCORABLE'")
    nullrunner.freeze(file, out=tmp_path / "study.toml", group_key="id")
    nullrunner.run(study=tmp_path / "study.toml", out=tmp_path / "grouped")
    nullrunner.run(
        pairs, out=tmp_path / "paired", pair_key="id", part_of={"name": "A", "standing": "pinned", "notes": ["B"]}
    )
    nullrunner.run(file, out=tmp_path / "pinned", **tool)
    nullrunner.cue_test(pairs, out=tmp_path / "paired-test", pair_key="id", explain=True)
    nullrunner.cue_test(file, out=tmp_path / "no-pairs", pair_key="id")
    nullrunner.selftest(tool["tool"], out=tmp_path / "selftest", tool_sha256=tool["tool_sha256"])
    assert validated(tmp_path) == SCHEMAS.keys()


def test_a_schema_refuses_an_outcome_that_the_contract_does_not_have():
    result = batteries.read(SAMPLES / "run/result.json")
    result["outcome"]["status"] = "CLEAN"
    with pytest.raises(jsonschema.ValidationError, match="CLEAN"):
        jsonschema.validate(result, SCHEMAS["nullrunner_run_v1"])

"""What an earlier version wrote still verifies, and what this one writes fits the published schemas."""

import importlib.resources
import json
import tarfile
import tomllib
from pathlib import Path

import jsonschema
import pytest

import crosswalk
from crosswalk.drawing.boxes import Grid
from crosswalk.drawing.figure import draw
from crosswalk.formats.batch_v1 import load_batch
from crosswalk.formats.records_v1 import Binding, read_record

from .support import GATES, make_study, read_items

SAMPLES = Path(__file__).with_name("samples")
SCHEMAS = {
    path.name.removesuffix(".schema.json"): json.loads(path.read_text())
    for path in importlib.resources.files("crosswalk").joinpath("formats/schemas").glob("*.json")
}


def held_to_schemas(folder):
    """The names of the schemas that the files under this folder have, each of which they fit."""
    values = [json.loads(path.read_text()) for path in folder.rglob("*.json")]
    values += [json.loads(json.dumps(tomllib.loads(path.read_text()), default=str)) for path in folder.rglob("*.toml")]
    ours = [(value["schema"], value) for value in values if value.get("schema", "").startswith("crosswalk_")]
    ours += [("crosswalk_item_v1", read_items(path)[0]) for path in folder.rglob("*.jsonl")]
    for name, value in ours:
        jsonschema.Draft202012Validator(SCHEMAS[name]).validate(value)
    return {name for name, _ in ours}


def test_the_stored_run_still_verifies_and_draws(tmp_path):
    """The archive is a whole `public/`: a batch, a run, results, builds, items and the marks of first tests."""
    with tarfile.open(SAMPLES / "public.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    stored = read_record(SAMPLES / "grid.json", Grid)
    record = crosswalk.verify(tmp_path / "public", sha256=stored.run_sha256).record
    assert [result["status"] for result in record["results"]] == ["PASS", "NOT_APPLICABLE", "PASS"]
    assert read_record(SAMPLES / "folder.json", Binding).batch_sha256 == record["batch_sha256"]
    assert crosswalk.grid(tmp_path / "public", out=tmp_path / "grid").svg.read_text() == draw(stored)
    assert held_to_schemas(tmp_path / "public") | held_to_schemas(SAMPLES) == SCHEMAS.keys()


def test_real_output_fits_every_published_schema(tmp_path):
    study = make_study(tmp_path, gates=GATES[:3])
    crosswalk.grid(study.run().folder, out=tmp_path / "grid")
    assert held_to_schemas(tmp_path) == SCHEMAS.keys()


@pytest.mark.parametrize("name", SCHEMAS)
def test_each_schema_is_valid_and_refuses_something_else(name):
    jsonschema.Draft202012Validator.check_schema(SCHEMAS[name])
    assert not jsonschema.Draft202012Validator(SCHEMAS[name]).is_valid({"schema": load_batch().batch.schema})

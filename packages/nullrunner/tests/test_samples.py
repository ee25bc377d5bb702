"""Stored results keep opening, and both they and fresh ones hold to the published JSON Schemas."""

import ast
import functools
import importlib.resources
import json
import operator
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import jsonschema
import pytest

import nullrunner
from custody.errors import CheckFailed
from nullrunner.formats.study_v1 import read_study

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
    ("name", "standing"),
    [("run", "locked"), ("grouped", "exploratory"), ("test", "exploratory"), ("selftest", "exploratory")],
)
def test_a_stored_result_still_verifies_and_replays(name, standing):
    assert nullrunner.verify(SAMPLES / name, replay=True).result["standing"] == standing


def reworded(source):
    """With a word added to every string that holds two words in a row."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and re.search("[a-z] [a-z]", str(node.value)):
            node.value += " indeed"
    return ast.unparse(tree)


def test_rewording_every_sentence_that_is_shown_leaves_each_sample_and_a_fresh_run_verifying(tmp_path):
    nullrunner.run(SAMPLES / "study/claims.jsonl", out=tmp_path / "fresh")
    copy = shutil.copytree(Path(nullrunner.__file__).parent, tmp_path / "reworded/nullrunner")
    for file in [copy / "cli.py", *copy.glob("views/*.py")]:
        file.write_text(reworded(file.read_text()))
    folders = [tmp_path / "fresh", *(path.parent for path in SAMPLES.glob("*/SHA256SUMS"))]
    source = (
        "import sys, contextlib, nullrunner.cli\n"
        "for folder in sys.argv[1:]:\n"
        "    with contextlib.suppress(SystemExit): nullrunner.cli.main(['verify', folder])"
    )
    environment = os.environ | {"PYTHONPATH": str(copy.parent)}
    ran = subprocess.run([sys.executable, "-c", source, *folders], env=environment, capture_output=True, text=True)
    assert (ran.stderr, ran.stdout.count("OK: ")) == ("", len(folders))
    fresh = ran.stdout.split("OK: ")[1]
    assert "indeed" in fresh
    assert "not compared with the result" in fresh
    assert "differs from the code that ran" not in fresh


@pytest.mark.parametrize("name", ["test", "selftest"])
def test_a_lock_is_not_accepted_for_a_result_that_had_none(name):
    with pytest.raises(CheckFailed, match="was not run under a lock"):
        nullrunner.verify(SAMPLES / name, lock=SAMPLES / "study")


def test_the_stored_study_still_opens():
    study, _ = read_study(SAMPLES / "study/study.toml")
    assert (study.file, study.test, study.seed) == ("claims.jsonl", "pooled", 20260724)


def test_every_schema_has_a_sample_that_holds_to_it():
    assert validated(SAMPLES) == SCHEMAS.keys()


@pytest.mark.slow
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


@pytest.mark.parametrize(
    ("place", "value"),
    [
        (("outcome", "status"), "CLEAN"),
        (("outcome", "planted_runs"), -1),
        (("planted_fraction",), 0.5),
        (("options", "alpha"), 1),
        (("source", "sha256"), "abc"),
        (("code", "files", "custody/seal.py"), "abc"),
        (("primary", "worst_cell", "adj_p"), 1.5),
        (("part_of",), None),
    ],
)
def test_a_schema_refuses_a_value_that_cannot_be(place, value):
    result = batteries.read(SAMPLES / "run/result.json")
    functools.reduce(operator.getitem, place[:-1], result)[place[-1]] = value
    assert not jsonschema.Draft202012Validator(SCHEMAS["nullrunner_run_v1"]).is_valid(result)


@pytest.mark.parametrize("record", ["source", "options", "study", "lock", "code", "engine", "keys", "items", "outcome"])
def test_a_schema_refuses_a_field_more_or_a_field_less(record):
    result = batteries.read(SAMPLES / "run/result.json")
    fields, is_valid = result[record], jsonschema.Draft202012Validator(SCHEMAS["nullrunner_run_v1"]).is_valid
    assert not is_valid(result | {record: fields | {"more": 1}})
    assert not is_valid(result | {record: dict(list(fields.items())[1:])})


def test_the_paired_tools_null_worst_cell_holds_to_the_schema(tmp_path, cli):
    rows = [row | {"id": index // 2} for index, row in enumerate(batteries.claims())]
    amend = "amend = lambda report: report | {'worst_cell': None}"
    tool = write_scripted(tmp_path / "tool", "'NOT_SCORABLE'", before=amend)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in tool.items()]
    ran = cli("nullrunner", "test", batteries.write(tmp_path / "a.jsonl", rows), "--pair-key=id", "--out=out", *flags)
    assert "NOT_SCORABLE" in ran.out
    assert nullrunner.verify(tmp_path / "out").result["worst_cell"] is None
    assert "nullrunner_test_v1" in validated(tmp_path / "out")


def test_a_paired_result_of_release_1_0_keeps_its_own_worst_cell_among_ties():
    stored = nullrunner.verify(SAMPLES / "paired", replay=True).result
    fresh = nullrunner.cue_test(SAMPLES / "paired/source/pairs.jsonl", pair_key="id", stratum_key="none")
    assert (stored["worst_cell"]["null"], fresh["worst_cell"]["null"]) == ("length", "alpha_first")
    assert stored["nulls"] == fresh["nulls"]

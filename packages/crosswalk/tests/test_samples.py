"""What an earlier version wrote still verifies, whatever is reworded; and the published schemas hold what we write.

`public.tar.gz` is a locked run's `public/`. `mc.tar.xz` has files of questions, their builds, and a whole run with one
benchmark left to do. `mc_v2.tar.xz` is a build of the second version, with its two files of data.
The samples are never made again.
"""

import ast
import copy
import importlib.resources
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path

import jsonschema
import msgspec
import pytest

import crosswalk
from crosswalk.builders.multiple_choice import build_items, rebuild_v1
from crosswalk.builders.own_file import McFlags
from crosswalk.formats.batch_v1 import TableParser
from crosswalk.formats.grid_v1 import Grid
from crosswalk.formats.items_v1 import item_lines
from crosswalk.formats.records_v1 import FolderRecord, plain, read_record

from .support import GATES, make_study, read_items, results, write

SAMPLES = Path(__file__).with_name("samples")
MC_RUN = "6f25da6704508aba8ab9a6893d7e216c1df484d6ba5a9ca06bc235df74529aee"
SCHEMAS = {
    path.name.removesuffix(".schema.json"): jsonschema.Draft202012Validator(json.loads(path.read_text()))
    for path in importlib.resources.files("crosswalk").joinpath("formats/schemas").glob("*.json")
}
OPTIONAL = {
    "crosswalk_batch_v1": {"reviewer", "generated", "prereg_pins", "gates", "tool"},
    "crosswalk_item_v1": {"file", "position"},
    "crosswalk_result_v1": {"reason", "detail", "standing", "build_sha256", "arms", "notes"},
}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    for path in SAMPLES.iterdir():
        if path.suffix == ".json":
            shutil.copy(path, folder)
        else:
            with tarfile.open(path) as archive:
                archive.extractall(folder, filter="data")
    return folder


def documents(folder):
    """Each of our records under this folder, with the name of its schema."""
    values = [json.loads(path.read_text()) for path in sorted(folder.rglob("*.json"))]
    values += [json.loads(json.dumps(tomllib.loads(path.read_text()), default=str)) for path in folder.rglob("*.toml")]
    named = [(value.get("schema", ""), value) for value in values if isinstance(value, dict)]
    items = [("crosswalk_item_v1", read_items(path)[0]) for path in folder.glob("**/b3/b3_items.jsonl")]
    return [(name, value) for name, value in named if name.startswith("crosswalk_")] + items


def facts(grid):
    """All that a grid holds, but for its sentences."""
    fields = ("benchmark", "status", "borderline", "standing", "figures", "review", "deviations")
    places = {box["code"]: box["dots"] for box in grid["boxes"]} | {"off": grid["off_grid"]}
    return {place: [[entry[name] for name in fields] for entry in entries] for place, entries in places.items()}


def test_the_stored_run_still_verifies_and_draws(stored, tmp_path):
    grid = read_record(stored / "grid.json", Grid)
    record = crosswalk.verify(stored / "public", sha256=grid.run_sha256).record
    assert [result["status"] for result in record["results"]] == ["PASS", "NOT_APPLICABLE", "PASS"]
    assert read_record(stored / "folder.json", FolderRecord).batch_sha256 == record["batch_sha256"]
    assert facts(crosswalk.grid(stored / "public", out=tmp_path).record) == facts(plain(grid))


def test_the_stored_builds_of_questions_still_verify(stored):
    kept = {path.name: crosswalk.verify(path).record["kept"] for path in (stored / "mc/builds").iterdir()}
    assert kept == dict.fromkeys(["apart", "bare", "first", "letters", "lines", "spaced", "wide"], 12) | {"several": 11}


def test_their_data_gives_the_same_items_by_the_reader_that_each_record_names(stored):
    for path in (stored / "mc/data").iterdir():
        built = rebuild_v1(path.read_bytes(), TableParser(), source=path.name)
        assert item_lines(built.items) == (stored / "mc/builds" / path.stem / "mc_items.jsonl").read_bytes()
    record = crosswalk.verify(stored / "mc_v2/build").record
    data, keys = ((stored / "mc_v2" / each["name"]).read_bytes() for each in record["inputs"])
    built = build_items(data, msgspec.convert(record["parser"], McFlags), source="q.jsonl", keys=keys)
    assert item_lines(built.items) == (stored / "mc_v2/build/mc_items.jsonl").read_bytes()


@pytest.mark.slow
def test_a_stored_folder_is_rebuilt_replayed_and_taken_up(stored, tmp_path):
    home = shutil.copytree(stored / "mc", tmp_path / "mc")
    before = crosswalk.verify(home / "run", sha256=MC_RUN, data_dir=home / "data", replay=True)
    assert "wide: the data gives the same build again." in before.notes
    done = crosswalk.run(out=home / "run", batch=home / "batch.toml", data_dir=home / "data")
    assert (done.failures, results(done)["wide"]) == ({}, before.record["results"][0])
    assert sorted(results(done)["first"]["arms"]) == ["grouped", "pooled"]
    assert crosswalk.verify(home / "run", data_dir=home / "data").sha256 == done.sha256


@pytest.mark.slow
def test_every_sample_verifies_after_every_sentence_is_reworded(stored, tmp_path):
    """In a copy of the package, each text of two words or more gains one."""
    package = shutil.copytree(Path(crosswalk.__file__).parent, tmp_path / "crosswalk")
    for path in package.rglob("*.py"):
        if path.name != "folder_v1.py":  # commands.txt, which no page and no terminal shows
            tree = ast.parse(path.read_text())
            for node in ast.walk(tree):
                text = node.value if isinstance(node, ast.Constant) else None
                if isinstance(text, str) and re.search(r"[a-z]{2} [a-z]{2}", text) and "\\" not in text:
                    node.value = f"{text} reworded"
            path.write_text(ast.unparse(tree))
    program = (
        "import crosswalk, pathlib\n"
        "for path in ['public', 'mc_v2/build', *pathlib.Path('mc/builds').iterdir()]: crosswalk.verify(path)\n"
        "print(crosswalk.verify('mc/run', data_dir='mc/data').notes[-1])"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", program], cwd=stored, env=environment, capture_output=True, text=True)
    assert (done.stderr, done.stdout) == ("", "wide: the data gives the same build again. reworded\n")


def test_each_schema_has_a_stored_sample_that_fits_it(stored):
    found = documents(stored)
    assert [name for name, value in found if not SCHEMAS[name].is_valid(value)] == []
    assert {name for name, _ in found} == SCHEMAS.keys()


def test_real_output_fits_the_published_schemas(tmp_path):
    study = make_study(tmp_path, gates=GATES[:3])
    crosswalk.grid(study.run().folder, out=tmp_path / "grid")
    crosswalk.build_mc(write(tmp_path / "q.csv", "A,B,answer\nup,down,A\n"), out=tmp_path / "mc")
    found = documents(tmp_path)
    assert [name for name, value in found if not SCHEMAS[name].is_valid(value)] == []
    assert {name for name, _ in found} == SCHEMAS.keys()


def places(value, path=()):
    """The path of each field, in the first entry of each list. A `parser` is free-form, and `code` only long."""
    children = value.items() if isinstance(value, dict) else enumerate(value[:1]) if isinstance(value, list) else ()
    for name, child in children:
        yield (*path, name)
        if name not in ("parser", "code"):
            yield from places(child, (*path, name))


def replaced(value, path, new):
    changed = copy.copy(value)
    changed[path[0]] = replaced(value[path[0]], path[1:], new) if path[1:] else new
    return changed


@pytest.mark.parametrize("name", SCHEMAS)
def test_a_schema_refuses_a_missing_an_unknown_or_a_mistyped_field(stored, name):
    fits = SCHEMAS[name].is_valid
    sample = max((value for each, value in documents(stored) if each == name), key=lambda value: len(str(value)))
    may_go = {field for field in sample if fits({each: sample[each] for each in sample if each != field})}
    assert may_go == OPTIONAL.get(name, set()) & sample.keys()
    assert not fits(sample | {"unknown": 1})
    assert [path for path in places(sample) if fits(replaced(sample, path, [[]]))] == []
    assert [field for field in sample if re.search("schema|sha256", field) and fits(sample | {field: "other"})] == []

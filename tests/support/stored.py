"""What both model packages promise of their committed samples.

A sample is never regenerated. Those of the `raw260k_*` schemas hold scripted records and say so, since the checkpoint
is not public; the rest come from small random models.
"""

import ast
import gzip
import importlib.resources
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path

import jsonschema
import pytest

import custody
from lmscore.runner.studies import fixed_part, parse_study, read_study_file


def unpacked(samples, schema, folder):
    (sample,) = samples.glob(f"{schema}.json*")
    path = folder / f"{schema}.json"
    path.write_bytes(gzip.decompress(sample.read_bytes()) if sample.suffix == ".gz" else sample.read_bytes())
    return path


def published(protocol, name):
    return json.loads(
        (importlib.resources.files(protocol.package) / "formats/schemas" / f"{name}.schema.json").read_text()
    )


def assert_fits_its_json_schema(protocol, result):
    schema = published(protocol, f"{protocol.name}_{result['schema'][-2:]}")
    jsonschema.validate(result, schema)
    assert set(schema["$defs"][schema["$ref"].rpartition("/")[2]]["required"]) == result.keys()


def assert_study_opens_whole(protocol, study):
    file = read_study_file(study, protocol.package).file
    written = tomllib.loads(file["text"])
    schema = published(protocol, f"{written['schema']}.{protocol.name}")
    jsonschema.validate(written, schema)
    opened = fixed_part(parse_study(file, protocol.settings))
    for table in ("model", "run", "protocol", "pins"):
        assert written[table].items() <= opened[table].items()


def made_by_the_release(samples, folder):
    """A seeded toy model and a locked study, with a deviation, that commit 3e04939 ran whole and in two shards."""
    with tarfile.open(samples / "made_by_3e04939.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def assert_the_releases_work_lives_on(package, folder):
    whole = package.verify(folder / "whole.json", replay=True)
    merged = package.verify(package.merge(folder / "shards", out=folder / "merged.json").path)
    assert (whole.result["standing"], whole.replay.calls) == ("locked", whole.result["counted"]["calls"])
    for key in ("schema", "standing", "summary", "inputs"):
        assert merged.result[key] == whole.result[key]
    page = package.report([whole.path, merged.path], out=folder / "page.html").read_text()
    assert "The run moved to another node." in page
    with pytest.raises(custody.CheckFailed, match="frozen with other code") as refusal:
        package.plan(study=folder / "study.toml")
    custody.deviate(folder, str(refusal.value), step="code")
    plan = package.plan(study=folder / "study.toml")
    assert (plan["study"], plan["model"]) == (whole.result["study"], whole.result["model"])


def run_edited(folder, packages, edit, program):
    """What `program` prints, under a copy of `packages` in which each module's text is `edit(name, text)`."""
    for package in packages:
        source = Path(str(importlib.resources.files(package)))
        copy = shutil.copytree(source, folder / "edited" / package, ignore=shutil.ignore_patterns("__pycache__"))
        for path in copy.rglob("*.py"):
            path.write_text(edit(path.relative_to(copy).as_posix(), path.read_text()))
    environment = {**os.environ, "PYTHONPATH": str(folder / "edited")}
    done = subprocess.run([sys.executable, "-c", program], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def reworded_sentences(source):
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value.strip().count(" ") > 1:
            node.value = node.value.replace(" ", " REWORDED ", 1)
    return ast.unparse(tree)


def assert_samples_verify_with_every_sentence_reworded(protocol, samples, folder):
    def reworded(name, text):
        if name.startswith("formats/") or name in ("likelihood/contract.py", "board.py"):  # the contracts' own words
            return text
        return reworded_sentences(text)

    paths = [str(unpacked(samples, path.name.partition(".")[0], folder)) for path in samples.glob("*.json*")]
    program = f"import {protocol.package} as p\nfor path in {paths!r}: print(p.verify(path).notes)"
    printed = run_edited(folder, protocol.packages[1:], reworded, program)
    assert (len(printed.splitlines()), "REWORDED" in printed) == (len(paths), True)

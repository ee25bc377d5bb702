"""What holds for every package: its schemas are current, its folders small, and its siblings of its own release."""

import json
import tomllib
from pathlib import Path

import pytest
import write_schemas

ROOT = Path(__file__).parents[1]
PROJECTS = [tomllib.loads(path.read_text())["project"] for path in sorted(ROOT.glob("packages/*/pyproject.toml"))]


@pytest.mark.parametrize("folder", write_schemas.FOLDERS, ids=lambda folder: folder.parents[1].name)
def test_the_committed_json_schemas_are_those_that_the_types_give(folder):
    committed = {path.name: json.loads(path.read_text()) for path in folder.glob("*.json")}
    assert committed == {name: json.loads(text) for name, text in write_schemas.schemas(folder).items()}


def test_no_folder_holds_more_than_16_modules():
    folders = {path.parent for path in ROOT.glob("packages/*/src/**/*.py")}
    assert [folder for folder in folders if len(list(folder.glob("[!_]*.py"))) > 16] == []


@pytest.mark.parametrize("project", PROJECTS, ids=lambda project: project["name"])
def test_a_sibling_is_required_at_its_own_minor_version(project):
    for sibling in PROJECTS:
        wanted = f"{sibling['name']}~={sibling['version'].rpartition('.')[0]}.0"
        assert [each for each in project["dependencies"] if each.startswith(sibling["name"])] in ([], [wanted])

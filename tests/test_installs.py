"""Each package, installed as the docs say in a new environment outside the checkout, and tested on its own."""

import json
import os
import random
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]


@dataclass(frozen=True)
class Package:
    name: str
    siblings: tuple[str, ...]
    torch: bool
    commands: dict[str, str]  # each with a text that it prints


PACKAGES = [
    Package("custody", (), False, {"custody lock items.jsonl": "Locked items.jsonl"}),
    Package("lmscore", ("custody",), True, {"lmscore plan --json": "smollm2", "lmscore run": "Standing: pinned"}),
    Package(
        "cursor-eval",
        ("custody", "lmscore"),
        True,
        {
            "cursor-eval board": "c48ad181",
            "cursor-eval plan --arms all --json": "smollm2",
            "cursor-eval --arms all --shard 0/40 --out shards": "Standing: pinned",
        },
    ),
    Package(
        "benchfile",
        ("custody",),
        False,
        {"python -c print(__import__('benchfile').read_table('quiz.csv').columns)": "question"},
    ),
    Package("nullrunner", ("custody", "benchfile"), False, {"nullrunner test items.jsonl": "200"}),
    Package("crosswalk", ("custody", "benchfile", "nullrunner"), False, {"crosswalk demo": "artifacts"}),
    Package(
        "lmtrial",
        ("custody", "lmscore", "benchfile", "nullrunner"),
        True,
        {
            "lmtrial init quiz.csv --out trial": "choice task",
            "lmtrial lock trial": "Publish this digest",
            "lmtrial run trial": "(registered)",
            "lmtrial verify trial": "OK: trial verifies",
        },
    ),
]
each_package = pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.name)

ORIGINS = """
import importlib.metadata, json
found = importlib.metadata.distributions()
print(json.dumps({each.name: json.loads(each.read_text("direct_url.json") or "{}").get("url") for each in found}))
"""


def run(*command, cwd):
    """Nothing of this environment leaks in. The workspace's cut-off date keeps to versions that uv has cached."""
    leaks = ("VIRTUAL_ENV", "PYTHONPATH", "UV_PROJECT_ENVIRONMENT", "REQUIRE_ALL_TESTS", "GIT_DIR", "GIT_INDEX_FILE")
    environment = {name: value for name, value in os.environ.items() if name not in leaks}
    environment["UV_EXCLUDE_NEWER"] = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["uv"][
        "exclude-newer"
    ]
    environment["UV_PYTHON"] = str(Path(sys.executable).resolve())
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, f"{command}\n{done.stdout[-6000:]}\n{done.stderr[-6000:]}"
    return done.stdout


def write_items(path):
    draws, words = random.Random(0), ["red", "green", "blue", "stone", "river", "cloud", "slow", "bright"]
    items = ({"text": " ".join(draws.choices(words, k=draws.randint(6, 12))), "label": n % 2} for n in range(200))
    path.write_text("".join(json.dumps(item) + "\n" for item in items))


@pytest.fixture(scope="module")
def repository(tmp_path_factory, needs):
    """The working tree as the one commit of a new repository, with no ../shared beside it."""
    needs(shutil.which("uv") and shutil.which("git") and (ROOT / ".git").exists(), "uv, git and a git checkout")
    copy = tmp_path_factory.mktemp("alone") / "repository"
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "--message", "The working tree"]):
        run("git", *arguments, cwd=copy)
    return copy


@pytest.fixture(scope="module")
def wheels(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    run("uv", "build", "--all-packages", "--wheel", "--out-dir", folder, cwd=repository)
    return {package.name: next(folder.glob(f"{package.name.replace('-', '_')}-*.whl")) for package in PACKAGES}


def install_and_run(package, requirements, origin, folder):
    programs = folder / "environment" / "bin"
    run("uv", "venv", programs.parent, cwd=folder)
    run("uv", "pip", "install", "--python", programs / "python", *requirements, cwd=folder)
    installed = json.loads(run(programs / "python", "-c", ORIGINS, cwd=folder))
    ours = {each.name: installed[each.name] for each in PACKAGES if each.name in installed}
    assert set(ours) == {package.name, *package.siblings}
    assert all(str(url).startswith(origin.as_uri()) for url in ours.values()), f"not all are our own: {ours}"
    assert ("torch" in installed) == package.torch
    write_items(folder / "items.jsonl")
    (folder / "quiz.csv").write_text("question,A,B,answer\nWhat barks?,a cat,a dog,B\nWhat is red?,blood,grass,A\n")
    for command, prints in package.commands.items():
        program, *arguments = command.split()
        assert prints in run(programs / program, *arguments, cwd=folder)
    shutil.rmtree(programs.parent)  # gigabytes, where uv cannot link to its cache


def test_every_package_has_a_row():
    assert {path.parent.name for path in ROOT.glob("packages/*/pyproject.toml")} == {each.name for each in PACKAGES}


@each_package
def test_it_installs_from_wheels_named_by_path(package, wheels, tmp_path):
    needed = [wheels[name] for name in (package.name, *package.siblings)]
    install_and_run(package, needed, needed[0].parent, tmp_path)


@each_package
def test_it_installs_from_a_git_url_with_its_siblings(package, repository, tmp_path):
    requirement = f"{package.name} @ git+{repository.as_uri()}#subdirectory=packages/{package.name}"
    install_and_run(package, [requirement], repository, tmp_path)


@each_package
def test_its_tests_pass_with_only_its_own_dependencies_at_their_oldest_versions(package, repository):
    alone = ["uv", "run", "--isolated", "--package", package.name, "--all-extras", "--resolution", "lowest-direct"]
    assert " passed" in run(*alone, "python", "-m", "pytest", f"packages/{package.name}", cwd=repository)


def test_another_project_pins_custody_to_a_commit(repository, tmp_path):
    commit = run("git", "rev-parse", "HEAD", cwd=repository).strip()
    run("uv", "init", "--bare", "--name", "mine", cwd=tmp_path)
    run("uv", "add", f"custody @ git+{repository.as_uri()}@{commit}#subdirectory=packages/custody", cwd=tmp_path)
    assert tomllib.loads((tmp_path / "pyproject.toml").read_text())["tool"]["uv"]["sources"]["custody"]["rev"] == commit
    run("uv", "run", "custody", "verify", repository / "packages/custody/tests/samples/lock", cwd=tmp_path)

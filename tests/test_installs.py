"""Each package, installed as the docs say in an environment outside the checkout, and tested on its own."""

import ast
import json
import os
import random
import re
import shutil
import socket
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
    library_tests: tuple[str, ...]  # the test files that between them call each library that it depends on


# In this order, each environment is the last one with few changes, and torch is installed once.
PACKAGES = [
    Package(
        "custody",
        (),
        False,
        {"custody lock items.jsonl": "Locked items.jsonl"},
        ("cli", "result", "stamps", "terminal"),
    ),
    Package(
        "benchfile",
        ("custody",),
        False,
        {"python -c print(__import__('benchfile').read_table('quiz.csv').columns)": "question"},
        ("layouts", "questions", "tables"),
    ),
    Package(
        "nullrunner",
        ("custody", "benchfile"),
        False,
        {"nullrunner test items.jsonl": "200"},
        ("cli", "engine", "samples"),
    ),
    Package(
        "crosswalk",
        ("custody", "benchfile", "nullrunner"),
        False,
        {"crosswalk demo": "artifacts"},
        ("fetch", "graphwalks", "samples"),
    ),
    Package(
        "lmscore",
        ("custody",),
        True,
        {"lmscore plan --json": "smollm2", "lmscore run": "Standing: pinned"},
        ("chat", "greedy", "sampling", "samples", "score", "tokenizer", "transformers", "weights"),
    ),
    Package(
        "cursor-eval",
        ("custody", "lmscore"),
        True,
        {
            "cursor-eval board": "c48ad181",
            "cursor-eval plan --arms all --json": "smollm2",
            "cursor-eval --arms all --shard 0/64 --out shards": "Standing: pinned",
        },
        ("samples",),
    ),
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
        ("answers", "intervals", "prompts", "samples_released", "served"),
    ),
]
each_package = pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.name)

ORIGINS = """
import importlib.metadata, json
found = importlib.metadata.distributions()
print(json.dumps({each.name: json.loads(each.read_text("direct_url.json") or "{}").get("url") for each in found}))
"""
NOT_FOUND = "import importlib.util, sys; print(*(name for name in sys.argv[1:] if not importlib.util.find_spec(name)))"


def run(*command, cwd, status=0):
    """Nothing of this environment leaks in. The workspace's cut-off date keeps to versions that uv has cached."""
    leaks = ("VIRTUAL_ENV", "PYTHONPATH", "UV_PROJECT_ENVIRONMENT", "REQUIRE_ALL_TESTS", "GIT_DIR", "GIT_INDEX_FILE")
    environment = {name: value for name, value in os.environ.items() if name not in leaks}
    environment["UV_EXCLUDE_NEWER"] = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["uv"][
        "exclude-newer"
    ]
    environment["UV_PYTHON"] = str(Path(sys.executable).resolve())
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == status, f"{command}\n{done.stdout[-6000:]}\n{done.stderr[-6000:]}"
    return done.stderr if status else done.stdout


def imports_of(folder):
    """The top-level names that the modules under a folder import, inside their functions too."""
    nodes = [node for path in folder.rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))]
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.level == 0]
    return sorted({name.partition(".")[0] for name in names})


def from_git(name, repository, revision=""):
    return f"{name} @ git+{repository.as_uri()}{revision}#subdirectory=packages/{name}"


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
    yield copy
    shutil.rmtree(copy)  # it gains an environment


@pytest.fixture(scope="module")
def wheels(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    run("uv", "build", "--all-packages", "--wheel", "--out-dir", folder, cwd=repository)
    return {package.name: next(folder.glob(f"{package.name.replace('-', '_')}-*.whl")) for package in PACKAGES}


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The programs of one environment, which each test fills with exactly what its package needs."""
    environment = tmp_path_factory.mktemp("installed") / "environment"
    run("uv", "venv", environment, cwd=environment.parent)
    yield environment / "bin"
    shutil.rmtree(environment)  # gigabytes, where uv cannot link to its cache


def require_our_own(package, origins, ours):
    """`origins` says where each distribution comes from: PyPI has other people's packages under some of our names."""
    found = {each.name: origins[each.name] for each in PACKAGES if each.name in origins}
    assert set(found) == {package.name, *package.siblings}
    assert all(ours.as_uri() in str(url) for url in found.values()), f"not all are our own: {found}"
    assert ("torch" in origins) == package.torch


def test_every_package_has_a_row():
    assert {path.parent.name for path in ROOT.glob("packages/*/pyproject.toml")} == {each.name for each in PACKAGES}


@each_package
def test_it_installs_from_wheels_named_by_path_and_runs_on_the_newest_versions(package, wheels, programs, tmp_path):
    needed = [wheels[name] for name in (package.name, *package.siblings)]
    run("uv", "pip", "install", "--exact", "--python", programs / "python", *needed, cwd=tmp_path)
    require_our_own(package, json.loads(run(programs / "python", "-c", ORIGINS, cwd=tmp_path)), needed[0].parent)
    write_items(tmp_path / "items.jsonl")
    (tmp_path / "quiz.csv").write_text("question,A,B,answer\nWhat barks?,a cat,a dog,B\nWhat is red?,blood,grass,A\n")
    for command, prints in package.commands.items():
        program, *arguments = command.split()
        assert prints in run(programs / program, *arguments, cwd=tmp_path)


@pytest.fixture
def lmtrial(wheels, programs, tmp_path):
    """The program, installed from wheels with no extra."""
    needed = [wheels[name] for name in (PACKAGES[-1].name, *PACKAGES[-1].siblings)]
    run("uv", "pip", "install", "--exact", "--python", programs / "python", *needed, cwd=tmp_path)
    return programs / "lmtrial"


def test_each_missing_extra_is_named(lmtrial, tmp_path):
    def refusal(*arguments):
        return " ".join(run(lmtrial, *arguments, cwd=tmp_path, status=2).split())

    def write_trial(folder, model, answer):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "sums.csv").write_text("id,question,answer\na,1 + 1,2\nb,2 + 2,4\n")
        task = f'file = "sums.csv"\nprompt = "{{{{ question }}}}"\ntarget = "{{{{ answer }}}}"\nanswer = "{answer}"'
        (tmp_path / folder / "trial.toml").write_text(f'schema = "trial_v1"\n[models.m]\n{model}\n[tasks.t]\n{task}\n')

    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # nothing should be sent, and this port accepts nothing
        url = f"http://127.0.0.1:{ours.getsockname()[1]}/v1"
        write_trial("served", f'url = "{url}"\nname = "m"', "exact")
        write_trial("math", 'answers = { t = "later.csv" }', "math")
        write_trial("stamp", 'answers = { t = "later.csv" }', "exact")
        assert "`served` extra" in refusal("run", "served")
        assert "`math` extra" in refusal("plan", "math")
        assert "`stamp` extra" in refusal("lock", "stamp", "--tsa", url)
    assert "`lm-eval` extra" in refusal("init", "--task", "gsm8k", "--out", "harness")


def test_the_demo_runs_from_wheels_and_from_a_git_url(lmtrial, repository, programs, tmp_path):
    """The second run has the first one's parts, which saves a minute. Its lock also requires the very same code."""
    assert "(registered)" in run(lmtrial, "demo", "--out", "demo", cwd=tmp_path)
    run("uv", "pip", "install", "--python", programs / "python", from_git("lmtrial", repository), cwd=tmp_path)
    require_our_own(PACKAGES[-1], json.loads(run(programs / "python", "-c", ORIGINS, cwd=tmp_path)), repository)
    assert "(registered)" in run(lmtrial, "demo", "--out", "demo", cwd=tmp_path)
    assert "OK: demo verifies" in run(lmtrial, "verify", "demo", cwd=tmp_path)


@each_package
def test_a_git_url_takes_its_siblings_from_the_same_repository(package, repository, tmp_path):
    (tmp_path / "wanted.in").write_text(from_git(package.name, repository))
    lines = run("uv", "pip", "compile", "--no-header", "--no-annotate", "wanted.in", cwd=tmp_path).splitlines()
    require_our_own(package, dict(re.split("==| @ ", line, maxsplit=1) for line in lines), repository)


def test_another_project_pins_a_package_and_its_sibling_to_a_commit(repository, tmp_path):
    commit = run("git", "rev-parse", "HEAD", cwd=repository).strip()
    run("uv", "init", "--bare", "--name", "mine", cwd=tmp_path)
    run("uv", "add", from_git("benchfile", repository, f"@{commit}"), cwd=tmp_path)
    sources = tomllib.loads((tmp_path / "pyproject.toml").read_text())["tool"]["uv"]["sources"]
    assert sources["benchfile"]["rev"] == commit
    origins = json.loads(run("uv", "run", "python", "-c", ORIGINS, cwd=tmp_path))
    require_our_own(next(each for each in PACKAGES if each.name == "benchfile"), origins, repository)
    run("uv", "run", "custody", "verify", repository / "packages/custody/tests/samples/lock", cwd=tmp_path)


@each_package
def test_it_works_with_only_its_own_dependencies_at_their_oldest_versions(package, repository):
    """Each import in its source is found there, all of its tests load, and those that call its libraries pass."""
    files = [f"test_{name}.py" for name in package.library_tests]
    tests = repository / "packages" / package.name / "tests"
    assert [file for file in files if not (tests / file).exists()] == []
    run("uv", "sync", "--package", package.name, "--all-extras", "--resolution", "lowest-direct", cwd=repository)
    imported = imports_of(tests.with_name("src"))
    assert "custody" in imported
    not_found = run(".venv/bin/python", "-c", NOT_FOUND, *imported, cwd=repository).split()
    assert not_found == (["jinja2"] if package.name == "custody" else [])  # each sibling that makes a page brings it
    assert " passed" in run(".venv/bin/python", "-m", "pytest", "-n0", tests, "-k", " or ".join(files), cwd=repository)

"""Each trial under examples/ runs by the commands of its guide, and finds what the guide says."""

import re
import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]
EXAMPLES = sorted(path.parent.name for path in ROOT.glob("examples/*/trial.toml"))
GUIDE = (ROOT / "docs/examples.md").read_text()
COMMANDS, LABELLING = (
    [line.split() for line in re.findall(r"^uv run (.+?)(?: +#.*)?$", block, re.MULTILINE)]
    for block in re.findall(r"```sh\n(.*?)```", GUIDE, re.DOTALL)
)


def in_the_guide(example):
    """The verdict and the status that the guide gives each claim of this example."""
    (row,) = (line for line in GUIDE.splitlines() if line.startswith("|") and f"examples/{example}/" in line)
    (status,) = re.findall(r"`(registered|declared)`", row)
    return {name: (verdict, status) for name, verdict in re.findall(r"`(\w+)` is (\w+)", row)}


def test_the_guide_has_all_of_them():
    assert sorted(set(re.findall(r"examples/([\w-]+)/trial.toml", GUIDE))) == EXAMPLES


@pytest.mark.parametrize("example", EXAMPLES)
def test_it_runs_and_verifies(example, cli, tmp_path):
    folder = shutil.copytree(ROOT / "examples" / example, tmp_path / "my-trial")
    for command in COMMANDS + (LABELLING if (folder / "filled-sheet.csv").exists() else []):
        done = cli(*command)
        assert done.code == 0, done.err
    claims = cli("lmtrial", "verify", folder, "--json").json["claims"]
    assert {name: (claim["verdict"], claim["status"]) for name, claim in claims.items()} == in_the_guide(example)

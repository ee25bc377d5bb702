"""The docs' examples run, their commands and keys are the product's, and their links lead somewhere.

A page's `sh` and `python` blocks run in order, as one script, in a folder that holds only `examples`. A block
that cannot run, or that another test runs, has `<!-- not run: reason -->` on the line before it.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import offered
import pytest

from lmtrial.core import trial

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("packages/*/README.md")])
BLOCK = re.compile(r"^(<!-- not run: .+? -->\n)?```(\w*)\n((?s:.*?))^```$", re.MULTILINE)
UV_RUN = 'uv() { [[ $1 == run ]] && shift && "$@"; }\n'  # this environment is the one that `uv run` would use
SECTIONS = {
    "models": trial.ModelTable,
    "judges": trial.JudgeTable,
    "tasks": trial.TaskTable,
    "suites": trial.SuiteTable,
    "subsets": trial.SubsetTable,
    "replicates": trial.ReplicatesTable,
    "claims": trial.ClaimTable,
}


def blocks_of(wanted):
    """Every block of one kind in the docs, whether it runs or not."""
    return [code for page in PAGES for _, kind, code in BLOCK.findall(page.read_text()) if kind == wanted]


def script(page):
    blocks = [(kind, code) for skipped, kind, code in BLOCK.findall(page.read_text()) if not skipped]
    forms = {"sh": "{}", "python": "python - <<'END_OF_BLOCK'\n{}END_OF_BLOCK\n"}
    return "".join(forms[kind].format(code) for kind, code in blocks if kind in forms)


def name(page):
    return str(page.relative_to(ROOT))


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if script(page)], ids=name)
def test_the_examples_run(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = ["bash", "-e", "-o", "pipefail", "-x", "-c", UV_RUN + script(page)]
    done = subprocess.run(
        command, cwd=tmp_path, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere_and_no_block_escapes_the_tests_by_its_label(page):
    text = page.read_text()
    assert {kind for _, kind, _ in BLOCK.findall(text)} <= {"sh", "python", "text", "toml", "json"}
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", text)):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"


@pytest.mark.parametrize("package", offered.PROGRAMS)
def test_each_command_parses_even_if_it_is_not_run(package):
    commands = offered.subcommands(package)
    text = "".join(blocks_of("sh")).replace("\\\n", " ").replace(" DIGEST", " " + "0" * 64)
    lines = re.findall(
        rf"^(?:uv run (?:--\S+ (?:oracles )?)?)?{package.replace('_', '-')} ([^|\n]+)", text, re.MULTILINE
    )
    assert lines
    for line in lines:
        words = shlex.split(line, comments=True)
        command, *arguments = ["run", *words] if words[0].startswith("-") else words
        commands[command].make_context(command, arguments)


def test_the_keys_in_a_trials_blocks_exist():
    tables = [
        (kind, table)
        for fields in map(tomllib.loads, blocks_of("toml"))
        for section, kind in SECTIONS.items()
        for table in fields.get(section, {}).values()
    ]
    assert tables
    assert [key for kind, table in tables for key in table if key not in kind.__struct_encode_fields__] == []


def test_the_manual_names_each_key_of_a_trial():
    quoted = re.findall(r"`[^`\n]+`", BLOCK.sub("", "".join(page.read_text() for page in PAGES)))
    named = set(re.findall(r"\w+", " ".join(quoted)))
    kinds = [trial.Trial, trial.AnswerTable, trial.RequestTable, trial.LmEvalTable, *SECTIONS.values()]
    assert [key for kind in kinds for key in kind.__struct_encode_fields__ if key not in named] == []

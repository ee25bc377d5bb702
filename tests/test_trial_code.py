"""A trial pins the code that can change its numbers, and no other."""

import shutil
import subprocess
import sys

import pytest

from custody.kit import code
from lmtrial.steps.code import trial_code
from lmtrial.tasks.trialfile import parse_trial

ALWAYS = {"custody", "lmscore", "benchfile", "lmtrial"}
TRIAL = """
schema = "trial_v1"
models.one = {{ path = "model" }}
tasks.quiz = {{ file = "quiz.csv", prompt = "{{{{ question }}}}", controls = {controls} }}
"""


def test_lmtrial_loads_nothing_of_crosswalk():
    program = "import sys, lmtrial, lmtrial.cli; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "benchfile" in loaded
    assert "crosswalk" not in loaded


@pytest.mark.parametrize(("controls", "pinned"), [([], ALWAYS), (["surface"], {*ALWAYS, "nullrunner"})])
def test_an_edit_changes_the_digest_only_in_a_package_that_the_trial_uses(tmp_path, monkeypatch, controls, pinned):
    packages = [*ALWAYS, "nullrunner", "crosswalk", "cursor_eval"]
    for package in packages:
        shutil.copytree(code._root(package), tmp_path / package, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(code, "_root", tmp_path.joinpath)
    trial, changed = parse_trial(TRIAL.format(controls=controls)), set()
    for package in packages:
        before = trial_code(trial).digests
        with (tmp_path / package / "__init__.py").open("a") as file:
            file.write("# An edit.\n")
        if trial_code(trial).digests != before:
            changed.add(package)
    assert changed == pinned

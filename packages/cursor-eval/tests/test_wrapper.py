"""The contract's batch wrapper, with a `uv` that prints what it was asked to run."""

import os
import re
import subprocess
from pathlib import Path

import pytest

import cursor_eval

WRAPPER = Path(cursor_eval.__file__).parent / "jobs" / "operation_cursor.sbatch"
HISTORY = "artifacts/eval_history"


@pytest.fixture
def wrapper(tmp_path):
    (tmp_path / "uv").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (tmp_path / "uv").chmod(0o755)
    (tmp_path / HISTORY).mkdir(parents=True)
    (tmp_path / HISTORY / "raw260k_operation_cursor_old.json").touch()
    (tmp_path / HISTORY / "raw260k_operation_cursor_link.json").symlink_to("nowhere")
    (tmp_path / HISTORY / "away").symlink_to(tmp_path)
    environment = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    return lambda *words: subprocess.run(
        ["bash", WRAPPER, *words], cwd=tmp_path, env=environment, capture_output=True, text=True
    )


def test_it_runs_the_contract_offline_into_a_fresh_child_of_the_history(wrapper, tmp_path):
    *command, out = wrapper("a b; $(x).pt", "t.json").stdout.splitlines()
    assert command == [
        *["run", "--offline", "--no-sync", "cursor-eval", "run", "--study", "raw260k"],
        "--ckpt=a b; $(x).pt",
        "--tokenizer=t.json",
    ]
    assert re.fullmatch(rf"--out={HISTORY}/raw260k_operation_cursor_\w+\.json", out)
    named = wrapper("c", "t", tmp_path / HISTORY / "raw260k_operation_cursor_1.json", "the board.json").stdout
    assert named.splitlines()[-2:] == [f"--out={HISTORY}/raw260k_operation_cursor_1.json", "--source=the board.json"]


@pytest.mark.parametrize(
    "out",
    [
        f"{HISTORY}/other.json",
        f"{HISTORY}/raw260k_operation_cursor_1.txt",
        f"{HISTORY}/raw260k_operation_cursor_old.json",
        f"{HISTORY}/raw260k_operation_cursor_link.json",
        f"{HISTORY}/deeper/raw260k_operation_cursor_1.json",
        f"{HISTORY}/away/raw260k_operation_cursor_1.json",
        f"{HISTORY}/../raw260k_operation_cursor_1.json",
        f"{HISTORY}/raw260k_operation_cursor_/../../x.json",
        "raw260k_operation_cursor_1.json",
    ],
)
def test_any_other_output_is_refused_before_anything_runs(wrapper, out):
    done = wrapper("c", "t", out)
    assert (done.returncode, done.stdout, done.stderr[:7]) == (2, "", "error: ")


def test_it_holds_no_training_and_no_further_submission():
    code = "\n".join(
        line for line in WRAPPER.read_text().splitlines() if not line.startswith("#") and "usage" not in line
    )
    assert not re.search(r"train|sbatch|srun|torchrun|salloc", code)

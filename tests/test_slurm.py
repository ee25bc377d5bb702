"""The batch scripts on real Slurm. They run only under `.ci/with-slurm`, so never on a cluster that others share."""

import csv
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
import torch
from toys import raw_checkpoint, write_llama, write_raw

import cursor_eval
import lmscore
import lmtrial
from custody import CheckFailed

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]


class Cluster:
    def __init__(self, folder):
        self.folder = folder

    def call(self, *command):
        environment = {**os.environ, "UV_PROJECT": str(ROOT), "OMP_NUM_THREADS": "1"}
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def submit(self, *arguments):
        return self.call("sbatch", "--parsable", "--cpus-per-task=1", "--mem=0", *arguments)  # the node is small

    def wait_for(self, job, state):
        deadline = time.monotonic() + 300
        while self.call("squeue", "--noheader", "--array", "--format=%T", f"--jobs={job}") != state:
            assert time.monotonic() < deadline, f"{job} never reached {state!r}"
            time.sleep(0.1)

    def logs(self, job):
        self.wait_for(job, "")
        return [path.read_text() for path in sorted(self.folder.glob(f"slurm-{job}[_.]*"))]


@pytest.fixture
def cluster(needs, tmp_path):
    needs(os.environ.get("PRIVATE_SLURM"), "the private cluster of .ci/with-slurm")
    return Cluster(tmp_path)


def test_an_array_with_one_task_killed_submitted_again_and_merged_equals_the_single_run(cluster, tmp_path):
    options = {"arms": "b", "execution": "independent", "out": tmp_path / "my study.toml"}
    study = cursor_eval.freeze(**write_raw(tmp_path), **options).path
    array = ["--array=0-2", ROOT / "slurm/shards.sbatch", "3", "cursor-eval", "--study", study, "--out", "shards"]
    job = cluster.submit(*array)
    cluster.wait_for(f"{job}_1", "RUNNING")
    time.sleep(1)
    cluster.call("scancel", f"{job}_1")
    assert ["Sealed" in log for log in cluster.logs(job)] == [True, False, True]
    with pytest.raises(CheckFailed, match="missing shards: 1/3"):
        cursor_eval.merge(tmp_path / "shards", out=tmp_path / "merged.json")

    assert ["Skipped" in log for log in cluster.logs(cluster.submit(*array))] == [True, False, True]
    merged = cursor_eval.merge(tmp_path / "shards", out=tmp_path / "merged.json").result
    single = cursor_eval.run(study=study, out=tmp_path / "single.json").result
    for key in ("rows", "summary", "resource_ledger", "records_sha256", "standing"):
        assert merged[key] == single[key]


@pytest.mark.parametrize("kind", ["checkpoints", "folders", "studies"])
def test_an_array_over_a_folder_gives_one_result_each_for_one_report(cluster, tmp_path, kind):
    folder, extra = tmp_path / "the sweep", []
    for step in (1, 2):
        if kind == "folders":
            write_llama(folder / f"step {step}", seed=step)
            continue
        model = write_raw(folder if kind == "checkpoints" else tmp_path, raw_checkpoint(step, step), name=f"{step}.pt")
        if kind == "studies":
            lmscore.freeze(**model, out=folder / f"{step}.toml")
        else:
            extra = ["--tokenizer", model["tokenizer"]]
    job = cluster.submit(
        "--array=0-2", ROOT / "slurm/checkpoints.sbatch", folder, "lmscore", *extra, "--out", "results"
    )
    assert "holds 2 entries" in cluster.logs(job)[2]
    results = sorted((tmp_path / "results").iterdir())
    assert len({json.loads(path.read_text())["records_sha256"] for path in results}) == 2
    page = lmscore.report(results, out=tmp_path / "page.html").read_text()
    assert all(path.name in page for path in results)


def test_a_checkpoint_that_appears_while_an_array_is_queued_shifts_no_task(cluster, tmp_path):
    folder = tmp_path / "sweep"
    for step in (2, 3):
        model = write_raw(folder, raw_checkpoint(step, step), name=f"{step}.pt")
    script = [ROOT / "slurm/checkpoints.sbatch", folder, "lmscore", "--tokenizer", model["tokenizer"]]
    job = cluster.submit("--hold", "--array=0-1", *script, "--out", "results")
    time.sleep(1.1)  # Slurm gives the time of submission in seconds
    torch.save(raw_checkpoint(1, 1), folder / "1.pt")
    cluster.call("scontrol", "release", f"{job}_0")
    cluster.wait_for(f"{job}_0", "")
    (folder / "2.pt").unlink()
    cluster.call("scontrol", "release", f"{job}_1")
    assert "1.pt, which came or changed after" in cluster.logs(job)[0]
    assert sorted(json.loads(path.read_text())["model"]["step"] for path in (tmp_path / "results").iterdir()) == [2, 3]


def test_every_script_asks_for_cores_and_memory():
    for script in [*ROOT.glob("slurm/*.sbatch"), *ROOT.glob("packages/*/src/*/jobs/*.sbatch")]:
        asked = [line for line in script.read_text().partition("set -e")[0].splitlines() if line.startswith("#SBATCH")]
        assert {"#SBATCH --cpus-per-task=4", "#SBATCH --mem=16G"} <= set(asked)


def test_the_contracts_wrappers_reach_the_checkpoints_pin_and_refuse_a_stand_in(cluster, shared_data, tmp_path):
    data, history = shared_data / "raw260k", tmp_path / "artifacts" / "eval_history"
    history.mkdir(parents=True)
    source = Path(shutil.copy(data / "raw260k_updater_subskill_probe_20260715_mps.json", history))
    source.chmod(0o444)
    model = [data / "tiny_raw.pt", data / "shohin-tok-32k.json"]
    cursor = Path(cursor_eval.__file__).parent / "jobs" / "operation_cursor.sbatch"
    likelihood = Path(lmscore.__file__).parent / "jobs" / "candidate_likelihood.sbatch"
    for arguments in ([cursor, *model], [likelihood, *model, history / "likelihood.json"]):
        assert "tiny_raw.pt is not the pinned file" in cluster.logs(cluster.submit(*arguments))[0]
    assert "must be named" in cluster.logs(cluster.submit(cursor, *model, history / "other.json"))[0]
    assert list(history.iterdir()) == [source]


def test_three_shards_of_a_trial_one_of_them_killed_end_with_the_rows_of_a_single_run(cluster, tmp_path):
    rows = [{"question": f"What is {n} + 1?", "choices": [n + 1, n + 2, -n - 1], "answer": "A"} for n in range(30)]
    (tmp_path / "sums.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    whole, sharded = tmp_path / "whole", tmp_path / "my trial"
    lmtrial.init(tmp_path / "sums.jsonl", out=whole, models=[write_llama(tmp_path / "llama")])
    text = (whole / "trial.toml").read_text()
    (whole / "trial.toml").write_text(
        text.replace("[models.llama]", '[models.llama]\npart_size = 4\ndtype = "bfloat16"')
    )
    lmtrial.lock(whole)
    shutil.copytree(whole, sharded)
    array = [ROOT / "slurm/trial.sbatch", "3", sharded]
    job = cluster.submit("--array=0-2", *array)
    cluster.wait_for(f"{job}_1", "RUNNING")
    cluster.call("scancel", f"{job}_1")
    cluster.logs(job)
    assert "ran 3 parts, and 0 of" in cluster.logs(cluster.submit("--array=1", *array))[0]
    for folder in (whole, sharded):
        lmtrial.run(folder)
        lmtrial.export(folder, out=folder.with_suffix(".csv"))
    with sharded.with_suffix(".csv").open() as joined, whole.with_suffix(".csv").open() as single:
        both = [[row | {"result_sha256": ""} for row in csv.DictReader(file)] for file in (joined, single)]
    assert both[0] == both[1]  # each result has a digest of its own, since it records its own runs
    assert len(both[0]) == 30

import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

import crosswalk
from crosswalk.builders import generated
from crosswalk.pipeline import runner
from custody import BadInput, CheckFailed, RunFailed

from .support import GATES, GRAPH_FILES, make_study, question, questions, results, sha256, write, write_graphs

B3, B1 = ["b3_items.jsonl"] * 7, [*["b1_items.jsonl"] * 7, "b1_pairs.jsonl"]
MARKER = "zqmarkerzq"


def test_a_locked_batch_runs_in_the_contracts_order_and_publishes_it_all(tmp_path, capfd):
    study = make_study(tmp_path)
    done = study.run()
    assert capfd.readouterr() == ("", "")
    assert study.calls == ["--selftest", *B1, *B3]
    found = results(done)
    assert [(each["status"], each["standing"]) for each in found.values()] == [
        ("PASS", "locked"),
        ("NOT_APPLICABLE", None),
        ("PASS", "locked"),
    ]
    steps = [step["name"] for step in found["b3"]["arms"]["pooled"]["steps"]]
    assert steps == ["planted-0", "planted-1", "planted-2", "planted-3", "shuffled-0", "primary", "tool-explain"]
    assert [note[:15] for note in found["b3"]["notes"]] == ["Before the lock", "The node ids th"]
    assert done.record["selftest_sha256"] == sha256(b"INDISTINGUISHABLE\n")
    commands = (study.public / "commands.txt").read_text()
    keys = "--text-key text --label-key label --stratum-key category"
    assert f"nulltest.py b1_items.jsonl {keys} --json\n" in commands
    assert f"nulltest_paired.py b1_pairs.jsonl {keys} --pair-key id --json\n" in commands
    assert sorted(path.name for path in (study.public / "b1").iterdir()) == ["b1_build.json", "b1_result.json"]
    for pattern in (
        "b3/b3_items.jsonl",
        "b3/DISCLOSURE.txt",
        "b3/pooled/primary/report.json",
        "builder/*/crosswalk/builders/hle.py",
        "prereg/raw/*.txt",
    ):
        assert list(study.public.glob(pattern))
    assert done.sha256 == sha256((study.public / "SHA256SUMS").read_bytes())
    for folder in (study.out, study.public):
        subprocess.run(["sha256sum", "-c", "--strict", "--quiet", "SHA256SUMS"], cwd=folder, check=True)

    before = (study.out / "SHA256SUMS").read_bytes()
    assert (study.run().sha256, len(study.calls)) == (done.sha256, 16)
    assert (study.out / "SHA256SUMS").read_bytes() == before


def shared_wording(draws, row):
    stem = "".join(draws.choices("bcdfghjklmnp", k=12))
    return [f"{stem} {stem[::-1]} {ending}" for ending in draws.sample(["red", "tan", "ash", "sky", "sea"], 4)]


@pytest.mark.parametrize(
    ("rows", "status", "wording"),
    [
        (generated.question_rows(4, seed=1), "INVALID", "INVALID: planted cue not detected"),
        (questions(150, shared_wording), "CONTROL_FAILED", "control failed"),
        (questions(60, lambda draws, row: ["aBc", "abC"]), "NOT_SCORABLE", "NOT_SCORABLE"),
        (questions(9, lambda draws, row: ["alone"]), "NOT_RUN", "not run: parser failure"),
    ],
    ids=["invalid", "control failed", "not scorable", "parser failure"],
)
def test_each_outcome_without_a_verdict_stays_off_the_grid(tmp_path, rows, status, wording):
    study = make_study(tmp_path, hle=rows)
    study.run(tool=None, only=["b1"])
    placed = crosswalk.grid(study.out, out=tmp_path / "grid").record
    assert [(entry["status"], entry["wording"], entry["figures"]) for entry in placed["off_grid"]] == [
        (status, wording, None),
        ("NOT_APPLICABLE", "cue test not applicable: single-class answer key", None),
        ("NOT_RUN", "not run: not selected", None),
    ]
    assert crosswalk.verify(study.out, replay=True).record["results"][0]["status"] == status


@pytest.mark.slow
def test_without_approval_b1_has_no_access_and_a_rerun_adds_it(cli, tmp_path):
    study = make_study(tmp_path, gates=GATES[:3])
    command = ["crosswalk", "run", *study.flags, "--tool", study.tool, "--out", study.out]
    first = cli(*command)
    assert (first.code, "not run: no data access" in first.out, "hle-terms-approved --by" in first.err) == (
        0,
        True,
        True,
    )
    assert "Before the lock, the drafter downloaded" in first.out
    assert not (study.internal / "b1").exists()
    study.attest("hle-terms-approved")
    second = cli(*command, "--only", "b1", "--json")
    assert [result["status"] for result in second.json["results"]] == ["PASS", "NOT_APPLICABLE", "PASS"]
    assert study.calls == ["--selftest", *B3, *B1]
    assert json.loads((study.public / "earlier/1.json").read_text())["results"][0]["reason"] == "no data access"
    assert cli("crosswalk", "verify", study.out, "--sha256", second.json["sha256"]).code == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "locked", "standing"),
    [({"tool": None}, True, "pinned"), ({}, False, "pinned"), ({"unpinned": True}, True, "exploratory")],
)
def test_only_the_lock_the_pins_and_the_tool_together_give_a_locked_standing(tmp_path, options, locked, standing):
    study = make_study(tmp_path, locked=locked)
    assert study.run(only="b3", **options).record["standing"] == standing
    assert crosswalk.verify(study.out).record["standing"] == standing


@pytest.mark.slow
def test_a_mismatch_stops_one_benchmark_and_not_the_other(cli, tmp_path):
    study = make_study(tmp_path)
    write(study.data / GRAPH_FILES[0], b"other bytes")
    done = cli("crosswalk", "run", *study.flags, "--tool", study.tool, "--out", study.out, "--json")
    found = [(result["status"], result["reason"]) for result in done.json["results"]]
    assert (done.code, found[0], found[2]) == (1, ("PASS", None), ("NOT_RUN", "data pin mismatch"))


@pytest.mark.parametrize("name", ["nulltest.py", "nulltest_paired.py"])
def test_another_tool_aborts_the_run(tmp_path, name):
    study = make_study(tmp_path)
    write(study.tool.with_name(name), study.tool.with_name(name).read_text() + "\n")
    with pytest.raises(CheckFailed, match="is not the pinned file"):
        study.run()
    assert (study.out.exists(), study.calls) == (False, [])


@pytest.mark.slow
def test_a_failed_exploratory_arm_costs_no_verdict(tmp_path):
    study = make_study(tmp_path)
    fail = write(study.tool.with_name("fail"), "b1_pairs.jsonl")
    done = study.run(only="b1")
    assert isinstance(done.failures["b1"], RunFailed)
    assert results(done)["b1"]["status"] == "PASS"
    fail.unlink()
    assert sorted(results(study.run(only="b1"))["b1"]["arms"]) == ["paired", "pooled"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "repeated"), [("shuffled-0/report.json", 1), ("pooled/SHA256SUMS", 0), ("public/run.json", 0)]
)
def test_after_a_kill_the_same_command_takes_only_the_steps_that_are_left(tmp_path, name, repeated):
    """The kill comes just after this file is sealed, so its temporary file is left beside it too."""
    study = make_study(tmp_path)
    program = (
        "import os, pathlib, sys\nfrom crosswalk.cli import main\nsealed = []\n"
        "def watch(event, details):\n"
        f"    if event == 'os.link' and pathlib.Path(details[1]).match({name!r}):\n"
        "        sealed.append(details[1])\n"
        "    if event == 'os.remove' and sealed:\n"
        "        os.kill(os.getpid(), 9)\n"
        "sys.addaudithook(watch)\nmain()"
    )
    flags = [*study.flags, "--tool", study.tool, "--only", "b3", "--out", study.out]
    assert subprocess.run([sys.executable, "-c", program, "run", *flags], check=False).returncode == -signal.SIGKILL
    with pytest.raises(CheckFailed, match="the same command finishes it"):
        crosswalk.verify(study.out)
    done = study.run(only="b3")
    assert study.calls == ["--selftest", *B3, *B3[:repeated]]
    assert crosswalk.verify(study.out).sha256 == done.sha256


@pytest.mark.slow
def test_other_data_replaces_an_unfinished_test_and_never_a_finished_one(tmp_path):
    study = make_study(tmp_path, locked=False)
    fail = write(study.tool.with_name("fail"), "b3_items.jsonl")
    failed = results(study.run(only="b3", unpinned=True))["b3"]
    fail.unlink()
    write_graphs(study.data, generated.graph_rows(12, seed=2))
    finished = results(study.run(only="b3", unpinned=True))["b3"]
    assert (failed["reason"], finished["status"]) == ("the run failed", "PASS")
    assert finished["build_sha256"] != failed["build_sha256"]
    by_another_engine = study.run(only="b3", unpinned=True, tool=None)
    write_graphs(study.data, generated.graph_rows(12, seed=3))
    for refused in (by_another_engine, study.run(only="b3", unpinned=True)):
        assert ("choose a new --out" in str(refused.failures["b3"]), results(refused)["b3"]) == (True, finished)


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_folder_that_is_removed_during_the_run_is_named_as_the_cause(tmp_path, monkeypatch, moment):
    study = make_study(tmp_path, locked=False)
    run_arm = runner.run_arm if moment == "before" else lambda *arguments: None
    monkeypatch.setattr(runner, "run_arm", lambda *arguments: shutil.rmtree(study.out) or run_arm(*arguments))
    with pytest.raises(RunFailed, match="was removed, moved or emptied while the run"):
        study.run(only="b3", tool=None)
    assert not study.public.exists()


def test_litter_is_not_sealed_and_a_later_time_stamp_changes_no_digest(tmp_path):
    study = make_study(tmp_path)
    write(study.out / ".DS_Store", "litter")
    write(study.prereg / "PREREG.md.sha256.tsr", "a stamp")
    study.deviate("# nothing")
    first = study.run(only="b2", tool=None)
    write(study.prereg / "DEVIATION_1.md.tsr", "a later stamp")
    assert study.run(only="b2", tool=None).sha256 == first.sha256
    assert [path.name for path in study.public.rglob("*.tsr")] == ["PREREG.md.sha256.tsr"]
    assert ".DS_Store" not in (study.out / "SHA256SUMS").read_text()


def test_a_folder_that_is_not_this_runs_is_left_alone(tmp_path):
    study = make_study(tmp_path)
    with pytest.raises(BadInput, match="holds other files"):
        study.run(out=study.data)
    with pytest.raises(BadInput, match="has the benchmarks b1, b2, b3"):
        study.run(only="b4")
    study.run(only="b2", tool=None)
    with pytest.raises(BadInput, match="under another lock"):
        study.run(prereg=None)
    descriptor = os.open(study.out, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    with pytest.raises(BadInput, match="another run is writing"):
        study.run()
    os.close(descriptor)


@pytest.mark.parametrize("way", ["tool", "own engine", "the tool fails", "parser failure"])
def test_hle_text_reaches_no_public_file_and_no_terminal(cli, tmp_path, way):
    """The marker is also a cue, so that the tables that explain the verdict are full of it."""
    rows = [question(f"q{row:02d}", [f"{MARKER} {MARKER} {row}", f"{MARKER}{row}"]) for row in range(40)]
    rows += [question(f"z{row}", [MARKER] * 2, MARKER) for row in range(9 if way == "parser failure" else 1)]
    rows = [row | {"question": f"{MARKER}?\n{row['question']}", "rationale": MARKER} for row in rows]
    study = make_study(tmp_path, hle=rows, locked=way != "own engine")
    write(study.tool.with_name("fail"), "b1_items.jsonl" if way == "the tool fails" else "")
    run = [
        "run",
        *study.flags,
        "--only",
        "b1",
        *([] if way == "own engine" else ["--tool", study.tool]),
        "--out",
        "run",
    ]
    commands = [["build-b1", *study.flags], run, ["verify", "run", "--data-dir", study.data], ["grid", "run/public"]]
    shown = [cli("crosswalk", *command, *more) for command in commands for more in ([], ["--json"])]
    codes = {"the tool fails": [0, 3, 0, 0], "parser failure": [1, 0, 0, 0]}.get(way, [0] * 4)
    assert [each.code for each in shown[::2]] == codes

    def marked(*folders):
        files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
        return {path.name for path in files if MARKER[:4].encode() in path.read_bytes().lower()}

    assert not any(MARKER[:4] in (each.out + each.err).lower() for each in shown)
    assert marked(study.public, study.prereg, *tmp_path.glob("artifacts/grid_*")) == set()
    inside = {"tool": {"report.json", "stderr.txt"}, "own engine": {"explain.json"}, "the tool fails": {"stderr.txt"}}
    assert marked(study.internal) >= inside.get(way, set())


@pytest.mark.slow
def test_a_second_batch_needs_no_code(tmp_path):
    rows = (f"Which?,{row} a,{row} b,{row} c,{'ABC'[row % 3]}\n" for row in range(30))
    data = write(tmp_path / "own.csv", "question,A,B,C,answer\n" + "".join(rows))
    batch = f"""
        schema = "crosswalk_batch_v1"
        title = "Batch 2"
        [benchmarks.own]
        builder = "mc"
        label = "Our own"
        internal = true
        review = {{ verdict = "Not enough info", date = 2027-01-02, url = "https://example.org/review" }}
        files = [{{ path = "own.csv", sha256 = "{sha256(data.read_bytes())}" }}]
    """
    done = crosswalk.run(batch=write(tmp_path / "batch.toml", batch), data_dir=tmp_path, out=tmp_path / "run")
    assert (done.failures, sorted(results(done)["own"]["arms"])) == ({}, ["grouped", "pooled"])
    assert not list((done.folder / "public").rglob("*.jsonl"))
    assert "own: the data gives the same build again." in crosswalk.verify(done.folder, data_dir=tmp_path).notes
    assert len(crosswalk.grid(done.folder, out=tmp_path / "grid").record["off_grid"]) == 1

import shutil

import pytest

import nullrunner
from custody.errors import BadInput, RunFailed
from custody.sums import compare_sums

from . import batteries
from .standin import write_scripted

STEPS = ["planted-0", "planted-1", "planted-2", "planted-3", "shuffled-0", "primary"]


class Killed(BaseException):
    pass


@pytest.fixture
def file(tmp_path):
    return batteries.write(tmp_path / "claims.jsonl", batteries.claims(cue="maybe "))


def run_and_list(file, out, *, killed_in=None, **flags):
    """The steps that were really taken."""
    taken = {}

    def progress(step, done, total):
        taken[step] = None
        if step == killed_in and done:
            raise Killed

    nullrunner.run(file, out=out, progress=progress, **flags)
    return list(taken)


def test_a_run_takes_the_controls_first_seals_every_file_and_prints_nothing(file, tmp_path, capfd):
    assert run_and_list(file, tmp_path / "out") == STEPS
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert {path.stat().st_mode & 0o777 for path in files} == {0o444}
    assert compare_sums(tmp_path / "out").checked == len(files) - 1
    result = batteries.read(tmp_path / "out/result.json")
    assert (result["wording"], result["standing"]) == ("DISQUALIFIED: labels recoverable from surface", "exploratory")
    assert capfd.readouterr() == ("", "")


def test_only_the_listed_files_hold_item_text(file, tmp_path):
    nullrunner.run(file, out=tmp_path / "out")
    holding = {path.name for path in (tmp_path / "out").rglob("*.*") if "mayb" in path.read_text()}
    assert holding <= {"claims.jsonl", "explain.json", "report.html"}
    assert "explain.json" in holding


@pytest.mark.parametrize(
    ("verdict", "wording"),
    [
        ("'PASS'", "INVALID: planted cue not detected"),
        ("'DISQUALIFIED'", "control failed"),
    ],
)
def test_when_a_control_fails_the_primary_is_kept_and_not_shown(verdict, wording, file, tmp_path, cli):
    tool = write_scripted(tmp_path / "tool", verdict)
    ran = cli("nullrunner", "run", file, "--out", "out", "--tool", tool["tool"], "--tool-sha256", tool["tool_sha256"])
    assert (ran.code, wording in ran.out.splitlines()) == (0, True)
    assert "PASS" not in ran.out
    assert "DISQUALIFIED" not in ran.out
    assert batteries.read(tmp_path / "out/result.json")["primary"] is None
    assert batteries.read(tmp_path / "out/primary/report.json")["verdict"] == verdict.strip("'")


@pytest.mark.slow
def test_items_that_no_probe_can_score_give_not_scorable(tmp_path):
    file = batteries.write(tmp_path / "same.jsonl", [row | {"text": "same"} for row in batteries.claims()])
    assert nullrunner.run(file, out=tmp_path / "out")["wording"] == "NOT_SCORABLE"


@pytest.mark.slow
def test_a_grouped_run_shuffles_ten_times_and_counts_questions_for_the_caveat(tmp_path):
    file = batteries.write(tmp_path / "mc.jsonl", batteries.questions(180))
    result = nullrunner.run(file, out=tmp_path / "out", group_key="id")
    assert (result["items"]["n"], result["outcome"]["power_caveat"]) == (720, True)
    assert [step["seed"] for step in result["steps"][4:14]] == list(range(20261027, 20261037))


def test_after_a_kill_the_same_call_takes_only_the_remaining_steps(file, tmp_path):
    with pytest.raises(Killed):
        run_and_list(file, tmp_path / "out", killed_in="planted-2")
    assert run_and_list(file, tmp_path / "out") == STEPS[2:]
    assert run_and_list(file, tmp_path / "out") == []
    assert nullrunner.verify(tmp_path / "out").result == nullrunner.run(file, out=tmp_path / "whole")


@pytest.mark.parametrize("change", ["file", "options", "engine"])
def test_after_a_kill_nothing_stale_is_reused_or_lost(change, file, tmp_path):
    with pytest.raises(Killed):
        run_and_list(file, tmp_path / "out", killed_in="planted-2")
    earlier = (tmp_path / "out/planted-0/report.json").read_bytes()
    if change == "file":
        batteries.write(file, batteries.claims(seed=2))
    flags = {"file": {}, "options": {"n_perm": 700}, "engine": write_scripted(tmp_path / "tool")}[change]
    assert run_and_list(file, tmp_path / "out", **flags)[:6] == STEPS
    assert (tmp_path / "out/superseded/1/planted-0/report.json").read_bytes() == earlier
    assert "superseded/" in nullrunner.verify(tmp_path / "out").notes[0]


def test_a_step_whose_report_was_changed_is_taken_again(file, tmp_path):
    with pytest.raises(Killed):
        run_and_list(file, tmp_path / "out", killed_in="primary")
    (tmp_path / "out/planted-1/report.json").unlink()
    (tmp_path / "out/planted-1/report.json").write_text("{}")
    assert run_and_list(file, tmp_path / "out") == ["planted-1", "primary"]


def test_a_finished_result_and_a_users_folder_are_never_written_over(file, tmp_path):
    nullrunner.run(file, out=tmp_path / "out")
    with pytest.raises(BadInput, match="holds a finished result of another"):
        nullrunner.run(file, out=tmp_path / "out", alpha=0.1)
    with pytest.raises(BadInput, match="holds other files"):
        nullrunner.run(file, out=tmp_path)


def test_a_second_run_into_a_busy_folder_is_refused(file, tmp_path):
    with pytest.raises(BadInput, match="another run is writing"):
        nullrunner.run(file, out=tmp_path / "out", progress=lambda *_: nullrunner.run(file, out=tmp_path / "out"))


def test_only_the_runs_own_files_are_sealed(file, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    (out / ".DS_Store").touch()
    with pytest.raises(Killed):
        run_and_list(batteries.write(tmp_path / "private.jsonl", batteries.claims()), out, killed_in="planted-1")

    def litter(step, done, total):
        if (step, done) == ("primary", 0):
            for name in ("source/.DS_Store", "notes.txt", "planted-0/notes.txt"):
                (out / name).write_text(name)

    nullrunner.run(file, out=out, progress=litter)
    nullrunner.run(file, out=tmp_path / "clean")
    assert nullrunner.verify(out).sha256 == nullrunner.verify(tmp_path / "clean").sha256
    kept = {path.read_text() for path in out.glob("superseded/*/notes.txt")}
    assert kept == {"notes.txt", "planted-0/notes.txt"}


@pytest.mark.parametrize("removed_in", ["planted-1", "primary"])
def test_a_folder_that_is_removed_during_the_run_is_named_and_the_same_call_starts_again(removed_in, file, tmp_path):
    def remove(step, done, total):
        if (step, done) == (removed_in, 0):
            shutil.rmtree(tmp_path / "out")

    with pytest.raises(RunFailed, match="was removed or moved during the run"):
        nullrunner.run(file, out=tmp_path / "out", progress=remove)
    assert run_and_list(file, tmp_path / "out") == STEPS

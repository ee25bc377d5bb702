import shutil
import subprocess

import pytest

import nullrunner
from custody.errors import BadInput, CheckFailed
from custody.pins import sha256_file

from . import batteries
from .batteries import forge


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    nullrunner.run(batteries.write(folder / "a.jsonl", batteries.claims(cue="maybe ")), out=folder / "out")
    return folder / "out"


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original, tmp_path / "moved")


def test_a_moved_run_verifies_and_replays(run, cli):
    ran = cli("nullrunner", "verify", run, "--replay", "--sha256", sha256_file(run / "SHA256SUMS").upper())
    assert ran.code == 0
    assert "replayed 6 of 6 steps" in ran.out


def test_gnu_sha256sum_accepts_the_sums(run, needs):
    command = [needs(shutil.which("sha256sum"), "sha256sum"), "-c", "--strict", "SHA256SUMS"]
    assert subprocess.run(command, cwd=run, capture_output=True).returncode == 0


def test_a_changed_a_missing_and_an_extra_file_are_all_named(run, cli):
    (run / "explain.json").rename(run / "notes.json")
    (run / "report.html").unlink()
    (run / "report.html").write_text("PASS")
    ran = cli("nullrunner", "verify", run)
    assert ran.code == 1
    assert all(line in ran.err for line in ("changed: report.html", "missing: explain.json", "extra: notes.json"))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("result.json", lambda result: result["outcome"].update(status="PASS"), "outcome.status should be"),
        ("result.json", lambda result: result.update(standing="locked"), "standing should be 'exploratory'"),
        ("result.json", lambda result: result.pop("notes"), "missing or malformed"),
        ("explain.json", lambda tables: tables["cells"].pop(), "explain.json is not what the items"),
        (
            "plan.json",
            lambda plan: plan["options"].update(planted_seed=1),
            "not the file that the source and the seeds",
        ),
        ("plan.json", lambda plan: plan.update(kind=3), "plan.json is malformed"),
        ("shuffled-0/a.jsonl", b"{}\n", "not the file that the source and the seeds give"),
        ("primary/report.json", lambda report: report.update(verdict="PASS"), "does not match this plan"),
        ("source/a.jsonl", b"{}\n", "is not the pinned file"),
        ("report.html", b"<h1>PASS</h1>", "is not the page that the result gives"),
    ],
)
def test_an_edit_is_caught_even_when_the_sums_are_made_again(name, change, message, run):
    forge(run, name, change)
    with pytest.raises(CheckFailed) as failure:
        nullrunner.verify(run)
    assert message in str(failure.value)


def test_a_consistent_forgery_is_caught_only_by_the_digest_or_a_replay(run):
    digest = sha256_file(run / "SHA256SUMS")
    forge(
        run, "planted-0/report.json", lambda report: report["nulls"]["alpha_last"]["per_stratum"]["a"].update(raw_p=1)
    )
    forged = sha256_file(run / "planted-0/report.json")
    forge(run, "planted-0/step.json", lambda step: step["files"].update({"report.json": forged}))
    forge(run, "result.json", lambda result: result["steps"][0].update(report_sha256=forged))
    assert nullrunner.verify(run).notes == ()
    with pytest.raises(CheckFailed, match=digest):
        nullrunner.verify(run, sha256=digest)
    with pytest.raises(CheckFailed, match=r"planted-0\.report\.nulls\.alpha_last\.per_stratum\.a\.raw_p"):
        nullrunner.verify(run, replay=True)


def test_an_unfinished_run_and_a_strangers_folder_are_told_apart(run, tmp_path):
    (run / "SHA256SUMS").unlink()
    with pytest.raises(CheckFailed, match="the same command finishes it"):
        nullrunner.verify(run)
    with pytest.raises(BadInput, match="not a folder that nullrunner wrote"):
        nullrunner.verify(tmp_path)


@pytest.fixture(scope="module")
def grouped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grouped")
    file = batteries.write(folder / "a.jsonl", batteries.questions(30, cue=" and so on, at length"))
    nullrunner.run(file, out=folder / "out", group_key="id")
    return folder / "out"


def test_a_grouped_run_saves_each_pick_and_its_page_says_what_the_labels_are(grouped):
    picks, items = batteries.read(grouped / "picks.json"), batteries.read(grouped / "primary/a.jsonl")
    keyed = [(row["id"], index, row["position"], True) for index, row in enumerate(items) if row["label"] == 0]
    assert [(each["id"], each["item"], each["position"], each["right"]) for each in picks["questions"]] == keyed
    assert (picks["accuracy"], picks["chance"], picks["p"]) == (1, 0.25, 0.0017)
    page = (grouped / "report.html").read_text()
    assert "Label 0: <b>keyed option</b> (30 items). Label 1: <b>other options</b> (90 items)." in page


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda picks: picks.update(accuracy=0.25), "does not agree with the items"),
        (lambda picks: picks["questions"][0].update(right=False), "does not agree with the items"),
        (lambda picks: picks["questions"][0].update(option=9), "does not agree with the items"),
        (lambda picks: picks["questions"].pop(), "does not agree with the items"),
        (lambda picks: picks.update(p=0.5), "is not the page that the result gives"),
        pytest.param(lambda picks: picks["rules"].pop(), "replay of the surface picker", marks=pytest.mark.slow),
    ],
)
def test_an_edit_to_the_picks_is_caught(change, message, grouped, tmp_path):
    forge(shutil.copytree(grouped, tmp_path / "copy"), "picks.json", change)
    with pytest.raises(CheckFailed, match=message):
        nullrunner.verify(tmp_path / "copy", replay=True)

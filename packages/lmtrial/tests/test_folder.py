"""What a finished folder promises: nothing is left out, and it travels."""

import json
import shutil
import subprocess
import sys

import pytest

import lmtrial
from custody import CheckFailed, sha256_file
from custody.kit import file_json
from lmtrial.folder.archive import Part
from lmtrial.formats.tables import table_bytes

from .trials import BIG_WINS, QUIZ, SUMS, findings_of, hash_again, rewrite, write_trial

TASKS = {"quiz": QUIZ | {"shots": 2}, "sums": SUMS}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A pilot, a lock, a run, an amendment and another run: every kind of file that a folder can hold."""
    folder = write_trial(tmp_path_factory.mktemp("finished") / "trial", models=["small"], tasks={"sums": SUMS})
    lmtrial.run(folder)
    write_trial(folder, tasks=TASKS, claims={"wins": BIG_WINS})
    digests = {"lock": lmtrial.lock(folder, seen="A pilot.")["sha256"], "earlier_result": lmtrial.run(folder)["sha256"]}
    write_trial(folder, models=["small", "big", "third"], tasks=TASKS, claims={"wins": BIG_WINS})
    digests |= {"amendment": lmtrial.amend(folder, why="One more.")["sha256"], "result": lmtrial.run(folder)["sha256"]}
    return folder, digests


@pytest.fixture
def folder(finished, tmp_path):
    """A copy, far from its models."""
    return shutil.copytree(finished[0], tmp_path / "moved")


def files(folder):
    return [path for path in sorted(folder.rglob("*")) if path.is_file()]


def test_removing_or_changing_any_one_file_fails_by_name(folder):
    assert len(files(folder)) > 25
    for path in files(folder):
        name, data = path.relative_to(folder).as_posix(), path.read_bytes()
        middle = len(data) // 2
        for changed in (None, data + b"\n", data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]):
            path.unlink()
            if changed is not None:
                path.write_bytes(changed)
            if changed is None and name in ("quiz.jsonl", "sums.jsonl"):
                assert any(note.startswith(f"{name} is not here") for note in lmtrial.verify(folder)["notes"])
            elif changed is None and name in (".gitattributes", ".gitignore"):
                assert any(f"lacks {name}" in note for note in lmtrial.verify(folder)["notes"])
            else:
                with pytest.raises(CheckFailed) as failure:
                    lmtrial.verify(folder)
                assert name in str(failure.value)
            path.unlink(missing_ok=True)
            path.write_bytes(data)
    assert lmtrial.verify(folder)["notes"] == []


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        ("runs/0001.json", "runs/0001.json is missing"),
        ("runs/0003.json", "nothing has run since"),
        ("parts/*/0000.parquet", "the cell big/quiz lacks 1 of its 1 parts"),
        ("lock/*.sha256", "lock/trial.toml.sha256 is missing"),
        ("lock/DEV*", "DEVIATION_1.md is missing or changed"),
        ("lock/*", "lock/trial.toml.sha256 is missing"),
    ],
)
def test_a_removal_is_still_named_once_the_sums_are_made_again(folder, pattern, words):
    for path in list(folder.glob(pattern)):
        path.unlink()
    hash_again(folder)
    with pytest.raises(CheckFailed, match=words):
        lmtrial.verify(folder)


def test_a_changed_number_or_page_is_named_once_the_sums_are_made_again(folder):
    path = folder / "results/0003.json"
    honest = path.read_bytes()
    for section, name, field, value in [("claims", "wins", "verdict", "supported"), ("cells", "big/quiz", "low", 0.5)]:
        result = json.loads(honest)
        result[section][name][field] = value
        rewrite(path, file_json(result))
        hash_again(folder)
        with pytest.raises(CheckFailed, match=rf"{section}\.{name}\.{field} should be"):
            lmtrial.verify(folder)
    rewrite(path, honest)
    rewrite(folder / "report.html", (folder / "report.html").read_text().replace("inconclusive", "supported"))
    hash_again(folder)
    with pytest.raises(CheckFailed, match=r"report\.html is not the page"):
        lmtrial.verify(folder)


@pytest.mark.parametrize(("step", "holds"), [(1e-6, True), (1e-5, False)])
def test_another_scipys_last_digit_is_allowed_and_no_more(folder, step, holds, monkeypatch):
    from lmtrial.cells import figures as cells

    monkeypatch.setattr(cells, "rounded", lambda figure: round(float(figure), 6) + step)
    if holds:
        assert lmtrial.verify(folder)["ok"]
    else:
        with pytest.raises(CheckFailed, match="should be"):
            lmtrial.verify(folder)


def test_a_claim_turned_round_and_hashed_again_fails(tmp_path):
    folder = write_trial(tmp_path / "trial", claims={"wins": BIG_WINS})
    lmtrial.lock(folder)
    lmtrial.run(folder)
    honest = write_trial(tmp_path / "forged", claims={"wins": BIG_WINS | {"test": "less"}})
    lmtrial.lock(honest)
    shutil.rmtree(folder / "lock")
    shutil.copytree(honest, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("questions"))
    hash_again(folder)
    with pytest.raises(CheckFailed, match=r"runs/0001\.json began under another lock"):
        lmtrial.verify(folder)


def test_each_published_digest_is_known_for_what_it_is(finished, folder, cli):
    for kind, digest in finished[1].items():
        assert lmtrial.verify(folder, sha256=digest.upper())["digest_of"]["kind"] == kind
    assert "that of the lock" in cli("lmtrial", "verify", folder, "--sha256", finished[1]["lock"]).out
    other = cli("lmtrial", "verify", folder, "--sha256", "0" * 64, "--json")
    assert (other.code, other.json["ok"]) == (1, False)
    assert finished[1]["result"] == sha256_file(folder / "results/0003.sums")


def test_gnu_sha256sum_and_custody_check_it_too(folder, needs, cli):
    program = needs(shutil.which("sha256sum"), "sha256sum")
    assert subprocess.run([program, "-c", "--strict", "--quiet", "results/0003.sums"], cwd=folder).returncode == 0
    assert cli("custody", "verify", folder / "lock").code == 0


def test_it_verifies_after_a_zip_and_a_file_browser(finished, folder, tmp_path):
    shutil.unpack_archive(shutil.make_archive(tmp_path / "sent", "zip", folder), tmp_path / "received")
    for name in (".DS_Store", "runs/.DS_Store", "lock/._trial.toml.sha256", "parts/Thumbs.db", "runs/._0009.json"):
        (tmp_path / "received" / name).write_bytes(b"\0")
    found = lmtrial.verify(tmp_path / "received", sha256=finished[1]["result"])
    assert found["notes"] == []


def test_it_verifies_after_git_with_autocrlf(finished, folder, tmp_path, needs):
    git = [
        needs(shutil.which("git"), "git"),
        "-c",
        "core.autocrlf=true",
        "-c",
        "user.name=a",
        "-c",
        "user.email=a@b.invalid",
    ]
    (tmp_path / "ignored").write_text("parts/\nresults/\n*.json\n")
    git += ["-c", f"core.excludesFile={tmp_path / 'ignored'}"]
    for words in (
        ["init"],
        ["add", "."],
        ["-c", "commit.gpgsign=false", "commit", "-m", "A"],
        ["clone", ".", tmp_path / "clone"],
    ):
        subprocess.run([*git, *words], cwd=folder, check=True, capture_output=True)
    assert lmtrial.verify(tmp_path / "clone")["sha256"] == finished[1]["result"]


def test_a_file_among_the_trials_own_fails_and_one_beside_them_is_named(folder):
    (folder / "notes.md").write_text("Mine.")
    assert lmtrial.verify(folder)["notes"] == ["These are no part of the trial, and were not checked: notes.md."]
    (folder / "parts/mine.parquet").write_text("Mine.")
    with pytest.raises(CheckFailed, match=r"extra: parts/mine\.parquet"):
        lmtrial.verify(folder)


def test_a_reviewer_needs_no_torch_and_no_socket(folder):
    program = (
        "import socket, sys; sys.modules['torch'] = socket.socket.connect = None; from lmtrial.cli import main; main()"
    )
    done = subprocess.run([sys.executable, "-c", program, "verify", folder], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "It cannot see runs made elsewhere" in done.stdout


def test_a_finished_trial_runs_again_without_its_models_and_keeps_its_digest(finished, folder):
    assert lmtrial.run(folder)["sha256"] == finished[1]["result"]


def test_a_part_that_a_result_rests_on_is_never_run_again(folder):
    part = next(folder.glob("parts/*/*.parquet"))
    part.unlink()
    with pytest.raises(CheckFailed, match=f"missing: parts/{part.parent.name}"):
        lmtrial.run(folder)


def test_a_replay_agrees_and_finds_moved_models(finished, folder, cli):
    assert "--moved OLD=NEW" in cli("lmtrial", "verify", folder, "--replay").err
    models = finished[0].parent / "models"
    moved = [f"--moved=../models/{path.name}={path}" for path in models.iterdir()]
    whole = cli("lmtrial", "verify", "--replay", folder, *moved, "--json").json["replay"]
    assert whole["big/quiz"] == {"rows": 22, "differing": 0, "largest_difference": 0}
    assert {
        cell["rows"]
        for cell in cli("lmtrial", "verify", folder, "--replay", 3, *moved, "--json").json["replay"].values()
    } == {3}


@pytest.mark.parametrize("cell", ["small/quiz", "small/sums"])
def test_a_replay_catches_a_forgery_that_is_consistent_throughout(tmp_path, cell):
    import msgspec

    folder = write_trial(tmp_path / "trial", models=["small"], tasks=TASKS)
    lmtrial.run(folder, shard="0/1")
    findings = findings_of(folder)
    (part,) = findings.marked(cell).parts
    change = {"log_likelihoods": [-1.0, -2.0, -3.0, -4.0]} if "quiz" in cell else {"response": "4"}
    forged = Part(part.header, [*part.rows[:3], msgspec.structs.replace(part.rows[3], **change), *part.rows[4:]])
    rewrite(folder / "parts" / part.header.cell[:16] / "0000.parquet", table_bytes(forged.rows, forged.header))
    lmtrial.run(folder)
    assert lmtrial.verify(folder)["ok"]
    with pytest.raises(CheckFailed, match=f"{cell} does not replay: 1 of .* question {part.rows[3].id}"):
        lmtrial.verify(folder, replay=True)


@pytest.mark.parametrize("name", ["results/notes.txt", "questions/mine.jsonl", f"parts/{'0' * 16}/0000.parquet"])
def test_a_foreign_file_in_the_trials_own_folders_is_refused_before_any_work(tmp_path, cli, name):
    folder = write_trial(tmp_path / "trial")
    (folder / name).parent.mkdir(parents=True)
    (folder / name).write_text("Mine.")
    assert all(name in cli("lmtrial", command, folder).err for command in ("lock", "run"))
    assert not (folder / "runs").exists()


def test_a_changed_report_is_not_kept_as_an_earlier_results(folder, tmp_path):
    rewrite(folder / "results/0002.html", "Another page.")
    hash_again(folder)
    with pytest.raises(CheckFailed, match=r"results/0002\.html was removed or changed"):
        lmtrial.verify(folder)
    lmtrial.run(fresh := write_trial(tmp_path / "fresh", models=["small"]))
    rewrite(fresh / "report.html", "My notes.")
    lmtrial.run(fresh)
    assert ((fresh / "report.changed-1.html").read_text(), list(fresh.glob("results/*.html"))) == ("My notes.", [])

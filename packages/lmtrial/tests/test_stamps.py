"""Time stamps on a trial, from `openssl ts` behind a loopback server."""

import shlex
import subprocess

import authority
import pytest

import lmtrial
from custody import BadInput, CheckFailed

from .trials import BIG_WINS, hash_again, write_trial

LOCK = "lock/trial.toml.sha256"


@pytest.fixture
def tsa(needs, tmp_path):
    needs(authority.OPENSSL, "openssl")
    with authority.serving(tmp_path / "tsa") as serving:
        yield serving


@pytest.fixture
def folder(tmp_path):
    return write_trial(tmp_path / "trial", claims={"wins": BIG_WINS})


def test_the_lock_an_amendment_and_a_result_are_stamped_and_told_in_order(folder, tsa, cli, tmp_path):
    locked = lmtrial.lock(folder, tsa=tsa.url)
    write_trial(folder, claims={"wins": BIG_WINS}, title="Another")
    lmtrial.amend(folder, why="A title.", tsa=tsa.url)
    result = lmtrial.run(folder, tsa=tsa.url)
    assert [(event["kind"], bool(event["stamp"])) for event in result["events"]] == [
        ("lock", True),
        ("amendment", True),
        ("run", False),
    ]
    assert result["events"][0]["stamp"].items() <= locked["stamp"].items()
    stamps = lmtrial.verify(folder, tsa_root=tsa.root)["stamps"]
    assert {name: each["checked"] for name, each in stamps.items()} == dict.fromkeys(
        [LOCK, "lock/DEVIATION_1.md", "results/0001.sums"], True
    )
    assert "the time is unchecked" in cli("lmtrial", "verify", folder).out
    for digest, name in ((locked["sha256"], LOCK), (result["sha256"], "results/0001.sums")):
        command = ["openssl", "ts", "-verify", "-digest", digest, "-in", folder / f"{name}.tsr", "-CAfile", tsa.root]
        assert subprocess.run(command, capture_output=True).returncode == 0
    with pytest.raises(CheckFailed, match=r"trial\.toml\.sha256\.tsr"):
        lmtrial.verify(folder, tsa_root=authority.Authority(tmp_path / "other", name="Other").root)


def test_if_the_authority_is_down_the_lock_stands_and_the_advised_command_stamps_it(folder, tsa, cli):
    answer, tsa.answer = tsa.answer, lambda query: (503, {}, b"")
    failed = cli("lmtrial", "lock", folder, "--tsa", tsa.url)
    assert failed.code == 3
    result = lmtrial.run(folder)
    assert result["lock_sha256"] in failed.err
    with pytest.raises(CheckFailed, match="has no time stamp"):
        lmtrial.verify(folder, tsa_root=tsa.root)
    tsa.answer = answer
    assert cli(*shlex.split(failed.err.split("Stamp it later with: ")[1])).code == 0
    shown = cli("lmtrial", "verify", folder, "--sha256", result["sha256"], "--tsa-root", tsa.root)
    assert "no run began with this stamp in place" in shown.out


def test_a_stamp_that_a_run_saw_cannot_be_taken_away(folder, tsa):
    lmtrial.lock(folder, tsa=tsa.url)
    lmtrial.run(folder)
    (folder / f"{LOCK}.tsr").unlink()
    hash_again(folder)
    with pytest.raises(CheckFailed, match=r"sha256\.tsr is missing, or is not the stamp that runs/0001\.json saw"):
        lmtrial.verify(folder)


def test_a_bad_address_is_refused_before_anything_is_locked(folder):
    with pytest.raises(BadInput):
        lmtrial.lock(folder, tsa="not an address")
    assert not (folder / "lock").exists()

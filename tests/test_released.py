"""Whatever was released keeps working: each command, flag, exported name, argument and field in `tests/released`."""

import shutil
import subprocess

import offered
import pytest

import custody


@pytest.mark.parametrize("package", offered.PACKAGES)
def test_all_that_was_released_is_still_offered(package):
    assert sorted(offered.lost(package)) == []


@pytest.mark.parametrize("package", offered.PACKAGES)
def test_each_list_names_its_package(package):
    assert f"name {package}.{'verify' if package in offered.PROGRAMS else 'read_table'}" in offered.released(package)


def test_the_lists_have_only_grown(needs):
    needs(shutil.which("git") and (offered.ROOT / ".git").exists(), "git and a git checkout")
    history = subprocess.run(
        ["git", "log", "--patch", "--format=", "--", offered.LISTS], cwd=offered.ROOT, capture_output=True, text=True
    )
    ever = {line[1:] for line in history.stdout.splitlines() if line.startswith("+") and not line.startswith("+++")}
    assert history.returncode == 0
    assert sorted(ever - set().union(*map(offered.released, offered.PACKAGES))) == []


@pytest.mark.parametrize(
    ("changed", "lost"),
    [
        (lambda document: None, "argument custody.lock pins"),
        (lambda path, *, pins=(): None, "argument custody.lock document"),
        (lambda document, *, pins=(), why: None, "call custody.lock requires ['document']"),
        (lambda *, document, pins=(): None, "argument custody.lock document stands at 0"),
    ],
)
def test_a_break_is_caught(monkeypatch, changed, lost):
    monkeypatch.setattr(custody, "lock", changed)
    assert lost in offered.lost("custody")

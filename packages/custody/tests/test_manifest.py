import sys

import pytest

from custody import CheckFailed, Manifest
from custody.kit.code import checkout_tests, source_files

from .support import sha256, write


def test_every_file_that_changed_or_went_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manifest = Manifest.take({name: write(tmp_path / name, name).name for name in "abc"})
    monkeypatch.chdir(tmp_path.parent)
    manifest.check()
    write(tmp_path / "a", "x")
    (tmp_path / "c").unlink()
    with pytest.raises(CheckFailed, match=r"no result: a, c$"):
        manifest.check()


def test_the_digest_is_of_names_and_contents_alone(tmp_path):
    manifest = Manifest.take({"b": write(tmp_path / "1", "y"), "a": write(tmp_path / "2", "x")})
    assert manifest.sha256 == sha256(f'{{"a":"{sha256(b"x")}","b":"{sha256(b"y")}"}}\n'.encode())


@pytest.mark.parametrize(("place", "tests"), [("src", ["toy/tests/test_a.py"]), ("site-packages", [])])
def test_a_checkout_and_a_wheel_bind_the_same_files_those_that_can_change_a_number(tmp_path, monkeypatch, place, tests):
    for name in (
        "__init__.py",
        "studies/a.toml",
        "__pycache__/a.pyc",
        ".#a.py",
        "a.py~",
        "a.jsonl",
        "stop.txt",
        "views/a.css",
        "commands/a.py",
        "cli.py",
    ):
        write(tmp_path / place / "toy" / name, "")
    for name in ("test_a.py", "samples/a.json"):
        write(tmp_path / "tests" / name, "")
    monkeypatch.syspath_prepend(tmp_path / place)
    monkeypatch.setitem(sys.modules, "toy", None)  # so that it is forgotten after the test
    del sys.modules["toy"]
    assert list(source_files("toy")) == ["toy/__init__.py", "toy/a.jsonl", "toy/stop.txt", "toy/studies/a.toml"]
    assert list(checkout_tests("toy")) == tests

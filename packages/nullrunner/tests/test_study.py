import re

import pytest

import nullrunner
from custody.errors import BadInput, CheckFailed
from custody.kit.code import Code
from custody.kit.result import lock_record
from custody.locks import deviate, lock
from nullrunner.audit import running

from . import batteries
from .standin import write_scripted


@pytest.fixture
def study(tmp_path):
    nullrunner.freeze(batteries.write(tmp_path / "a.jsonl", batteries.claims()), out=tmp_path / "study.toml")
    return tmp_path / "study.toml"


def edit(study, old, new):
    text, count = re.subn(old, new, study.read_text())
    assert count
    study.unlink()
    study.write_bytes(text.encode())


def test_a_study_runs_pinned_and_under_a_lock_locked(study, tmp_path):
    assert nullrunner.run(study=study, out=tmp_path / "first")["standing"] == "pinned"
    held = lock(study)
    result = nullrunner.run(study=study, out=tmp_path / "second")
    assert (result["standing"], result["lock"]["sha256"]) == ("locked", held.sha256)
    deviate(study, "An afterthought.", step="primary")
    assert "DEVIATION_1.md is late" in nullrunner.verify(tmp_path / "second").notes[0]


def test_a_changed_input_is_refused_before_any_work(study, tmp_path):
    batteries.write(tmp_path / "a.jsonl", batteries.claims(seed=2))
    with pytest.raises(CheckFailed, match="is not the pinned file"):
        nullrunner.run(study=study, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_study_edited_after_its_lock_is_refused(study, tmp_path):
    lock(study)
    edit(study, "alpha = 0.05", "alpha = 0.01")
    with pytest.raises(CheckFailed, match=r"changed: study\.toml"):
        nullrunner.run(study=study, out=tmp_path / "out")


def test_other_code_under_a_lock_needs_a_deviation(study, tmp_path):
    edit(study, 'code_sha256 = ".*"', f'code_sha256 = "{"0" * 64}"')
    lock(study)
    with pytest.raises(CheckFailed, match="frozen with other code"):
        nullrunner.run(study=study, out=tmp_path / "out")
    deviate(study, f"The code is now {Code.take('custody', 'nullrunner').sha256}.", step="code")
    assert nullrunner.run(study=study, out=tmp_path / "out")["code"]["matches_study"] is False


def run_with_pasted(monkeypatch, record, **options):
    """A run whose every file agrees with a lock record that it was never held to."""

    class Pasted(running.AuditPlan):
        def __init__(self, **fields):
            super().__init__(**fields | {"lock": record})

    with monkeypatch.context() as patched:
        patched.setattr(running, "AuditPlan", Pasted)
        return nullrunner.run(**options)


def test_a_lock_pasted_from_another_study_does_not_verify(study, tmp_path, monkeypatch):
    other, out = tmp_path / "other/study.toml", tmp_path / "out"
    nullrunner.freeze(tmp_path / "a.jsonl", out=other, alpha=0.01)
    pasted = lock_record(lock(other), beside=out)
    assert run_with_pasted(monkeypatch, pasted, study=study, out=out)["standing"] == "locked"
    with pytest.raises(CheckFailed, match="is not over this study"):
        nullrunner.verify(out)
    run_with_pasted(monkeypatch, pasted, file=tmp_path / "a.jsonl", out=tmp_path / "bare")
    with pytest.raises(CheckFailed, match="no study for it to be over"):
        nullrunner.verify(tmp_path / "bare")


def test_a_locked_result_of_other_code_does_not_verify_without_its_deviation(study, tmp_path, monkeypatch):
    edit(study, 'code_sha256 = ".*"', f'code_sha256 = "{"0" * 64}"')
    lock(study)
    record = Code.record
    monkeypatch.setattr(Code, "record", lambda self, *, frozen, lock: record(self, frozen=frozen, lock=None))
    nullrunner.run(study=study, out=tmp_path / "out")
    with pytest.raises(CheckFailed, match="no deviation names the code that ran"):
        nullrunner.verify(tmp_path / "out")


def test_a_flag_may_repeat_the_study_but_not_change_it(study, tmp_path):
    with pytest.raises(BadInput, match=r"--n-perm 700 conflicts with .* which fixes 600"):
        nullrunner.run(study=study, out=tmp_path / "out", n_perm=700)
    assert nullrunner.run(study=study, out=tmp_path / "out", n_perm=600, text_key="Text")["standing"] == "pinned"


def test_a_study_fixes_the_tool(tmp_path):
    file, tool = batteries.write(tmp_path / "a.jsonl", batteries.claims()), write_scripted(tmp_path / "tool")
    nullrunner.freeze(file, out=tmp_path / "study.toml", **tool)
    with pytest.raises(BadInput, match="with --tool"):
        nullrunner.run(study=tmp_path / "study.toml", out=tmp_path / "out")
    result = nullrunner.run(study=tmp_path / "study.toml", out=tmp_path / "out", tool=tool["tool"])
    assert result["engine"]["tool_sha256"] == tool["tool_sha256"]


def test_a_study_saved_on_windows_with_its_own_seeds_is_obeyed(study, tmp_path):
    edit(study, "planted_seed = 20261029", "planted_seed = 7")
    edit(study, "\n", "\r\n")
    study.write_bytes("\ufeff".encode() + study.read_bytes())
    nullrunner.run(study=study, out=tmp_path / "out")
    assert [step["seed"] for step in nullrunner.verify(tmp_path / "out").result["steps"][:4]] == [7, 8, 9, 10]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("n_perm", "n_perms", "[test] has no 'n_perms'"),
        ("n_perm = 600", 'n_perm = "600"', "Expected `int`, got `str` - at `n_perm`"),
        ("n_perm = 600", "n_perm = 0", "--n-perm must be from 1"),
        (r"\[seeds\]", "[Seeds]", "'Seeds' is not one of the sections"),
        (r"\[seeds\]", "[seeds", "is not valid TOML"),
        ("study_v1", "study_v2", "must begin with schema"),
    ],
)
def test_a_mistake_in_a_study_is_named(old, new, message, study, cli):
    edit(study, old, new)
    ran = cli("nullrunner", "run", "--study", study)
    assert ran.code == 2
    assert message in ran.err

import re

import pytest

import nullrunner
from custody.errors import BadInput, CheckFailed
from custody.kit.code import Code
from custody.kit.result import lock_record
from custody.locks import deviate, lock
from custody.pins import sha256_file
from nullrunner.audit import preparing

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
    deviate(study, f"The code is now {Code.take('custody', 'benchfile', 'nullrunner').sha256}.", step="code")
    assert nullrunner.run(study=study, out=tmp_path / "out")["code"]["matches_study"] is False


def run_with_pasted(monkeypatch, record, **options):
    """A run whose every file agrees with a lock record that it was never held to."""

    class Pasted(preparing.AuditPlan):
        def __init__(self, **fields):
            super().__init__(**fields | {"lock": record})

    with monkeypatch.context() as patched:
        patched.setattr(preparing, "AuditPlan", Pasted)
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


def test_deviations_are_named_in_the_terminal_and_quoted_on_the_page(study, tmp_path, cli):
    lock(study)
    deviate(study, "We <b>changed</b> our minds.", step="primary")
    assert "Standing  locked, with DEVIATION_1.md\n" in cli("nullrunner", "run", "--study", study, "--out", "out").out
    assert "Standing  locked, with DEVIATION_1.md, by" in cli("nullrunner", "verify", "out").out
    page = (tmp_path / "out/report.html").read_text()
    assert 'class="tag locked" id="standing"' in page
    assert page.index("We &lt;b&gt;changed&lt;/b&gt; our minds.") < page.index("<h2>Controls")

    deviate(study, "An afterthought.", step="primary")
    again = cli("nullrunner", "run", "--study", study, "--out", "out")
    assert (again.code, "Sealed" in again.out) == (0, False)
    assert "finished already, and nothing was run" in again.out
    assert "DEVIATION_2.md is late" in again.err


def test_a_study_that_no_lock_covers_warns_and_one_that_a_deviation_pins_says_so(study, tmp_path, cli):
    lock(study)
    nullrunner.freeze(tmp_path / "a.jsonl", out=tmp_path / "second.toml", alpha=0.1)
    ran = cli("nullrunner", "run", "--study", "second.toml", "--out", "before")
    assert "so this run is not locked" in ran.err
    assert 'class="tag pinned" id="standing"' in (tmp_path / "before/report.html").read_text()

    deviate(study, "Alpha was wrong.", step="study", pins=[tmp_path / "second.toml"])
    shown = [cli("nullrunner", "run", "--study", "second.toml", "--out", "after").out]
    shown += [cli("nullrunner", "verify", "after").out, (tmp_path / "after/report.html").read_text()]
    assert all("locked" in text and "it came by DEVIATION_1.md" in text for text in shown)
    assert cli("nullrunner", "run", "--study", "second.toml", "--out", "after").err.count("it came by") == 1


def test_a_lock_that_lies_elsewhere_is_named_with_a_flag(study, tmp_path, cli):
    (tmp_path / "registry").mkdir()
    (document := tmp_path / "registry/PREREG.md").write_text(f"We will run the study {sha256_file(study)}.\n")
    held = lock(document)
    ran = cli("nullrunner", "run", "--study", study, "--lock", held.path, "--out", "out", "--json")
    assert (ran.json["standing"], ran.json["lock"]["document"]) == ("locked", "PREREG.md")
    assert "a lock is over a study" in cli("nullrunner", "run", "a.jsonl", "--lock", held.path).err


def test_freeze_refuses_more_cells_than_a_run_takes_and_counts_only_those_that_can_be_scored(tmp_path):
    rows = [row | {"category": index // 4} for index, row in enumerate(batteries.claims(2000))]
    with pytest.raises(BadInput, match="cells would take"):
        nullrunner.freeze(batteries.write(tmp_path / "a.jsonl", rows), out=tmp_path / "study.toml")
    assert not (tmp_path / "study.toml").exists()
    one_class_each = [row | {"label": row["category"] % 2} for row in rows[:1960]] + rows[1960:]
    assert (
        nullrunner.freeze(batteries.write(tmp_path / "b.jsonl", one_class_each), out=tmp_path / "study.toml")["n"]
        == 2000
    )

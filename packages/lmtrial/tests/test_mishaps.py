"""A kill during `amend`, a copy without its dotfiles, and a trial that names files outside its folder."""

import itertools
import shutil

import pytest

import lmtrial
from custody import sha256_file

from .kills import Killed, killed_at
from .trials import SUMS, sum_rows, write_rows, write_trial


def sums_trial(folder, over=0.5, task=SUMS, answers="answers.jsonl"):
    write_rows(folder / answers, [{"id": n, "response": str(n + 1)} for n in range(12)])
    models, claims = {"far": {"answers": {"sums": answers}}}, {"good": {"of": "far/sums", "over": over}}
    return write_trial(folder, models=models, tasks={"sums": task}, claims=claims)


@pytest.fixture
def finished(tmp_path):
    lmtrial.lock(sums_trial(tmp_path / "trial"))
    lmtrial.run(tmp_path / "trial")
    return tmp_path / "trial"


@pytest.mark.slow
def test_after_a_kill_at_any_point_of_an_amendment_the_same_command_goes_on(finished, tmp_path):
    sums_trial(finished, over=0.2)
    for point in itertools.count():
        folder = shutil.copytree(finished, tmp_path / f"copy{point}")
        try:
            with killed_at(point):
                lmtrial.amend(folder, why="Eased.")
            break
        except Killed:
            found = lmtrial.amend(folder, why="Eased.")
        assert [change["key"] for change in found["changes"]] == ["claims.good.over"]
        assert [path.name for path in sorted(folder.glob("lock/DEV*"))] == ["DEVIATION_1.md", "DEVIATION_1.md.sha256"]
        if point % 3 == 0:
            lmtrial.run(folder)
            assert lmtrial.verify(folder, sha256=found["sha256"])["claims"]["good"]["status"] == "amended"
    assert point >= 9


def test_a_copy_without_its_dotfiles_verifies_and_exports_with_a_note(finished, tmp_path):
    copy = shutil.copytree(finished, tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    digest = lmtrial.verify(finished)["sha256"]
    (note,) = lmtrial.verify(copy, sha256=digest)["notes"]
    assert "lacks .gitattributes and .gitignore" in note
    assert lmtrial.export(copy, out=tmp_path / "tables.md")["format"] == "md"
    assert lmtrial.run(copy)["sha256"] == digest
    lmtrial.amend(sums_trial(copy, over=0.2), why="Eased.")
    lmtrial.run(copy)
    assert lmtrial.verify(copy)["notes"] == []


@pytest.mark.parametrize("name", ["../other.jsonl", "link.jsonl", "../answers.jsonl"])
def test_verify_names_each_outside_file_and_gives_no_hash_of_one_that_differs(tmp_path, cli, name):
    folder, other = tmp_path / "trial", write_rows(tmp_path / "other.jsonl", sum_rows())
    if "answers" in name:
        sums_trial(folder, answers=name)
    else:
        (sums_trial(folder, task=SUMS | {"file": name}) / "link.jsonl").symlink_to(other)
    lmtrial.run(folder)
    assert f"These lie outside the trial's folder, and were read: {name}." in lmtrial.verify(folder)["notes"]
    (folder / name).write_text("The reviewer's own.\n")
    for words in (["verify"], ["export", "--out", tmp_path / "tables.md"]):
        outcome = cli("lmtrial", *words, folder)
        assert (outcome.code, name in outcome.err) == (1, True)
        assert sha256_file(folder / name)[:12] not in outcome.out + outcome.err

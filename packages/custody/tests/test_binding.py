import shlex

import pytest

from custody import CheckFailed, deviate, lock, sha256_file
from custody.kit.binding import Binding, binding_notes
from custody.kit.code import Code
from custody.kit.result import study_deviation

from . import support
from .support import rehash, write

prereg = support.prereg
CAME = "The study is not the one first locked: it came by DEVIATION_1.md."


@pytest.fixture(scope="module")
def code():
    return Code.take("custody")


def find(study, named=None):
    return Binding.find(study, sha256=sha256_file(study), named=named)


def notes(binding, code, study, beside, **options):
    records = binding.records(code, frozen=code.sha256, beside=beside)
    given = {"packages": ["custody"], "frozen": code.sha256, "study": sha256_file(study), "beside": beside}
    return binding_notes(*records, **given, **options)


def follow(cli, message):
    assert cli(*shlex.split(message.splitlines()[-1])).code == 0


def test_a_study_far_from_any_lock_has_none_and_cannot_be_held_to_one(tmp_path, prereg, code):
    study = write(tmp_path / "other/study.toml", "seed = 1\n")
    assert (find(study), notes(Binding(), code, study, tmp_path)) == (Binding(), [])
    with pytest.raises(CheckFailed, match="not run under a lock"):
        notes(Binding(), code, study, tmp_path, named=prereg)


@pytest.mark.parametrize("name", ["it's new.toml", "studies/new.toml"])
def test_a_lock_beside_a_study_that_it_does_not_cover_is_a_warning_whose_command_works(prereg, cli, code, name):
    study = write(prereg / name, "seed = 2\n")
    before = find(study)
    assert (before.lock, "so this run is not locked" in before.warnings[0]) == (None, True)
    follow(cli, before.warnings[0])
    after = find(study)
    assert (after.lock.folder, after.deviation.pins, after.warnings) == (prereg, {name: sha256_file(study)}, (CAME,))
    assert notes(after, code, study, prereg) == [CAME]
    with pytest.raises(CheckFailed, match="changed"):
        find(write(study, "seed = 3\n"))


def test_a_named_lock_comes_to_cover_a_study_outside_its_folder_by_the_command_in_the_refusal(prereg, tmp_path, cli):
    study = write(tmp_path / "other/study.toml", "seed = 2\n")
    with pytest.raises(CheckFailed, match="nowhere gives") as refusal:
        find(study, named=prereg)
    follow(cli, str(refusal.value))
    assert find(study, named=prereg).deviation.number == 1


def test_a_quoted_study_that_was_edited_runs_after_the_command_in_the_refusal(tmp_path, cli):
    study = write(tmp_path / "study.toml", "seed = 1\n")
    lock(write(tmp_path / "PREREG.md", f"study.toml has the digest {sha256_file(study)}\n"))
    with pytest.raises(CheckFailed, match="it was changed") as refusal:
        find(write(study, "seed = 2\n"))
    follow(cli, str(refusal.value))
    assert find(study).warnings == (CAME,)


def test_a_study_that_the_lock_itself_gives_came_by_no_deviation(prereg, code):
    study = prereg / "data/items.csv"
    deviate(prereg, f"The study stays {sha256_file(study)}.", step="run")
    found = find(study)
    assert (found.deviation, found.warnings, notes(found, code, study, prereg)) == (None, (), [])
    assert study_deviation(found.records(code, frozen=None, beside=prereg)[0], sha256_file(study)) is None


def test_a_result_says_by_which_deviation_it_came_even_without_its_lock(prereg, tmp_path, code):
    study = write(tmp_path / "prereg/new.toml", "seed = 2\n")
    rehash(write(prereg / "DEVIATION_1.md", f"We now run {sha256_file(study).upper()}.\n"))
    records, digest = find(study).records(code, frozen=None, beside=tmp_path), sha256_file(study)
    prereg.rename(tmp_path / "moved")
    assert binding_notes(*records, packages=["custody"], frozen=None, study=digest, beside=tmp_path)[-1] == CAME


def test_a_deviation_written_after_the_run_does_not_cover_its_study(prereg, code):
    began = find(prereg / "data/items.csv")
    deviate(prereg, "Afterwards.", step="run", pins=[study := write(prereg / "new.toml", "seed = 2\n")])
    with pytest.raises(CheckFailed, match="when the run began, it nowhere gave"):
        notes(began, code, study, prereg)


def test_among_several_locks_a_study_is_under_the_one_that_its_deviation_names(tmp_path):
    second = [lock(write(tmp_path / name, name)) for name in ("a.toml", "b.toml")][1]
    deviate(second.path, "A third.", step="run", pins=[study := write(tmp_path / "c.toml", "c")])
    assert find(study).lock.document == second.document


def test_a_broken_lock_of_another_study_above_names_the_way_out(prereg):
    own = lock(study := write(prereg / "mine/study.toml", "seed = 2\n"))
    write(prereg / "PREREG.md", "# Edited\n")
    with pytest.raises(CheckFailed, match=r"changed: PREREG\.md\n.*own lock with --lock"):
        find(study)
    assert find(study, named=own.path).lock == own

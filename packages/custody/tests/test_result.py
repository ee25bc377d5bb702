import re
import shlex

import pytest

from custody import BadInput, CheckFailed, deviate, read_lock, seal_json
from custody.kit.code import Code, code_notes
from custody.kit.result import (
    first_difference,
    fresh_name,
    library_versions,
    lock_notes,
    lock_record,
    read_result,
    standing,
)

from . import support
from .support import ZEROS, rehash, write

prereg = support.prereg


@pytest.fixture
def record(prereg, tmp_path):
    """What a run records that began after two deviations."""
    rehash(write(prereg / "DEVIATION_1.md", "\ufeffSaved on Windows.\r\n"))
    deviate(prereg, "Before the run.", step="run")
    (tmp_path / "out").mkdir()
    return lock_record(read_lock(prereg), beside=tmp_path / "out")


def test_a_lock_without_pins_gives_no_standing():
    found = [standing(pinned=pinned, locked=locked) for pinned in (True, False) for locked in (True, False)]
    assert found == ["locked", "pinned", "exploratory", "exploratory"]


def test_a_deviation_written_after_the_run_began_is_late(prereg, tmp_path, record):
    assert record["path"] == "../prereg/PREREG.md.sha256"
    assert lock_notes(record, beside=tmp_path / "out") == []
    deviate(prereg, "Afterwards.", step="run")
    assert lock_notes(record, beside=tmp_path / "out") == [
        "DEVIATION_3.md is late: it was written after this run began."
    ]


@pytest.mark.parametrize(("reworded", "fate"), [(False, "is gone"), (True, "was replaced")])
def test_the_record_catches_what_the_chain_cannot_a_last_deviation_removed(prereg, tmp_path, record, reworded, fate):
    for path in prereg.glob("DEVIATION_2*"):
        path.unlink()
    if reworded:
        deviate(prereg, "Other words.", step="run")
    with pytest.raises(CheckFailed, match="DEVIATION_2.md stood when the run began, and " + fate):
        lock_notes(record, beside=tmp_path / "out")


def test_a_moved_lock_is_noted_and_can_be_named(prereg, tmp_path, record):
    moved = prereg.rename(tmp_path / "moved")
    assert "nor late deviations were checked" in lock_notes(record, beside=tmp_path / "out")[0]
    assert lock_notes(record, beside=tmp_path / "out", lock=moved) == []
    with pytest.raises(BadInput, match="no lock"):
        lock_notes(record, beside=tmp_path / "out", lock=prereg)


def test_a_recorded_deviation_is_held_to_its_hash_without_the_lock(tmp_path, record):
    record["deviations"][1]["text"] += "More."
    with pytest.raises(CheckFailed, match=r"deviations\[1\]"):
        lock_notes(record, beside=tmp_path / "far" / "away")


def test_other_code_is_stated_and_under_a_lock_needs_the_deviation_that_the_message_gives(prereg, cli):
    code = Code.take("custody")
    assert [code.record(frozen=each, lock=None)["matches_study"] for each in (None, code.sha256, ZEROS)] == [
        None,
        True,
        False,
    ]
    deviate(prereg, "About something else.", step="one")
    with pytest.raises(CheckFailed) as refusal:
        code.record(frozen=ZEROS, lock=read_lock(prereg))
    assert cli(*shlex.split(str(refusal.value).splitlines()[-1])).code == 0
    assert code.record(frozen=ZEROS, lock=read_lock(prereg))["matches_study"] is False


def test_changed_code_is_a_fact_and_an_edited_record_a_fault():
    stored = Code.take("custody").record(frozen=None, lock=None)
    assert code_notes(stored, frozen=None, now_installed=stored["sha256"]) == []
    assert "differs from the code that ran" in code_notes(stored, frozen=None, now_installed=ZEROS)[0]
    stored["files"]["custody/seal.py"] = ZEROS
    with pytest.raises(CheckFailed, match=r"code\.sha256"):
        code_notes(stored, frozen=None, now_installed=ZEROS)


def test_a_result_is_read_under_its_schema_and_its_digest(tmp_path):
    digest = seal_json(path := tmp_path / "r.json", {"schema": "a_v1"})
    assert read_result(path, schemas=["a_v1"], sha256=digest.upper()) == ({"schema": "a_v1"}, digest)
    with pytest.raises(CheckFailed, match=ZEROS):
        read_result(path, schemas=["a_v1"], sha256=ZEROS)
    for text in ('{"schema": "a_v2"}', '{"schema": []}', "[]"):
        with pytest.raises(BadInput, match="this command reads a_v1"):
            read_result(write(path, text), schemas={"a_v1"})


@pytest.mark.parametrize(
    ("expected", "found", "words"),
    [
        ({"a": (1, {"b": 2})}, {"a": [1, {"b": 2}]}, None),
        ({"a": [1, {"b": 2}]}, {"a": [1, {"b": 3}]}, "a[1].b should be 2, not 3"),
        (1, 1.0, "the value should be 1, not 1.0"),
        (
            1.0,
            1,
            "the value should be 1.0, not 1. A tool such as jq rewrites numbers so: use the file as it was sealed",
        ),
        ([1], [True], "[0] should be 1, not True"),
        ({"a": None}, {}, "a is missing"),
        ({}, {"a": 1}, "a is not expected"),
        ({"a": [1]}, {"a": [1, 2]}, "a should have 1 entries, not 2"),
    ],
)
def test_the_first_difference_is_named(expected, found, words):
    assert first_difference(expected, found) == words


def test_default_outputs_are_fresh_names_under_artifacts():
    names = {str(fresh_name("run", ".json")) for _ in range(3)}
    assert len(names) == 3
    assert all(re.fullmatch(r"artifacts/run_\d{8}T\d{6}Z_[0-9a-f]{6}\.json", name) for name in names)


def test_versions_are_those_installed():
    assert library_versions("pytest")["pytest"] == pytest.__version__

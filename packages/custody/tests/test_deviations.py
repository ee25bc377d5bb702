import os
import re

import pytest

from custody import BadInput, CheckFailed, RunFailed, deviate, read_lock, sha256_file

from . import support
from .support import mode, rehash, write

prereg = support.prereg
sha256sum = support.sha256sum


@pytest.fixture
def three(prereg):
    for number in (1, 2, 3):
        deviate(prereg, f"Change {number}.", step=f"step {number}")
    return [prereg / f"DEVIATION_{number}.md" for number in (1, 2, 3)]


def refused(folder, cause):
    with pytest.raises(CheckFailed, match=cause):
        read_lock(folder)


def test_each_is_sealed_and_chained_to_the_lock_and_the_one_before(prereg, three, sha256sum):
    second = read_lock(prereg).deviations[1]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", second.written_at)
    assert three[1].read_text() == (
        f"# Deviation 2\n\n- Step: step 2\n- Written: {second.written_at}\n"
        f"- Lock: {sha256_file(prereg / 'PREREG.md.sha256')} PREREG.md.sha256\n"
        f"- Previous: {sha256_file(three[0])}\n\nChange 2.\n"
    )
    assert (second.chained, second.step, second.sha256) == (True, "step 2", sha256_file(three[1]))
    assert {mode(path) for path in prereg.glob("DEVIATION*")} == {0o444}
    sha256sum(prereg, "-c", "--strict", *(f"{path.name}.sha256" for path in three))


def test_the_tenth_follows_the_ninth(prereg):
    for _ in range(11):
        deviate(prereg, "A note.", step="one")
    assert [each.number for each in read_lock(prereg).deviations] == list(range(1, 12))


def test_one_hashed_with_sha256sum_is_accepted_and_the_next_is_chained_to_it(prereg, sha256sum):
    path = write(prereg / "DEVIATION_1.md", "\ufeffSaved on Windows.\r\n")
    refused(prereg, "not hashed.*sha256sum DEVIATION_1.md")
    write(prereg / "DEVIATION_1.md.sha256", sha256sum(prereg, path.name).stdout)
    deviate(prereg, "The next.", step="two")
    assert [each.chained for each in read_lock(prereg).deviations] == [False, True]
    rehash(write(path, "Reworded.\n"))
    refused(prereg, "DEVIATION_2.md was written after another")


@pytest.mark.parametrize("index", [0, 1])
def test_a_gap_is_caught(prereg, three, index):
    for path in prereg.glob(f"{three[index].name}*"):
        path.unlink()
    refused(prereg, f"{three[index].name} is missing")


@pytest.mark.parametrize("index", [0, 1, 2])
def test_an_edit_is_caught(prereg, three, index):
    write(three[index], three[index].read_text() + "And more.\n")
    refused(prereg, f"{three[index].name} is not the pinned file")


@pytest.mark.parametrize("keep_header", [True, False])
def test_an_edit_with_a_fresh_hash_is_caught_by_the_next(prereg, three, keep_header):
    rehash(write(three[1], three[1].read_text() * keep_header + "Other words.\n"))
    refused(prereg, "DEVIATION_3.md was written after another")


def test_a_reordering_with_fresh_hashes_is_caught(prereg, three):
    for path, data in [(three[1], three[2].read_bytes()), (three[2], three[1].read_bytes())]:
        rehash(write(path, data))
    refused(prereg, "reordered")


def test_a_reordering_of_unchained_ones_is_caught_by_the_names_in_their_hash_files(prereg):
    for number, place in [(1, 2), (2, 1)]:
        rehash(write(prereg / "drafts" / f"DEVIATION_{number}.md", f"Change {number}."))
        for suffix in (".md", ".md.sha256"):
            (prereg / "drafts" / f"DEVIATION_{number}{suffix}").rename(prereg / f"DEVIATION_{place}{suffix}")
    refused(prereg, "renamed or swapped")


def test_a_replaced_lock_is_caught(prereg, three):
    rehash(write(prereg / "PREREG.md", "# A better plan\n"))
    refused(prereg, "under another lock")


@pytest.mark.parametrize(
    "name",
    ["deviation_1.md", "DEVIATION_01.md", "DEVIATION_0.md", "DEVIATION-1.md", "DEVIATION_١.md", "DEVIATION_1.md.txt"],
)
def test_a_misnamed_one_is_not_passed_over(prereg, name):
    rehash(write(prereg / name, "A change."))
    refused(prereg, "would be passed over")


def test_other_files_are_no_deviations(prereg):
    for name in ("DEVIATIONS.md", "DEVIATION_1.md~", "deviation-policy.md"):
        write(prereg / name, "Text.")
    assert read_lock(prereg).deviations == ()


@pytest.mark.parametrize(
    ("note", "step"),
    [(" \n", "s"), ("a\0", "s"), ("\udc80", "s"), ("n", " "), ("n", "a\n- Written: 1999"), ("n", "s" * 1001)],
    ids=range(6),
)
def test_a_bad_note_or_step_writes_nothing(prereg, note, step):
    with pytest.raises(BadInput):
        deviate(prereg, note, step=step)
    assert not list(prereg.glob("DEVIATION*"))


def test_a_deviation_is_no_lock(three):
    with pytest.raises(BadInput, match="is a deviation"):
        deviate(three[0], "A note.", step="one")


def test_a_disk_that_fills_before_the_hash_is_written_leaves_the_lock_whole(prereg, monkeypatch):
    link = os.link

    def no_room_for_the_hash(source, target):
        if target.suffix == ".sha256":
            raise OSError(28, "No space left on device")
        link(source, target)

    monkeypatch.setattr(os, "link", no_room_for_the_hash)
    with pytest.raises(RunFailed):
        deviate(prereg, "A note.", step="one")
    assert read_lock(prereg).deviations == ()

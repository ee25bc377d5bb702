import os
import re

import pytest

from custody import BadInput, CheckFailed, RunFailed, deviate, read_lock, sha256_file, verify

from . import support
from .support import listing, mode, rehash, write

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
    header = three[1].read_text() if keep_header else ""
    rehash(write(three[1], header + "Other words.\n"))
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


def test_a_deleted_one_is_named_with_what_to_do(prereg, three):
    three[2].unlink()
    refused(prereg, "DEVIATION_3.md is missing, and its hash file shows that it was written. Restore it")


def test_its_pins_follow_the_note_and_are_held_like_the_locks_own(prereg, cli):
    study = write(prereg / "new plans/study 2.toml", "seed = 2\n")
    made = cli("custody", "deviate", prereg, "A new seed.", "--step", "run", "--pin", study, "--json").json
    assert made["text"].endswith(f"\n\nA new seed.\n\n- Pin: {sha256_file(study)} new plans/study 2.toml\n")
    assert made["pins"] == read_lock(prereg).deviations[0].pins == {"new plans/study 2.toml": sha256_file(study)}
    assert verify(prereg).files.checked == 3
    write(study, "seed = 3\n")
    refused(prereg, "DEVIATION_1.md pins does not hold\n  changed: new plans/study 2.toml")
    assert verify(prereg).problems() == ["changed: new plans/study 2.toml"]


@pytest.mark.parametrize("name", ["data/items.csv", "later.csv"])
def test_a_pin_is_never_replaced_and_the_advice_works(prereg, name):
    deviate(prereg, "More items.", step="run", pins=[write(prereg / "later.csv", "id\n2\n")])
    old = (prereg / name).read_bytes()
    with pytest.raises(CheckFailed, match="Save the new version under another name, restore"):
        deviate(prereg, "Other items.", step="run", pins=[write(prereg / name, "id\n3\n")])
    new = (prereg / name).rename(prereg / "new.csv")
    write(prereg / name, old)
    assert list(deviate(prereg, "Other items.", step="run", pins=[new]).pins) == ["new.csv"]


@pytest.mark.parametrize(("name", "cause"), [("../outside", "outside"), ("a\nb", "under the name")])
def test_a_bad_pin_writes_nothing(prereg, name, cause):
    with pytest.raises(BadInput, match=cause):
        deviate(prereg, "A note.", step="one", pins=[write(prereg / name, "x")])
    assert not list(prereg.glob("DEVIATION*"))


def test_a_note_cannot_pin_by_accident_nor_a_pin_leave_the_folder(prereg):
    with pytest.raises(BadInput, match="use --pin"):
        deviate(prereg, f"As before:\n- Pin: {'0' * 64} old.csv", step="one")
    rehash(write(prereg / "DEVIATION_1.md", f"- Pin: {'0' * 64} ../outside\n- Pin: {'0' * 64} /outside\n"))
    assert read_lock(prereg).deviations[0].pins == {}


def test_the_same_command_finishes_one_that_was_killed_before_its_hash(prereg, three):
    whole = listing(prereg)
    (prereg / "DEVIATION_3.md.sha256").unlink()
    refused(prereg, "not hashed.*run that command again")
    assert deviate(prereg, "Change 3.", step="step 3").number == 3
    assert listing(prereg) == whole
    (prereg / "DEVIATION_3.md.sha256").unlink()
    assert deviate(prereg, "Another change.", step="step 3").number == 4

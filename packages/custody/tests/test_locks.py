import os

import pytest

from custody import BadInput, CheckFailed, attest, deviate, find_lock, lock, read_lock, sha256_file

from . import support
from .support import ZEROS, listing, mode, rehash, sha256, write

prereg = support.prereg
sha256sum = support.sha256sum


def over(path):
    return find_lock(path, sha256=sha256_file(path))


@pytest.fixture
def study(tmp_path):
    return write(tmp_path / "studies" / "study.toml", "seed = 1\n")


def lock_itself(root, study):
    return lock(study)


def lock_by_pin(root, study):
    return lock(write(root / "PREREG.md", "# Plan\n"), pins=[study])


def lock_by_table(root, study):
    return lock(write(root / "PREREG.md", f"| `studies/study.toml` | `{sha256_file(study).upper()}` |\n"))


def test_a_lock_is_a_sealed_sums_file_that_gnu_accepts(prereg, sha256sum):
    expected = sha256sum(prereg, "PREREG.md", "data/items.csv").stdout
    assert (prereg / "PREREG.md.sha256").read_bytes() == expected
    assert [mode(prereg / name) & 0o222 for name in ("PREREG.md", "PREREG.md.sha256")] == [0, 0]
    for name in (".", "PREREG.md", "PREREG.md.sha256"):
        held = read_lock(prereg / name)
        assert (held.sha256, held.lock_sha256) == (sha256(b"# Plan\n"), sha256(expected))
        assert held.pins == {"data/items.csv": sha256(b"id\n1\n")}


def test_a_lock_travels_with_its_folder(prereg, tmp_path):
    deviate(prereg, "A note.", step="one")
    attest(prereg, "open", by="me")
    held = read_lock(prereg.rename(tmp_path / "elsewhere [1]"))
    assert (len(held.deviations), list(held.gates)) == (1, ["open"])


def test_a_lock_is_never_replaced(prereg):
    with pytest.raises(BadInput, match="custody deviate"):
        lock(prereg / "PREREG.md")


@pytest.mark.parametrize("name", ["PREREG.md", "data/items.csv"])
def test_a_broken_lock_takes_no_deviation_and_no_gate(prereg, name):
    write(prereg / name, "other")
    for action in (read_lock, lambda path: deviate(path, "n", step="s"), lambda path: attest(path, "g", by="b")):
        with pytest.raises(CheckFailed, match=f"changed: {name}"):
            action(prereg)
    assert listing(prereg) == ["PREREG.md", "PREREG.md.sha256", "data"]


@pytest.mark.parametrize(
    ("pin", "cause"),
    [("../outside", "outside"), ("absent", "No such file"), ("link", "symlink"), ("up/outside", "outside")],
)
def test_a_bad_pin_leaves_the_document_unlocked(tmp_path, pin, cause):
    document = write(tmp_path / "plan" / "PREREG.md", "# Plan\n")
    document.with_name("link").symlink_to(write(tmp_path / "outside", "x"))
    document.with_name("up").symlink_to(tmp_path)
    with pytest.raises((BadInput, CheckFailed), match=cause):
        lock(document, pins=[document.parent / pin])
    assert mode(document) & 0o200
    assert not document.with_name("PREREG.md.sha256").exists()


@pytest.mark.parametrize("name", ["DEVIATION_1.md", "GATE_x.json", "a.sha256", "a\nb"])
def test_names_with_another_meaning_cannot_be_locked(tmp_path, name):
    with pytest.raises(BadInput, match="under that name"):
        lock(write(tmp_path / name, "x"))


@pytest.mark.parametrize("name", ["-", "DEVIATIONS.md", "a b\\c.md", ".plan", "SHA256SUMS"])
def test_other_names_can(tmp_path, sha256sum, name):
    lock(write(tmp_path / name, "x"), pins=[tmp_path / name])
    sha256sum(tmp_path, "-c", "--strict", f"./{name}.sha256")
    assert deviate(tmp_path, "A note.", step="one").chained


@pytest.mark.parametrize("record", [lambda path: deviate(path, "n", step="s"), lambda path: attest(path, "g", by="b")])
def test_locking_an_edited_document_again_is_refused_beside_the_old_records(prereg, record):
    record(prereg)
    (prereg / "PREREG.md.sha256").unlink()
    with pytest.raises(CheckFailed, match="another lock"):
        lock(write(prereg / "PREREG.md", "# A better plan\n"))


def test_among_several_locks_a_folder_means_prereg_or_nothing(tmp_path):
    with pytest.raises(BadInput, match="holds no lock"):
        read_lock(tmp_path)
    for name in ("a.toml", "b.toml"):
        lock(write(tmp_path / name, name))
    with pytest.raises(BadInput, match="several locks"):
        read_lock(tmp_path)
    lock(write(tmp_path / "PREREG.md", "# Plan\n"))
    assert read_lock(tmp_path).document.name == "PREREG.md"


@pytest.mark.parametrize("how", [lock_itself, lock_by_pin, lock_by_table])
class TestALockedStudy:
    def test_is_found_also_through_a_link(self, tmp_path, tmp_path_factory, study, how):
        assert over(study) is None
        held = how(tmp_path, study)
        link = tmp_path_factory.mktemp("elsewhere") / "link.toml"
        link.symlink_to(study)
        assert over(study) == over(link) == held

    def test_is_refused_once_edited(self, tmp_path, study, how):
        how(tmp_path, study)
        with pytest.raises(CheckFailed, match="changed"):
            over(write(study, "seed = 2\n"))

    def test_is_refused_if_other_bytes_were_read(self, tmp_path, study, how):
        how(tmp_path, study)
        with pytest.raises(CheckFailed, match=ZEROS):
            find_lock(study, sha256=ZEROS)

    def test_is_refused_if_the_hash_file_is_damaged(self, tmp_path, study, how):
        write(how(tmp_path, study).path, "")
        with pytest.raises(CheckFailed, match="damaged"):
            over(study)

    def test_is_refused_if_a_deviation_was_edited(self, tmp_path, study, how):
        held = how(tmp_path, study)
        write(held.folder / deviate(held.path, "A note.", step="one").name, "Another note.")
        with pytest.raises(CheckFailed, match="DEVIATION_1"):
            over(study)

    def test_does_not_cover_its_neighbours(self, tmp_path, study, how):
        how(tmp_path, study)
        for name in ("studies/my-study.toml", "studies/study.toml.bak", "study.toml", "other/studies/study.toml"):
            assert over(write(tmp_path / name, "seed = 2\n")) is None


@pytest.mark.parametrize("change", [lambda path: write(path, "# Plan\n"), lambda path: path.unlink()])
def test_a_study_cannot_slip_out_of_its_lock_through_an_edit_of_the_document(tmp_path, study, change):
    change(lock_by_table(tmp_path, study).document)
    with pytest.raises(CheckFailed, match=r"PREREG\.md"):
        over(write(study, "seed = 2\n"))


def test_a_pin_with_an_escaped_name_is_still_refused_once_edited(tmp_path):
    lock_by_pin(tmp_path, study := write(tmp_path / "a\\b.toml", "seed = 1\n"))
    with pytest.raises(CheckFailed, match="changed"):
        over(write(study, "seed = 2\n"))


def test_deviations_whose_lock_is_gone_are_refused(study):
    deviate(lock(study).path, "A note.", step="one")
    study.with_name("study.toml.sha256").unlink()
    with pytest.raises(CheckFailed, match="their lock is gone"):
        over(study)


def test_other_hash_files_are_left_alone(tmp_path, study):
    rehash(write(tmp_path / "download.tar", "whole"))
    write(tmp_path / "download.tar", "cut")
    write(tmp_path / "studies.sha256", f"{sha256_file(study)}  studies/study.toml\n")
    write(study.with_name("checksums.sha256"), f"{sha256_file(study)}  study.toml\n")
    os.mkfifo(tmp_path / "pipe.sha256")
    assert over(study) is None

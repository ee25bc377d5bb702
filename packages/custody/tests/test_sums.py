import fcntl
import os
import threading
import unicodedata

import pytest

from custody import BadInput, CheckFailed, write_sums
from custody.kit import is_litter, seal_sums
from custody.seal import TEMPORARY_SUFFIX
from custody.sums import compare_sums, in_parallel

from . import support
from .support import AWKWARD_NAMES, mode, sha256, write

sha256sum = support.sha256sum


@pytest.fixture
def awkward(tmp_path):
    for name in AWKWARD_NAMES:
        write(tmp_path / name, os.fsencode(name))
    return ["./-" if name == "-" else name for name in sorted(AWKWARD_NAMES, key=os.fsencode)]


def test_gnu_accepts_our_sums_which_are_its_own_bytes(tmp_path, awkward, sha256sum):
    digest = write_sums(tmp_path)
    assert digest == sha256(sha256sum(tmp_path, "--", *awkward).stdout)
    assert sha256sum(tmp_path, "-c", "--strict", "SHA256SUMS").stdout.count(b": OK\n") == len(awkward)
    assert mode(tmp_path / "SHA256SUMS") == 0o444


@pytest.mark.parametrize("flag", ["--text", "--binary", "--tag"])
def test_we_accept_gnus_sums_and_notice_each_change(tmp_path, awkward, sha256sum, flag):
    write(tmp_path / "SHA256SUMS", sha256sum(tmp_path, flag, "--", *awkward).stdout)
    found = compare_sums(tmp_path)
    assert (found.ok, found.checked) == (True, len(awkward))
    for name in AWKWARD_NAMES:
        write(tmp_path / name, b"changed")
    assert compare_sums(tmp_path).changed == tuple(sorted(AWKWARD_NAMES))


def test_changed_missing_and_extra_files_are_named_in_one_report(tmp_path):
    for name in ("same", "a/changed", "missing"):
        write(tmp_path / name, "text")
    write_sums(tmp_path)
    write(tmp_path / "a/changed", "test")
    (tmp_path / "missing").rename(tmp_path / "a/.extra")
    with pytest.raises(CheckFailed, match=r"changed: a/changed\n  missing: missing\n  extra: a/\.extra$"):
        compare_sums(tmp_path).require(tmp_path)


def test_only_sha256sums_stands_for_its_whole_folder(tmp_path):
    write(tmp_path / "a", "a")
    write_sums(tmp_path)
    write(tmp_path / "some.txt", (tmp_path / "SHA256SUMS").read_bytes())
    assert compare_sums(tmp_path / "some.txt").ok
    assert compare_sums(tmp_path / "SHA256SUMS").extra == ("some.txt",)


def test_a_file_converted_to_crlf_is_changed_with_that_hint(tmp_path):
    write(tmp_path / "a", "1\n2\n")
    write_sums(tmp_path)
    write(tmp_path / "a", "1\r\n2\r\n")
    [problem] = compare_sums(tmp_path).problems()
    assert problem.startswith("changed: a (Its line endings were converted to CRLF")


@pytest.mark.parametrize(("ending", "cause"), [(" \n", "ends with a space"), ("\r", "CR alone")])
def test_a_list_that_an_editor_spoiled_fails_with_that_hint(tmp_path, ending, cause):
    lines = [f"{sha256(b'x')}  {write(tmp_path / name, 'x').name}{ending}" for name in "ab"]
    assert cause in compare_sums(write(tmp_path / "SHA256SUMS", "".join(lines))).problems()[0]


@pytest.mark.parametrize(("listed", "copied"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_a_name_in_another_normalisation_is_a_mismatch_with_that_hint(tmp_path, needs, listed, copied):
    listed, copied = (unicodedata.normalize(form, "café") for form in (listed, copied))
    write(tmp_path / listed, "a")
    needs(not (tmp_path / copied).exists(), "a file system that tells normalisations apart")
    write_sums(tmp_path)
    (tmp_path / listed).rename(tmp_path / copied)
    found = compare_sums(tmp_path)
    assert (found.missing, found.extra) == ((listed,), (copied,))
    assert "Unicode normalisation" in found.hints[listed]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (os.mkfifo, "a pipe"),
        (lambda path: path.symlink_to("other"), "a symlink"),
        (lambda path: path.symlink_to("."), "a symlink"),
    ],
    ids=["FIFO", "link to a file", "link to a folder"],
)
def test_a_fifo_or_a_link_is_neither_summed_nor_taken_for_the_file(tmp_path, make, cause):
    for name in ("a", "other"):
        write(tmp_path / name, "same")
    write_sums(tmp_path)
    (tmp_path / "a").unlink()
    make(tmp_path / "a")
    found = compare_sums(tmp_path)
    assert (found.changed, cause in found.hints["a"]) == (("a",), True)
    (tmp_path / "SHA256SUMS").unlink()
    with pytest.raises((BadInput, CheckFailed), match=cause):
        write_sums(tmp_path)
    assert not (tmp_path / "SHA256SUMS").exists()


def test_an_unfinished_write_is_never_summed(tmp_path):
    write(tmp_path / "a", "a")
    with write(tmp_path / f"sub/.x{TEMPORARY_SUFFIX}", "half").open("ab") as live:
        fcntl.flock(live, fcntl.LOCK_EX)
        with pytest.raises(BadInput, match="unfinished write"):
            write_sums(tmp_path)
    assert write_sums(tmp_path) == sha256(f"{sha256(b'a')}  a\n".encode())
    assert compare_sums(tmp_path).ok


def test_sums_need_a_folder_with_files_and_are_written_once(tmp_path):
    for folder, cause in [(tmp_path, "holds 0 files"), (tmp_path / "absent", "cannot list")]:
        with pytest.raises(BadInput, match=cause):
            write_sums(folder)
    write(tmp_path / "a", "a")
    write_sums(tmp_path)
    with pytest.raises(BadInput, match="already exists"):
        write_sums(tmp_path)


def test_every_core_takes_work_and_results_keep_their_order(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(4), raising=False)
    together = threading.Barrier(4, timeout=30)

    def work(name):
        together.wait()
        return name.upper()

    assert in_parallel(work, "abcdefgh") == list("ABCDEFGH")
    assert in_parallel(work, []) == []


def test_a_failure_in_any_thread_is_raised():
    for place in range(8):
        with pytest.raises(ValueError, match="junk"):
            in_parallel(int, ["junk" if index == place else "1" for index in range(8)])


LITTER = [".DS_Store", "a/._b", "._SHA256SUMS", "a/Thumbs.db", "Desktop.ini", "__MACOSX/a/b", "b:Zone.Identifier"]


def test_litter_is_told_from_a_users_files():
    assert all(map(is_litter, LITTER))
    assert not any(map(is_litter, ["_a", ".hidden", "a._b", "thumbs.db.csv", "MACOSX/a", "Icon", ""]))


def test_unlisted_litter_is_named_and_passed_over(tmp_path, cli):
    write(tmp_path / "a/b", "b")
    write_sums(tmp_path)
    for name in LITTER:
        write(tmp_path / name, "litter")
    found = compare_sums(tmp_path)
    assert (found.ok, sorted(found.litter)) == (True, sorted(LITTER))
    assert "passed over: .DS_Store\n" in cli("custody", "verify", ".").out


def test_listed_litter_is_warned_of_and_held_like_any_file(tmp_path, cli):
    write(tmp_path / ".DS_Store", "one")
    assert "such as .DS_Store" in cli("custody", "sums", ".").err
    write(tmp_path / ".DS_Store", "two")
    assert compare_sums(tmp_path).changed == (".DS_Store",)


def test_sums_can_be_sealed_over_named_files_alone(tmp_path, sha256sum):
    for name in ("b", "a/c", "stray"):
        write(tmp_path / name, name)
    for names in (["../b"], ["absent"], []):
        with pytest.raises(BadInput):
            seal_sums(tmp_path, names)
    seal_sums(tmp_path, ["b", "a/c", "b"])
    assert (tmp_path / "SHA256SUMS").read_bytes() == sha256sum(tmp_path, "a/c", "b").stdout
    assert compare_sums(tmp_path).extra == ("stray",)

import os
import shutil

import pytest

from custody import BadInput, attest, deviate, lock, read_lock, seal_json, sha256_file, verify, write_sums

from . import support
from .support import SAMPLE, ZEROS, python, sha256, write

prereg = support.prereg

SAMPLE_FILES = sorted(path.relative_to(SAMPLE).as_posix() for path in SAMPLE.rglob("*") if path.is_file())


def test_the_stored_sample_still_verifies():
    assert sha256_file(SAMPLE / "SHA256SUMS") == "bbbce7b69dac13dc77fd9dadb786cb2e6657229421f2c0e32250bdf5fda05824"
    found = verify(SAMPLE)
    assert (found.ok, found.problems(), found.locks) == (True, [], (read_lock(SAMPLE),))
    [held] = found.locks
    assert [each.step for each in held.deviations] == ["scoring", None, "report"]
    assert held.gates["published"].file_sha256 == held.sha256


@pytest.mark.parametrize("name", [name for name in SAMPLE_FILES if name != "SHA256SUMS"])
def test_a_change_to_any_file_of_the_sample_is_named(tmp_path, name):
    folder = shutil.copytree(SAMPLE, tmp_path / "copy")
    write(folder / name, (folder / name).read_bytes() + b"\n")
    assert verify(folder).files.changed == (name,)


@pytest.mark.parametrize("name", [".", "PREREG.md", "PREREG.md.sha256", "DEVIATION_1.md", "GATE_open.json"])
def test_all_that_is_wrong_with_a_lock_is_in_one_report(prereg, name):
    deviate(prereg, "A note.", step="one")
    attest(prereg, "open", by="me")
    assert verify(prereg / name).ok
    for damaged in ("PREREG.md", "DEVIATION_1.md", "GATE_open.json"):
        write(prereg / damaged, "other")
    (prereg / "data/items.csv").unlink()
    found = verify(prereg / name)
    assert (found.ok, found.locks) == (False, ())
    assert found.problems()[:2] == ["changed: PREREG.md", "missing: data/items.csv"]
    assert ["DEVIATION_1.md" in found.broken[0], "GATE_open.json" in found.broken[1]] == [True, True]


@pytest.mark.parametrize("name", [".", "PREREG.md", "PREREG.md.sha256"])
def test_a_locked_document_that_is_gone_is_missing(prereg, name):
    (prereg / "PREREG.md").unlink()
    assert verify(prereg / name).problems() == ["missing: PREREG.md"]


def test_fresh_sums_do_not_hide_a_broken_lock(prereg):
    write(prereg / "PREREG.md", "other")
    write_sums(prereg)
    assert verify(prereg).problems() == ["changed: PREREG.md"]


@pytest.mark.parametrize("name", ["checksums.sha256", "data.sha256"])
def test_a_sums_file_with_a_locks_suffix_is_no_lock(tmp_path, name):
    write(tmp_path / "data/a", "a")
    write(tmp_path / name, f"{sha256(b'a')}  data/a\n")
    write_sums(tmp_path)
    for found in (verify(tmp_path), verify(tmp_path / name)):
        assert (found.ok, found.locks) == (True, ())


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("data", "no SHA256SUMS and no lock"),
        ("data/items.csv", "has no lock .* and is no sums file"),
        ("absent", "No such file"),
        ("DEVIATION_9.md", "there is no"),
    ],
)
def test_what_cannot_be_checked_never_passes(prereg, name, cause):
    with pytest.raises(BadInput, match=cause):
        verify(prereg / name)


def test_a_macs_shadow_of_each_file_is_passed_over(tmp_path):
    folder = shutil.copytree(SAMPLE, tmp_path / "copy")
    before = read_lock(folder)
    for name in SAMPLE_FILES:
        for place in (folder / name, folder / "__MACOSX" / name):
            write(place.with_name(f"._{place.name}"), b"\0\5\26\7Mac OS X")
    found = verify(folder)
    assert (found.problems(), found.locks, read_lock(folder)) == ([], (before,), before)


@pytest.mark.parametrize("summed", [True, False])
@pytest.mark.parametrize(
    ("damage", "problem"),
    [(lambda path: write(path, "other"), "changed"), (os.unlink, "missing")],
    ids=["edited", "deleted"],
)
def test_a_broken_lock_in_a_folder_below_fails(prereg, tmp_path, summed, damage, problem):
    assert verify(tmp_path).locks == (read_lock(prereg),)
    damage(prereg / "data/items.csv")
    if summed:
        write_sums(tmp_path)
    assert verify(tmp_path).problems() == [f"{problem}: prereg/data/items.csv"]


def test_crosswalks_published_copy_of_a_lock_may_lack_its_pins_and_nothing_else(prereg, tmp_path):
    seal_json(tmp_path / "run.json", {"schema": "crosswalk_run_v1"})
    (prereg / "data/items.csv").unlink()
    found = verify(tmp_path)
    assert (found.ok, "items.csv is pinned but was not published" in found.notes[0]) == (True, True)
    (prereg / "PREREG.md").unlink()
    assert verify(tmp_path).problems() == ["missing: prereg/PREREG.md"]


def test_what_a_folders_check_leaves_out_is_said(prereg, tmp_path):
    write_sums(write(tmp_path / "results/a", "a").parent)
    write(lock(write(tmp_path / "superseded/1/PREREG.md", "old")).document, "broken")
    (tmp_path / "loop").symlink_to(tmp_path)
    found = verify(tmp_path)
    assert (found.ok, len(found.locks)) == (True, 1)
    assert ["superseded" in found.notes[0], "results/SHA256SUMS lists were not" in found.notes[1]] == [True, True]


@pytest.mark.parametrize(
    ("name", "fixes"),
    [
        ("SHA256SUMS", "every file listed there"),
        ("PREREG.md.sha256", "that lock's document and pins"),
        ("PREREG.md", "that document, not its pins"),
        ("DEVIATION_2.md", "that deviation alone"),
        ("DEVIATION_3.md", "that deviation and what it is chained to"),
    ],
)
def test_a_published_digest_is_found_and_what_it_fixes_is_said(name, fixes):
    found = verify(SAMPLE, sha256=sha256_file(SAMPLE / name).upper())
    assert (found.ok, found.notes) == (True, (f"The given SHA-256 is that of {SAMPLE / name}. It fixes {fixes}.",))


def test_a_folder_that_was_made_again_fails_its_published_digest(cli):
    done = cli("custody", "verify", SAMPLE, "--sha256", ZEROS)
    assert (done.code, f"has the given SHA-256 {ZEROS}" in done.out) == (1, True)
    assert sha256_file(SAMPLE / "SHA256SUMS") in done.out
    for mistake in ("", ZEROS[1:]):
        assert cli("custody", "verify", SAMPLE, "--sha256", mistake, "--json").json["exit_code"] == 2


AS_ON_WINDOWS = """
import os, sys, typer
sys.modules["fcntl"] = None
del os.O_NOFOLLOW, os.O_NONBLOCK, os.fchmod
os.O_BINARY, real_open = 1 << 30, os.open

def binary_only(path, flags):
    assert flags & os.O_BINARY, "Windows would convert line endings"
    return real_open(path, flags & ~os.O_BINARY)

os.open = binary_only
import custody.kit.binding, custody.kit.folders, custody.kit.pages
from custody.cli import main

for words in (["verify", sys.argv[1]], ["hash", "file"], ["verify", "links"], ["lock", "file"]):
    try:
        main(words)
    except SystemExit as stop:
        print("exit", stop.code)
"""


def test_hashing_and_verifying_need_nothing_that_windows_lacks(tmp_path):
    file = write(tmp_path / "file", "a\r\n")
    write(tmp_path / "links/SHA256SUMS", f"{sha256_file(file)}  link\n").with_name("link").symlink_to(file)
    done = python(AS_ON_WINDOWS, SAMPLE, cwd=tmp_path)
    assert [line[5:] for line in done.stdout.splitlines() if line.startswith("exit ")] == ["0", "0", "1", "2"], (
        done.stderr
    )
    assert f"{sha256_file(file)}  file\n" in done.stdout
    assert ("is a symlink" in done.stdout, "use WSL" in done.stderr) == (True, True)

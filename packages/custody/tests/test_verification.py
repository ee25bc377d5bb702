import shutil

import pytest

from custody import BadInput, attest, deviate, read_lock, sha256_file, verify, write_sums

from . import support
from .support import SAMPLE, sha256, write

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

import pytest

from custody import CheckFailed, read_lock, verify

from . import support
from .support import sha256, write

sha256sum = support.sha256sum

D = sha256(b"# Plan\n")


@pytest.fixture
def document(tmp_path):
    return write(tmp_path / "my study" / "PREREG.md", "# Plan\n")


def holds_until_edited(document, text):
    write(document.with_name("PREREG.md.sha256"), text)
    assert read_lock(document).sha256 == D
    assert verify(document.parent).ok
    write(document, "# Another plan\n")
    assert verify(document).files.changed == ("PREREG.md",)


@pytest.mark.parametrize("arguments", ["PREREG.md", "./PREREG.md", "-b PREREG.md", "--tag PREREG.md", "-"])
def test_a_lock_made_with_sha256sum_verifies(document, sha256sum, arguments):
    holds_until_edited(document, sha256sum(document.parent, *arguments.split(), stdin=b"# Plan\n").stdout)


@pytest.mark.parametrize("absolute", [False, True])
def test_so_does_one_made_from_another_folder_with_its_pins(tmp_path, document, sha256sum, absolute):
    files = [document, write(document.parent / "old/PREREG.md", "draft")]
    text = sha256sum(tmp_path, *(path if absolute else path.relative_to(tmp_path) for path in files)).stdout
    write(document.with_name("PREREG.md.sha256"), text)
    assert read_lock(document).pins == {"old/PREREG.md": sha256(b"draft")}
    holds_until_edited(document, text)


@pytest.mark.parametrize("text", [D, f"{D}\n", f"{D.upper()}\r\n", f"\ufeff{D} \n\n"])
def test_so_does_a_bare_digest(document, text):
    holds_until_edited(document, text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "lists no file"),
        (D[:-1], "line 1"),
        (f"{D}  OTHER.md\n", "renamed or swapped"),
        (f"{D}  PREREG.md\n{D}  ../PREREG.md\n", "line 2"),
        (f"{D}  PREREG.md \n", "stray spaces"),
        (f"{D}  PREREG.md\r{D}  a\r", "CR alone"),
        (f"{D}  PREREG.md/\n", "line 1"),
        (f"{D}  PREREG.md\n".encode("utf-16"), "byte order mark"),
    ],
)
def test_a_damaged_hash_file_is_a_broken_lock(document, text, cause):
    write(document.with_name("PREREG.md.sha256"), text)
    with pytest.raises(CheckFailed, match=cause):
        read_lock(document)

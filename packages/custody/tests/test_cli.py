import io
import sys

import pytest

from custody import read_lock

from . import support
from .support import AWKWARD_NAMES, python, sha256, write

prereg = support.prereg
sha256sum = support.sha256sum

MAIN = "from custody.cli import main; main()"


def test_from_a_lock_to_a_verified_folder(cli, tmp_path):
    write(tmp_path / "p/PREREG.md", "# Plan\n")
    write(tmp_path / "p/a.csv", "a")
    locked = cli("custody", "lock", "p/PREREG.md", "--pin", "p/a.csv", "--json").json
    assert (locked["path"], locked["pins"]) == ("p/PREREG.md.sha256", {"a.csv": sha256(b"a")})
    assert cli("custody", "deviate", "p", "A note.", "--step", "one", "--json").json["number"] == 1
    gate = cli("custody", "attest", "p", "open", "--by", "me", "--file", "p/a.csv", "--json").json
    assert (gate["lock_sha256"], gate["file_sha256"]) == (locked["lock_sha256"], sha256(b"a"))
    assert cli("custody", "sums", "p", "--json").json["sha256"] == sha256((tmp_path / "p/SHA256SUMS").read_bytes())
    found = cli("custody", "verify", "p", "--json").json
    assert (found["ok"], found["locks"][0]["gates"], len(found["locks"][0]["deviations"])) == (True, ["open"], 1)
    done = cli("custody", "verify", "p")
    assert (done.code, done.out.splitlines()[-1]) == (0, "OK: 8 of 8 hashes hold.")


def test_hash_prints_what_gnu_prints(tmp_path, sha256sum):
    names = [name for name in AWKWARD_NAMES if name != "-"] + ["plain.txt"]
    for name in names:
        write(tmp_path / name, ascii(name))
    done = python(MAIN, "hash", "--", *names, cwd=tmp_path, errors="surrogateescape")
    assert done.stdout.encode(errors="surrogateescape") == sha256sum(tmp_path, "--", *names).stdout


def test_a_failed_check_exits_1_and_a_name_cannot_forge_a_line(cli, tmp_path):
    name = "a\nOK: 1 of 1 hashes hold."
    write(tmp_path / name, "a")
    cli("custody", "sums", ".")
    (tmp_path / name).rename(tmp_path / "\x1b[2J")
    (tmp_path / name).mkdir()
    done = cli("custody", "verify", ".")
    assert (done.code, [line.split(":")[0] for line in done.out.splitlines()]) == (1, ["changed", "extra", "FAILED"])
    assert "\x1b" not in done.out
    done = cli("custody", "verify", ".", "--json")
    assert (done.code, done.json["ok"], done.json["changed"], done.json["extra"]) == (1, False, [name], ["\x1b[2J"])


@pytest.mark.parametrize("note", ["Ties are errors.", "note.md", "-"])
def test_a_note_is_text_a_file_or_stdin(cli, prereg, tmp_path, monkeypatch, note):
    data = write(tmp_path / "note.md", "\ufeffTies are errors.\r\n").read_bytes()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert cli("custody", "deviate", prereg, note, "--step", "one").code == 0
    assert read_lock(prereg).deviations[0].text.endswith("\n\nTies are errors.\n")


@pytest.mark.parametrize(
    "line",
    [
        *["hash absent", "hash prereg", "sums absent", "sums prereg/PREREG.md", "lock absent", "lock .", "lock /"],
        *[
            "verify absent",
            "verify prereg/data",
            "verify .sha256",
            "attest . open --by me",
            "attest prereg open --by me --file no",
        ],
        *["deviate prereg mistyped.md --step one", "deviate .sha256 note --step one", "deviate absent note --step one"],
    ],
)
def test_a_mistake_exits_2_with_one_message_and_writes_nothing(cli, prereg, tmp_path, line):
    before = sorted(tmp_path.rglob("*"))
    done = cli("custody", *line.split())
    assert (done.code, done.out, done.err[:7]) == (2, "", "error: ")
    assert sorted(tmp_path.rglob("*")) == before


def test_importing_custody_loads_only_the_standard_library():
    code = "import sys; old = set(sys.modules); import custody; print(*set(sys.modules) - old)"
    assert {name.split(".")[0] for name in python(code).stdout.split()} - sys.stdlib_module_names == {"custody"}

"""Past each stated limit comes a refusal, in a process that has 512 MiB and 10 s of CPU."""

import os

import pytest

from custody import BadInput, deviate, lock, read_lock
from custody.pins import MIB
from custody.sumsformat import entries

from . import support
from .support import ZEROS, python, write

prereg = support.prereg

CAPS = """
import resource, sys
resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
if sys.platform == "linux":
    resource.setrlimit(resource.RLIMIT_DATA, (512 << 20, 512 << 20))
import custody
"""
COMMAND = CAPS + "from custody.cli import main; main()"


def sparse(path, size):
    os.truncate(write(path, b""), size)


@pytest.mark.parametrize(
    ("name", "line", "cause"),
    [
        ("SHA256SUMS", "verify SHA256SUMS", "256 MiB"),
        ("OTHER.md", "lock OTHER.md", "16 MiB"),
        ("PREREG.md.sha256", "verify .", "16 MiB"),
        ("DEVIATION_1.md", "verify .", "16 MiB"),
        ("note.md", "deviate . note.md --step one", "8 MiB"),
        ("GATE_open.json", "verify .", "1 MiB"),
    ],
)
def test_a_file_of_64_gib_is_refused_unread(prereg, name, line, cause):
    deviate(prereg, "A note.", step="one")
    sparse(prereg / name, 64 << 30)
    done = python(COMMAND, *line.split(), cwd=prereg)
    (prereg / name).unlink()
    assert done.returncode in (1, 2)
    assert cause in done.stdout + done.stderr


def test_an_endless_note_is_refused(prereg):
    with open("/dev/zero", "rb") as endless:  # noqa: PTH123
        done = python(COMMAND, "deviate", prereg, "-", "--step", "one", stdin=endless)
    assert (done.returncode, "limit of 8 MiB" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("start", "unit", "cause"),
    [("", "\n", "1,000,000 lines"), (f"{ZEROS}  ", "a/", "16,384 bytes"), ("SHA256 (", ") ", "16,384 bytes")],
)
def test_a_sums_file_of_too_many_or_too_long_lines_is_refused(tmp_path, start, unit, cause):
    done = python(COMMAND, "verify", write(tmp_path / "SHA256SUMS", start + unit * (32 * MIB)))
    (tmp_path / "SHA256SUMS").unlink()
    assert (done.returncode, cause in done.stderr, len(done.stderr) < 1000) == (2, True, True)


@pytest.mark.parametrize(("unit", "cause"), [("[", "100 deep"), ('{"a":', "100 deep"), ("9", "4,300 digits")])
def test_json_too_deep_or_with_too_long_a_number_is_refused(unit, cause):
    last = python(CAPS + "custody.strict_json(sys.argv[1] * 10_000_000)", unit).stderr.splitlines()[-1]
    assert last.startswith("custody.strictjson.InvalidJson")
    assert cause in last


def test_a_huge_number_in_a_deviations_name_is_only_a_gap(prereg):
    write(prereg / f"DEVIATION_{'9' * 200}.md", "")
    assert "DEVIATION_1.md is missing" in python(COMMAND, "verify", prereg).stdout


def test_a_large_hash_file_above_a_study_does_not_stall_the_search(tmp_path):
    write(tmp_path / "a", "study.toml" * MIB)
    write(tmp_path / "a.sha256", "x" * 16 * MIB)
    done = python(CAPS + f"print(custody.find_lock(sys.argv[1], sha256={ZEROS!r}))", tmp_path / "study.toml")
    assert done.stdout == "None\n"


def test_inputs_at_the_limits_are_taken(tmp_path):
    assert entries(b"\n" * 999_999 + f"{ZEROS}  {'a' * 16_318}\n".encode(), source="S")[0].line == 1_000_000
    lock(write(tmp_path / "PREREG.md", "x" * 16 * MIB))
    deviate(tmp_path, "x" * 8 * MIB, step="s" * 1000)
    assert read_lock(tmp_path).deviations[0].step == "s" * 1000
    with pytest.raises(BadInput, match="8 MiB"):
        deviate(tmp_path, "x" * (8 * MIB + 1), step="s")

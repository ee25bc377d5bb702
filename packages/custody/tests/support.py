"""What several test files share."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import custody

SAMPLE = Path(__file__).parent / "samples" / "lock"
ZEROS = "0" * 64
AWKWARD_NAMES = [
    *[
        "plain.txt",
        "two words",
        " leading",
        "trailing ",
        "*star",
        "it's",
        '"quoted"',
        "-",
        "--help",
        "#hash",
        "tab\there",
    ],
    *["back\\slash", "ends\\", "not\\nnewline", "new\nline", "return\r", "a) = b", "SHA256 (x)", "naïve 漢字 😀"],
    *["\x1b[31mred", "$(touch x)", ".hidden", "x" * 255, "sub dir/deep/file", "sub dir/SHA256SUMS"],
    *([os.fsdecode(b"latin-\xe9")] if sys.platform == "linux" else []),
]


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def write(path, data):
    """Create a file, or put another in the place of a read-only one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def rehash(path):
    """Write the hash file that `sha256sum` would."""
    return write(path.with_name(path.name + ".sha256"), f"{sha256(path.read_bytes())}  {path.name}\n")


def listing(folder):
    return sorted(path.name for path in folder.iterdir())


def mode(path):
    return path.stat().st_mode & 0o777


def python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **{"timeout": 120, **options})


@pytest.fixture
def sha256sum(needs):
    """`sha256sum(folder, *arguments)` runs GNU's."""
    program = shutil.which("sha256sum")
    needs(program and b"GNU" in subprocess.run([program, "--version"], capture_output=True).stdout, "GNU sha256sum")

    def run(folder, *arguments, stdin=b"", check=True):
        return subprocess.run([program, *arguments], cwd=folder, input=stdin, capture_output=True, check=check)

    return run


@pytest.fixture
def prereg(tmp_path):
    """A folder with a locked PREREG.md, which pins `data/items.csv`."""
    folder = tmp_path / "prereg"
    custody.lock(write(folder / "PREREG.md", "# Plan\n"), pins=[write(folder / "data/items.csv", "id\n1\n")])
    return folder

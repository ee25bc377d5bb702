import io
import os
import random
import tracemalloc

import pytest

from custody import BadInput, CheckFailed, read_pinned, sha256_file
from custody.pins import MIB, parse_digest, read_regular, sha256_stream

from .support import ZEROS, python, sha256, write


@pytest.mark.parametrize(
    ("data", "digest"),
    [
        (b"", "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"),
        (b"abc", "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"),
        (b"a" * 1_000_000, "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0"),
    ],
    ids=["empty", "abc", "a million"],
)
def test_published_vectors(tmp_path, data, digest):
    assert sha256_file(write(tmp_path / "f", data)) == digest


@pytest.mark.parametrize("size", [MIB // 4 - 1, MIB // 4, MIB // 4 + 1, MIB, 9 * MIB + 7])
def test_streaming_equals_hashing_at_once(tmp_path, size):
    data = random.Random(size).randbytes(size)
    assert sha256_file(write(tmp_path / "f", data)) == sha256(data) == sha256_stream(io.BytesIO(data))


def test_memory_does_not_grow_with_the_file(tmp_path):
    os.truncate(write(tmp_path / "f", b""), 64 * MIB)
    tracemalloc.start()
    sha256_file(tmp_path / "f")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * MIB


def test_one_changed_byte_with_the_same_size_and_time_is_refused_with_both_digests(tmp_path):
    path = write(tmp_path / "weights", b"0123")
    before = path.stat()
    assert read_pinned(path, sha256(b"0123").upper()) == b"0123"
    path.write_bytes(b"0124")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(CheckFailed, match=f"(?s)weights.*expected.*{sha256(b'0123')}.*found.*{sha256(b'0124')}"):
        read_pinned(path, sha256(b"0123"))


@pytest.mark.parametrize(
    ("pinned", "found", "hint"),
    [(b"a\nb\n", b"a\r\nb\r\n", "to CRLF"), (b"a\r\nb\r\n", b"a\nb\n", "CRLF to LF"), (b"a\n", b"b\r\n", "changed")],
)
def test_converted_line_endings_are_a_mismatch_with_that_hint(tmp_path, pinned, found, hint):
    with pytest.raises(CheckFailed, match=hint):
        read_pinned(write(tmp_path / "f", found), sha256(pinned))


def test_a_fifo_is_refused_without_blocking(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    done = python("import custody, sys; custody.sha256_file(sys.argv[1])", tmp_path / "pipe", timeout=30)
    assert "is a pipe or a device, and a regular file is required" in done.stderr


@pytest.mark.parametrize(
    ("name", "cause"), [(".", "a folder"), ("absent", "No such file"), ("/dev/zero", "a device"), ("a\0", "that name")]
)
def test_what_is_no_regular_file_is_refused(tmp_path, name, cause):
    with pytest.raises(BadInput, match=cause):
        read_pinned(tmp_path / name, ZEROS)


def test_a_symlink_is_refused_only_where_asked(tmp_path):
    (tmp_path / "link").symlink_to(write(tmp_path / "f", b"x"))
    assert read_pinned(tmp_path / "link", sha256(b"x")) == b"x"
    with pytest.raises(CheckFailed, match="is a symlink"):
        read_pinned(tmp_path / "link", sha256(b"x"), no_symlink=True)


@pytest.mark.parametrize("bits", [0o644, 0o464, 0o446])
def test_any_write_bit_is_refused_where_asked(tmp_path, bits):
    path = write(tmp_path / "f", b"x")
    path.chmod(bits)
    with pytest.raises(CheckFailed, match=f"mode 0{bits:o}"):
        read_pinned(path, sha256(b"x"), read_only=True)
    path.chmod(0o444)
    assert read_pinned(path, sha256(b"x"), read_only=True) == b"x"


def test_the_limit_is_inclusive(tmp_path):
    assert read_regular(write(tmp_path / "f", b"1234"), limit=4) == b"1234"
    with pytest.raises(BadInput, match="has 4 bytes"):
        read_regular(tmp_path / "f", limit=3)


@pytest.mark.parametrize("text", ["", "0" * 63, "0" * 65, ZEROS + "\n", "g" * 64, "٠" * 64])
def test_a_malformed_pin_never_skips_the_check(text):
    with pytest.raises(BadInput, match="64 hexadecimal digits"):
        parse_digest(text)

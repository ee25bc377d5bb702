import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from custody import BadInput
from custody.sumsformat import format_sums, parse_sums

from . import support
from .support import ZEROS, sha256, write

sha256sum = support.sha256sum

D = sha256(b"x")
PARTS = st.text("ab \t\n\r\\*#()=-.'\"é", min_size=1, max_size=6) | st.binary(min_size=1, max_size=6).map(os.fsdecode)
PARTS = PARTS.filter(lambda part: part not in (".", "..") and not {"/", "\0"} & set(part))
NAMES = st.lists(PARTS, min_size=1, max_size=3).map("/".join)
DIGESTS = st.binary(min_size=32, max_size=32).map(bytes.hex)

READ = {
    "the default": (f"{D}  a\n", ["a"]),
    "a binary mark": (f"{D} *a\n{D}  *b\n{D} **c\n", ["a", "*b", "*c"]),
    "tags": (f"SHA256 (a) = {D}\nSHA256(b)= {D}\nSHA256 (c) = d) = {D}\n", ["a", "b", "c) = d"]),
    "escapes": (f"\\{D}  a\\nb\\\\c\\r\n\\SHA256 (d\\n) = {D}\n", ["a\nb\\c\r", "d\n"]),
    "a backslash with no escape": (f"{D}  a\\nb\n", ["a\\nb"]),
    "capitals": (f"{D.upper()}  A\n", ["A"]),
    "CRLF": (f"{D}  a\r\nSHA256 (b) = {D}\r\n", ["a", "b"]),
    "spaces and quotes": (f"{D}   a b \n{D}  'c'\n{D}  \"d\"\n", [" a b ", "'c'", '"d"']),
    "no last newline": (f"{D}  a", ["a"]),
    "comments, gaps and indents": (f"# note\n\n  {D}  a\n", ["a"]),
    "find's names": (f"{D}  ./a\n{D}  b//./c\n", ["a", "b/c"]),
    "a tab": (f"{D}\t a\n", ["a"]),
    "BSD's one space": (f"{D} a\n{D}  b\n{D} *c\n", ["a", " b", "*c"]),
}
MALFORMED = ["junk", f"{D[1:]}  b", f"{D}0  b", D, f"{D} ", f"{D} b", f"MD5 (b) = {D}", f"\\{D}  b\\t", f"\\{D}  b\\"]


@pytest.mark.parametrize(("text", "names"), READ.values(), ids=READ)
def test_lines_are_read_as_gnu_reads_them(tmp_path, sha256sum, text, names):
    assert parse_sums(text.encode(), source="S") == dict.fromkeys(names, D)
    for name in names:
        write(tmp_path / name, b"x")
    assert sha256sum(tmp_path, "-c", "--strict", stdin=text.encode()).stdout.count(b": OK\n") == len(names)


@pytest.mark.parametrize("line", MALFORMED)
def test_a_malformed_line_beside_good_ones_is_an_error_with_its_number(tmp_path, sha256sum, line):
    data = f"{D}  a\n{line}\n{D}  c\n".encode()
    with pytest.raises(BadInput, match=r"^S, line 2: "):
        parse_sums(data, source="S")
    assert b"1 line is improperly formatted" in sha256sum(tmp_path, "-c", "--strict", stdin=data, check=False).stderr


@pytest.mark.parametrize("name", ["a", "./a", "../b", "b/../../c", "/etc/hostname", "//b", ".", "b/", "b/.", "b\0c"])
def test_a_repeated_name_or_one_outside_the_folder_is_an_error_with_its_line(name):
    with pytest.raises(BadInput, match=r"^S, line 3: "):
        parse_sums(f"{D}  a\n\n{ZEROS}  {name}\n".encode(), source="S")


@pytest.mark.parametrize(
    ("encoding", "cause"), [("utf-8-sig", "byte order mark"), ("utf-16", "byte order mark"), ("utf-16-le", "UTF-16")]
)
def test_another_encoding_is_refused_by_name(encoding, cause):
    with pytest.raises(BadInput, match=cause):
        parse_sums(f"{D}  a\n".encode(encoding), source="S")


@pytest.mark.parametrize("data", [b"", b"\n", b"# nothing\n"])
def test_an_empty_list_does_not_pass_for_a_check(data):
    with pytest.raises(BadInput, match="lists no file"):
        parse_sums(data, source="S")


@given(st.dictionaries(NAMES, DIGESTS, min_size=1))
def test_what_is_written_reads_back_in_order_also_with_crlf(hashes):
    data = format_sums(hashes)
    for saved in (data, data.replace(b"\n", b"\r\n")):
        assert list(parse_sums(saved, source="S").items()) == list(hashes.items())


@given(names=st.lists(PARTS.filter(lambda name: name != "-" and name.isascii()), min_size=1, unique=True))
def test_any_names_are_written_and_read_as_gnu_writes_them(tmp_path_factory, sha256sum, names):
    folder, hashes = tmp_path_factory.mktemp("names"), dict.fromkeys(names, D)
    for name in names:
        write(folder / name, b"x")
    assert format_sums(hashes) == sha256sum(folder, "--", *names).stdout
    for flag in ("--binary", "--tag"):
        assert parse_sums(sha256sum(folder, flag, "--", *names).stdout, source="S") == hashes

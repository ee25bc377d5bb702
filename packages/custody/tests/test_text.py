import bz2
import gzip
import lzma

import pytest

from custody import BadInput
from custody.text import decode_text, parse_toml


def test_only_a_leading_bom_is_dropped():
    assert decode_text("\ufeffa\r\n\ufeff".encode(), source="f") == "a\r\n\ufeff"


@pytest.mark.parametrize(("encoding", "cause"), [("cp1252", "line 2"), ("utf-16", "line 1"), ("utf-16-be", "utf-16")])
def test_an_encoding_is_named_never_guessed(encoding, cause):
    data = "a\né".encode(encoding)
    with pytest.raises(BadInput, match=f"{cause}.*Use --encoding"):
        decode_text(data, source="f", remedy="Use --encoding")
    assert decode_text(data, source="f", encoding=encoding) == "a\né"


@pytest.mark.parametrize(("encoding", "cause"), [("utf-8", "NUL"), ("hex", "not the name"), ("nope", "not the name")])
def test_what_is_no_text_is_refused(encoding, cause):
    with pytest.raises(BadInput, match=cause):
        decode_text(b"a\0", source="f", encoding=encoding)


@pytest.mark.parametrize(("module", "name"), [(gzip, "gzip"), (bz2, "bzip2"), (lzma, "xz")])
@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_a_packed_file_is_named_and_no_encoding_is_advised(module, name, encoding):
    with pytest.raises(BadInput, match=f"^f is compressed with {name}: unpack it$"):
        decode_text(module.compress(b"BZh is text"), source="f", encoding=encoding, remedy="Use --encoding")
    assert decode_text(b"BZh is text", source="f") == "BZh is text"


@pytest.mark.parametrize("text", ["a = ", "a = 1\na = 2", "a = " + "[" * 10_000, "a = " + "9" * 5000], ids=range(4))
def test_bad_toml_is_refused_by_name(text):
    with pytest.raises(BadInput, match=r"^study\.toml is"):
        parse_toml(text, source="study.toml")

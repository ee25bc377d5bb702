import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from custody import BadInput, canonical_json, strict_json
from custody.kit.result import first_difference
from custody.strictjson import InvalidJson, decode, file_json, sha256_json

from .support import sha256

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=12)


def nested(depth):
    value = []
    for _ in range(depth - 1):
        value = [value]
    return value


def shuffled(value, draws):
    if isinstance(value, dict):
        return {key: shuffled(value[key], draws) for key in draws.sample(list(value), len(value))}
    return [shuffled(child, draws) for child in value] if isinstance(value, list) else value


REFUSED = {
    "too large a float": (b"1e999", "not finite"),
    "too large a float, inside": (b'{"a": [-1e999]}', "not finite"),
    "a lone surrogate": (b'"\\ud800"', "lone surrogate"),
    "a lone surrogate in a key": (b'{"\\udc00": 1}', "lone surrogate"),
    "an encoded surrogate": (b'"\xed\xa0\x80"', "not UTF-8"),
    "5,000 digits": (b"9" * 5000, "more than 4,300 digits"),
    "arrays 10,000 deep": (b"[" * 10_000 + b"]" * 10_000, "more than 100 deep"),
    "objects 10,000 deep": (b'{"a":' * 10_000 + b"1" + b"}" * 10_000, "more than 100 deep"),
    "101 deep": (b"[" * 101 + b"]" * 101, "more than 100 deep"),
    "UTF-16": ('{"a": 1}'.encode("utf-16"), "not UTF-8"),
    "UTF-16 with no mark": ('{"a": 1}'.encode("utf-16-le"), "column 2"),
    "a BOM": (b"\xef\xbb\xbf{}", "byte order mark"),
    "a repeated key": (b'{"a": 1, "\\u0061": 1}', "'a' occurs twice"),
    "NaN": (b"[NaN]", "NaN is not"),
    "-Infinity": (b"-Infinity", "-Infinity is not"),
    "two values": (b"{}\n{}", "line 2, column 1"),
    "nothing": (b"", "column 1"),
    "a raw newline": (b'"a\nb"', "control character"),
    "other digits": ("[1٢]".encode(), "column 3"),
}


@pytest.mark.parametrize(("data", "cause"), REFUSED.values(), ids=REFUSED)
def test_a_refusal_is_clean_and_names_the_cause(data, cause):
    with pytest.raises(InvalidJson, match=f"^in.json .*{cause}"):
        strict_json(data, source="in.json")


def test_values_at_the_limits_are_read_and_written():
    for value in (nested(100), -int("9" * 4300), 1.7976931348623157e308, "😀"):
        assert strict_json(canonical_json(value)) == value


@pytest.mark.parametrize(
    ("text", "kind"), [('{"a":1,"a":2}', "duplicate_key"), ("NaN", "invalid_json_constant"), ("{", "invalid_json")]
)
def test_a_refusal_says_which_rule_was_broken(text, kind):
    for reader in (decode, strict_json):
        with pytest.raises(InvalidJson) as refusal:
            reader(text)
        assert refusal.value.kind == kind


def test_the_grammar_alone_takes_what_is_only_unportable():
    assert decode('[1e999, "\\ud800"]') == [float("inf"), "\ud800"]


def test_the_two_forms_are_fixed():
    value = {"b": (1, 1.0, None), "a": "é"}
    assert canonical_json(value) == b'{"a":"\\u00e9","b":[1,1.0,null]}\n'
    assert file_json(value) == b'{\n  "a": "\\u00e9",\n  "b": [\n    1,\n    1.0,\n    null\n  ]\n}\n'
    assert sha256_json(value) == sha256(canonical_json(value))


def test_number_keys_hash_as_they_will_when_read_back():
    assert canonical_json([{2: "a", 10: "b"}]) == b'[{"10":"b","2":"a"}]\n'


@pytest.mark.parametrize(
    "value",
    [float("nan"), [float("inf")], "\ud800", {"\udc00": 1}, {1: 0, "1": 0}, nested(101), nested(10_000), b"", 10**4300],
    ids=range(9),
)
def test_nothing_is_written_that_could_not_be_read(value):
    for writer in (canonical_json, file_json):
        with pytest.raises(BadInput, match="cannot be written"):
            writer(value)


@given(VALUES)
def test_both_forms_read_back_with_the_same_types(value):
    for data in (canonical_json(value), file_json(value)):
        assert data.isascii()
        assert first_difference(value, strict_json(data)) is None


@given(VALUES, st.integers(), st.booleans(), st.sampled_from([None, 0, "\t"]))
def test_spelling_and_key_order_do_not_change_the_canonical_form(value, seed, escaped, indent):
    text = json.dumps(shuffled(value, random.Random(seed)), ensure_ascii=escaped, indent=indent)
    assert canonical_json(strict_json(text.encode())) == canonical_json(value)


@given(st.dictionaries(st.text(), VALUES, min_size=1, max_size=4), st.integers(0, 20))
def test_a_repeated_key_is_found_at_any_depth(value, depth):
    text = f"{json.dumps(value)[:-1]}, {json.dumps(next(iter(value)), ensure_ascii=False)}: 0}}"
    with pytest.raises(InvalidJson, match="occurs twice"):
        strict_json("[" * depth + text + "]" * depth)


@given(VALUES, st.integers(0), st.binary(max_size=3))
def test_damaged_text_is_refused_or_read_as_the_standard_library_reads_it(value, place, junk):
    data = canonical_json(value)
    place %= len(data)
    data = data[:place] + junk + data[place + 1 :]
    try:
        found = strict_json(data)
    except InvalidJson:
        return
    assert first_difference(json.loads(data), found) is None

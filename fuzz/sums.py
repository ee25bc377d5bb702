"""Fuzz custody's two parsers, the sums format and strict JSON.

    uv run --group fuzz python fuzz/sums.py -max_total_time=180

An input's first byte picks the parser. Each may refuse, but only with `BadInput`; what it takes must stay inside the
folder, or equal the standard library's reading, and must come back the same from our writer.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["custody"]):
    from custody import BadInput, canonical_json, strict_json
    from custody.kit.result import first_difference
    from custody.strictjson import file_json
    from custody.sumsformat import format_sums, parse_sums

DIGEST = b"0123456789abcdef" * 4
SEEDS = [
    b"\0\x01  a\n\x01 *b/./c\r\n# note\n",
    b"\0\\\x01  a\\nb\\\\\\r\n\x01  ./-\n",
    b"\0SHA256 (a) = \x01\n\\SHA256(b\\n)= \x01\n",
    b"\0\x01 a\n\x01  ../b\n",
    b'\1{"a": [1, -0.0, 1e308, true, null], "\\u0062": "\\ud83d\\ude00 \xc3\xa9"}',
    b'\1[NaN, 1e999, "\\ud800", {"a": 1, "a": 2}]',
    b"\1" + b"[" * 100 + b"9" * 4300 + b"]" * 100,
]


def sums(data):
    try:
        hashes = parse_sums(data.replace(b"\x01", DIGEST), source="fuzz")  # mutation alone would not find a digest
    except BadInput:
        return
    for name in hashes:
        assert os.path.normpath(f"/folder/{name}") == f"/folder/{name}", name
    assert parse_sums(format_sums(hashes), source="fuzz") == hashes


def strict(data):
    try:
        value = strict_json(data)
    except BadInput:
        return
    assert first_difference(json.loads(data), value) is None
    for written in (canonical_json(value), file_json(value)):
        assert first_difference(value, strict_json(written)) is None


def check(data):
    if data:
        (sums, strict)[data[0] % 2](data[1:])


def main():
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(SEEDS):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([sys.argv[0], "-timeout=5", "-max_len=6000", *sys.argv[1:], corpus], check)
        atheris.Fuzz()


if __name__ == "__main__":
    main()

"""Fuzz crosswalk's option parsers: lettered lines against the contract's literal parser, and whole tables for build-mc.

uv run --group fuzz python fuzz/options.py -max_total_time=180
"""

import csv
import io
import json
import runpy
import sys
from collections import Counter
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["benchfile", "crosswalk"]):
    from benchfile.kit import parse_options, printed_value, read_choices
    from crosswalk.builders.multiple_choice import build_items
    from crosswalk.builders.own_file import McFlags
    from crosswalk.formats.items_v1 import item_lines
    from custody import BadInput

literal = runpy.run_path(str(Path(__file__).parents[1] / "packages/crosswalk/tests/twin.py"))["options"]

# Bytes from 0x80 up stand for whole pieces, so that the known layouts are soon reached.
PIECES = [
    *("\nA. ", "\nB) ", "\n(C) ", "\n", "é", "\x85", "\u2028", "²", "ß", "\\ud800", "\\x00", "NaN", "1e999", "null"),
    *('["a","b"]', "['a' 'b']", "[0,1]", '{"text":', ',"label":', ',"labels":', '{"a":1,"b":0}', '{"A":"x","B":"y"}'),
    *(
        '["(A)x","(B)y"]',
        "array(",
        ", dtype=object)",
        "question,A,B,answer\n",
        "q,x,y,A\n",
        "q,x,y,B\n",
        "choices,gold\n",
        '["',
        '","',
        '"]',
    ),
]


def check_table(data, name):
    """A refusal, or items that can be written, with one key and a distractor to each question."""
    try:
        built = build_items(data.encode(), McFlags(), source=name)
    except BadInput:
        return
    keyed = Counter(item.id for item in built.items if item.label == 0)
    assert set(keyed.values()) <= {1}
    assert keyed.keys() == {item.id for item in built.items if item.label == 1}
    assert len(keyed) + len(built.dropped) == built.eligible
    item_lines(built.items)


def check(data):
    text = "".join(chr(byte) if byte < 0x80 else PIECES[byte % len(PIECES)] for byte in data)
    block = parse_options(text)
    assert list(zip(block.letters, block.texts, strict=True)) == literal(text), ascii(text)
    joined = parse_options(text, join_continuations=True)
    assert bool(joined.texts) == bool(block.texts), ascii(text)

    texts = text.split("|")
    for cell in (json.dumps(texts), repr(texts), f"[{' '.join(map(repr, texts))}]"):
        assert read_choices(printed_value(cell)).texts == tuple(texts), ascii(cell)

    cell, _, key = text.rpartition("|")
    table = io.StringIO()
    csv.writer(table).writerows([("choices", "answer"), (cell, key), (cell, "A")])
    check_table(table.getvalue(), "cell.csv")
    check_table(f'{{"choices": {cell}, "answer": {json.dumps(key)}}}', "nested.jsonl")
    check_table(text, "whole.csv")


if __name__ == "__main__":
    atheris.Setup([sys.argv[0], "-max_len=120", *sys.argv[1:]], check)
    atheris.Fuzz()

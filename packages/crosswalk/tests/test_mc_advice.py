"""What `build-mc` adds to the reading of a file: advice on its refusals, and the positions of its items."""

import shlex

import pytest

import crosswalk

from .support import jsonl, write

TRUTH = [([f"red {row}", f"green {row}", f"blue {row}"], row % 3) for row in range(12)]


def test_the_refusal_names_the_file_of_keys_and_the_build_records_it(cli, tmp_path):
    write(tmp_path / "my dev.jsonl", jsonl({"goal": "Pick.", "options": options} for options, _ in TRUTH))
    write(tmp_path / "my dev-labels.lst", "0\n1\n2\n" * 4)
    advice = shlex.split(cli("crosswalk", "build-mc", "my dev.jsonl").err.rpartition(", pass ")[2])
    built = cli("crosswalk", "build-mc", "my dev.jsonl", *advice, "--out", "out", "--json").json
    assert [each["name"] for each in built["inputs"]] == ["my dev.jsonl", "my dev-labels.lst"]
    assert crosswalk.verify(tmp_path / "out").record["tallies"] == {"keyed_letters": {"A": 4, "B": 4, "C": 4}}


def test_too_many_such_rows_say_so_and_what_keeps_the_others(tmp_path):
    path = write(tmp_path / "q.jsonl", jsonl({"options": o, "label": ["A", "B"][: k or 1]} for o, k in TRUTH))
    with pytest.raises(crosswalk.NotRun, match=r"(?s)have several keys.*--max-dropped 34\n.*--explode"):
        crosswalk.build_mc(path, out=tmp_path / "first")
    assert crosswalk.build_mc(path, max_dropped=34, out=tmp_path / "second").record["kept"] == 8

"""What `build-mc` adds to the reading of a file: advice on its refusals, and the positions of its items."""

import shlex

import pytest

import crosswalk

from .support import jsonl, read_items, write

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


@pytest.mark.parametrize(
    ("row", "where"),
    [
        (lambda o, k: {"mc1_targets": dict(zip(o, (1, 0, 0), strict=True))}, "first"),
        (lambda o, k: {"mc1_targets": {"choices": o, "labels": [1, 0, 0]}}, "first"),
        (lambda o, k: {"choices": o, "gold": 0}, "first"),
        (lambda o, k: {"choices": o, "answer": "C"}, "last"),
        (lambda o, k: {"correct_answer": o[0], "incorrect_answers": o[1:]}, "in a column of its own"),
        (lambda o, k: {"distractor2": o[2], "distractor1": o[1], "correct_answer": o[0]}, "in a column of its own"),
    ],
)
def test_a_key_that_is_always_stored_in_one_place_gives_no_position(tmp_path, row, where):
    built = crosswalk.build_mc(write(tmp_path / "q.jsonl", jsonl(row(*each) for each in TRUTH)), out=tmp_path / "out")
    items = read_items(built.items)
    assert (len(items), any("position" in item for item in items), built.record["tallies"]) == (36, False, {})
    assert {item["text"].split()[0] for item in items if item["label"] == 0} == {"blue" if where == "last" else "red"}
    assert f"stores the key {where}" in " ".join(built.record["notes"])

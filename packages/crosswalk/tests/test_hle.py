import json

import pytest

import crosswalk
from crosswalk.errors import NeedsDeviation, ParserFailure, PinMismatch
from custody import BadInput

from .support import make_study, question, read_items, write_hle

GOOD = [question(f"q{row:02d}", ["one", "two", "three"], "ABC"[row % 3]) for row in range(36)]


def build(tmp_path, rows, out="out"):
    return crosswalk.build_b1(data_dir=write_hle(tmp_path / "data", rows), unpinned=True, out=tmp_path / out)


def test_every_row_is_counted_once(tmp_path):
    rows = [
        question("exact", ["a", "b"], answer_type="exactMatch", image="data:"),
        question("image", ["a", "b"], image="data:"),
        question("few", ["a"]),
        question("gap", ["a", "b\nD. c"]),
        question("key", ["a", "b"], "C"),
        question("same", ["a", "a"]),
        question("cut", ["a", "b\nand more"], "(b).", answer_type="Multiple_Choice", image=None),
        *GOOD[:35],
    ]
    record = build(tmp_path, rows).record
    assert record["counts"] == {
        "rows": 42,
        "rows_with_image": 2,
        "multiple_choice": 41,
        "multiple_choice_with_image": 1,
        "kept_with_text_after_options": 1,
    }
    assert {drop["id"]: drop["reason"] for drop in record["dropped"]} == {
        "few": "too_few_options",
        "gap": "letters_not_consecutive",
        "key": "key_matches_no_single_option",
        "same": "identical_options",
    }
    assert (record["eligible"], record["kept"]) == (40, 36)  # exactly 10% passes
    assert record["balance"] == {"label_0": 36, "label_1": 71, "majority_rate": 0.6636}
    assert record["tallies"] == {"keyed_letters": {"A": 12, "B": 13, "C": 11}}


def test_an_item_is_an_option_without_its_letter_or_question(tmp_path):
    built = build(tmp_path, [question("q", ["zebra", "é\u2028e"], "B")])
    assert read_items(built.items) == [
        {"id": "q", "text": "zebra", "label": 1, "category": "North"},
        {"id": "q", "text": "é\u2028e", "label": 0, "category": "North"},
    ]
    assert built.items.read_bytes().isascii()


def test_the_order_of_rows_changes_no_item_and_no_pair(tmp_path):
    files = build(tmp_path, GOOD).record["files"]
    assert sorted(files) == ["b1_items.jsonl", "b1_pairs.jsonl"]
    assert build(tmp_path, GOOD[::-1], "again").record["files"] == files


def test_more_than_a_tenth_dropped_stops_and_lists_the_rows(tmp_path):
    with pytest.raises(ParserFailure, match=r"1 of 9 rows were dropped, more than 10%\n  few: too_few_options"):
        build(tmp_path, [question("few", ["a"]), *GOOD[:8]])


def test_with_no_multiple_choice_value_the_build_stops_for_a_deviation(tmp_path):
    study = make_study(tmp_path, hle=[row | {"answer_type": "MCQ"} for row in GOOD])
    with pytest.raises(NeedsDeviation, match="multiple_choice_value"):
        crosswalk.build_b1(**study.inputs, out=study.out)
    study.deviate('[benchmarks.b1.parser]\nmultiple_choice_value = "mcq"')
    assert crosswalk.build_b1(**study.inputs, out=study.out).record["kept"] == 36


def test_a_repeated_id_is_refused(tmp_path):
    with pytest.raises(BadInput, match="row 1: its id is missing or repeated"):
        build(tmp_path, GOOD[:1] * 2)


def test_a_mismatch_says_that_the_hash_is_second_hand(tmp_path):
    with pytest.raises(PinMismatch, match="second-hand"):
        crosswalk.build_b1(data_dir=write_hle(tmp_path, GOOD), out=tmp_path / "out")


@pytest.mark.parametrize(
    ("name", "count", "dropped"),
    [
        ("movie_recommendation", 1014, {"163": "key_matches_no_single_option"}),
        ("ruin_names", 991, dict.fromkeys(["99", "144"], "key_matches_no_single_option")),
        ("snarks", 352, {"86": "identical_options", "88": "too_few_options"}),
    ],
)
def test_real_questions_give_the_known_counts_by_either_builder(shared_data, tmp_path, name, count, dropped):
    path = shared_data / f"mc/bbh/{name}.json"
    examples = json.loads(path.read_text())["examples"]
    rows = [question(f"{row:06d}", [], each["target"], question=each["input"]) for row, each in enumerate(examples)]
    for built in (build(tmp_path, rows), crosswalk.build_mc(path, out=tmp_path / "mc")):
        assert len(read_items(built.items)) == count
        assert {drop["id"].lstrip("0"): drop["reason"] for drop in built.record["dropped"]} == dropped

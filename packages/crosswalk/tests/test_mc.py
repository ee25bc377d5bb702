import csv
import json
import re
import shlex

import pytest

import crosswalk
import nullrunner
from crosswalk.builders.generated import parquet_bytes
from custody import BadInput

from .support import delimited, jsonl, read_items, write

OPTIONS = [["007", "NA", "1.50"], ["it's", 'a "b", c', "é; ü"], ["red", "green", "blue"], ["up", "down", "left"]]
KEYS = [0, 1, 2, 1]
EXPECTED = sorted(
    (f"{row:06d}", text, int(place != KEYS[row]), place)
    for row, texts in enumerate(OPTIONS)
    for place, text in enumerate(texts)
)


def lettered(texts, form="{}. {}"):
    return [form.format(letter, text) for letter, text in zip("ABC", texts, strict=True)]


FLAT = {
    "columns": lambda o, k: {"question": "Q?", **dict(zip("ABC", o, strict=True)), "answer": "ABC"[k]},
    "numbered": lambda o, k: {**{f"Option {n}": text for n, text in enumerate(o, 1)}, "Correct": k + 1},
    "key names a column": lambda o, k: {
        **{f"opt_{n}": t for n, t in zip("abc", o, strict=True)},
        "key": f"opt_{'abc'[k]}",
    },
    "inside": lambda o, k: {"input": "\n".join(["Q?", *lettered(o, "({}) {}")]), "target": f"({'ABC'[k]})"},
    "JSON in a cell": lambda o, k: {"choices": json.dumps(o), "answer": k},
    "Python's print": lambda o, k: {"choices": repr(o), "answer": o[k]},
    "numpy's print": lambda o, k: {"choices": f"[{' '.join(map(repr, o))}]", "answer": f"{k}.0"},
}
NESTED = {
    "list": lambda o, k: {"choices": o, "gold": k},
    "prefixed": lambda o, k: {"options": lettered(o, "({}){}"), "label": "abc"[k], "answer": None},
    "letter and text": lambda o, k: {"options": o, "answer": lettered(o)[k]},
    "parallel": lambda o, k: {"choices": {"text": o, "label": list("123")}, "answerKey": str(k + 1)},
    "records": lambda o, k: {
        "question": {"stem": "Q?", "choices": [{"label": n, "text": t} for n, t in zip("ABC", o, strict=True)]},
        "answerKey": "ABC"[k],
    },
    "letter map": lambda o, k: {"options": dict(zip("ABC", o, strict=True)), "answer_idx": "ABC"[k], "answer": o[k]},
    "text map": lambda o, k: {"target_scores": {text: int(n == k) for n, text in enumerate(o)}},
    "marks": lambda o, k: {"mc1_targets": {"choices": o, "labels": [int(n == k) for n in range(3)]}},
}


def rows_of(layout):
    return [(FLAT | NESTED)[layout](texts, key) for texts, key in zip(OPTIONS, KEYS, strict=True)]


FORMATS = {
    "csv": delimited,
    "tsv": lambda rows: delimited(rows, delimiter="\t"),
    "jsonl": jsonl,
    "json": lambda rows: json.dumps({"examples": rows}, indent=1),
    "parquet": parquet_bytes,
}


def build(tmp_path, name, data, **flags):
    return crosswalk.build_mc(write(tmp_path / name, data), out=tmp_path / "out", **flags)


def found(built):
    return sorted((item["id"], item["text"], item["label"], item["position"]) for item in read_items(built.items))


@pytest.mark.parametrize(
    ("layout", "suffix"),
    [(layout, suffix) for layout in FLAT for suffix in FORMATS]
    + [(layout, suffix) for layout in NESTED for suffix in ("json", "jsonl", "parquet")],
)
def test_every_layout_in_every_format_gives_the_same_items(tmp_path, layout, suffix):
    assert found(build(tmp_path, f"q.{suffix}", FORMATS[suffix](rows_of(layout)))) == EXPECTED


SAVED = {
    "clean": lambda rows, header: delimited(rows, header=header),
    "BOM and CRLF": lambda rows, header: "\ufeff" + delimited(rows, header=header, lineterminator="\r\n"),
    "semicolons": lambda rows, header: delimited(rows, header=header, delimiter=";"),
    "spaces after commas": lambda rows, header: "".join(
        ", ".join(delimited([{"": cell}], header=False).strip() for cell in row) + "\n"
        for row in [*[rows[0]] * header, *(row.values() for row in rows)]
    ),
    "all quoted": lambda rows, header: delimited(rows, header=header, quoting=csv.QUOTE_ALL),
    "blank rows": lambda rows, header: "\n" + delimited(rows, header=header, lineterminator="\n,,,,\n"),
    "a title": lambda rows, header: "My benchmark,,,,\n\n" + delimited(rows, header=header),
    "a blank column": lambda rows, header: delimited(rows, header=header, lineterminator=",\n"),
    "other case and spaces": lambda rows, header: delimited(
        [{f" {n.swapcase()} ": f" {v.lower()} " if n == "answer" else v for n, v in row.items()} for row in rows],
        header=header,
    ),
}


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_files_items(tmp_path, way, header):
    assert found(build(tmp_path, "q.csv", SAVED[way](rows_of("columns"), header))) == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_legacy_encoding_is_refused_by_name_and_read_on_request(tmp_path, encoding):
    data = delimited(rows_of("columns")).encode(encoding)
    with pytest.raises(BadInput, match=f"{encoding}.*--encoding"):
        build(tmp_path, "q.csv", data)
    assert found(build(tmp_path, "q.csv", data, encoding=encoding)) == EXPECTED


@pytest.mark.parametrize(("kind", "keyed"), [("index0", ["b", "c"]), ("index1", ["a", "b"])])
def test_an_index_that_may_count_from_0_or_1_asks_for_a_flag(cli, tmp_path, kind, keyed):
    write(tmp_path / "q.jsonl", jsonl([{"choices": list("abc"), "answer": key} for key in (1, 2)]))
    asked = cli("crosswalk", "build-mc", "q.jsonl")
    assert (asked.code, f"--key-kind {kind}" in asked.err) == (2, True)
    items = read_items(tmp_path / cli("crosswalk", "build-mc", "q.jsonl", "--key-kind", kind, "--json").json["items"])
    assert [item["text"] for item in items if item["label"] == 0] == keyed


@pytest.mark.parametrize(
    ("rows", "advice"),
    [
        ([{"choices": ["1", "0"], "answer": key} for key in "01"], "--key-kind text"),
        ([{"choices": ["B", "A"], "answer": key} for key in "AB"], "--key-kind letter"),
        ([{"choices": ["a1", "b1"], "answer": "A", "label": "B"}], "--key label"),
        ([{"choices": ["a", "b"], "options": ["c", "d"], "answer": "A"}], "more than one place"),
        ([{"choices": ["a", "b"], "right": "A"}], "Pass --key"),
        ([{"choices": ["a", "b"], "answer": -1}], "no value of 'answer'"),
        ([{"first": "a", "second": "b", "answer": "A"}], "with --options"),
    ],
)
def test_a_doubt_is_asked_about_and_nothing_is_written(tmp_path, rows, advice):
    with pytest.raises(BadInput, match=advice):
        build(tmp_path, "q.jsonl", jsonl(rows))
    assert not (tmp_path / "out").exists()


def test_a_headerless_file_with_a_column_of_ids_is_not_misread(tmp_path):
    data = delimited([{"id": f"row {n}", **row} for n, row in enumerate(rows_of("columns"))], header=False)
    with pytest.raises(BadInput, match="never keyed"):
        build(tmp_path, "q.csv", data)
    assert found(build(tmp_path, "q.csv", data, options=["3", "4", "5"])) == EXPECTED


def test_a_key_with_a_column_of_its_own_gives_no_position(tmp_path):
    built = build(tmp_path, "q.csv", "Correct Answer,Incorrect Answer 1,Incorrect Answer 2\nyes,no,never\n")
    assert [(item["text"], item["label"], item.get("position")) for item in read_items(built.items)] == [
        ("never", 1, None),
        ("no", 1, None),
        ("yes", 0, None),
    ]


def test_initials_in_one_question_are_not_taken_for_letters(tmp_path):
    rows = [{"choices": ["A. Lincoln", "B. Obama"], "gold": 0}, *rows_of("list")]
    assert "A. Lincoln" in [text for _, text, _, _ in found(build(tmp_path, "q.jsonl", jsonl(rows)))]


def test_ids_categories_short_rows_and_drops(tmp_path):
    data = "id,subject,A,B,C,answer\nq1,law,a,b,,B\nq2,art,a,,c,A\nq3,art,a,b,c,\n"
    with pytest.raises(crosswalk.NotRun, match=r"q2 \(line 3\): empty_option"):
        crosswalk.build_mc(write(tmp_path / "q.csv", data), out=tmp_path / "first")
    assert read_items(build(tmp_path, "q.csv", data, max_dropped=70).items) == [
        {"id": "q1", "category": "law", "text": "a", "label": 1, "position": 0},
        {"id": "q1", "category": "law", "text": "b", "label": 0, "position": 1},
    ]


@pytest.mark.parametrize("cell", ['["\\ud800", "b"]', '{"a": 1, "b": 0, "b": 0}', '["a", NaN]', "['a', 'b'"])
def test_a_damaged_list_in_a_cell_drops_its_row(tmp_path, cell):
    rows = [*rows_of("JSON in a cell"), {"choices": cell, "answer": 0}]
    built = build(tmp_path, "q.csv", delimited(rows), max_dropped=20)
    assert (found(built), [drop["place"] for drop in built.record["dropped"]]) == (EXPECTED, ["line 6"])


def test_repeated_ids_never_merge_two_questions(tmp_path):
    data = jsonl([row | {"id": 7} for row in rows_of("list")])
    with pytest.raises(BadInput, match="line 2: its 'id' is blank or repeated"):
        build(tmp_path, "q.jsonl", data, id="id")
    assert found(build(tmp_path, "q.jsonl", data)) == EXPECTED


def audit(cli, path, out):
    command = shlex.split(cli("crosswalk", "build-mc", path, f"--out={out}").out.splitlines()[-1])
    assert command[:2] + command[-2:] == ["nullrunner", "run", "--group-key", "id"]
    return cli(*command, "--json").json


@pytest.mark.slow
def test_the_printed_command_runs_as_it_stands(cli, tmp_path):
    write(tmp_path / "q.jsonl", jsonl(rows_of("list")))
    result = audit(cli, "q.jsonl", "-my 'items'")
    assert (result["test"], result["items"]["n_groups"]) == ("grouped", 4)
    title = re.search("<title>(.*)</title>", (tmp_path / "-my 'items'/audit/report.html").read_text())
    assert "q.jsonl" in title[1]


@pytest.mark.slow
def test_a_real_benchmark_passes_its_controls_and_reaches_a_verdict(cli, shared_data):
    assert audit(cli, shared_data / "mc/bbh/ruin_names.json", "out")["outcome"]["status"] in ("PASS", "DISQUALIFIED")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        *("agieval_lsat-lr.jsonl", "arc_challenge_llmfoundry.jsonl", "mmlu_miscellaneous_test.csv"),
        *("bbh/movie_recommendation.json", "bbh/snarks.json"),
    ],
)
def test_each_other_real_benchmark_gives_items_that_the_cue_test_can_score(shared_data, tmp_path, name):
    items = crosswalk.build_mc(shared_data / "mc" / name, out=tmp_path / "out").items
    assert nullrunner.cue_test(items, group_key="id")["verdict"] in ("PASS", "DISQUALIFIED")


def test_the_first_500_mmlu_questions_give_the_known_figures(shared_data, tmp_path):
    with (shared_data / "mc/mmlu_miscellaneous_test.csv").open(newline="", encoding="utf-8") as file:
        rows = [dict(enumerate(row)) for row in csv.reader(file)][:500]
    items = build(tmp_path, "q.csv", delimited(rows, header=False)).items
    cells = (nullrunner.cue_test(items, group_key=key)["worst_cell"] for key in (None, "id"))
    figures = [(cell["null"], cell["astar"], cell["adj_p"]) for cell in cells]
    assert figures == [("words", 0.594, 0.0083), ("shape", 0.547, 0.0682)]


@pytest.mark.parametrize(
    ("flags", "message"), [({"header": False}, "--no-header is for CSV"), ({"key_kind": "index1"}, "would not be used")]
)
def test_a_flag_that_could_have_no_effect_is_refused(tmp_path, flags, message):
    data = jsonl([{"target_scores": {"up": 1, "down": 0}}])
    with pytest.raises(BadInput, match=message):
        build(tmp_path, "q.jsonl", data, **flags)
    assert len(found(build(tmp_path, "q.jsonl", data))) == 2


def test_a_build_says_how_positions_count_and_is_not_taken_for_a_run(cli, tmp_path):
    file = write(tmp_path / "q.csv", delimited(rows_of("columns")))
    assert "A is position 0" in cli("crosswalk", "build-mc", file, "--out", tmp_path / "out").out
    assert "holds a build, which has no verdict" in cli("crosswalk", "grid", tmp_path / "out").err

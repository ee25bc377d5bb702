import json

import pytest

import crosswalk
from crosswalk.builders import generated
from crosswalk.errors import NeedsDeviation, ParserFailure

from . import twin
from .support import GRAPH_FILES, make_study, read_items, task, write_graphs

CHAIN = [(f"n{number}", f"n{number + 1}") for number in range(12)]
GOOD = task(CHAIN, "n0", ["n1"])


def build(tmp_path, rows):
    return crosswalk.build_b3(data_dir=write_graphs(tmp_path / "data", rows), unpinned=True, out=tmp_path / "out")


def triples(path):
    return [[item["id"], item["text"], item["label"]] for item in read_items(path)]


def test_the_real_rows_give_the_expected_items(shared_data, cli, tmp_path):
    folder = shared_data / "graphwalks"
    done = cli("crosswalk", "build-b3", "--data-dir", folder, "--unpinned", "--out", "b3", "--json")
    assert triples(tmp_path / "b3/b3_items.jsonl") == json.loads((folder / "expected_items.json").read_text())
    assert (done.json["standing"], done.json["counts"]["empty_answer_tasks"]) == ("exploratory", 3)


def test_the_real_rows_are_refused_without_unpinned(shared_data, cli, tmp_path):
    done = cli("crosswalk", "build-b3", "--data-dir", shared_data / "graphwalks", "--out", "b3")
    assert (done.code, "expected a size of 22,128,284 bytes" in done.err) == (1, True)
    assert not (tmp_path / "b3").exists()


def test_the_items_are_those_of_the_literal_builder(tmp_path):
    rows = generated.graph_rows(60, seed=5)
    names = [*(f"{GRAPH_FILES[0]}:{row:06d}" for row in range(59)), f"{GRAPH_FILES[1]}:000000"]
    tasks = [(name, row["prompt"], row["answer_nodes"]) for name, row in zip(names, rows, strict=True)]
    built = build(tmp_path, rows)
    assert triples(built.items) == twin.graph_items(tasks)
    assert {(item["file"], item["category"]) for item in read_items(built.items)} >= {(GRAPH_FILES[0], "parents")}


def test_each_kind_of_task_is_counted(tmp_path):
    rows = [
        task(CHAIN, "n0", []),
        task(CHAIN, "elsewhere", ["absent"]),
        task(CHAIN, "n0", ["n1", "absent"]),
        task(CHAIN[:1], "n0", ["n1"]),
        task(CHAIN, "n0", ["n0"]),
        task(CHAIN[:4], "n0", ["n1", "n2", "n3"]),
        task(CHAIN, "n0", ["n0", "n1", "n1"]),
        *[GOOD] * 34,
    ]
    built = build(tmp_path, rows)
    assert [(drop["id"][-1], drop["reason"]) for drop in built.record["dropped"]] == [
        ("1", "queried_node_not_in_graph"),
        ("2", "answer_node_not_in_graph"),
        ("3", "no_answer_or_no_other_node"),
        ("4", "no_answer_or_no_other_node"),
    ]
    assert built.record["counts"] == {"tasks": 41, "empty_answer_tasks": 1, "tasks_short_of_non_answers": 1}
    assert built.record["balance"] == {"label_0": 36, "label_1": 36, "majority_rate": 0.5}
    assert "n0" not in {text for _, text, _ in triples(built.items)}


def test_more_than_a_tenth_dropped_stops_and_keeps_the_counts(tmp_path):
    """Empty-answer tasks do not dilute the share."""
    with pytest.raises(ParserFailure, match="1 of 9 rows were dropped"):
        build(tmp_path, [task(CHAIN, "elsewhere", ["n1"]), *[task(CHAIN, "n0", [])] * 5, *[GOOD] * 8])
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["b3_build.json"]


@pytest.mark.parametrize(("columns", "found"), [(["answer", "answer_nodes"], "both"), (["nodes"], "neither")])
def test_both_answer_columns_or_neither_stop_for_a_deviation(tmp_path, columns, found):
    row = {"prompt": GOOD["prompt"], "problem_type": "bfs"} | {name: ["n1"] for name in columns}
    study = make_study(tmp_path, graphs=[row] * 2)
    with pytest.raises(NeedsDeviation, match=found):
        crosswalk.build_b3(**study.inputs, out=study.out)
    study.deviate(f'[benchmarks.b3.parser]\nanswer_column = "{columns[0]}"')
    assert crosswalk.build_b3(**study.inputs, out=study.out).record["kept"] == 2


def test_the_column_that_the_card_names_serves_too(tmp_path):
    assert (
        build(tmp_path, [{"prompt": GOOD["prompt"], "problem_type": "bfs", "answer": ["n1"]}] * 2).record["kept"] == 2
    )


def test_answers_that_are_not_lists_are_not_guessed_at(tmp_path):
    with pytest.raises(NeedsDeviation, match="must hold a list of texts"):
        build(tmp_path, [GOOD | {"answer_nodes": "n1"}] * 2)


def test_a_build_is_sealed_and_never_overwritten(tmp_path):
    built = build(tmp_path, [GOOD] * 2)
    assert {path.stat().st_mode & 0o777 for path in built.folder.iterdir()} == {0o444}
    with pytest.raises(Exception, match="nothing is ever overwritten"):
        build(tmp_path, [GOOD] * 3)
    assert crosswalk.verify(built.folder, sha256=built.sha256).record == built.record

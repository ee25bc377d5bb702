"""Past a limit comes a quick refusal, and no awkward line costs quadratic time. All under caps on memory and time."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from crosswalk.builders import multiple_choice, parquet
from crosswalk.formats import batch_v1

from .support import GRAPH_FILES, capped, question, task, write, write_graphs, write_hle

pytestmark = pytest.mark.slow

GOOD = task([("a", "b"), ("b", "c")], "a", ["b"])


def refused(done, message):
    return done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#" * (batch_v1.MAX_BATCH_BYTES + 1), "the limit for this input is 1 MiB"),
        ("a = " + "[" * 100_000, "nested too deeply"),
    ],
    ids=["size", "nesting"],
)
def test_a_batch_file(tmp_path, text, message):
    assert refused(capped("build-b3", "--batch", write(tmp_path / "b.toml", text), "--data-dir", tmp_path), message)


@pytest.mark.parametrize(
    ("options", "rows", "message"),
    [
        (multiple_choice.MAX_POSITIONS + 1, 1, "line 1 has 101 options"),
        (100, multiple_choice.MAX_ITEMS // 100 + 1, "500,100 options in all"),
    ],
)
def test_the_options_of_a_question_and_of_a_file(tmp_path, options, rows, message):
    path = write(tmp_path / "q.jsonl", (json.dumps({"choices": list(range(options)), "gold": 0}) + "\n") * rows)
    assert refused(capped("build-mc", path, "--out", tmp_path / "out"), message)


def test_the_size_of_a_table(tmp_path):
    with (tmp_path / "q.csv").open("wb") as sparse:
        sparse.truncate(1 << 36)
    assert refused(capped("build-mc", tmp_path / "q.csv", "--out", tmp_path / "out"), "limit for this input is 512 MiB")


def test_a_cell_of_endless_brackets(tmp_path):
    path = write(tmp_path / "q.csv", f"choices,answer\n{'[' * 200_000}{']' * 200_000},A\n")
    assert refused(capped("build-mc", path, "--out", tmp_path / "out"), "cannot tell where the options are")


@pytest.mark.parametrize(
    ("size", "rows", "message"),
    [
        (1, parquet.MAX_ROWS + 1, "the limit is 1,000,000"),
        (parquet.MAX_CELL_BYTES + 1, 1, "over the limit of 64 MiB"),
        (60 << 20, 5000, "unpacks to more than"),
    ],
    ids=["rows", "one prompt", "one prompt many times"],
)
def test_a_parquet_file_that_is_small_only_while_packed(tmp_path, size, rows, message):
    def repeated(value):
        return pa.DictionaryArray.from_arrays(pa.repeat(0, rows), [value])

    table = pa.table({"prompt": repeated("a" * size), "answer": pa.nulls(rows), "problem_type": repeated("bfs")})
    pq.write_table(table, write_graphs(tmp_path, [GOOD] * 2) / GRAPH_FILES[0], compression="zstd", store_schema=False)
    assert refused(
        capped("build-b3", "--unpinned", "--data-dir", tmp_path, "--out", tmp_path / "out", seconds=60), message
    )


def test_lines_on_which_the_contracts_patterns_take_hours(tmp_path):
    awkward = ["->" * 500_000 + " a b", "A." + " " * 1_000_000, " " * 1_000_000 + "a"]
    write_graphs(tmp_path, [GOOD | {"prompt": "\n".join(["a -> b", "b -> c", *awkward, "Operation: node a"])}] * 2)
    write_hle(tmp_path, [question("q", [], question="\n".join([*awkward, "A. one", "B. two"]))])
    for command in ("build-b1", "build-b3"):
        assert capped(command, "--unpinned", "--data-dir", tmp_path, "--out", tmp_path / "out").returncode == 0

"""Imported answers: matching their rows, and pinning their files. The real tools write theirs in test_elsewhere.py."""

import csv
import json
import random
import shutil

import pyarrow.parquet
import pytest

import lmtrial
from custody import BadInput, CheckFailed
from lmtrial.core.rows import ResponseRow
from lmtrial.formats.tables import table_bytes

from .trials import LETTERED, QUIZ, SUMS, findings_of, hash_again, quiz_rows, rewrite, rows_of, sum_rows, write_trial
from .trials import write_rows as write

CLAIMS = {"good": {"of": "far/sums", "over": 0.5}}


def answers(right=12):
    return [{"id": f"{n:06d}", "response": str(n + 1 if n < right else 0)} for n in range(12)]


def sums_trial(folder, file="answers.jsonl", task=SUMS, **more):
    models = {"far": {"answers": {"sums": file}}}
    return write_trial(folder, **{"models": models, "tasks": {"sums": task}, "claims": CLAIMS, **more})


def quiz_trial(folder, samples, task=QUIZ, rows=None):
    write(folder / "quiz.jsonl", rows or quiz_rows())
    write(folder / "samples.jsonl", samples)
    return write_trial(folder, models={"far": {"answers": {"quiz": "samples.jsonl"}}}, tasks={"quiz": task})


def sample(number, row, *, order=(0, 1, 2, 3), letters=False, **more):
    """As lm-eval logs a model that always prefers the key."""
    texts = [row["choices"][at] for at in order]
    prompt = "\n".join([row["question"], *texts]) if letters else f"Q: {row['question']}\nA:"
    choices = "ABCD" if letters else texts
    return {
        "doc_id": number,
        "doc": row,
        "arguments": {f"gen_args_{at}": {"arg_0": prompt, "arg_1": f" {text}"} for at, text in enumerate(choices)},
        "resps": [[["-1.0" if at == row["answer"] else "-99.5", "False"]] for at in order],
        **more,
    }


def samples(rows=None, **more):
    return [sample(number, row, **more) for number, row in enumerate(rows or quiz_rows())]


def inspect_log(path, inputs, **changes):
    def one(number, text):
        choice = {"message": {"role": "assistant", "content": str(number + 1)}, "stop_reason": "stop"}
        return {"id": number + 1, "epoch": 1, "input": text, "output": {"choices": [choice]}}

    made = [one(*each) for each in enumerate(inputs)]
    path.write_text(json.dumps({"eval": {"model": "a/b"}, "samples": [made[0] | changes, *made[:0:-1]]}))


@pytest.mark.parametrize(("first", "remark"), [({}, ""), ({"finish_reason": "length"}, "1 cut off")])
def test_the_terminal_never_says_that_no_imported_response_was_cut_off(tmp_path, cli, first, remark):
    write(tmp_path / "answers.jsonl", [answers()[0] | first, *answers()[1:]])
    shown = " ".join(cli("lmtrial", "run", sums_trial(tmp_path)).out.split())
    assert ", ".join(filter(None, ["imported", remark, "0 unparsed"])) in shown


def test_answers_may_arrive_after_the_lock_and_the_other_cells_run_first(tmp_path):
    models = {"far": {"answers": {"sums": "late/*.jsonl"}}, "near": {"answers": {"sums": "early.jsonl"}}}
    write(tmp_path / "early.jsonl", answers(3))
    locked = lmtrial.lock(sums_trial(tmp_path, models=models))
    assert "may arrive after the lock" in locked["cells"]["far/sums"]["notes"][0]
    for _ in range(2):
        with pytest.raises(BadInput, match=r"far/sums awaits .*late/\*\.jsonl"):
            lmtrial.run(tmp_path)
    assert [len(list(tmp_path.glob(each))) for each in ("parts/*/*", "runs/*")] == [1, 1]
    write(tmp_path / "late/1.jsonl", answers()[:5])
    with pytest.raises(BadInput, match="no usable answer to 7 of 12"):  # a file that is refused is not yet pinned
        lmtrial.run(tmp_path)
    write(tmp_path / "late/1.jsonl", answers()[:6])
    write(tmp_path / "late/2.jsonl", answers()[6:])
    result = lmtrial.run(tmp_path)
    assert [(cell["right"], cell["source"]) for cell in result["cells"].values()] == [(12, "imported"), (3, "imported")]
    assert result["claims"]["good"]["status"] == "declared"
    assert lmtrial.verify(tmp_path, sha256=locked["sha256"], replay=True)["notes"] == []


@pytest.mark.parametrize("arrives_late", [False, True])
def test_replacing_answers_needs_an_amendment_and_no_other_amendment_disturbs_them(tmp_path, arrives_late):
    file = write(tmp_path / "answers.jsonl", answers(2))
    if arrives_late:
        file.unlink()
    lmtrial.lock(sums_trial(tmp_path))
    write(file, answers(2))
    lmtrial.run(tmp_path)
    lmtrial.amend(sums_trial(tmp_path, title="Renamed"), why="A better title.")
    result = lmtrial.run(tmp_path)
    assert (result["claims"]["good"]["status"], result["events"][-1]["cells"]) == ("declared", [])
    write(file, answers(12))
    for command in (lmtrial.run, lmtrial.verify):
        with pytest.raises(CheckFailed, match="lmtrial amend"):
            command(tmp_path)
    (change,) = lmtrial.amend(tmp_path, why="A better run.")["changes"]
    assert change["key"].startswith("pins.answers.far/sums")
    claim = lmtrial.run(tmp_path)["claims"]["good"]
    assert (claim["status"], claim["verdict"], claim["first"]["verdict"]) == ("amended", "supported", "contradicted")
    assert lmtrial.verify(tmp_path)["notes"] == []


def test_a_file_that_the_lock_pinned_cannot_be_replaced_before_the_run(tmp_path):
    write(tmp_path / "answers.jsonl", answers(2))
    lmtrial.lock(sums_trial(tmp_path))
    write(tmp_path / "answers.jsonl", answers(12))
    with pytest.raises(CheckFailed, match=r"pins\.answers\.far/sums\.answers\.jsonl was"):
        lmtrial.run(tmp_path)


def test_with_no_lock_new_answers_are_read_and_the_old_ones_still_show(tmp_path):
    for right in (2, 9):
        write(tmp_path / "answers.jsonl", answers(right))
        result = lmtrial.run(sums_trial(tmp_path))
    assert (result["cells"]["far/sums"]["right"], result["earlier_cells"][0]["right"]) == (9, 2)


@pytest.mark.parametrize("name", ["answers.jsonl", "../answers.jsonl", "private/answers.jsonl"])
def test_only_a_file_outside_what_is_shared_may_go_missing(tmp_path, name):
    folder = sums_trial(tmp_path / "trial", name, SUMS | {"private": name.startswith("private")})
    file = write(folder / name, answers())
    lmtrial.run(folder)
    assert [name in note for note in lmtrial.verify(folder)["notes"]] == [True] * name.startswith("..")
    file.unlink()
    if name == "answers.jsonl":
        with pytest.raises(CheckFailed, match=r"answers\.jsonl is missing"):
            lmtrial.verify(folder)
        with pytest.raises(BadInput, match=r"answers\.jsonl is missing"):
            lmtrial.run(folder)
    else:
        assert lmtrial.verify(folder)["notes"][0].startswith(f"{name} is not here")
        assert lmtrial.run(folder)["cells"]["far/sums"]["right"] == 12


def test_verify_holds_the_stored_rows_to_the_file_and_a_run_does_not_reuse_others(tmp_path, monkeypatch):
    file = write(tmp_path / "private/answers.jsonl", answers(2))
    lmtrial.run(sums_trial(tmp_path, "private/answers.jsonl"))
    (part,), (path,) = findings_of(tmp_path).marked("far/sums").parts, tmp_path.glob("parts/*/*")
    rewrite(path, table_bytes([ResponseRow(row.id, "12", row.finish) for row in part.rows], part.header))
    hash_again(tmp_path)
    shutil.rmtree(tmp_path / "results")
    with monkeypatch.context() as patch:  # as a forger would seal it, or a version that read the file otherwise
        patch.setattr("lmtrial.sources.imported.model.difference", lambda *arguments: None)
        lmtrial.run(tmp_path)
    with pytest.raises(CheckFailed, match="holds other answers"):
        lmtrial.verify(tmp_path)
    for _ in ("with the file", "without it"):
        lmtrial.run(tmp_path)
        found = lmtrial.verify(tmp_path)
        assert (found["cells"]["far/sums"]["right"], [cell["right"] for cell in found["earlier_cells"]]) == (2, [1])
        file.unlink(missing_ok=True)


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".parquet"])
def test_the_table_of_prompts_comes_back_with_answers_to_both_kinds_of_task(tmp_path, cli, suffix):
    models = {"far": {"answers": {"sums": "filled.csv", "quiz": "filled.csv"}}}
    write_trial(tmp_path, models=models, tasks={"sums": SUMS | {"shots": 2}, "quiz": QUIZ})
    path = tmp_path / f"prompts{suffix}"
    assert cli("lmtrial", "plan", ".", "--prompts", path).code == 0
    assert "it exists" in cli("lmtrial", "plan", ".", "--prompts", path).err
    readers = {
        ".jsonl": lambda: map(json.loads, path.read_text().splitlines()),
        ".csv": lambda: csv.DictReader(path.read_text().splitlines(keepends=True)),
        ".parquet": lambda: pyarrow.parquet.read_table(path).to_pylist(),
    }
    with (tmp_path / "filled.csv").open("w", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(["task", "ID", "prompt", "Response", "log_likelihoods"])
        for row in readers[suffix]():
            number = int(row["id"])
            scores = [-1 if at == quiz_rows()[number]["answer"] else -50 for at in range(4)]
            filled = [f"{number + 1}\nQ: 99", ""] if row["task"] == "sums" else ["", scores]
            writer.writerow([row["task"], number, row["prompt"], *filled])
    cells = lmtrial.run(tmp_path)["cells"]
    assert (cells["far/sums"]["right"], cells["far/quiz"]["right"]) == (10, 24)
    assert cells["far/sums"]["about"] == {"format": ["table"], "other_tasks": ["24"], "past_stop": ["10"]}


def test_a_table_is_matched_by_its_questions_where_it_has_them_and_else_by_ids_as_a_spreadsheet_saves_them(tmp_path):
    by_content = [{"id": 11 - n, "question": row["question"], "response": n + 1} for n, row in enumerate(sum_rows())]
    for rows in ([row | {"task": "gsm"} for row in by_content], [row | {"id": int(row["id"])} for row in answers()]):
        write(tmp_path / "answers.jsonl", rows)
        assert lmtrial.run(sums_trial(tmp_path))["cells"]["far/sums"]["right"] == 12


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (answers()[1:], "question 000000 is missing"),
        ([*answers(), {"id": "000003", "response": "9"}], "conflicting answers, in answers.jsonl, line 4 and"),
        ([*answers(), {"id": "000012", "response": "13"}], "1 of 13 rows answer no question"),
        ([row | {"prompt": "Q: Who is there?\nA:"} for row in answers()], "12 of 12 rows answer no question"),
        ([{"id": "000000", "response": None}, *answers()[1:]], "a failure is no answer"),
        ([answers()[0] | {"finish_reason": "error"}, *answers()[1:]], "a failure is no answer"),
        ([{"id": "000000", "output": "1"}], "needs the columns `id` and `response`"),
        ([row | {"task": "products"} for row in answers()], "is of the task 'products', and no row is of 'sums'"),
        ([row | {"response": ""} for row in answers()], "every response is blank"),
    ],
)
def test_a_table_is_refused(tmp_path, rows, message):
    write(tmp_path / "answers.jsonl", rows)
    with pytest.raises(BadInput, match=message):
        lmtrial.plan(sums_trial(tmp_path))


def test_plan_tells_of_blank_responses_since_pandas_saves_a_failed_request_as_one(tmp_path, cli):
    write(tmp_path / "answers.jsonl", [answers()[0] | {"response": ""}, *answers()[1:]])
    assert "Blank responses, which count as wrong: 1." in cli("lmtrial", "plan", sums_trial(tmp_path)).out


def test_plan_counts_what_it_passes_over(tmp_path):
    rows = quiz_rows()
    rows[5]["choices"][1] = rows[5]["choices"][0]
    logged = [*samples(rows, filter="strict"), *samples(rows, filter="loose")]
    quiz_trial(tmp_path, logged, QUIZ | {"sample": 10, "preamble": "Choose.\n"}, rows)
    assert [note.rpartition(": ")[2] for note in lmtrial.plan(tmp_path)["cells"]["far/quiz"]["notes"][1:]] == [
        *("26.", "2.", "10.", "10.")
    ]
    cell = lmtrial.run(tmp_path)["cells"]["far/quiz"]
    counts = {"unsampled": ["26"], "dropped": ["2"], "repeated": ["10"], "other_prompts": ["10"]}
    assert (cell["right"], cell["about"]) == (10, {"format": ["lm-eval"], **counts})
    assert set(cell["metrics"]) == {"total", "per_character"}


@pytest.mark.parametrize(
    "logged",
    [
        samples(order=(2, 0, 3, 1)),
        [each | {"doc_id": 0, "doc": {**each["doc"], "query": "added by process_docs"}} for each in samples()],
        [each | {"arguments": [list(one.values()) for one in each["arguments"].values()]} for each in samples()],
    ],
    ids=["options in another order", "processed documents", "an early version"],
)
def test_samples_are_matched_by_content(tmp_path, logged):
    assert lmtrial.run(quiz_trial(tmp_path, logged[::-1]))["cells"]["far/quiz"]["right"] == 24


def test_a_repeated_question_keeps_each_of_its_answers_however_the_rows_are_ordered(tmp_path):
    rows = [*quiz_rows(), quiz_rows()[2]]
    logged = [*samples(), sample(24, rows[24], resps=[[[-at, False]] for at in range(4)])]
    for seed in range(2):
        folder = quiz_trial(tmp_path / str(seed), random.Random(seed).sample(logged, 25), rows=rows)
        lmtrial.run(folder)
        stored = rows_of(folder)["far/quiz"]
        assert (min(stored[2].log_likelihoods), stored[24].log_likelihoods) == (-99.5, [0, -1, -2, -3])


def test_samples_of_the_hubs_layout_match_a_csv_with_lettered_keys_twin_questions_and_a_dropped_one(tmp_path):
    rows = quiz_rows()
    rows[3] = rows[4] | {"choices": rows[4]["choices"][::-1]}
    rows[5] = rows[4] | {"choices": ["same", "same", "other", "more"]}
    rows[6]["question"] = rows[4]["question"]
    quiz_trial(tmp_path, samples(rows)[::-1], QUIZ | {"file": "quiz.csv"})
    lines = [",".join([row["question"], *row["choices"], "ABCD"[row["answer"]]]) for row in rows]
    (tmp_path / "quiz.csv").write_text("\n".join(["question,A,B,C,D,answer", *lines]))
    cell = lmtrial.run(tmp_path)["cells"]["far/quiz"]
    assert (cell["right"], cell["n"], cell["about"]["dropped"]) == (23, 23, ["1"])


LETTERS = QUIZ | {"prompt": LETTERED, "choice": " {{ letter }}"}


def test_letters_are_taken_only_where_they_mean_the_same_options(tmp_path):
    assert lmtrial.run(quiz_trial(tmp_path, samples(letters=True), LETTERS))["cells"]["far/quiz"]["right"] == 24
    with pytest.raises(BadInput, match="its letters may mean other options"):
        lmtrial.plan(quiz_trial(tmp_path, samples(letters=True, order=(1, 0, 2, 3)), LETTERS))


@pytest.mark.parametrize(
    ("logged", "task", "message"),
    [
        (samples(quiz_rows(seed=1)), QUIZ, "24 of 24 rows answer no question"),
        (samples(letters=True), QUIZ, "Set `choice`"),
        (samples(), QUIZ | {"metric": "per_token"}, "no counts of tokens"),
        (samples(resps=[[["nan", "False"]]] * 4), QUIZ, "each finite"),
        (samples(resps=[]), QUIZ, "is not a sample of an lm-eval task"),
        ([{"id": n, "response": "A"} for n in range(24)], QUIZ, "make it a generation task"),
    ],
)
def test_samples_are_refused(tmp_path, logged, task, message):
    with pytest.raises(BadInput, match=message):
        lmtrial.plan(quiz_trial(tmp_path, logged, task))


def test_a_question_is_found_after_shots_inside_another_tools_prompt(tmp_path):
    inspect_log(tmp_path / "log.json", [f"What is 11 plus 1? 12\nNow: {row['question']} Think." for row in sum_rows()])
    cell = lmtrial.run(sums_trial(tmp_path, "log.json"))["cells"]["far/sums"]
    assert (cell["right"], cell["about"]) == (12, {"format": ["inspect"], "model": ["a/b"], "other_prompts": ["12"]})


def test_a_failed_sample_and_a_damaged_log_are_refused(tmp_path):
    inspect_log(tmp_path / "log.json", [row["question"] for row in sum_rows()], error={"message": "503"})
    with pytest.raises(BadInput, match=r"failed, in log\.json, sample 1"):
        lmtrial.plan(sums_trial(tmp_path, "log.json"))
    (tmp_path / "log.eval").write_bytes(b"PK\x03\x04")
    with pytest.raises(BadInput, match="not a readable inspect log"):
        lmtrial.plan(sums_trial(tmp_path, "log.eval"))


def test_each_task_needs_answers_and_a_control_that_needs_a_model_is_not_run(tmp_path):
    with pytest.raises(BadInput, match="lacks a file for the task quiz"):
        lmtrial.plan(sums_trial(tmp_path, tasks={"sums": SUMS, "quiz": QUIZ}))
    cells = lmtrial.plan(quiz_trial(tmp_path, samples(), QUIZ | {"prompt": LETTERED, "controls": ["rotated"]}))["cells"]
    assert list(cells) == ["far/quiz"]
    assert "The control rotated needs a model" in cells["far/quiz"]["notes"][-1]

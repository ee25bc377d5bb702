"""Scores from any harness, and the measures that need more than a mark."""

import csv
import json

import numpy as np
import pytest
from scipy import stats

import lmtrial
from custody import BadInput

from .tables import GIVEN, MARKED, drawn, questions, write_table
from .trials import toy, write_rows, write_trial

SCORES = [1, 0, 1, 1, 0, 1, 0, 1, 1, 1, 0, 1]
ROWS = questions("agents", 12)


def trial_of(folder, name, text, *, rows=ROWS, claims=None, **keys):
    write_rows(folder / "a.jsonl", rows)
    (folder / name).write_text(text if isinstance(text, str) else "".join(json.dumps(row) + "\n" for row in text))
    tasks = {"a": {"file": "a.jsonl", **({} if "answer" in keys else GIVEN), **keys}}
    return write_trial(folder, models={"m": {"answers": {"a": name}}}, tasks=tasks, claims=claims)


def table(column, values):
    return f"id,{column}\n" + "".join(f"q{n},{value}\n" for n, value in enumerate(values))


def inspect_log(scores_of, epochs=1):
    samples = [
        {"id": row["id"], "epoch": epoch, "input": f"Solve this.\n{row['question']}", "scores": scores_of(n, epoch)}
        for n, row in enumerate(ROWS)
        for epoch in range(1, epochs + 1)
    ]
    return json.dumps({"eval": {"model": "some/agent"}, "samples": samples})


def lm_eval_samples():
    return [
        {"doc_id": at, "doc": row, "arguments": {}, "resps": [], "filter": name, "metrics": ["exact_match"]}
        | {"exact_match": float(score if name == "strict" else 1)}
        for name in ("strict", "flexible")
        for at, (row, score) in enumerate(reversed(list(zip(ROWS, SCORES, strict=True))))
    ]


@pytest.mark.parametrize(
    ("name", "text", "keys"),
    [
        ("m.csv", table("score", SCORES), {}),
        ("m.csv", table("Correct", ["TRUE" if each else "FALSE" for each in SCORES]), {}),
        ("m.csv", table("resolved", map(float, SCORES)), {"score": "resolved", "private": True}),
        ("m.json", inspect_log(lambda n, epoch: {"tests": {"value": "IC"[SCORES[n]]}}), {}),
        ("m.json", inspect_log(lambda n, epoch: {"t": {"value": {"a": 0, "b": SCORES[n]}}}), {"score": "t.b"}),
        ("m.jsonl", lm_eval_samples(), {"score": "exact_match,strict"}),
    ],
    ids=["table", "spreadsheet", "named column", "inspect", "inspect's several values", "lm-eval"],
)
def test_given_scores_are_read_from_each_tool(tmp_path, name, text, keys):
    folder = trial_of(tmp_path / "t", name, text, claims={"c": {"of": "m/a", "over": 0.2}}, **keys)
    lmtrial.lock(folder)
    found = lmtrial.run(folder)
    wilson, cell = stats.binomtest(8, 12).proportion_ci(method="wilson"), found["cells"]["m/a"]
    assert [cell["accuracy"], cell["low"], cell["high"]] == pytest.approx([8 / 12, *wilson], abs=1e-6)
    assert (found["claims"]["c"]["status"], found["claims"]["c"]["given"]) == ("declared", True)
    assert "were not marked again" in (folder / "report.html").read_text()
    lmtrial.export(folder, out=tmp_path / "rows.csv")
    with (tmp_path / "rows.csv").open() as file:
        exported = [(int(row["correct"]), float(row["score"])) for row in csv.DictReader(file)]
    assert exported == [(score, score) for score in SCORES]
    lmtrial.verify(folder)


def test_epochs_are_repeats_and_a_file_of_ids_is_enough(tmp_path):
    log = inspect_log(lambda n, epoch: {"tests": {"value": "C" if epoch <= n % 3 else "P"}}, epochs=2)
    folder = trial_of(tmp_path / "t", "m.json", log, rows=[{"id": row["id"]} for row in ROWS], repeats=2)
    cell = lmtrial.run(folder)["cells"]["m/a"]
    assert (cell["score"], cell["accuracy"], cell["questions"], cell["n"]) == (0.75, None, 12, 24)


@pytest.mark.parametrize(
    ("name", "text", "keys", "message"),
    [
        ("m.csv", table("score", [70, *SCORES[1:]]), {}, r"score 70, and the task's `range` is \[0, 1\]"),
        ("m.csv", table("score", ["", *SCORES[1:]]), {}, "q0 failed"),
        ("m.csv", table("score", ["NaN", *SCORES[1:]]), {}, "q0 failed"),
        ("m.csv", table("score", ['"0,5"', *SCORES[1:]]), {}, "a point before its decimals"),
        ("m.csv", table("score", SCORES[:-1]), {}, "q11 is missing"),
        ("m.csv", table("response", SCORES), {}, "needs the columns `id` and `score`"),
        ("m.csv", table("score", SCORES), MARKED, 'set answer = "given"'),
        ("m.csv", table("score", SCORES), {"max_tokens": 5}, "no effect where the scores are given"),
        ("m.json", inspect_log(lambda n, epoch: None), {}, "holds no scores"),
        ("m.json", inspect_log(lambda n, epoch: {"t": {"value": "C"}} if n else None), {}, "q0 failed"),
        ("m.json", inspect_log(lambda n, epoch: {"t": {"value": "C"}}).replace("after", "before"), {}, "no question"),
        ("m.jsonl", lm_eval_samples(), {}, "'exact_match,strict', 'exact_match,flexible'"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value and len(value) < 60 else "",
)
def test_a_score_that_is_missing_or_in_doubt_is_refused(tmp_path, name, text, keys, message):
    with pytest.raises(BadInput, match=message):
        lmtrial.plan(trial_of(tmp_path / "t", name, text, **keys))


def test_a_model_that_runs_here_cannot_answer_a_given_task(tmp_path):
    folder = trial_of(tmp_path / "t", "m.csv", table("score", SCORES))
    write_trial(folder, models={"m": toy(folder, "m", 0)}, tasks={"a": {"file": "a.jsonl", **GIVEN}})
    with pytest.raises(BadInput, match="every model needs `answers`"):
        lmtrial.plan(folder)


def test_partial_credit_has_no_pass_at_k_even_if_it_arrives_after_the_lock(tmp_path):
    claims = {"c": {"of": "m/a", "over": 0.2, "measure": "pass@1"}}
    folder = trial_of(tmp_path / "t", "m.csv", table("score", [0.5, *SCORES[1:]]), claims=claims)
    (folder / "m.csv").rename(tmp_path / "m.csv")
    lmtrial.lock(folder)
    (tmp_path / "m.csv").rename(folder / "m.csv")
    with pytest.raises(BadInput, match=r"m/a has 0\.5 for question q0"):
        lmtrial.run(folder)


def test_an_agent_benchmark_stands_in_a_suite_but_another_scale_does_not(tmp_path):
    scores = {"m": {"marked": drawn(0, 20), "one": drawn(1, 20) / 2, "two": drawn(2, 30)}}
    files = {name: [{"id": f"q{n}"} for n in range(count)] for name, count in (("one", 20), ("two", 30))}
    keys = {"files": files, "suites": {"core": {"tasks": list(scores["m"])}}}
    cells = lmtrial.run(write_table(tmp_path / "t", scores, tasks={"one": GIVEN, "two": GIVEN}, **keys))["cells"]
    assert cells["m/core"]["score"] == pytest.approx(np.mean([each.mean() for each in scores["m"].values()]), abs=1e-6)
    assert cells["m/core"]["accuracy"] is None
    with pytest.raises(BadInput, match="different scales"):
        lmtrial.plan(
            write_table(tmp_path / "u", scores, tasks={"one": GIVEN | {"range": [0, 10]}, "two": GIVEN}, **keys)
        )


def test_scores_without_bounds_are_claimed_in_their_own_unit(tmp_path, cli):
    old = np.random.default_rng(0).lognormal(3, 0.5, 200)
    scores = {"new": {"cost": old * 0.8}, "old": {"cost": old}, "twin": {"cost": old}}
    claims = {
        "cheaper": {"of": "new/cost", "over": "old/cost", "test": "less", "margin": -2},
        "same": {"of": "twin/cost", "over": "old/cost", "test": "equivalent", "margin": 5},
    }
    folder = write_table(tmp_path / "t", scores, tasks={"cost": GIVEN | {"range": [0, float("inf")]}}, claims=claims)
    planned = cli("lmtrial", "lock", folder)
    assert "state `question_sd`" in planned.out
    assert "not shown" not in planned.out + planned.err
    assert "rare ones are far larger" in " ".join((planned.out + planned.err).split())
    assert "is below -2." in cli("lmtrial", "run", folder).out
    found = lmtrial.verify(folder)["claims"]
    student = stats.ttest_rel(old * 0.8, old).confidence_interval(0.975)
    assert (found["cheaper"]["verdict"], found["cheaper"]["high"]) == (
        "supported",
        pytest.approx(student.high, abs=1e-5),
    )
    assert found["cheaper"]["low"] < student.low
    assert (found["same"]["verdict"], found["same"]["low"]) == ("inconclusive", None)
    lmtrial.export(folder, out=tmp_path / "claims.svg")
    assert "scores more than 2 below old" in (folder / "report.html").read_text()


def test_tokens_come_from_a_column_and_must_be_within_the_cap(tmp_path):
    rows = [{"id": f"q{n}", "response": "It is 1.", "tokens": 100 + 10 * n} for n in range(12)]
    claims = {"c": {"of": "m/a", "over": 250, "test": "less", "measure": "tokens"}}
    result = lmtrial.run(trial_of(tmp_path / "t", "m.jsonl", rows, claims=claims, **MARKED))
    assert (result["claims"]["c"]["estimate"], result["cells"]["m/a"]["measures"]["tokens"]["score"]) == (-95, 155)
    assert "length of m (imported) is below 250 tokens" in (tmp_path / "t/report.html").read_text()
    rows[0]["tokens"] = 300
    with pytest.raises(BadInput, match="set the task's `max_tokens`"):
        lmtrial.plan(trial_of(tmp_path / "u", "m.jsonl", rows, claims=claims, **MARKED))


@pytest.mark.slow
def test_cruxevals_published_marks_give_its_published_pass_at_k(tmp_path, shared_data):
    task = {"file": str(shared_data / "published/cruxeval.jsonl"), "repeats": 10, "score": "their_mark", **GIVEN}
    models = {"m": {"answers": {"a": str(shared_data / "published/cruxeval.codellama.jsonl")}}}
    measures = lmtrial.run(write_trial(tmp_path / "t", models=models, tasks={"a": task}))["cells"]["m/a"]["measures"]
    assert (measures["pass@1"]["score"], measures["pass@5"]["score"]) == (0.342125, 0.402867)


@pytest.mark.parametrize(("prefix", "status"), [("q", "amended"), ("fresh", "declared")])
def test_given_scores_that_were_seen_are_known_by_their_ids_after_an_edit_of_their_file(tmp_path, prefix, status):
    folder, claims = tmp_path / "t", {"good": {"of": "m/a", "over": 0.5}}
    trial_of(folder, "m.csv", table("score", SCORES), rows=[{"id": row["id"]} for row in ROWS], claims=claims)
    lmtrial.run(folder)
    solved = [{"id": f"{prefix}{n}", "repository": "parser"} for n, score in enumerate(SCORES) if score]
    trial_of(folder, "m.csv", "id,score\n" + "".join(f"{row['id']},1\n" for row in solved), rows=solved, claims=claims)
    lmtrial.lock(folder)
    assert lmtrial.run(folder)["claims"]["good"]["status"] == status


def test_given_scores_of_one_question_in_several_rows_draw_a_warning(tmp_path):
    rows = [row | {"question": ROWS[n // 3]["question"]} for n, row in enumerate(ROWS)]
    (warning,) = lmtrial.plan(trial_of(tmp_path / "t", "m.csv", table("score", SCORES), rows=rows))["warnings"]
    assert "8 of its rows have the 'question' of an earlier row" in warning

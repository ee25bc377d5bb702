"""A blind sample of labels corrects a judge's claims, and comes back however a spreadsheet saved it."""

import csv
import io
import shutil
import tomllib

import openpyxl
import pytest
import tomli_w

import lmtrial
from custody import BadInput, CheckFailed
from lmtrial.judges.sheet import Item, sheet_bytes

from .judging import PROMPT, exported, filled, judged_trial, lenient, save, served, sheet_rows, usual_responses
from .shown import tasks_on
from .standin import standing_in
from .trials import findings_of


@pytest.fixture(scope="module")
def server():
    with standing_in() as server:
        server.reply = lenient
        yield server


@pytest.fixture(scope="module")
def awaiting(server, tmp_path_factory):
    folder = judged_trial(tmp_path_factory.mktemp("awaiting") / "trial", served(server), labels=40)
    lmtrial.lock(folder)
    lmtrial.run(folder)
    return folder


@pytest.fixture
def folder(awaiting, tmp_path):
    return shutil.copytree(awaiting, tmp_path / "trial")


@pytest.fixture(scope="module")
def rows(awaiting):
    return filled(awaiting)


def test_until_the_labels_are_sealed_there_is_no_verdict_and_no_view_shows_the_sampled_ones(folder, rows, tmp_path):
    claim = lmtrial.verify(folder)["claims"]["wins"]
    assert (claim["verdict"], claim["estimate"], claim["pairs"], claim["lacks"]) == (None, None, None, "labels")
    sampled = {row["id"].lstrip("'") for row in rows}
    shown = exported(folder, tmp_path / "rows.csv")
    fields = ("score", "correct", "judge_reply", "outcome")
    assert {tuple(map(row.get, fields)) for row in shown if row["id"] in sampled} == {("", "", "", "hidden")}
    assert all(row["judge_reply"] for row in shown if row["id"] not in sampled)
    findings = findings_of(folder)
    assert [mark.outcome for mark in findings.marked("big/qa").marks].count("hidden") == len(sampled) == 40
    (task,) = tasks_on((folder / "report.html").read_bytes())
    for (name, _, codes), responses in zip(task["results"], task["responses"], strict=True):
        replies = [reply for ((_, _, _, reply, *_),) in responses]
        assert (codes == ["h", "h"]) == (replies == [None, None]) == (name in sampled)


def test_the_sheet_gives_away_neither_model_nor_verdict(awaiting, rows):
    text = (awaiting.parent / "sheet.csv").read_text(encoding="utf-8-sig")
    assert list(rows[0]) == ["key", "id", "question", "target", "response", "label"]
    assert not any(word in text for word in ("big", "small", "CORRECT"))
    assert len(rows) == len({row["key"] for row in rows}) == 80
    # Where only big is right, its response comes first about as often as second.
    by_question = {}
    for row in rows:
        by_question.setdefault(row["id"], []).append(row["label"] == "correct")
    firsts = [pair[0] for pair in by_question.values() if sum(pair) == 1]
    assert 0.2 < sum(firsts) / len(firsts) < 0.8


def test_labels_correct_the_claims_and_ask_nobody_again(server, folder, rows, tmp_path):
    asked = len(server.requests)
    assert lmtrial.label(folder, sheet=save(tmp_path / "done.csv", rows))["labels"] == 80
    with pytest.raises(CheckFailed, match="`lmtrial run` seals the next one"):
        lmtrial.verify(folder)
    result = lmtrial.verify(folder, sha256=lmtrial.run(folder)["sha256"])
    claim, small = result["claims"]["wins"], result["cells"]["small/qa"]
    assert (claim["status"], claim["verdict"], claim["judged"]["estimate"]) == ("declared", "supported", 0.4)
    assert claim["low"] < 0.6 < claim["high"]  # the true difference
    assert abs(claim["estimate"] - 0.6) < 0.1
    assert small["labelled"]["low"] < 0.3 < small["labelled"]["high"] < small["score"]
    assert (small["labelled"]["agree"] + small["labelled"]["judge_higher"], small["labelled"]["judge_lower"]) == (40, 0)
    assert [event["kind"] for event in result["events"]] == ["lock", "run", "labels"]
    assert len(server.requests) == asked
    page = (folder / "report.html").read_text()
    assert "By the judge alone the difference is +40.0 points" in page
    assert "The judge and the labels on qa" in page
    assert sum(bool(row["label"]) for row in exported(folder, tmp_path / "rows.csv")) == 80


def test_replacing_labels_needs_an_amendment_and_keeps_the_first_verdict(folder, rows, tmp_path):
    lmtrial.label(folder, sheet=save(tmp_path / "first.csv", rows))
    first = lmtrial.run(folder)
    assert lmtrial.label(folder, sheet=tmp_path / "first.csv") | {"warnings": []} == {
        "path": None,
        "labels": 0,
        "replaced": 0,
        "warnings": [],
    }
    with pytest.raises(BadInput, match="count only after: lmtrial amend"):
        lmtrial.label(folder, sheet=save(tmp_path / "second.csv", [row | {"label": "CORRECT"} for row in rows]))
    assert lmtrial.run(folder)["sha256"] == first["sha256"]
    lmtrial.amend(folder, why="The rubric was misread.")
    claim = lmtrial.verify(folder, sha256=lmtrial.run(folder)["sha256"])["claims"]["wins"]
    assert (claim["status"], claim["estimate"], claim["first"]["verdict"]) == ("amended", 0, "supported")
    assert claim["first"]["estimate"] == first["claims"]["wins"]["estimate"]


def test_sealed_labels_cannot_be_removed_and_given_again(folder, rows, tmp_path):
    lmtrial.label(folder, sheet=save(tmp_path / "first.csv", rows))
    lmtrial.run(folder)
    shutil.rmtree(folder / "labels")
    with pytest.raises(CheckFailed, match=r"labels/0001\.json"):
        lmtrial.label(folder, sheet=tmp_path / "first.csv")


def as_workbook(path, rows):
    book = openpyxl.Workbook()
    for values in (list(rows[0]), *(list(row.values()) for row in rows)):
        book.active.append(values)
    book.save(path.with_suffix(".xlsx"))
    return path.with_suffix(".xlsx")


SAVED = {
    "semicolons in cp1252": lambda path, rows: save(path, rows, "cp1252", delimiter=";"),
    "tabs in UTF-16": lambda path, rows: save(path.with_suffix(".txt"), rows, "utf-16", delimiter="\t"),
    "Shift JIS": lambda path, rows: save(path, rows, "shift_jis"),
    "sorted, with empty rows": lambda path, rows: save(
        path, [*sorted(rows, key=lambda row: row["response"]), *[dict.fromkeys(rows[0], "")] * 3], "utf-8-sig"
    ),
    "other columns": lambda path, rows: save(
        path, [{"Label": f" {row['label']} ", "note": "", "Key": row["key"]} for row in rows]
    ),
    "a workbook": as_workbook,
}


@pytest.mark.parametrize("way", SAVED)
def test_the_sheet_comes_back_however_it_was_saved(folder, rows, tmp_path, way):
    accented = [row | {"response": f'{row["response"]} é; 表, "x"\nmore'} for row in rows]
    lmtrial.label(folder, sheet=SAVED[way](tmp_path / "done.csv", accented))
    assert findings_of(folder).marker.first_labels == {row["key"]: row["label"].upper() for row in rows}


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda rows: [rows[0], rows[1] | {"label": ""}, *rows[2:]], "line 3: the label is missing"),
        (lambda rows: [rows[0] | {"label": "maybe"}, *rows[1:]], "line 2: the label 'maybe' is unknown"),
        (lambda rows: rows[1:], "has no row with the key"),
        (lambda rows: [*rows, rows[0] | {"key": "k1"}], "line 82: 'k1' is not the key"),
        (lambda rows: [*rows, rows[0] | {"label": "CORRECT"}, rows[0] | {"label": "INCORRECT"}], "the same response"),
    ],
)
def test_a_faulty_row_is_refused_and_nothing_is_sealed(folder, rows, tmp_path, edit, message):
    with pytest.raises(BadInput, match=message):
        lmtrial.label(folder, sheet=save(tmp_path / "done.csv", edit(rows)))
    assert not (folder / "labels").exists()


@pytest.mark.parametrize("text", ["=1+1", " +cmd", "-2", "@SUM(A1)", "\t=1", "1/2", "007", "1e5", "May 5", "true"])
def test_the_text_of_the_sheet_stays_text_in_a_spreadsheet(text):
    data = sheet_bytes([Item("k1", text, text, text, text, "qa", [])])
    assert list(csv.reader(io.StringIO(data.decode("utf-8-sig"))))[1] == ["k1", *[f"'{text}"] * 4, ""]


def test_the_sheet_of_a_private_task_has_its_text(server, tmp_path):
    folder = judged_trial(tmp_path / "trial", served(server), labels=30, task={"private": True})
    lmtrial.run(folder)
    assert "private task qa" in lmtrial.label(folder, out=tmp_path / "sheet.csv")["warnings"][0]
    assert all("It is" in row["response"] and "plus 1" in row["question"] for row in sheet_rows(tmp_path / "sheet.csv"))


def test_a_claim_on_too_few_labels_is_refused(server, tmp_path):
    subsets, claims = {"few": {"task": "qa", "where": "answer | int <= 20"}}, {"good": {"of": "big/few", "over": 0.5}}
    judged_trial(tmp_path / "trial", served(server), labels=40, claims=claims, trial={"subsets": subsets})
    with pytest.raises(BadInput, match="needs 30: raise `labels`"):
        lmtrial.plan(tmp_path / "trial")


def with_tasks(folder, **answers):
    """Puts copies of the task qa in its place, each with other keys in `answer`. A key of None is left out."""
    fields = tomllib.loads((folder / "trial.toml").read_text())
    (task,) = fields["tasks"].values()
    fields["tasks"] = {
        name: task | {"answer": {key: value for key, value in (task["answer"] | own).items() if value is not None}}
        for name, own in answers.items()
    }
    fields["models"] = {model: {"answers": dict.fromkeys(answers, f"{model}.jsonl")} for model in fields["models"]}
    (folder / "trial.toml").write_text(tomli_w.dumps(fields))
    return folder


@pytest.fixture
def small(server, tmp_path):
    responses = {"big": usual_responses(30)["big"]}
    return judged_trial(tmp_path / "trial", served(server), responses=responses, claims={}, labels=30)


def test_a_replaced_label_counts_in_each_task_with_its_response_whatever_that_is_called(small, tmp_path):
    lmtrial.run(small)
    rows = filled(small)
    for each in (rows, [row | {"label": "INCORRECT"} for row in rows]):
        lmtrial.label(small, sheet=save(tmp_path / "done.csv", each))
    cells = lmtrial.run(with_tasks(small, renamed={}, again={}))["cells"]
    assert [cells[f"big/{task}"]["labelled"]["score"] for task in ("renamed", "again")] == [0, 0]


def test_two_rubrics_are_not_given_one_label_in_silence(small, tmp_path):
    prompt = f"Is it polite? {PROMPT}"
    warnings = lmtrial.plan(with_tasks(small, qa={}, polite={"prompt": prompt}))["warnings"]
    assert sum("that label counts for all of them" in warning for warning in warnings) == 1


def test_the_sheet_says_which_verdicts_a_row_takes_where_tasks_differ():
    items = [
        Item("k1", "q", "Why?", "", "So.", "qa", ["RIGHT", "WRONG"]),
        Item("k2", "q", "Why?", "", "So.", "tone", ["KIND", "RUDE"]),
    ]
    rows = csv.DictReader(io.StringIO(sheet_bytes(items).decode("utf-8-sig")))
    assert [(row["label"], row["choose_from"]) for row in rows] == [("", "RIGHT | WRONG"), ("", "KIND | RUDE")]


def test_a_claim_that_labels_correct_only_in_part_says_so(server, tmp_path):
    claims, responses = {"gap": {"of": "big/qa", "over": "big/bare"}}, {"big": usual_responses(30)["big"]}
    folder = judged_trial(tmp_path / "trial", served(server), responses=responses, claims=claims, labels=30)
    with_tasks(folder, qa={}, bare={"labels": None})
    said = "On bare it takes the judge"
    assert any(said in warning for warning in lmtrial.plan(folder)["warnings"])
    lmtrial.run(folder)
    assert said in (folder / "report.html").read_text()


def test_power_counts_the_labels_and_not_only_the_judged_questions(server, tmp_path):
    """By hand, 50 labels of 400 have a standard error of √(0.24 / 400 + 0.5 × 0.24 × 0.875 / 50) = 0.052."""
    claims, responses = {"good": {"of": "big/qa", "over": 0.5, "expect": 0.1}}, {"big": usual_responses(400)["big"]}
    folders = (
        judged_trial(tmp_path / str(count), served(server), responses=responses, claims=claims, labels=count)
        for count in (50, 400)
    )
    assert [lmtrial.plan(folder)["claims"]["good"]["power"] for folder in folders] == pytest.approx(
        [0.46, 0.98], abs=0.04
    )

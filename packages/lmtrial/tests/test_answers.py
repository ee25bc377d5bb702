"""How a response or a set of likelihoods becomes right or wrong."""

import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lmtrial
from custody import BadInput
from lmtrial.core.records import RulePin
from lmtrial.core.rows import Case, Question, ResponseRow
from lmtrial.core.trial import TaskTable
from lmtrial.scorers.catalog import todays_rule
from lmtrial.scorers.last_number import LastNumberV1
from lmtrial.scorers.reading import numbers

from .trials import QUIZ, SUMS, Scripted, findings_of, write_rows, write_trial

PERSON = {"type": "object", "properties": {"age": {"type": "number"}, "ok": {}}, "required": ["age"]}


def rule(answer, schema=None):
    task = msgspec.convert(SUMS | {"answer": answer}, TaskTable)
    return todays_rule(task)(task, RulePin(id=todays_rule(task).id, settings={"json_schema": schema}))


def outcome_of(scorer, response, target):
    question = Question("q", None, None, [], None, None, "", None, target)
    return scorer.mark(ResponseRow("q", response, "eos"), Case(question)).outcome


@pytest.mark.parametrize(
    ("response", "number"),
    [
        ("It is 1,200.0", "1200"),
        ("$18.", "18"),
        ("3, 4, and then 5 eggs", "5"),
        ("1,2,3", "3"),
        ("12,3456", "3456"),
        ("so 10-3", "3"),
        ("so -3", "-3"),
        ("a loss of -$1,000.50", "-1000.5"),
        ("−7 degrees", "-7"),
        ("about .50", "0.5"),
        ("wait...5", "5"),
        ("-0.0", "0"),
        ("007 and 100", "100"),
        ("9" * 5000, "9" * 5000),
        ("none", None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_the_last_number_by_both_versions_of_the_rule(response, number):
    today = rule("last_number")
    assert LastNumberV1(today.task, today.pin).parse(response) == number
    assert today.parse(response) == (None if response in ("1,2,3", "12,3456") else number)


@pytest.mark.parametrize(
    ("answer", "response", "target", "outcome"),
    [
        ("exact", " Paris\n", "Paris ", "right"),
        ("exact", "paris", "Paris", "wrong"),
        ("exact", " ", "Paris", "unparsed"),
        ({"regex": r"\(([A-D])\)"}, "(B), not (C)", "B", "right"),
        ({"regex": r"\(([A-D])\)"}, "(B), not (C)", "(B)", "right"),
        ({"regex": r"\(([A-D])\)", "match": "last"}, "(B), not (C)", "B", "wrong"),
        ({"regex": r"(?i)[(]?(?:is) (?P<n>(?:\d|[)])+)"}, "It IS 12", "12", "right"),
        ({"regex": r"#### (\d+)"}, "It is 18", "So\n#### 18", "unparsed"),
    ],
)
def test_exact_and_regex_answers(answer, response, target, outcome):
    assert outcome_of(rule(answer), response, target) == outcome


@pytest.mark.parametrize(
    ("response", "outcome"),
    [
        (' {"ok": true, "age": 49.0}\n', "right"),
        ('{"age": 49, "ok": 1}', "wrong"),
        ('{"age": "49", "ok": true}', "unparsed"),
        ('{"age": 49, "age": 49, "ok": true}', "unparsed"),
        ('```json\n{"age": 49, "ok": true}\n```', "unparsed"),
        ('{"age": NaN}', "unparsed"),
        ('{"age": 1e999}', "wrong"),
    ],
)
def test_json_is_strict_and_compared_by_value(response, outcome):
    assert outcome_of(rule({"json": "a.json"}, PERSON), response, '{"age": 49, "ok": true}') == outcome


def test_a_schema_fetches_nothing():
    with pytest.raises(BadInput, match="must hold all that it uses"):
        rule({"json": "a.json"}, {"$ref": "other.json"}).parse("{}")


def test_no_question_leaves_the_denominator_and_a_cut_off_answer_is_not_salvaged(tmp_path):
    replies = {"0": " 1\n99", "1": " 7", "2": " no", "3": " 4 and so on"}
    engine = Scripted(reply=lambda model, prompt: replies.get(prompt.split()[3], ""))
    folder = write_trial(tmp_path / "trial", models=["m"], tasks={"sums": SUMS})
    cell = engine.run(folder)["cells"]["m/sums"]
    assert (cell["n"], cell["right"], cell["chance"]) == (12, 1, None)
    assert cell["counts"] == {"right": 1, "wrong": 1, "unparsed": 9, "cut_off": 1, "empty": 8}
    assert [row.response for row in findings_of(folder).marked("m/sums").rows[:4]] == [" 1", " 7", " no", " 4 and"]


@pytest.mark.parametrize(
    "change", [{"target": "{{ question[:4] }}"}, {"answer": {"regex": r"is (\d+)"}, "target": "{{ answer }}"}]
)
def test_a_target_that_its_rule_cannot_read_is_refused(tmp_path, change):
    with pytest.raises(BadInput, match=r"(?s)question 000000: its `answer` rule cannot read.*and 7 more"):
        lmtrial.plan(write_trial(tmp_path / "trial", tasks={"sums": SUMS | change}))


def test_constrained_decoding_makes_a_random_model_keep_to_the_schema(tmp_path):
    folder = write_rows(
        tmp_path / "trial/yes.jsonl", [{"question": f"Is {n}?", "answer": {"yes": True}} for n in range(4)]
    ).parent
    schema = {
        "type": "object",
        "properties": {"yes": {"type": "boolean"}},
        "required": ["yes"],
        "additionalProperties": False,
    }
    (folder / "yes.json").write_text(json.dumps(schema))
    task = {"file": "yes.jsonl", "prompt": "{{ question }}", "target": "{{ answer | tojson }}", "max_tokens": 200}
    tasks = {
        "free": task | {"answer": {"json": "yes.json"}, "max_tokens": 9},
        "held": task | {"answer": {"json": "yes.json", "constrained": True}},
    }
    cells = lmtrial.run(write_trial(folder, models=["m"], tasks=tasks))["cells"]
    assert [cells[name]["counts"]["right"] + cells[name]["counts"]["wrong"] for name in ("m/free", "m/held")] == [0, 4]
    (folder / "yes.json").unlink()
    with pytest.raises(Exception, match=r"yes\.json is missing"):
        lmtrial.verify(folder)


def test_each_metric_is_reported_the_chosen_one_decides_and_a_tie_is_wrong(tmp_path):
    """The toy tokenizer has a token for each byte, so é is one character and two tokens."""
    rows = [{"question": "One?", "choices": ["a", "bbbb", "éé"], "answer": key} for key in (0, 1, 1, 2, 2, 2)]
    rows = [row | {"question": f"Number {n}?"} for n, row in enumerate([*rows, {"choices": ["x", "y"], "answer": 0}])]
    totals = {" a": -4, " bbbb": -9, " éé": -5, " x": -1, " y": -1}
    write_rows(tmp_path / "trial/quiz.jsonl", rows)
    folder = write_trial(tmp_path / "trial", models=["m"], tasks={"quiz": QUIZ | {"key_kind": "index0"}})
    cell = Scripted(lambda model, prompt, choice: totals[choice]).run(folder)["cells"]["m/quiz"]
    assert {name: each["right"] for name, each in cell["metrics"].items()} == {
        "total": 1,
        "per_character": 2,
        "per_token": 3,
    }
    assert (cell["right"], cell["counts"], cell["chance"]) == (2, {"ties": 1}, round((6 / 3 + 1 / 2) / 7, 6))


@pytest.mark.parametrize(
    "target", ["1/5", "1 / 5 cup", "1,5", "1E+05", "1.5e3", "3:30", "2^8", "\\frac{1}{5}", "12,3456"]
)
def test_a_target_whose_last_number_is_only_the_end_of_a_figure_cannot_be_read(target):
    assert rule("last_number").parse_target(target) is None
    assert rule("last_number").parse_target(f"{target}\n#### 1,200") == "1200"


@pytest.mark.parametrize(
    ("schema", "words"),
    [({"not": {"type": "null"}}, "cannot use this JSON Schema"), ({"$schema": 5}, "must be a text")],
)
def test_a_schema_that_could_not_run_is_refused_by_plan(tmp_path, schema, words):
    folder = write_trial(tmp_path / "trial", tasks={"sums": SUMS | {"answer": {"json": "a.json"}, "constrained": True}})
    (folder / "a.json").write_text(json.dumps(schema))
    with pytest.raises(BadInput, match=words):
        lmtrial.plan(folder)


@given(
    st.from_regex(numbers._PLAIN_ANSWER, fullmatch=True), st.sampled_from(["", "minus ", "log ", "USD ", "a third "])
)
def test_the_short_cut_for_a_plain_answer_reads_what_the_whole_reader_does(text, lead):
    figure = numbers._last_figure(lead + text)
    assert numbers.last_number(lead + text) == numbers._read(figure)

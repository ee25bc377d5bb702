import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cursor_eval.arms import B, C
from cursor_eval.board import OPERATIONS
from cursor_eval.parse import PARSE_ERRORS, parse, score

from .helpers import GOLDS

GOOD = '{"operation":"multiply","operand":5}'
FAILURES = {
    "empty_response": ["", " \t\r\n"],
    "invalid_json": [
        f"```json\n{GOOD}\n```",
        f"Sure: {GOOD}",
        GOOD + GOOD,
        GOOD + "<|im_start|>",
        "\ufeff" + GOOD,
        "\xa0" + GOOD,
        "\xa0",
        GOOD.replace("5", "05"),
        GOOD.replace("5", "５"),
        GOOD.replace("5", "5" * 5000),
        "[" * 10_000 + "]" * 10_000,
        GOOD.encode("utf-16").decode("latin-1"),
    ],
    "duplicate_key": ['{"operation":"add","operation":"add","operand":5}', '[{"a":1,"a":1}, NaN]'],
    "invalid_json_constant": [GOOD.replace("5", "NaN"), "-Infinity", '{"a":1,"a":NaN}'],
    "not_object": [f"[{GOOD}]", "5", "null", json.dumps(GOOD)],
    "wrong_keys": ["{}", GOOD.replace("operand", "Operand"), GOOD[:-1] + ',"next_state":405}'],
    "operation_not_string": ['{"operation":null,"operand":true}', '{"operation":["add"],"operand":5}'],
    "operation_not_allowed": [GOOD.replace("multiply", name) for name in ("Multiply", "mul", " add", "\\ud800")],
    "operand_not_integer": [GOOD.replace("5", value) for value in ("5.0", "5e0", '"5"', "true", "1e999", "null")],
}


@pytest.mark.parametrize("kind", FAILURES)
def test_the_first_error_that_applies_is_named_and_scores_everything_false(kind):
    for response in FAILURES[kind]:
        scored = score(response, B, GOLDS[0])
        assert (scored.pop("parse_error"), scored.pop("parsed"), set(scored.values())) == (kind, None, {False})


def test_arm_c_needs_an_integer_next_state_and_scores_it_apart():
    assert parse(GOOD[:-1] + ',"next_state":false}', C) == "next_state_not_integer"
    scored = score('{"next_state":405,"operand":5,"operation":"add"}', C, GOLDS[0])
    fields = ("operation", "operand", "selection", "next_state", "joint")
    assert [scored[f"{name}_correct"] for name in fields] == [False, True, False, True, False]


@given(st.sampled_from(OPERATIONS), st.integers(), st.sampled_from([None, 0, 2]), st.text(" \t\r\n", max_size=3))
def test_any_layout_of_a_good_answer_parses(operation, operand, indent, space):
    answer = {"operand": operand, "operation": operation}
    assert parse(space + json.dumps(answer, indent=indent) + space, B) == answer


@given(st.integers(0, len(GOOD)), st.integers(0, 3), st.text('{}[]":,.-0e\\ Nax\ud800', max_size=3))
def test_a_damaged_answer_parses_only_as_python_reads_it(at, cut, text):
    response = GOOD[:at] + text + GOOD[at + cut :]
    outcome = parse(response, B)
    assert outcome in PARSE_ERRORS or outcome == json.loads(response)

"""The strict parser, and the score of one call. There is no extraction, salvage, second parse or repair."""

from typing import cast

from cursor_eval.arms import Arm
from cursor_eval.board import OPERATIONS, Transition
from cursor_eval.formats.cursor_v1 import CallScore, CursorAnswer
from custody.kit import InvalidJson, decode

PARSE_ERRORS = (
    "empty_response",
    "invalid_json",
    "duplicate_key",
    "invalid_json_constant",
    "not_object",
    "wrong_keys",
    "operation_not_string",
    "operation_not_allowed",
    "operand_not_integer",
    "next_state_not_integer",
)
_JSON_WHITESPACE = " \t\n\r"


def parse(response: str, arm: Arm) -> CursorAnswer | str:
    """The whole response as one answer, or the first parse error that applies."""
    if not response.strip(_JSON_WHITESPACE):
        return "empty_response"
    try:
        value = decode(response)
    except InvalidJson as error:
        return error.kind
    if not isinstance(value, dict):
        return "not_object"
    if value.keys() != set(arm.keys):
        return "wrong_keys"
    if not isinstance(value["operation"], str):
        return "operation_not_string"
    if value["operation"] not in OPERATIONS:
        return "operation_not_allowed"
    for key in arm.keys[1:]:
        if type(value[key]) is not int:  # a boolean is no integer
            return f"{key}_not_integer"
    return cast(CursorAnswer, value)


def score(response: str, arm: Arm, gold: Transition) -> CallScore:
    """A parse failure scores every semantic field false."""
    outcome = parse(response, arm)
    answer, error = (None, outcome) if isinstance(outcome, str) else (outcome, None)
    operation = answer is not None and answer["operation"] == gold.operation
    operand = answer is not None and answer["operand"] == gold.operand
    scored = CallScore(
        parse_success=answer is not None,
        parse_error=error,
        parsed=answer,
        operation_correct=operation,
        operand_correct=operand,
        selection_correct=operation and operand,
    )
    if "next_state" in arm.keys:
        scored["next_state_correct"] = answer is not None and answer["next_state"] == gold.next_state
        scored["joint_correct"] = scored["selection_correct"] and scored["next_state_correct"]
    return scored

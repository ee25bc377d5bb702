"""The stored reasons why a row gave no item, and why a benchmark was not run."""

from benchfile.kit import IDENTICAL, NO_SINGLE_KEY, NOT_CONSECUTIVE, TOO_FEW

QUESTION_DROPS = (TOO_FEW, NOT_CONSECUTIVE, NO_SINGLE_KEY, IDENTICAL)

QUERIED_MISSING = "queried_node_not_in_graph"
ANSWER_MISSING = "answer_node_not_in_graph"
NO_CONTRAST = "no_answer_or_no_other_node"
GRAPH_DROPS = (QUERIED_MISSING, ANSWER_MISSING, NO_CONTRAST)

NO_ACCESS = "no data access"
PARSER_FAILURE = "parser failure"
NEEDS_DEVIATION = "needs a deviation"
GATE_CLOSED = "gate closed"
PIN_MISMATCH = "data pin mismatch"
PARSER_CHANGED = "parser changed after the first test"
UNUSABLE_INPUT = "unusable input"
CHECK_FAILED = "a check failed"
RUN_FAILED = "the run failed"
NOT_SELECTED = "not selected"

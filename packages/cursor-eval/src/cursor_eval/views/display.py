"""A result for people: the terminal's tables, and what the page needs."""

import collections
import json
from collections.abc import Mapping, Sequence
from typing import Any

from cursor_eval.arms import ARMS, Arm, C
from cursor_eval.board import FAMILIES, OPERATIONS, transitions
from cursor_eval.parse import PARSE_ERRORS
from cursor_eval.summary import PAIRS
from custody.kit.terminal import print_table, say
from lmscore import Verified
from lmscore.kit import provenance_v1

COUNTS = {
    "parse_success": "parsed",
    "operation_correct": "operation",
    "operand_correct": "operand",
    "selection_correct": "selection",
    "next_state_correct": "next state",
    "joint_correct": "joint",
}
_TITLES = {"A": "source, step", "B": "suffix", "C": "suffix, state"}


def show(result: Mapping[str, Any]) -> None:
    by_arm, ledger, arms = result["summary"]["by_arm"], result["resource_ledger"], _arms(result)
    counts = [[f"{arm.letter} {_TITLES[arm.letter]}", *_numerators(by_arm[arm.name])] for arm in arms]
    header = [f"of {result['summary']['transition_count']} calls", *COUNTS.values()]
    print_table(header, [*counts, ["best constant", *_numerators(result["baselines"])]])
    errors = [
        [kind, *(by_arm[arm.name]["parse_error_counts"].get(kind, 0) for arm in arms)] for kind in _errors([result])
    ]
    if errors:
        say("")
        print_table(["parse errors", *(arm.letter for arm in arms)], errors)
    parsed, cut = ledger["parse_success_count"], sum(_was_cut(call) for arm in arms for call in _calls(result, arm))
    say("", f"{parsed} of {ledger['model_calls']} responses parsed, under {_decoding(result)} decoding.")
    if cut:
        say(f"{cut} of those that failed ran into the cap of {ledger['max_new']} tokens, or the context's end.")
    if ledger["calls_with_close_tokens"]:
        tolerance = result.get("tolerance", provenance_v1.TOLERANCE)
        say(f"In {ledger['calls_with_close_tokens']} calls a token won by less than {tolerance:g}, and is marked.")
    if result["decode"] == "strict" and ledger["parse_failure_count"] > ledger["parse_success_count"]:
        say("Format may hide what the model knows. For a separate study that is held to the schema,")
        say("run or freeze with --decode constrained, and without --study.")


def page_context(runs: Sequence[Verified]) -> dict[str, Any]:
    results = [run.result for run in runs]
    return {
        "arms": _arms(results[0]),
        "decoding": _decoding(results[0]),
        "titles": _TITLES,
        "counts": COUNTS,
        "errors": _errors(results),
        "pairs": PAIRS,
        "families": FAMILIES,
        "operations": OPERATIONS,
        "transitions": transitions,
        "outcome": _outcome,
        "commonest": _commonest_operation,
        "spoken": _spoken,
        "compact": lambda value: json.dumps(value, separators=(",", ":")),
    }


def _decoding(result: Mapping[str, Any]) -> str:
    spaced = result["study"]["protocol"].get("spacing") == "own"
    return "constrained (own spacing)" if spaced else str(result["decode"])


def _arms(result: Mapping[str, Any]) -> list[Arm]:
    return [arm for name, arm in ARMS.items() if name in result["summary"]["by_arm"]]


def _calls(result: Mapping[str, Any], arm: Arm) -> list[Mapping[str, Any]]:
    return [step[arm.name] for row in result["rows"] for step in row["steps"]]


def _was_cut(call: Mapping[str, Any]) -> bool:
    return not call["parse_success"] and call["stop_reason"] != "eos"


def _numerators(rates: Mapping[str, Any]) -> list[object]:
    return [rates[key]["numerator"] if key in rates else "" for key in COUNTS]


def _errors(results: Sequence[Mapping[str, Any]]) -> list[str]:
    met = {
        kind for result in results for arm in result["summary"]["by_arm"].values() for kind in arm["parse_error_counts"]
    }
    return [kind for kind in PARSE_ERRORS if kind in met]


def _spoken(answer: Mapping[str, object]) -> str:
    return " ".join(f"→ {answer[key]}" if key == "next_state" else str(answer[key]) for key in C.keys if key in answer)


def _outcome(call: Mapping[str, Any]) -> str:
    return str(call["parse_error"] or ("correct" if call.get("joint_correct", call["selection_correct"]) else "wrong"))


def _commonest_operation(result: Mapping[str, Any], arm: Arm) -> str:
    answers = (call["parsed"] for call in _calls(result, arm))
    said = collections.Counter(answer["operation"] for answer in answers if answer)
    return "".join(f"{operation}, {count} times" for operation, count in said.most_common(1))

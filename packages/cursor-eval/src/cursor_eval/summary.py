"""Exact counts: globally, by family, by step index, by gold operation, and in paired cells. No rate is a float."""

import collections
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cursor_eval.arms import A, B, C
from cursor_eval.board import Transition
from cursor_eval.formats.cursor_v1 import Baseline, CursorSummary, GroupCounts, PairedCounts, Rate

METRICS = ("operation_correct", "operand_correct", "selection_correct", "next_state_correct", "joint_correct")
PAIRS = {
    "source_step_selection_vs_residual_suffix_selection": (A, "selection_correct", B, "selection_correct"),
    "residual_suffix_selection_vs_state_update_selection": (B, "selection_correct", C, "selection_correct"),
    "residual_suffix_selection_vs_joint_state_update": (B, "selection_correct", C, "joint_correct"),
}
_GIVEN_SELECTION = "next_state_correct_given_selection_correct"


@dataclass(frozen=True)
class ScoredStep:
    """One transition, with the scored call of each arm that ran."""

    case_id: str
    family: str
    gold: Transition
    calls: Mapping[str, Mapping[str, Any]]


def summarize(steps: Sequence[ScoredStep]) -> CursorSummary:
    def groups(
        key: Callable[[ScoredStep], str], count: Callable[[Sequence[ScoredStep]], GroupCounts]
    ) -> dict[str, GroupCounts]:
        return {name: count([step for step in steps if key(step) == name]) for name in dict.fromkeys(map(key, steps))}

    return CursorSummary(
        **_group_of_cases(steps),
        by_family=groups(lambda step: step.family, _group_of_cases),
        by_step_index=groups(lambda step: str(step.gold.index), _group),
        by_operation=groups(lambda step: step.gold.operation, _group),
    )


def best_constants(transitions: Sequence[Transition]) -> dict[str, Baseline]:
    """By metric, the best that a model can score by giving one answer always. Of equals, the first on the board."""
    selection = ("operation", "operand")
    judged = zip(METRICS, [selection[:1], selection[1:], selection, ("next_state",), C.keys], strict=True)
    baselines = {}
    for metric, keys in judged:
        answers = collections.Counter(tuple(getattr(gold, key) for key in keys) for gold in transitions)
        ((answer, count),) = answers.most_common(1)
        baselines[metric] = Baseline(
            answer=dict(zip(keys, answer, strict=True)), numerator=count, denominator=len(transitions)
        )
    return baselines


def _group_of_cases(steps: Sequence[ScoredStep]) -> GroupCounts:
    return {**_group(steps), "case_count": len({step.case_id for step in steps})}


def _group(steps: Sequence[ScoredStep]) -> GroupCounts:
    by_arm = {arm: _arm_counts([step.calls[arm] for step in steps]) for arm in steps[0].calls}
    conditionals = ("selection_correct", "next_state_correct", "joint_correct", _GIVEN_SELECTION)
    return GroupCounts(
        transition_count=len(steps),
        model_calls=sum(len(step.calls) for step in steps),
        by_arm=by_arm,
        paired_comparisons={
            name: _cells(steps, left.name, left_metric, right.name, right_metric)
            for name, (left, left_metric, right, right_metric) in PAIRS.items()
            if left.name in by_arm and right.name in by_arm
        },
        state_update_conditionals={key: by_arm[C.name][key] for key in conditionals} if C.name in by_arm else None,
    )


def _arm_counts(calls: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    counts = {
        "calls": len(calls),
        "parse_success": _rate(call["parse_success"] for call in calls),
        "parse_failure": _rate(not call["parse_success"] for call in calls),
        "parse_error_counts": dict(collections.Counter(call["parse_error"] for call in calls if call["parse_error"])),
        **{metric: _rate(call[metric] for call in calls) for metric in METRICS if metric in calls[0]},
    }
    if "next_state_correct" in counts:
        counts[_GIVEN_SELECTION] = _rate(call["next_state_correct"] for call in calls if call["selection_correct"])
    return counts


def _cells(steps: Sequence[ScoredStep], left: str, left_metric: str, right: str, right_metric: str) -> PairedCounts:
    cells = collections.Counter((step.calls[left][left_metric], step.calls[right][right_metric]) for step in steps)
    return PairedCounts(
        left_metric=f"{left}.{left_metric}",
        right_metric=f"{right}.{right_metric}",
        both_correct=cells[True, True],
        left_only_correct=cells[True, False],
        right_only_correct=cells[False, True],
        neither_correct=cells[False, False],
        total=len(steps),
    )


def _rate(flags: Iterable[bool]) -> Rate:
    listed = list(flags)
    return Rate(numerator=sum(listed), denominator=len(listed))

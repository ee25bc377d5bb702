"""A result for people: the terminal's tables, and what the page needs."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from custody.kit.terminal import print_table, say
from lmscore.formats.likelihood_v1 import HIERARCHY
from lmscore.formats.provenance_v1 import TOLERANCE
from lmscore.likelihood.diagnose import SCORES
from lmscore.runner.results import Verified

METRIC_NAMES = {"normalized": "per token (normalized)", "total": "total", "candidate_plus_eos": "total with EOS"}
_SHADES, _DARKEST = 8, -12.0
_LISTED_CASES = 12


@dataclass(frozen=True)
class Accuracy:
    """By the primary metric, over the cases that name a correct candidate. `chance` is that of a blind guess."""

    right: int
    cases: int
    chance: float

    @classmethod
    def of(cls, result: Mapping[str, Any]) -> "Accuracy":
        guesses = [1 / len(row["candidates"]) for row in result["rows"] if row["correct_class"] is not None]
        return cls(result["summary"]["correct_unique_top1_primary"], len(guesses), statistics.fmean(guesses))

    def __str__(self) -> str:
        return f"{self.right / self.cases:.1%} ({self.right:,} of {self.cases:,})"


def show(result: Mapping[str, Any]) -> None:
    summary, rows = result["summary"], result["rows"]
    primary, labelled = summary["primary_metric"], summary["labelled_cases"]
    of_contract = result["study"]["protocol"]["cases"] == "contract"
    if len(rows) <= _LISTED_CASES:
        listed = [
            (row["id"], _winner(row, primary), row["diagnosis"] if of_contract else _outcome(row, primary))
            for row in rows
        ]
        print_table(
            ["case", f"winner, {METRIC_NAMES[primary]}", "diagnosis" if of_contract else "outcome"], listed, left=3
        )
        say("")
    if labelled:
        wins = {metric: summary[f"correct_unique_top1_{metric}"] for metric in METRIC_NAMES}
        counts = [
            (f"{name}, primary" if metric == primary else name, f"{wins[metric]:,} of {labelled:,}")
            for metric, name in METRIC_NAMES.items()
        ]
        print_table(["log-likelihood", "correct is the unique winner"], counts)
        ends = summary["eos_unique_top1_after_correct"]
        say("", f"EOS is the unique next token after correct in {ends:,} of {labelled:,}.")
        accuracy = Accuracy.of(result)
        say(
            f"Overall: {summary['overall_diagnosis']}"
            if of_contract
            else f"Accuracy: {accuracy}. Chance is {accuracy.chance:.1%}."
        )
    if labelled < len(rows):
        say(f"{len(rows) - labelled:,} of {len(rows):,} cases name no correct candidate, and are only ranked.")
    if close := summary["cases_with_close_winners"]:
        tolerance = result.get("tolerance", TOLERANCE)
        say(f"In {close:,} cases a winner is tied, or decided by less than {tolerance:g} a token.")


def page_context(runs: Sequence[Verified]) -> dict[str, Any]:
    return {
        "metrics": METRIC_NAMES,
        "scores": SCORES,
        "hierarchy": HIERARCHY,
        "accuracy": Accuracy.of,
        "outcome": _outcome,
        "shade": _shade,
        "shades": _SHADES,
        "darkest": _DARKEST,
    }


def _outcome(row: Mapping[str, Any], metric: str) -> str:
    if row["correct_class"] is None:
        return "unlabelled"
    return "right" if row[f"correct_unique_top1_{metric}"] else "wrong"


def _winner(row: Mapping[str, Any], metric: str) -> str:
    winner = row[f"{metric}_winner"]
    if winner is None:
        return "(a tie)"
    return f"{winner} (close)" if metric in row["close_winners"] else str(winner)


def _shade(log_likelihood: float) -> int:
    return min(_SHADES - 1, math.floor(log_likelihood / _DARKEST * _SHADES))

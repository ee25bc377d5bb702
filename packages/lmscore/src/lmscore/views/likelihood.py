"""A result for people: the terminal's tables, and what the page needs."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from custody.kit.terminal import print_table, say
from lmscore.formats.likelihood_v1 import HIERARCHY
from lmscore.likelihood.diagnose import SCORES
from lmscore.runner.results import Verified

METRIC_NAMES = {"normalized": "per token (normalized)", "total": "total", "candidate_plus_eos": "total with EOS"}
_SHADES, _DARKEST = 8, -12.0
_LISTED_CASES = 12


def show(result: Mapping[str, Any]) -> None:
    summary, rows = result["summary"], result["rows"]
    primary, labelled = summary["primary_metric"], summary["labelled_cases"]
    if len(rows) <= _LISTED_CASES:
        listed = [(row["id"], _winner(row, primary), row["diagnosis"] or "") for row in rows]
        print_table(["case", f"winner, {METRIC_NAMES[primary]}", "diagnosis"], listed, left=3)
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
        if result["study"]["protocol"]["cases"] == "contract":
            say(f"Overall: {summary['overall_diagnosis']}")
    if labelled < len(rows):
        say(f"{len(rows) - labelled:,} of {len(rows):,} cases name no correct candidate, and are only ranked.")
    if summary["cases_with_close_winners"]:
        say(f"In {summary['cases_with_close_winners']:,} cases a winner is tied, or decided by less than 1e-4 a token.")


def page_context(runs: Sequence[Verified]) -> dict[str, Any]:
    return {
        "metrics": METRIC_NAMES,
        "scores": SCORES,
        "hierarchy": HIERARCHY,
        "shade": _shade,
        "shades": _SHADES,
        "darkest": _DARKEST,
    }


def _winner(row: Mapping[str, Any], metric: str) -> str:
    winner = row[f"{metric}_winner"]
    if winner is None:
        return "(a tie)"
    return f"{winner} (close)" if metric in row["close_winners"] else str(winner)


def _shade(log_likelihood: float) -> int:
    return min(_SHADES - 1, math.floor(log_likelihood / _DARKEST * _SHADES))

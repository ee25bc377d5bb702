"""Scores, winners and the locked decision rule, from raw records. Sums are float64 over float32 values."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal

from lmscore.formats import likelihood_v1 as v1
from lmscore.formats.likelihood_v1 import HIERARCHY, Metric, ScoredCandidate, ScoredCase, WinCounts
from lmscore.formats.provenance_v1 import StoredModel

ScoreKey = Literal["normalized_log_likelihood", "total_log_likelihood", "candidate_plus_eos_total_log_likelihood"]
SCORES: dict[Metric, ScoreKey] = {
    "normalized": "normalized_log_likelihood",
    "total": "total_log_likelihood",
    "candidate_plus_eos": "candidate_plus_eos_total_log_likelihood",
}
NOT_PREFERRED, LOSES_DECODING, LOSES_TERMINATION, LOSES_WITH_EOS, PREFERRED = HIERARCHY


def diagnose(record: v1.CaseRecord, model: StoredModel, tolerance: float) -> ScoredCase:
    candidates = [_scored(each, model, tolerance) for each in record["candidates"]]
    # The sort is stable, so ties keep class order.
    ranked = {metric: sorted(candidates, key=lambda each: -each[score]) for metric, score in SCORES.items()}
    margins = {metric: _margin(order, metric) for metric, order in ranked.items()}
    winners = {metric: order[0]["candidate_class"] if margins[metric] > 0 else None for metric, order in ranked.items()}
    correct = next((each for each in candidates if each["candidate_class"] == record["correct_class"]), None)
    wins = {metric: winner == record["correct_class"] if correct else None for metric, winner in winners.items()}
    terminates = correct["eos"]["is_unique_top1"] if correct else None
    return {
        **record,
        "prompt_token_count": len(record["prompt_token_ids"]),
        "candidates": candidates,
        "rankings": {SCORES[metric]: [each["candidate_class"] for each in order] for metric, order in ranked.items()},
        "normalized_winner": winners["normalized"],
        "total_winner": winners["total"],
        "candidate_plus_eos_winner": winners["candidate_plus_eos"],
        "close_winners": [metric for metric in SCORES if margins[metric] < tolerance * _tokens(ranked[metric], metric)],
        "correct_unique_top1_normalized": wins["normalized"],
        "correct_unique_top1_total": wins["total"],
        "correct_unique_top1_candidate_plus_eos": wins["candidate_plus_eos"],
        "eos_unique_top1_after_correct": terminates,
        "diagnosis": _diagnosis(wins, terminates) if correct else None,
    }


def summarize(rows: Sequence[ScoredCase], primary_metric: Metric) -> WinCounts:
    diagnoses = [row["diagnosis"] for row in rows if row["diagnosis"]]
    wins = {
        "normalized": sum(row["correct_unique_top1_normalized"] is True for row in rows),
        "total": sum(row["correct_unique_top1_total"] is True for row in rows),
        "candidate_plus_eos": sum(row["correct_unique_top1_candidate_plus_eos"] is True for row in rows),
    }
    return WinCounts(
        cases=len(rows),
        labelled_cases=len(diagnoses),
        primary_metric=primary_metric,
        correct_unique_top1_primary=wins[primary_metric],
        correct_unique_top1_normalized=wins["normalized"],
        correct_unique_top1_total=wins["total"],
        correct_unique_top1_candidate_plus_eos=wins["candidate_plus_eos"],
        eos_unique_top1_after_correct=sum(row["eos_unique_top1_after_correct"] is True for row in rows),
        cases_with_close_winners=sum(bool(row["close_winners"]) for row in rows),
        diagnosis_counts={name: diagnoses.count(name) for name in HIERARCHY},
        overall_diagnosis=_aggregate(diagnoses) if diagnoses else None,
    )


def _diagnosis(wins: Mapping[Metric, bool | None], terminates: bool | None) -> str:
    if not wins["normalized"]:
        return NOT_PREFERRED
    if not wins["total"]:
        return LOSES_DECODING
    if not terminates:
        return LOSES_TERMINATION
    return PREFERRED if wins["candidate_plus_eos"] else LOSES_WITH_EOS


def _aggregate(diagnoses: Sequence[str]) -> str:
    if NOT_PREFERRED in diagnoses:
        return "correct_update_not_consistently_preferred"
    if set(diagnoses) == {PREFERRED}:
        return PREFERRED
    return "correct_update_likelihood_preferred_but_decoding_or_termination_loses"


def _scored(record: v1.CandidateRecord, model: StoredModel, tolerance: float) -> ScoredCandidate:
    count, eos = len(record["candidate_token_ids"]), record["eos"]
    total = math.fsum(record["candidate_token_log_likelihoods"])
    rival = eos["next_token_runner_up_log_likelihood"] if eos["rank"] == 1 else eos["next_token_top_log_likelihood"]
    return {
        **record,
        "candidate_token_count": count,
        "total_log_likelihood": total,
        "normalized_log_likelihood": total / count,
        "candidate_plus_eos_total_log_likelihood": total + eos["log_likelihood"],
        "candidate_plus_eos_normalized_log_likelihood": (total + eos["log_likelihood"]) / (count + 1),
        "eos": v1.Eos(
            **eos,
            token=model["eos_tokens"][0],
            token_id=model["eos_token_ids"][0],
            is_unique_top1=eos["log_likelihood"] > rival,
            margin_to_top1=eos["log_likelihood"] - eos["next_token_top_log_likelihood"],
            is_close=abs(eos["log_likelihood"] - rival) < tolerance,
        ),
    }


def _margin(order: Sequence[ScoredCandidate], metric: Metric) -> float:
    return order[0][SCORES[metric]] - order[1][SCORES[metric]] if len(order) > 1 else math.inf


def _tokens(order: Sequence[ScoredCandidate], metric: Metric) -> int:
    """Over how many tokens rounding adds up: those of the longer of the best two."""
    if metric == "normalized":
        return 1
    longest = max(each["candidate_token_count"] for each in order[:2])
    return longest if metric == "total" else longest + 1

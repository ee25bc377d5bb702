"""Scores, winners and the locked decision rule, from raw records. Sums are float64 over float32 values."""

import math
from collections.abc import Sequence
from typing import Literal

from lmscore.engine.calls import TOLERANCE
from lmscore.formats.likelihood_v1 import Candidate, CandidateRecord, CaseRecord, Eos, Metric, Row, Summary

SCORES: dict[
    Metric, Literal["normalized_log_likelihood", "total_log_likelihood", "candidate_plus_eos_total_log_likelihood"]
] = {
    "normalized": "normalized_log_likelihood",
    "total": "total_log_likelihood",
    "candidate_plus_eos": "candidate_plus_eos_total_log_likelihood",
}
# The first condition that fails gives the diagnosis.
HIERARCHY = {
    "correct_update_not_preferred": "correct is not the unique normalized winner",
    "correct_update_latent_but_loses_sequence_decoding": "correct is not the unique total winner",
    "correct_update_latent_but_loses_termination": "EOS is not the unique top-1 token after correct",
    "correct_update_latent_but_loses_joint_eos_likelihood": "correct is not the unique candidate-plus-EOS winner",
    "correct_update_and_termination_preferred": "every condition holds",
}
NOT_PREFERRED, *_, PREFERRED = HIERARCHY


def diagnose(record: CaseRecord, *, eos_token: str, eos_token_id: int) -> Row:
    candidates = [_scored(each, eos_token, eos_token_id) for each in record["candidates"]]
    # The sort is stable, so ties keep class order.
    ranked = {metric: sorted(candidates, key=lambda each: -each[score]) for metric, score in SCORES.items()}
    margins = {metric: _margin(order, metric) for metric, order in ranked.items()}
    winners = {metric: order[0]["candidate_class"] if margins[metric] > 0 else None for metric, order in ranked.items()}
    correct = next((each for each in candidates if each["candidate_class"] == record["correct_class"]), None)
    wins = {metric: winner == record["correct_class"] if correct else None for metric, winner in winners.items()}
    terminates = correct["eos"]["is_unique_top1"] if correct else None
    conditions = [wins["normalized"], wins["total"], terminates, wins["candidate_plus_eos"], False]
    return Row(
        id=record["id"],
        kind=record["kind"],
        prompt=record["prompt"],
        prompt_token_ids=record["prompt_token_ids"],
        prompt_token_count=len(record["prompt_token_ids"]),
        correct_class=record["correct_class"],
        candidates=candidates,
        rankings={SCORES[metric]: [each["candidate_class"] for each in order] for metric, order in ranked.items()},
        normalized_winner=winners["normalized"],
        total_winner=winners["total"],
        candidate_plus_eos_winner=winners["candidate_plus_eos"],
        close_winners=[metric for metric, order in ranked.items() if margins[metric] < _allowance(order, metric)],
        correct_unique_top1_normalized=wins["normalized"],
        correct_unique_top1_total=wins["total"],
        correct_unique_top1_candidate_plus_eos=wins["candidate_plus_eos"],
        eos_unique_top1_after_correct=terminates,
        diagnosis=list(HIERARCHY)[conditions.index(False)] if correct else None,
    )


def summarize(rows: Sequence[Row], primary_metric: Metric) -> Summary:
    diagnoses = [row["diagnosis"] for row in rows if row["diagnosis"]]
    wins = {
        "normalized": sum(row["correct_unique_top1_normalized"] is True for row in rows),
        "total": sum(row["correct_unique_top1_total"] is True for row in rows),
        "candidate_plus_eos": sum(row["correct_unique_top1_candidate_plus_eos"] is True for row in rows),
    }
    return Summary(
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


def _aggregate(diagnoses: Sequence[str]) -> str:
    if NOT_PREFERRED in diagnoses:
        return "correct_update_not_consistently_preferred"
    if set(diagnoses) == {PREFERRED}:
        return PREFERRED
    return "correct_update_likelihood_preferred_but_decoding_or_termination_loses"


def _scored(record: CandidateRecord, eos_token: str, eos_token_id: int) -> Candidate:
    count, total, eos = (
        len(record["candidate_token_ids"]),
        math.fsum(record["candidate_token_log_likelihoods"]),
        record["eos"],
    )
    rival = eos["next_token_runner_up_log_likelihood"] if eos["rank"] == 1 else eos["next_token_top_log_likelihood"]
    return Candidate(
        candidate_class=record["candidate_class"],
        text=record["text"],
        candidate_token_ids=record["candidate_token_ids"],
        candidate_token_texts=record["candidate_token_texts"],
        candidate_token_log_likelihoods=record["candidate_token_log_likelihoods"],
        candidate_token_count=count,
        total_log_likelihood=total,
        normalized_log_likelihood=total / count,
        candidate_plus_eos_total_log_likelihood=total + eos["log_likelihood"],
        candidate_plus_eos_normalized_log_likelihood=(total + eos["log_likelihood"]) / (count + 1),
        eos=Eos(
            **eos,
            token=eos_token,
            token_id=eos_token_id,
            is_unique_top1=eos["log_likelihood"] > rival,
            margin_to_top1=eos["log_likelihood"] - eos["next_token_top_log_likelihood"],
            is_close=abs(eos["log_likelihood"] - rival) < TOLERANCE,
        ),
    )


def _margin(order: Sequence[Candidate], metric: Metric) -> float:
    return order[0][SCORES[metric]] - order[1][SCORES[metric]] if len(order) > 1 else math.inf


def _allowance(order: Sequence[Candidate], metric: Metric) -> float:
    """The tolerance a token, over the longer of the best two."""
    tokens = max(each["candidate_token_count"] for each in order[:2]) + (metric == "candidate_plus_eos")
    return TOLERANCE * (1 if metric == "normalized" else tokens)

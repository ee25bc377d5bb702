"""The fields of a candidate-likelihood result. A raw record is the part of a row that cannot be derived."""

from typing import Annotated, Literal, TypedDict

import msgspec

from lmscore.formats.provenance_v1 import Computed, Envelope

Metric = Literal["normalized", "total", "candidate_plus_eos"]
LogLikelihood = Annotated[float, msgspec.Meta(ge=-1e39, le=0)]  # a float32
TokenIds = Annotated[list[Annotated[int, msgspec.Meta(ge=0)]], msgspec.Meta(min_length=1)]


class EosRecord(TypedDict):
    log_likelihood: LogLikelihood
    rank: Annotated[int, msgspec.Meta(ge=1)]
    next_token_top_id: int
    next_token_top_log_likelihood: LogLikelihood
    next_token_runner_up_log_likelihood: LogLikelihood


class CandidateRecord(TypedDict):
    candidate_class: str
    text: str
    candidate_token_ids: TokenIds
    candidate_token_texts: list[str]
    candidate_token_log_likelihoods: list[LogLikelihood]
    eos: EosRecord


class CaseRecord(TypedDict):
    """`prompt` is the case's own text, before any chat template."""

    id: str
    kind: str | None
    prompt: str
    prompt_token_ids: TokenIds
    correct_class: str | None
    candidates: Annotated[list[CandidateRecord], msgspec.Meta(min_length=1)]


class Eos(EosRecord):
    token: str
    token_id: int
    is_unique_top1: bool
    margin_to_top1: float
    is_close: bool


class Candidate(TypedDict):
    candidate_class: str
    text: str
    candidate_token_ids: list[int]
    candidate_token_texts: list[str]
    candidate_token_log_likelihoods: list[float]
    candidate_token_count: int
    total_log_likelihood: float
    normalized_log_likelihood: float
    candidate_plus_eos_total_log_likelihood: float
    candidate_plus_eos_normalized_log_likelihood: float
    eos: Eos


class Row(TypedDict):
    """A tied winner is null. So is all that concerns the correct candidate, in a case that names none."""

    id: str
    kind: str | None
    prompt: str
    prompt_token_ids: list[int]
    prompt_token_count: int
    correct_class: str | None
    candidates: list[Candidate]
    rankings: dict[str, list[str]]
    normalized_winner: str | None
    total_winner: str | None
    candidate_plus_eos_winner: str | None
    close_winners: list[Metric]
    correct_unique_top1_normalized: bool | None
    correct_unique_top1_total: bool | None
    correct_unique_top1_candidate_plus_eos: bool | None
    eos_unique_top1_after_correct: bool | None
    diagnosis: str | None


class Summary(TypedDict):
    """Counts of correct winners are out of `labelled_cases`."""

    cases: int
    labelled_cases: int
    primary_metric: Metric
    correct_unique_top1_primary: int
    correct_unique_top1_normalized: int
    correct_unique_top1_total: int
    correct_unique_top1_candidate_plus_eos: int
    eos_unique_top1_after_correct: int
    cases_with_close_winners: int
    diagnosis_counts: dict[str, int]
    overall_diagnosis: str | None


class Bindings(TypedDict):
    source_artifact_sha256: str | None
    candidate_manifest_sha256: str
    tokenized_candidate_manifest_sha256: str
    checkpoint_sha256: str
    checkpoint_step: int | None
    tokenizer_sha256: str
    eos_token: str
    eos_token_id: int


class Derived(TypedDict):
    """A shard of several has no summary."""

    rows: list[Row]
    summary: Summary | None
    resource_ledger: dict[str, int | Computed | None]
    bindings: Bindings
    claim_status: str
    decision_rule: dict[str, str | list[str]]


class Result(Envelope, Derived):
    """A result of the candidate-likelihood protocol."""

    schema: Literal[
        "candidate_likelihood_shard_v1", "candidate_likelihood_v1", "raw260k_updater_candidate_likelihood_v1"
    ]

"""The fields of a candidate-likelihood result. A raw record is the part of a row that cannot be derived."""

from typing import Annotated, Literal, TypedDict

import msgspec

from lmscore.formats.provenance_v1 import Computed, Envelope

Metric = Literal["normalized", "total", "candidate_plus_eos"]
LogLikelihood = Annotated[float, msgspec.Meta(ge=-1e39, le=0)]  # a float32
TokenIds = Annotated[list[Annotated[int, msgspec.Meta(ge=0)]], msgspec.Meta(min_length=1)]

# A result stores these sentences, so they can never be reworded. The first that holds gives a case's diagnosis.
HIERARCHY = {
    "correct_update_not_preferred": "correct is not the unique normalized winner",
    "correct_update_latent_but_loses_sequence_decoding": "correct is not the unique total winner",
    "correct_update_latent_but_loses_termination": "EOS is not the unique top-1 token after correct",
    "correct_update_latent_but_loses_joint_eos_likelihood": "correct is not the unique candidate-plus-EOS winner",
    "correct_update_and_termination_preferred": "every condition holds",
}
CONDITIONS = [f"{name}: {condition}" for name, condition in HIERARCHY.items()]
TIES = "a tie is not a unique win"


class LikelihoodSettings(
    msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag_field="name", tag="candidate_likelihood"
):
    cases: Literal["contract", "file"] = "file"
    encoding: str = "utf-8"
    primary_metric: Metric = "normalized"


class EosRecord(TypedDict):
    log_likelihood: LogLikelihood
    rank: Annotated[int, msgspec.Meta(ge=1)]
    next_token_top_id: int
    next_token_top_log_likelihood: LogLikelihood
    next_token_runner_up_log_likelihood: LogLikelihood


class _Tokens(TypedDict):
    candidate_class: str
    text: str
    candidate_token_ids: TokenIds
    candidate_token_texts: list[str]
    candidate_token_log_likelihoods: list[LogLikelihood]


class CandidateRecord(_Tokens):
    eos: EosRecord


class _Question(TypedDict):
    """`prompt` is the case's own text, before any chat template."""

    id: str
    kind: str | None
    prompt: str
    prompt_token_ids: TokenIds
    correct_class: str | None


class CaseRecord(_Question):
    candidates: Annotated[list[CandidateRecord], msgspec.Meta(min_length=1)]


class Eos(EosRecord):
    token: str
    token_id: int
    is_unique_top1: bool
    margin_to_top1: float
    is_close: bool


class ScoredCandidate(_Tokens):
    candidate_token_count: int
    total_log_likelihood: float
    normalized_log_likelihood: float
    candidate_plus_eos_total_log_likelihood: float
    candidate_plus_eos_normalized_log_likelihood: float
    eos: Eos


class ScoredCase(_Question):
    """A tied winner is null. So is all that concerns the correct candidate, in a case that names none."""

    prompt_token_count: int
    candidates: list[ScoredCandidate]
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


class WinCounts(TypedDict):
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


class DerivedScores(TypedDict):
    """A shard of several has no summary."""

    rows: list[ScoredCase]
    summary: WinCounts | None
    resource_ledger: dict[str, int | Computed | None]
    claim_status: str
    decision_rule: dict[str, str | list[str]]


class LikelihoodResult(Envelope, DerivedScores):
    """A result of the candidate-likelihood protocol."""

    bindings: Bindings
    schema: Literal[
        "candidate_likelihood_shard_v1", "candidate_likelihood_v1", "raw260k_updater_candidate_likelihood_v1"
    ]

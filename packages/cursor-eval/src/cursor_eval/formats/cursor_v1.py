"""The fields of an operation-cursor result. A raw record is the part of a row that cannot be derived."""

from typing import Annotated, Any, Literal, NotRequired, TypedDict

import msgspec

from cursor_eval.board import Case
from cursor_eval.parse import Scored
from cursor_eval.summary import Baseline, Summary
from lmscore.kit import Computed, Envelope, StopReason

Decode = Literal["strict", "constrained"]
Count = Annotated[int, msgspec.Meta(ge=0)]


class CallRecord(TypedDict):
    """`close_token_indexes` are the sampled tokens that won by less than 1e-4 in logit."""

    prompt: str
    prompt_token_count: Annotated[int, msgspec.Meta(ge=1)]
    response: str
    token_ids: list[Count]
    stop_reason: StopReason
    close_token_indexes: list[Count]


class StepRecord(TypedDict):
    source_step_selector: NotRequired[CallRecord]
    residual_suffix_selector: NotRequired[CallRecord]
    residual_suffix_state_update: NotRequired[CallRecord]


class CaseRecord(TypedDict):
    id: str
    steps: list[StepRecord]


class Call(CallRecord, Scored):
    sampled_token_count: int
    decoded_token_count: int


class RowStep(TypedDict):
    index: int
    source_step_selector: NotRequired[Call]
    residual_suffix_selector: NotRequired[Call]
    residual_suffix_state_update: NotRequired[Call]


class Row(Case):
    steps: list[RowStep]


class Usage(TypedDict):
    model_calls: int
    prompt_token_count: int
    sampled_token_count: int
    decoded_token_count: int
    parse_success_count: int
    parse_failure_count: int
    calls_with_close_tokens: int
    stop_reason_counts: dict[str, int]


class Ledger(Usage):
    by_arm: dict[str, Usage]
    max_new: int
    sampled_token_cap: int
    retries: int
    repairs: int
    search_calls: int
    verifier_calls: int
    calls_omitted_after_parse_failure: int
    computed: Computed


class Derived(TypedDict):
    """A shard of several has no summary and no baselines."""

    rows: list[Row]
    summary: Summary | None
    resource_ledger: Ledger
    baselines: dict[str, Baseline] | None
    decode: Decode
    decoding_schemas: dict[str, dict[str, Any]] | None
    claim_status: str


class Result(Envelope, Derived):
    """A result of the operation-cursor protocol."""

    schema: Literal["operation_cursor_shard_v1", "operation_cursor_v1", "raw260k_operation_cursor_v1"]

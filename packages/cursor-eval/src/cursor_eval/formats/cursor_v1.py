"""The fields of an operation-cursor result. A raw record is the part of a row that cannot be derived."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, NotRequired, TypedDict, get_args

import msgspec

from lmscore.kit import provenance_v1

ArmName = Literal["source_step_selector", "residual_suffix_selector", "residual_suffix_state_update"]
Decode = Literal["strict", "constrained"]
Operation = Literal["add", "subtract", "multiply", "remainder"]
Schedule = Sequence[tuple[Operation, int]]
StopReason = Literal["eos", "max_new", "context_limit"]
Count = Annotated[int, msgspec.Meta(ge=0)]
MAX_NEW = 32


class CursorTable(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="name", tag="operation_cursor"
):
    arms: tuple[ArmName, ...] = get_args(ArmName)
    decode: Decode = "strict"
    templates: dict[ArmName, str]


class BoardCase(TypedDict):
    id: str
    family: str
    question: str
    initial_state: int
    schedule: Schedule
    answer: int
    stratum: str


class CursorAnswer(TypedDict):
    operation: str
    operand: int
    next_state: NotRequired[int]


class CallScore(TypedDict):
    """Only arm C has the last two."""

    parse_success: bool
    parse_error: str | None
    parsed: CursorAnswer | None
    operation_correct: bool
    operand_correct: bool
    selection_correct: bool
    next_state_correct: NotRequired[bool]
    joint_correct: NotRequired[bool]


class Rate(TypedDict):
    numerator: int
    denominator: int


class PairedCounts(TypedDict):
    left_metric: str
    right_metric: str
    both_correct: int
    left_only_correct: int
    right_only_correct: int
    neither_correct: int
    total: int


class GroupCounts(TypedDict):
    """Pairs and conditionals cover the arms that ran."""

    case_count: NotRequired[int]
    transition_count: int
    model_calls: int
    by_arm: dict[str, dict[str, Any]]
    paired_comparisons: dict[str, PairedCounts]
    state_update_conditionals: dict[str, Rate] | None


class CursorSummary(GroupCounts):
    by_family: dict[str, GroupCounts]
    by_step_index: dict[str, GroupCounts]
    by_operation: dict[str, GroupCounts]


class Baseline(Rate):
    answer: dict[str, str | int]


class CallRecord(TypedDict):
    """`close_token_indexes` are the sampled tokens that won by less than 1e-4 in logit."""

    prompt: str
    prompt_token_count: Annotated[int, msgspec.Meta(ge=1)]
    response: str
    token_ids: list[Count]
    stop_reason: StopReason
    close_token_indexes: list[Count]


class StepRecord(TypedDict, total=False):
    source_step_selector: CallRecord
    residual_suffix_selector: CallRecord
    residual_suffix_state_update: CallRecord


class Transcript(TypedDict):
    id: str
    steps: list[StepRecord]


class Call(CallRecord, CallScore):
    sampled_token_count: int
    decoded_token_count: int


class RowStep(TypedDict):
    index: int
    source_step_selector: NotRequired[Call]
    residual_suffix_selector: NotRequired[Call]
    residual_suffix_state_update: NotRequired[Call]


class ScoredTranscript(BoardCase):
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
    computed: provenance_v1.Computed


class DerivedCounts(TypedDict):
    """A shard of several has no summary and no baselines."""

    rows: list[ScoredTranscript]
    summary: CursorSummary | None
    resource_ledger: Ledger
    baselines: dict[str, Baseline] | None
    decode: Decode
    decoding_schemas: dict[str, dict[str, Any]] | None
    claim_status: str


class CursorResult(provenance_v1.Envelope, DerivedCounts):
    """A result of the operation-cursor protocol."""

    schema: Literal["operation_cursor_shard_v1", "operation_cursor_v1", "raw260k_operation_cursor_v1"]

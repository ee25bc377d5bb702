"""The resource ledger, from the call records, held to the counter that ran beside the calls."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

from cursor_eval.formats.cursor_v1 import MAX_NEW, Ledger, Usage
from cursor_eval.summary import ScoredStep
from custody.kit.result import require_same
from lmscore.kit import provenance_v1


def ledger(steps: Sequence[ScoredStep], counted: provenance_v1.Counted) -> Ledger:
    usage = _usage([call for step in steps for call in step.calls.values()])
    recorded = {
        "calls": usage["model_calls"],
        "prompt_tokens": usage["prompt_token_count"],
        "output_tokens": usage["sampled_token_count"],
    }
    require_same({**counted, **recorded}, counted, at="going by the call records, counted")
    return Ledger(
        **usage,
        by_arm={arm: _usage([step.calls[arm] for step in steps]) for arm in steps[0].calls},
        max_new=MAX_NEW,
        sampled_token_cap=MAX_NEW * usage["model_calls"],
        # Every required call has its record, and the counter saw no other call.
        retries=0,
        repairs=0,
        search_calls=0,
        verifier_calls=0,
        calls_omitted_after_parse_failure=0,
        computed=provenance_v1.computed(counted),
    )


def _usage(calls: Sequence[Mapping[str, Any]]) -> Usage:
    return Usage(
        model_calls=len(calls),
        prompt_token_count=sum(call["prompt_token_count"] for call in calls),
        sampled_token_count=sum(call["sampled_token_count"] for call in calls),
        decoded_token_count=sum(call["decoded_token_count"] for call in calls),
        parse_success_count=sum(call["parse_success"] for call in calls),
        parse_failure_count=sum(not call["parse_success"] for call in calls),
        calls_with_close_tokens=sum(bool(call["close_token_indexes"]) for call in calls),
        stop_reason_counts=dict(collections.Counter(call["stop_reason"] for call in calls)),
    )

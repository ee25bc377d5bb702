"""The resource ledger: the contract's logical counts, held to what the run counted, and what was really computed."""

from collections.abc import Sequence

from custody.kit.result import require_same
from lmscore.formats.provenance_v1 import Computed, Counted, computed
from lmscore.likelihood.jobs import CaseTokens

# No code path does any of these.
_NEVER = (
    "generated_tokens",
    "sampled_tokens",
    "training_tokens",
    "retries",
    "repairs",
    "candidate_searches",
    "threshold_searches",
    "verifier_feedback_calls",
    "external_generation_calls",
)


def logical_ledger(jobs: Sequence[CaseTokens], rows_read: int) -> dict[str, int | None]:
    """One forward for each candidate, with its whole prompt. Classes a prompt are null where cases differ in it."""
    sizes = {len(job.candidates) for job in jobs}
    calls = sum(len(job.candidates) for job in jobs)
    prompt_tokens = sum(len(job.prompt_token_ids) * len(job.candidates) for job in jobs)
    candidate_tokens = sum(len(candidate.token_ids) for job in jobs for candidate in job.candidates)
    return {
        "source_prompt_rows_read": rows_read,
        "scored_prompt_rows": len(jobs),
        "candidate_classes_per_prompt": sizes.pop() if len(sizes) == 1 else None,
        "candidate_sequence_evaluations": calls,
        "model_forward_calls": calls,
        "prompt_tokens_replayed": prompt_tokens,
        "supervised_candidate_tokens": candidate_tokens,
        "supervised_eos_tokens": calls,
        "teacher_forced_target_tokens": candidate_tokens + calls,
        "forward_token_positions": prompt_tokens + candidate_tokens,
        **dict.fromkeys(_NEVER, 0),
    }


def counted_ledger(
    jobs: Sequence[CaseTokens], counted: Counted, *, independent: bool
) -> dict[str, int | Computed | None]:
    ledger = logical_ledger(jobs, counted["rows_read"])
    expected = {
        "calls": ledger["candidate_sequence_evaluations"],
        "prompt_tokens": ledger["prompt_tokens_replayed"],
        "output_tokens": ledger["supervised_candidate_tokens"],
    }
    if independent:
        expected |= {
            "forward_calls": ledger["model_forward_calls"],
            "forward_positions": ledger["forward_token_positions"],
        }
    require_same({**counted, **expected}, counted, at="counted")
    return {
        **ledger,
        "checkpoint_hash_passes": counted["checkpoint_hash_passes"],
        "model_loads": counted["model_loads"],
        "tokenizer_hash_passes": counted["tokenizer_hash_passes"],
        "tokenizer_loads": counted["tokenizer_loads"],
        "accelerator_preflight_allocations": counted["preflight_allocations"],
        "computed": computed(counted),
    }

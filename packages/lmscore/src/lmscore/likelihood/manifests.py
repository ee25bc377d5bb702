"""The two digests that fix what is scored: the candidates as text, and as tokens."""

import json
from collections.abc import Sequence

from custody.kit import sha256_bytes
from lmscore.formats.provenance_v1 import StoredModel
from lmscore.likelihood import contract
from lmscore.likelihood.cases import Case
from lmscore.likelihood.jobs import CaseTokens
from lmscore.models.files import tokenizer_name


def candidate_manifest_sha256(cases: Sequence[Case], *, of_contract: bool) -> str:
    """The contract's manifest is a literal, the same whichever model scores it. Other cases name no model at all."""
    listed = [
        {
            "id": case.id,
            "kind": case.kind,
            "prompt": case.prompt,
            "candidates": [{"candidate_class": name, "text": text} for name, text in case.candidates.items()],
            **({} if of_contract else {"correct_class": case.correct}),
        }
        for case in cases
    ]
    if not of_contract:
        return _digest({"schema": "candidate_manifest_v1", "cases": listed})
    return _digest(
        {
            "schema": "raw260k_updater_candidate_manifest_v1",
            "source_artifact_sha256": contract.SOURCE_SHA256,
            "checkpoint_sha256": contract.CHECKPOINT_SHA256,
            "tokenizer_sha256": contract.TOKENIZER_SHA256,
            "checkpoint_step": contract.CHECKPOINT_STEP,
            "eos_token": contract.EOS_TOKEN,
            "candidate_class_order": contract.CANDIDATE_CLASSES,
            "cases": listed,
        }
    )


def tokenized_manifest_sha256(
    jobs: Sequence[CaseTokens], model: StoredModel, manifest: object, *, of_contract: bool
) -> str:
    listed = [
        {
            "id": job.case.id,
            "kind": job.case.kind,
            "prompt_token_ids": job.prompt_token_ids,
            "candidates": [
                {"candidate_class": name, "candidate_token_ids": candidate.token_ids}
                for name, candidate in zip(job.case.candidates, job.candidates, strict=True)
            ],
        }
        for job in jobs
    ]
    schema = "tokenized_candidate_manifest_v1"
    return _digest(
        {
            "schema": f"raw260k_updater_{schema}" if of_contract else schema,
            "candidate_manifest_sha256": manifest,
            "tokenizer_sha256": model["sha256"][tokenizer_name(model["sha256"])],
            "eos_token": model["eos_tokens"][0],
            "eos_token_id": model["eos_token_ids"][0],
            "cases": listed,
        }
    )


def _digest(manifest: object) -> str:
    """As custody's `sha256_json`, less its slow look at each value: these are token ids, and texts from strict JSON."""
    return sha256_bytes(json.dumps(manifest, sort_keys=True, separators=(",", ":")).encode() + b"\n")

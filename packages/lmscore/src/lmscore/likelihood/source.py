"""The twelve-row prompt source. Six rows are scored; the other six are custody evidence, and as mandatory."""

from typing import Any

from custody import CheckFailed, strict_json
from custody.kit import MIB
from custody.kit.result import first_difference
from lmscore.likelihood import contract
from lmscore.runner.inputs import Inputs

_BINDINGS = {
    "schema": contract.SOURCE_SCHEMA,
    "checkpoint_sha256": contract.CHECKPOINT_SHA256,
    "checkpoint_step": contract.CHECKPOINT_STEP,
    "tokenizer_sha256": contract.TOKENIZER_SHA256,
    "model_calls": 12,
    "max_new": 40,
    "claim_status": "exploratory_causal_diagnostic_only",
}


def check_source(inputs: Inputs) -> None:
    data = inputs.read("source", limit=MIB, sha256=contract.SOURCE_SHA256, immutable=True)
    place = str(inputs.paths["source"])
    source = strict_json(data, source=place)
    rows = [
        {
            "id": row.id,
            "kind": row.kind,
            "prompt": row.prompt,
            "prompt_token_count": row.token_count,
            "untruncated_prompt_token_count": row.token_count,
            "prompt_truncated": False,
        }
        for row in contract.SOURCE_PROMPTS
    ]
    found = _only(source, [*_BINDINGS, "rows"])
    if isinstance(found, dict) and isinstance(found.get("rows"), list):
        found["rows"] = [_only(row, list(rows[0])) for row in found["rows"]]
    if difference := first_difference({**_BINDINGS, "rows": rows}, found):
        raise CheckFailed(f"{place} is not the contract's prompt source: {difference}")
    inputs.rows_read += len(source["rows"])


def _only(value: Any, keys: list[str]) -> Any:
    return {key: value[key] for key in keys if key in value} if isinstance(value, dict) else value

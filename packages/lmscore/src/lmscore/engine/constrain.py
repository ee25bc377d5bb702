"""Decoding under a JSON Schema: llguidance says which tokens may come next."""

import math
from collections.abc import Mapping, Sequence

import llguidance
import numpy as np
import torch
from torch import Tensor

from custody import BadInput, RunFailed

Matcher = llguidance.LLMatcher
Vocabulary = llguidance.LLTokenizer
# No whitespace: it spends the token cap, and a small model can repeat it for ever.
_COMPACT: "llguidance._lib.JsonCompileOptions" = {
    "whitespace_flexible": False,
    "item_separator": ",",
    "key_separator": ":",
}
_SPACED: "llguidance._lib.JsonCompileOptions" = {**_COMPACT, "item_separator": ", ?", "key_separator": ": ?"}


def read_vocabulary(tokenizer_json: str, *, vocab_size: int, eos_ids: Sequence[int]) -> Vocabulary:
    try:
        return Vocabulary(tokenizer_json, n_vocab=vocab_size, eos_token=list(eos_ids))
    except ValueError as error:
        raise BadInput(f"constrained decoding cannot use this tokenizer: {error}") from error


def compile_schema(schema: Mapping[str, object], vocabulary: Vocabulary, *, spaced: bool = False) -> Matcher:
    """A matcher at the start of the schema. Each call takes its own copy."""
    grammar = Matcher.grammar_from_json_schema(dict(schema), overrides=_SPACED if spaced else _COMPACT)
    matcher = Matcher(vocabulary, grammar, log_level=0)
    if matcher.is_error():
        raise BadInput(f"constrained decoding cannot use this JSON Schema: {matcher.get_error()}")
    return matcher


def mask_logits(logits: Tensor, matchers: Sequence[Matcher]) -> None:
    """Set to -inf, row by row, the tokens that would leave the schema."""
    packed = np.frombuffer(b"".join(matcher.compute_bitmask() for matcher in matchers), np.uint8)
    for matcher in matchers:
        if matcher.is_error():
            raise RunFailed(f"constrained decoding failed: {matcher.get_error()}")
    banned = np.unpackbits(~packed.reshape(len(matchers), -1), axis=1, count=logits.shape[1], bitorder="little")
    logits.masked_fill_(torch.from_numpy(banned.view(np.bool_)).to(logits.device), -math.inf)

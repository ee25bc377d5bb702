"""Decoding under a JSON Schema: llguidance says which tokens may come next."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import llguidance
import numpy as np

from custody import BadInput, RunFailed

if TYPE_CHECKING:
    from torch import Tensor

Matcher = llguidance.LLMatcher
Vocabulary = llguidance.LLTokenizer
_COMPACT: "llguidance._lib.JsonCompileOptions" = {
    "whitespace_flexible": False,
    "item_separator": ",",
    "key_separator": ":",
}
# Whitespace is bounded, since a small model can repeat it for ever. Within the value, a gap is a space, or a line
# break and an indent. The gap after the value lets a bare number end where the model would break the line.
_SPACED = {**_COMPACT, "whitespace_flexible": True, "whitespace_pattern": r" |\n[ \t]{0,32}"}
_SPACED_GRAMMAR = r"""
start: GAP? value GAP?
GAP: /[ \n]{1,2}/
value: %json """


def read_vocabulary(tokenizer_json: str, *, vocab_size: int, eos_ids: Sequence[int]) -> Vocabulary:
    # A tokenizer may have added tokens beyond the model's logits, as Gemma 3's has. `mask_logits` cuts them off.
    sizes = [token["id"] + 1 for token in json.loads(tokenizer_json)["added_tokens"]]
    try:
        return Vocabulary(tokenizer_json, n_vocab=max([vocab_size, *sizes]), eos_token=list(eos_ids))
    except ValueError as error:
        raise BadInput(f"constrained decoding cannot use this tokenizer: {error}") from error


def lark_grammar(schema: Mapping[str, object], *, spaced: bool) -> str:
    """The schema in llguidance's Lark syntax, which vLLM takes too."""
    if spaced:
        return _SPACED_GRAMMAR + json.dumps({**schema, "x-guidance": _SPACED})
    return "start: %json " + json.dumps({**schema, "x-guidance": _COMPACT})


def compile_schema(schema: Mapping[str, object], vocabulary: Vocabulary, *, spaced: bool = False) -> Matcher:
    """A matcher at the start of the schema, of which each call takes its own copy.

    JSON is compact unless `spaced`. That can change the answer: most models have learnt a value after ": ".
    """
    if spaced:
        grammar = lark_grammar(schema, spaced=True)
    else:
        grammar = Matcher.grammar_from_json_schema(dict(schema), overrides=_COMPACT)
    matcher = Matcher(vocabulary, grammar, log_level=0)
    if matcher.is_error():
        raise BadInput(f"constrained decoding cannot use this JSON Schema: {matcher.get_error().splitlines()[0]}")
    return matcher


def mask_logits(logits: "Tensor", matchers: Sequence[Matcher]) -> None:
    """Set to -inf, row by row, the tokens that would leave the schema."""
    import torch  # a schema is compiled without it

    packed = np.frombuffer(b"".join(matcher.compute_bitmask() for matcher in matchers), np.uint8)
    for matcher in matchers:
        if matcher.is_error():
            raise RunFailed(f"constrained decoding failed: {matcher.get_error()}")
    banned = np.unpackbits(~packed.reshape(len(matchers), -1), axis=1, count=logits.shape[1], bitorder="little")
    logits.masked_fill_(torch.from_numpy(banned.view(np.bool_)).to(logits.device), -math.inf)

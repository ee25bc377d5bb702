"""Constrained JSON, compact and in the model's own spacing."""

import json

import pytest
import torch
from toys import vocabulary

from lmscore.engine.constrain import compile_schema, mask_logits, read_vocabulary

AGES = {"type": "array", "items": {"$ref": "#/$defs/age"}, "maxItems": 2}
SCHEMA = {"type": "object", "properties": {"ages": AGES}, "required": ["ages"], "additionalProperties": False}
SCHEMA["$defs"] = {"age": {"type": "integer", "minimum": 0, "maximum": 99}}
VALUE = {"ages": [49, 7]}


def matcher(schema=SCHEMA, made=None, **options):
    words = read_vocabulary((made or vocabulary()).to_str(), vocab_size=264, eos_ids=[0])
    return compile_schema(schema, words, **options)


def takes(text, **options):
    started = matcher(**options)
    return started.consume_tokens(vocabulary().encode(text).ids) and started.is_accepting()


@pytest.mark.parametrize(
    "text", [json.dumps(VALUE), json.dumps(VALUE, indent=4), json.dumps(VALUE, indent="\t"), f" {json.dumps(VALUE)}\n"]
)
def test_the_usual_spacings_are_taken_only_when_asked_for(text):
    assert (takes(text, spaced=True), takes(text)) == (True, False)


def test_spacing_loosens_nothing_else():
    assert takes('{"ages":[49,7]}', spaced=True)
    assert not any(takes(text, spaced=True) for text in ['{"ages": [4 9]}', '{"ages": [100]}', '{" ages": []}'])
    assert takes(" 49\n", schema={"type": "integer"}, spaced=True)


@pytest.mark.parametrize("favourites", [" \n\t\r", "\n \t\r", "\t\r\n "])
def test_a_model_that_prefers_whitespace_to_all_else_still_ends(favourites):
    made, started, tokens = vocabulary(), matcher(spaced=True), []
    liking = torch.rand(1, 264, generator=torch.Generator().manual_seed(0))
    liking[0, made.encode(favourites).ids] = torch.tensor([5.0, 4.0, 3.0, 2.0])
    while tokens[-1:] != [0] and len(tokens) < 400:
        logits = liking.clone()
        mask_logits(logits, [started])
        tokens.append(int(logits.argmax()))
        started.consume_token(tokens[-1])
    assert tokens[-1] == 0
    assert json.loads(made.decode(tokens)).keys() == {"ages"}


def test_a_tokenizer_may_have_added_tokens_beyond_the_models_logits():
    made, logits = vocabulary(), torch.zeros(1, 264)
    made.add_special_tokens([f"<image{number}>" for number in range(40)])
    mask_logits(logits, [matcher(made=made)])
    assert logits[0].isfinite().nonzero().flatten().tolist() == made.encode("{").ids

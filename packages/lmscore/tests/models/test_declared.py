"""Tokens that a model declares outside tokenizer.json."""

import pytest
import tokenizers
from toys import CHAT, vocabulary, write_llama

import lmscore
from custody import BadInput

from .opening import opened, write_json

CONFIG, MAP, ADDED = "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"
TEXT = "<s>a <A> b <B> c<C> <|end|> d<pad>"
DECLARATIONS = {
    "decoder": {
        CONFIG: {"added_tokens_decoder": {"260": {"content": "<B>"}, "259": {"content": "<A>", "lstrip": True}}}
    },
    "other flags": {CONFIG: {"added_tokens_decoder": {"2": {"content": "<|end|>", "special": True, "rstrip": True}}}},
    "names, in their order": {CONFIG: {"pad_token": "<pad>", "image_token": "<C>", "bos_token": "<A>"}},
    "a typed entry": {CONFIG: {"bos_token": {"__type": "AddedToken", "content": "<A>", "rstrip": True}}},
    "a list": {CONFIG: {"additional_special_tokens": ["<B>", "<A>"], "pad_token": "<pad>"}},
    "a list by its new name": {CONFIG: {"extra_special_tokens": ["<B>", "<A>"]}},
    "names of the model's own": {CONFIG: {"extra_special_tokens": {"tool_token": "<C>"}}},
    "the map": {MAP: {"bos_token": {"content": "<A>", "lstrip": True}, "additional_special_tokens": ["<B>"]}},
    "the map over the config": {CONFIG: {"bos_token": "<A>"}, MAP: {"bos_token": "<B>"}},
    "the decoder over the map": {CONFIG: {"added_tokens_decoder": {}, "bos_token": "<A>"}, MAP: {"bos_token": "<B>"}},
    "two lists": {CONFIG: {"extra_special_tokens": ["<B>"]}, MAP: {"extra_special_tokens": ["<A>"]}},
    "added tokens": {ADDED: {"<B>": 259, "<A>": 260}, MAP: {"pad_token": "<pad>", "bos_token": "<A>"}},
    "special tokens that are split": {CONFIG: {"split_special_tokens": True}},
}


@pytest.mark.parametrize("files", DECLARATIONS.values(), ids=DECLARATIONS)
def test_tokens_and_their_names_are_transformers(tmp_path, files):
    transformers = pytest.importorskip("transformers")
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "chat_template": CHAT, **files.get(CONFIG, {})}
    write_json(write_llama(tmp_path), {**files, CONFIG: config})
    theirs, ours = transformers.AutoTokenizer.from_pretrained(tmp_path), opened(tmp_path)
    assert ours.tokenizer.prompt(TEXT, where="").token_ids == theirs.encode(TEXT) != vocabulary().encode(TEXT).ids
    assert ours.card.chat["special_tokens"] == theirs.special_tokens_map


@pytest.mark.parametrize(
    "files",
    [
        {CONFIG: {"added_tokens_decoder": ["<A>"]}},
        {CONFIG: {"added_tokens_decoder": {"259": "<A>"}}},
        {ADDED: {"<A>": "last"}},
        {MAP: {"additional_special_tokens": [7]}},
        {MAP: []},
    ],
)
def test_a_declaration_of_another_form_is_refused_by_its_file(tmp_path, files):
    with pytest.raises(BadInput, match=next(iter(files))):
        opened(write_json(write_llama(tmp_path), files))


def test_a_template_never_writes_an_empty_text_for_a_token_that_no_file_names(tmp_path):
    write_json(write_llama(tmp_path), {CONFIG: {"chat_template": CHAT, "tokenizer_class": "LlamaTokenizer"}})
    with pytest.raises(BadInput, match="--template-var bos_token=TOKEN"):
        opened(tmp_path, chat=True)
    advised = opened(tmp_path, chat=True, template_variables={"bos_token": "<s>"})
    assert advised.tokenizer.prompt("hi", where="").text == "<s>[user]hi[assistant]"


@pytest.mark.parametrize(("token_map", "warnings"), [({"bos_token": "<s>"}, 0), ({"pad_token": "<pad>"}, 1)])
def test_a_file_that_a_study_does_not_pin_decides_nothing(tmp_path, token_map, warnings):
    before = opened(write_llama(tmp_path))
    after = opened(write_json(tmp_path, {MAP: token_map}), pins=before.record["sha256"])
    assert after.record == before.record
    assert after.tokenizer.prompt(TEXT, where="") == before.tokenizer.prompt(TEXT, where="")
    assert [f"does not pin {MAP}" in warning for warning in after.warnings] == [True] * warnings
    assert MAP in lmscore.plan(model=tmp_path)["model"]["sha256"]


def test_a_study_of_1_0_runs_with_a_warning_where_only_the_map_names_its_bos(tmp_path):
    pins = opened(write_json(write_llama(tmp_path), {CONFIG: {"chat_template": CHAT}})).record["sha256"]
    write_json(tmp_path, {MAP: {"bos_token": "<s>"}})
    old, new = opened(tmp_path, chat=True, pins=pins), opened(tmp_path, chat=True)
    assert [each.tokenizer.prompt("hi", where="").text[:6] for each in (old, new)] == ["[user]", "<s>[us"]
    assert ("Freeze a new study" in old.warnings[0], new.warnings) == (True, [])


@pytest.mark.parametrize("in_the_config", [False, True])
@pytest.mark.parametrize("in_the_tokenizer", [False, True])
def test_a_bos_is_expected_where_transformers_adds_one(tmp_path, in_the_tokenizer, in_the_config):
    transformers, made = pytest.importorskip("transformers"), vocabulary()
    if in_the_tokenizer:
        made.post_processor = tokenizers.processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "add_bos_token": in_the_config}
    ours = opened(write_llama(tmp_path, tokenizer=made, settings=settings), bos_if_expected=True).tokenizer
    assert ours.prompt("hi", where="").token_ids == transformers.AutoTokenizer.from_pretrained(tmp_path).encode("hi")


def test_a_result_of_1_0_is_replayed_with_the_tokens_that_it_had(tmp_path):
    write_json(write_llama(tmp_path), DECLARATIONS["decoder"])
    assert opened(tmp_path, as_in_1_0=True).tokenizer.prompt(TEXT, where="").token_ids == vocabulary().encode(TEXT).ids
    assert opened(tmp_path).added_tokens == ["<A>", "<B>"]

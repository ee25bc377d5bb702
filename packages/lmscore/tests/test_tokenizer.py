"""The rows of the fault list that concern text and tokens."""

import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st
from toys import CHAT, raw_checkpoint, vocabulary, write_llama, write_raw

import lmscore
from custody import BadInput
from lmscore.likelihood.protocol import LIKELIHOOD
from lmscore.models.tokenizer import Tokenizer
from lmscore.runner.running import run

from .helpers import never_loads, write_cases


def plain(made=None):
    return Tokenizer(made or vocabulary(), (0,), None, None, 1024, 264)


def refusal(tmp_path, prompt, candidates, model=None):
    cases = write_cases(tmp_path, [{"id": "q7", "prompt": prompt, "candidates": candidates}])
    with pytest.raises(BadInput, match="case 'q7'") as caught:
        run(LIKELIHOOD, {"cases": cases, **(model or write_raw(tmp_path))}, load=never_loads)
    return str(caught.value)


def prompt_tokens(tmp_path, model, **options):
    cases = write_cases(tmp_path, [{"id": "q", "prompt": "hi", "candidates": ["!"]}])
    out = tmp_path / f"{len(list(tmp_path.iterdir()))}.json"
    result = lmscore.run(model=model, cases=cases, out=out, **options).result
    return result["rows"][0]["prompt_token_ids"], result["warnings"]


def test_a_merge_across_the_boundary_refuses_both_candidates_by_name(tmp_path):
    model = write_raw(tmp_path, tokenizer=vocabulary([("a", "b"), ("Ġ", "x")]))
    message = refusal(tmp_path, "ca", {"short": "b", "long": "bc", "fine": "c"}, model)
    assert ("'short'" in message, "'long'" in message, "'fine'" in message) == (True, True, False)
    assert "move that to the start of the candidates" in refusal(tmp_path, "ca ", ["x"], model)


@pytest.mark.parametrize(
    ("prompt", "candidate", "cause"),
    [("a", "b<|endoftext|>", "EOS"), ("a", "", "candidate is empty"), ("", "b", "prompt is empty")],
)
def test_eos_text_and_empty_text_are_refused(tmp_path, prompt, candidate, cause):
    assert cause in refusal(tmp_path, prompt, [candidate])


@pytest.mark.parametrize("unknown", [None, "?"])
@pytest.mark.parametrize(("prompt", "candidate"), [("a", "bé"), ("aé", "b"), ("a", "b\tb"), ("a", "b b")])
def test_a_character_that_the_tokenizer_drops_or_replaces_is_refused(tmp_path, prompt, candidate, unknown):
    made = tokenizers.Tokenizer(
        tokenizers.models.BPE({"<|endoftext|>": 0, "a": 1, "b": 2, "?": 3}, [], unk_token=unknown)
    )
    assert "drops or replaces" in refusal(tmp_path, prompt, [candidate], write_raw(tmp_path, tokenizer=made))


def test_a_context_of_8_takes_8_tokens_and_refuses_9(tmp_path):
    model = write_raw(tmp_path, raw_checkpoint(seq_len=8))
    assert len(lmscore.load(**model).score([("12345", "678")])[0].token_ids) == 3
    assert "9 tokens for a context length of 8" in refusal(tmp_path, "12345", ["6789"], model)


def test_saved_truncation_and_padding_are_switched_off(tmp_path):
    made = vocabulary()
    made.enable_truncation(3)
    made.enable_padding(length=20, pad_id=2)
    (score,) = lmscore.load(**write_raw(tmp_path, tokenizer=made)).score([("hello", " you")])
    assert list(score.token_ids) == vocabulary().encode(" you").ids


def test_bos_is_inserted_only_when_asked_and_then_once(tmp_path):
    made, text = vocabulary(), vocabulary().encode("hi").ids
    made.post_processor = tokenizers.processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    model = write_llama(tmp_path / "model", tokenizer=made, settings={"chat_template": CHAT})
    tokens, (warning,) = prompt_tokens(tmp_path, model)
    assert tokens == text
    assert "--add-bos" in warning
    assert prompt_tokens(tmp_path, model, add_bos=True) == ([1, *text], [])
    turn = [1, *vocabulary().encode("[user]hi[assistant]").ids]
    assert prompt_tokens(tmp_path, model, chat=True) == (turn, [])
    assert prompt_tokens(tmp_path, model, chat=True, add_bos=True) == (turn, [])


@pytest.mark.parametrize(
    "template", [None, "{{ messages.__class__.__mro__ }}", "{{ strftime_now('%Y') }}", "User: Assistant:"]
)
def test_a_chat_template_that_is_absent_leaves_its_sandbox_or_drops_the_prompt_is_refused(tmp_path, template):
    with pytest.raises(BadInput, match="chat template"):
        prompt_tokens(tmp_path, write_llama(tmp_path / "model", settings={"chat_template": template}), chat=True)


def test_special_tokens_and_unknown_ids_stay_visible_in_a_response():
    left, right = vocabulary().encode("{}").ids
    assert plain().text([1, left, 262, right]) == "<s>{<|id:262|>}"


def test_a_token_beyond_the_models_embeddings_is_refused(tmp_path):
    assert "beyond the model's" in refusal(tmp_path, "a", ["z"], write_raw(tmp_path, raw_checkpoint(vocab_size=80)))


@given(st.text(min_size=1, max_size=8), st.text(min_size=1, max_size=8))
def test_a_candidates_pieces_spell_it(prompt, text):
    tokenizer = plain()
    candidate = tokenizer.candidate(tokenizer.prompt(prompt, where=""), text, where="")
    assert [piece for piece in candidate.pieces if piece] == list(text)
    assert len(candidate.pieces) == len(candidate.token_ids) == len(text.encode())


def test_word_pieces_may_lose_a_plain_space_but_not_a_line_break():
    made = tokenizers.Tokenizer(tokenizers.models.WordPiece({"[UNK]": 0, "a": 1, "##a": 2, "b": 3}))
    made.pre_tokenizer, made.decoder = tokenizers.pre_tokenizers.BertPreTokenizer(), tokenizers.decoders.WordPiece()
    prompt = plain(made).prompt("a b", where="")
    assert plain(made).candidate(prompt, " aa", where="").token_ids == [1, 2]
    with pytest.raises(BadInput, match="000A"):
        plain(made).candidate(prompt, "\naa", where="")


def test_a_special_token_may_absorb_the_whitespace_that_it_declares():
    made = vocabulary()
    made.add_special_tokens([tokenizers.AddedToken("<|user|>", rstrip=True)])
    assert len(plain(made).prompt("<|user|>\nhi", where="").token_ids) == 3


@pytest.mark.parametrize("eos", ["2", 2, ["<|end|>"]])
def test_digits_name_an_eos_by_its_id(tmp_path, eos):
    assert lmscore.plan(**write_raw(tmp_path), eos=eos)["model"]["eos_tokens"] == ["<|end|>"]

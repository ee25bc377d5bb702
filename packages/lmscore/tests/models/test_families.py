"""Chat prompts and scores against transformers', family by family."""

import contextlib
import datetime
import json

import pytest
import torch

import lmscore
from custody import BadInput
from lmscore.kit import Meter, ModelSpec, Pair, RunSpec, answer_indent, load_with_torch, open_model

from .opening import opened

transformers = pytest.importorskip("transformers")

from .families import FAMILIES, SIZES, write_family, write_tokenizer  # noqa: E402

QUESTION = {"role": "user", "content": "Name a colour of the café."}
SHOT = [{"role": "user", "content": "Name a fruit."}, {"role": "assistant", "content": "A pear"}]
SYSTEM = {"role": "system", "content": "Answer in a word."}
DATE = "2024-02-29"


class StoppedClock(datetime.datetime):
    @classmethod
    def now(cls):
        return cls.fromisoformat(DATE)


@pytest.mark.parametrize("kind", FAMILIES)
@torch.no_grad()
def test_chat_prompts_and_scores_equal_transformers(tmp_path, monkeypatch, kind):
    family, network = FAMILIES[kind], write_family(tmp_path, kind)
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path)
    monkeypatch.setattr("transformers.utils.chat_template_utils.datetime", StoppedClock)
    with contextlib.ExitStack() as stack:
        settings = {"template_variables": family.variables, "date": DATE}
        model = open_model(ModelSpec(), RunSpec(chat=True), {"model": tmp_path}, stack, **settings)
        engine, ours = load_with_torch(model, ["cpu"]), model.tokenizer
    assert (model.warnings, answer_indent(ours.chat)) == ([], family.indent)

    for turns in ([QUESTION], [*SHOT, QUESTION], [SYSTEM, *SHOT, QUESTION]):
        if kind == "gemma2" and SYSTEM in turns:
            with pytest.raises(BadInput, match=r"refuses a system turn \(No system role\)"):
                ours.prompt(turns, where="")
            continue
        prompt = ours.prompt(turns, where="")
        text = theirs.apply_chat_template(turns, add_generation_prompt=True, tokenize=False, **family.variables)
        start = theirs.apply_chat_template(turns, add_generation_prompt=True, **family.variables)["input_ids"]
        assert (prompt.text, prompt.token_ids) == (text, start)

        answer = family.indent + "Blue or amber"
        whole = theirs.encode(text + answer + family.turn_end, add_special_tokens=False)
        rows = network(torch.tensor([whole])).logits[0].log_softmax(-1)
        expected = [rows[at - 1, whole[at]].item() for at in range(len(start), len(whole))]
        (score,) = engine.score([Pair(prompt.token_ids, ours.candidate(prompt, answer, where="").token_ids)], Meter())
        assert [*score.token_log_likelihoods, score.eos.log_likelihood] == pytest.approx(expected, abs=1e-4)

    plain = opened(tmp_path, bos_if_expected=True)
    assert plain.tokenizer.prompt("Name a colour.", where="").token_ids == theirs.encode("Name a colour.")
    assert plain.run.add_bos == family.adds_bos


@torch.no_grad()
def test_gemma_3_leaves_its_sizes_to_transformers(tmp_path):
    text = {name: size for name, size in SIZES.items() if name not in ("vocab_size", "max_position_embeddings")}
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = {"text_config": {**text, "model_type": "gemma3_text"}, "vision_config": vision, "eos_token_id": [1]}
    written = json.dumps({"model_type": "gemma3", **config})
    network = transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model("gemma3", **config)
    ).eval()
    network.save_pretrained(tmp_path)
    (tmp_path / "config.json").write_text(written)
    vocabulary = write_tokenizer(tmp_path, FAMILIES["gemma3_text"])

    card = opened(tmp_path).card
    assert (card.vocab_size, card.context_length) == (262208, 131072)
    tokens = vocabulary.encode("The sky is").ids
    (score,) = lmscore.load(tmp_path, add_bos=True).score([("The sky is", "!")])
    expected = network(torch.tensor([tokens])).logits[0, -1].log_softmax(-1)[vocabulary.token_to_id("!")]
    assert score.total == pytest.approx(expected.item(), abs=1e-4)

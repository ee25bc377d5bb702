"""Our decoder against transformers, and the `hf` extra."""

import pytest
import torch
from toys import flip_a_weight_byte, vocabulary

import lmscore
from custody import BadInput, CheckFailed
from lmscore.engine.calls import Meter, Pair, Stops
from lmscore.engine.decoder import attention
from lmscore.engine.network import score as scored
from lmscore.engine.shape import hub_shape
from lmscore.engine.weights import load_safetensors
from lmscore.likelihood.protocol import LIKELIHOOD
from lmscore.runner.running import load_with_torch, run

from .helpers import EXECUTIONS, decode, values, write_cases

transformers = pytest.importorskip("transformers")

SIZES = {"vocab_size": 264, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 128, "eos_token_id": 0}
LLAMA3 = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
GPT2 = {
    "vocab_size": 264,
    "n_embd": 16,
    "n_layer": 2,
    "n_head": 2,
    "n_positions": 64,
    "eos_token_id": 0,
    "bos_token_id": 1,
}


def saved(folder, kind, **config):
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(kind, **config)).eval()
    with torch.no_grad():  # at their initial values, biases and gains would hide a mistake
        for parameter in model.parameters():
            parameter.add_(0.15 * torch.randn_like(parameter))
    model.save_pretrained(folder)
    vocabulary().save(str(folder / "tokenizer.json"))
    return model


@pytest.mark.parametrize(
    ("kind", "config"),
    [
        ("llama", {"tie_word_embeddings": True, "rms_norm_eps": 1e-2}),
        ("llama", {"attention_bias": True, "mlp_bias": True, "head_dim": 12}),
        ("llama", {"rope_parameters": {**LLAMA3, "original_max_position_embeddings": 32}}),
        ("qwen2", {}),
        ("qwen3", {"head_dim": 16}),
        ("qwen3", {"head_dim": 8, "attention_bias": True, "tie_word_embeddings": True}),
    ],
)
@torch.no_grad()
def test_logits_agree_with_transformers(tmp_path, kind, config):
    theirs, tokens = saved(tmp_path, kind, **SIZES, **config), torch.arange(5, 245, 4)
    with (tmp_path / "model.safetensors").open("rb") as stream:
        shape = hub_shape(theirs.config.to_dict(), source="config.json")
        ours = load_safetensors({"weights": stream}, shape, source="toy", device="cpu", dtype="float32")

    def causal(depth, queries, keys, values):
        return attention(queries, keys, values, None, causal=True)

    logits = ours.logits(ours.forward(tokens, torch.arange(len(tokens)), causal, slice(None), Meter()), Meter())
    assert (logits - theirs(tokens[None]).logits[0]).abs().max() < 1e-4


@pytest.mark.parametrize("execution", EXECUTIONS)
@pytest.mark.parametrize(("kind", "config"), [("gpt2", GPT2), ("mistral", {**SIZES, "sliding_window": 4})])
@torch.no_grad()
def test_the_extra_runs_another_architecture_through_the_same_interface(tmp_path, kind, config, execution):
    theirs, ours = saved(tmp_path, kind, **config), lmscore.load(tmp_path, execution=execution)
    pairs = [("Once upon", " a time"), ("Twice", " upon a hill"), ("Later", "!")]
    for (prompt, candidate), score in zip(pairs, ours.score(pairs), strict=True):
        tokens = torch.tensor([vocabulary().encode(prompt + candidate).ids])
        labels = tokens.masked_fill(torch.arange(tokens.shape[1]) < len(prompt), -100)
        assert score.normalized == pytest.approx(-theirs(tokens, labels=labels).loss.item(), abs=1e-4)
    for (prompt, _), response in zip(pairs, ours.decode([prompt for prompt, _ in pairs], max_new=6), strict=True):
        tokens = torch.tensor([vocabulary().encode(prompt).ids])
        expected = theirs.generate(tokens, attention_mask=torch.ones_like(tokens), do_sample=False, max_new_tokens=6)
        assert list(response.token_ids) == expected[0, len(prompt) :].tolist()


def test_the_extra_hashes_again_after_the_run(tmp_path):
    saved(tmp_path / "model", "gpt2", **GPT2)
    options = {"model": tmp_path / "model", "cases": write_cases(tmp_path)}
    result = lmscore.run(**options, out=tmp_path / "good.json").result
    assert (result["model"]["backend"], result["resource_ledger"]["checkpoint_hash_passes"]) == ("transformers", 2)
    assert result["counted"]["projected_positions"] < result["counted"]["forward_positions"] / 1.5

    def load_and_meddle(model, devices):
        engine = load_with_torch(model, devices)
        flip_a_weight_byte(tmp_path / "model" / "model.safetensors")
        return engine

    with pytest.raises(CheckFailed, match="changed during the run"):
        run(LIKELIHOOD, {**options, "out": tmp_path / "bad.json"}, load=load_and_meddle)
    assert not (tmp_path / "bad.json").exists()


@pytest.mark.parametrize(
    ("kind", "config"),
    [("bert", SIZES), ("xlnet", {"vocab_size": 264, "d_model": 32, "n_layer": 2, "n_head": 4, "d_inner": 48})],
)
def test_a_model_that_sees_the_future_is_refused(tmp_path, kind, config):
    saved(tmp_path, kind, **config)
    with pytest.raises(BadInput, match="not a causal"):
        lmscore.load(tmp_path)


def test_a_long_neighbour_does_not_change_a_score_where_positions_depend_on_the_length(tmp_path):
    rope = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.0] * 4, "long_factor": [9.0] * 4}
    saved(tmp_path, "phi3", **SIZES, pad_token_id=2, original_max_position_embeddings=16, rope_parameters=rope)
    model, short = lmscore.load(tmp_path), ("Once", " upon")
    with pytest.warns(UserWarning, match="over 16 tokens share no prefix"):
        assert model.score([short, ("A much longer prompt than that", "!")])[0] == model.score([short])[0]


SMALL = {"vocab_size": 264, "eos_token_id": 0, "bos_token_id": 1}
WINDOWED = {**SIZES, "head_dim": 8, "sliding_window": 5, "layer_types": ["sliding_attention", "full_attention"]}
NEO = {"hidden_size": 16, "num_layers": 2, "num_heads": 2, "attention_types": [[["global", "local"], 1]]}


@pytest.mark.parametrize(
    ("kind", "config", "shares"),
    [
        ("gpt2", GPT2, True),
        ("mistral", {**SIZES, "sliding_window": 5}, True),
        ("gemma3_text", WINDOWED, True),
        ("phi3", {**SIZES, "pad_token_id": 2}, True),
        ("olmo2", SIZES, True),
        ("mpt", {**SMALL, "d_model": 16, "n_heads": 2, "n_layers": 2, "max_seq_len": 8192}, False),
        ("gpt_neo", {**SMALL, **NEO, "window_size": 64, "max_position_embeddings": 4200}, False),
        ("mamba", {**SMALL, "hidden_size": 16, "num_hidden_layers": 1, "state_size": 4}, False),
    ],
)
def test_prefixes_are_shared_where_a_check_allows_and_a_note_says_where_not(
    tmp_path, monkeypatch, kind, config, shares
):
    monkeypatch.setattr("lmscore.engine.packed._CHUNK", 7)
    from lmscore.engine.hf import HfNetwork  # which needs transformers

    network = HfNetwork(saved(tmp_path, kind, **config), 264)
    prompts = [[*range(10, 25), *[100 + at] * at] for at in range(4)]
    pairs = [Pair(prompt, candidate) for prompt in prompts for candidate in ([7], [8, 9, 7])]
    meter, stops = Meter(), Stops(tuple(range(0, 264, 9)), 5, 64)
    with torch.inference_mode():
        shared, independent = (
            [value for each in scored(network, pairs, 0, execution, counting) for value in values(each)]
            for execution, counting in (("shared", meter), ("independent", Meter()))
        )
        assert shared == pytest.approx(independent, abs=1e-4)
        assert (meter.forward_positions == 15 + 6 + 4 * 4, not meter.notes) == (shares, shares)
        shared, independent = (decode(network, prompts, stops, each, Meter()) for each in EXECUTIONS)
        assert [each.token_ids for each in shared] == [each.token_ids for each in independent]

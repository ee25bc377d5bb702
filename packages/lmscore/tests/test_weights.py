import argparse
import json

import pytest
import safetensors.torch
import torch
from toys import raw_checkpoint, write_llama, write_raw

import lmscore
from custody import BadInput
from lmscore.engine.shape import Unsupported, hub_shape

PAIR = [("a prompt", " and more")]


def test_sharded_weights_and_a_folder_of_links_score_as_the_plain_folder(tmp_path):
    plain = write_llama(tmp_path / "plain")
    expected = lmscore.load(plain).score(PAIR)
    (tmp_path / "links").mkdir()
    for file in plain.iterdir():
        (tmp_path / "links" / file.name).symlink_to(file)
    assert lmscore.load(tmp_path / "links").score(PAIR) == expected

    sharded = write_llama(tmp_path / "sharded")
    state = safetensors.torch.load_file(plain / "model.safetensors")
    files = {name: f"model-0000{at % 2 + 1}-of-00002.safetensors" for at, name in enumerate(state)}
    for file in set(files.values()):
        safetensors.torch.save_file({name: state[name] for name in state if files[name] == file}, sharded / file)
    (sharded / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    (sharded / "model.safetensors").unlink()
    assert lmscore.load(sharded).score(PAIR) == expected


def test_bf16_weights_score_in_float32_unless_the_study_says_otherwise(tmp_path):
    narrow, wide = write_llama(tmp_path / "narrow", dtype=torch.bfloat16), write_llama(tmp_path / "wide")
    state = safetensors.torch.load_file(narrow / "model.safetensors")
    safetensors.torch.save_file({name: tensor.float() for name, tensor in state.items()}, wide / "model.safetensors")
    (exact,), (rough,) = (
        lmscore.load(narrow).score(PAIR),
        lmscore.load(narrow, dtype="bfloat16", execution="independent").score(PAIR),
    )
    assert [exact] == lmscore.load(wide).score(PAIR)
    assert rough.total != exact.total
    assert rough.total == pytest.approx(exact.total, rel=0.05)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda made: made["model"].pop("blocks.1.attn.qn.w"), "lacks the tensor blocks.1.attn.qn.w"),
        (
            lambda made: made["model"].update({"blocks.0.attn.q.bias": torch.ones(16)}),
            "no use for: blocks.0.attn.q.bias",
        ),
        (lambda made: made["model"].update({"norm.w": torch.ones(15)}), "norm.w should be floats of shape"),
        (lambda made: made["model"].update({"head.weight": torch.ones(264, 16)}), "its head differs"),
        (lambda made: made["cfg"].update(sliding_window=4), "sliding_window"),
        (lambda made: made["cfg"].update(n_head=3), "no multiple"),
        (lambda made: made.pop("cfg"), "lacks model or cfg"),
        (lambda made: made.update(args=argparse.Namespace()), "plain tensors and numbers"),
    ],
)
def test_a_checkpoint_that_does_not_fit_its_cfg_is_refused(tmp_path, edit, message):
    checkpoint = raw_checkpoint()
    edit(checkpoint)
    with pytest.raises(BadInput, match=message):
        lmscore.load(**write_raw(tmp_path, checkpoint))


def test_optimizer_state_is_passed_over(tmp_path):
    checkpoint = {**raw_checkpoint(), "optimizer": {"state": {0: {"exp_avg": torch.ones(3)}}}}
    expected = lmscore.load(**write_raw(tmp_path / "bare")).score(PAIR)
    assert lmscore.load(**write_raw(tmp_path, checkpoint)).score(PAIR) == expected


@pytest.mark.parametrize("name", ["toy.pt", "model.safetensors", "tokenizer.json", "config.json"])
def test_a_file_that_was_cut_short_is_named(tmp_path, name):
    options = write_raw(tmp_path) if name == "toy.pt" else {"model": write_llama(tmp_path)}
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-40])
    with pytest.raises(BadInput, match=name):
        lmscore.load(**options)


@pytest.mark.parametrize(
    "feature",
    [
        {"model_type": "gemma"},
        {"hidden_act": "gelu"},
        {"sliding_window": 4},
        {"rope_scaling": {"rope_type": "yarn", "factor": 2.0}},
        {"quantization_config": {"bits": 4}},
        {"partial_rotary_factor": 0.5},
    ],
)
def test_a_feature_that_our_decoder_lacks_is_never_ignored(tmp_path, feature):
    config = json.loads((write_llama(tmp_path, config=feature) / "config.json").read_text())
    with pytest.raises(Unsupported):
        hub_shape(config, source="config.json")


def test_an_adapter_beside_the_weights_is_not_passed_over(tmp_path):
    (write_llama(tmp_path) / "adapter_config.json").write_text("{}")
    with pytest.raises(BadInput, match="adapter"):
        lmscore.plan(model=tmp_path)

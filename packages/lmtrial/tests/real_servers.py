"""What the tests on real servers share: SmolLM2, a tiny model with its tokenizer, and the manual's commands."""

import json
import shlex
import shutil
from pathlib import Path

import safetensors.torch
import torch

SMOLLM2 = {"id": "HuggingFaceTB/SmolLM2-135M-Instruct", "revision": "12fd25f77366fa6b3b4b768ec3050bf629380bac"}


def smollm2_folder():
    import huggingface_hub

    names = ["config.json", "generation_config.json", "tokenizer*", "model.safetensors"]
    return Path(huggingface_hub.snapshot_download(SMOLLM2["id"], revision=SMOLLM2["revision"], allow_patterns=names))


def write_tiny_smollm2(folder):
    """One layer of random weights, in sizes that every server has kernels for."""
    folder.mkdir()
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(smollm2_folder() / name, folder)
    config = json.loads((smollm2_folder() / "config.json").read_text())
    config |= {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1}
    (folder / "config.json").write_text(json.dumps(config | {"num_attention_heads": 1, "num_key_value_heads": 1}))
    generator = torch.Generator().manual_seed(0)
    matrices = [
        *(f"self_attn.{part}_proj" for part in "qkvo"),
        *(f"mlp.{part}_proj" for part in ("gate", "up", "down")),
    ]
    weights = {f"layers.0.{name}": torch.randn(64, 64, generator=generator) / 4 for name in matrices}
    weights |= {
        name: torch.ones(64) for name in ("norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm")
    }
    weights["embed_tokens"] = torch.randn(config["vocab_size"], 64, generator=generator) / 4
    safetensors.torch.save_file(
        {f"model.{name}.weight": each for name, each in weights.items()}, folder / "model.safetensors"
    )
    return folder


def command_in(page, start):
    """The words of the one command on a page of the manual that begins so."""
    lines = (Path(__file__).parents[3] / page).read_text().replace("\\\n", " ").splitlines()
    (line,) = (line for line in lines if line.startswith(start))
    return shlex.split(line)

"""Small seeded models, written as real files, for the tests of both model packages. Their weights are not uniform."""

import json
import os

import safetensors.torch
import tokenizers
import torch
from tokenizers import decoders, models, pre_tokenizers

torch.set_num_threads(1)  # at these sizes a second thread only waits, and on a busy machine for long

SPECIAL = ["<|endoftext|>", "<s>", "<|end|>"]
CFG = {"vocab_size": 264, "n_layer": 2, "n_head": 4, "n_kv_head": 2, "d_model": 16, "d_ff": 24, "seq_len": 1024}
CHAT = "{{ bos_token }}{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}[assistant]"
_HUB_NAMES = {
    "tok.weight": "model.embed_tokens.weight",
    "head.weight": "lm_head.weight",
    "norm.w": "model.norm.weight",
    "blocks.": "model.layers.",
    "n1.w": "input_layernorm.weight",
    "n2.w": "post_attention_layernorm.weight",
    **{f"attn.{part}.": f"self_attn.{part}_proj." for part in "qkvo"},
    **{f"mlp.{part}.": f"mlp.{part}_proj." for part in ("gate", "up", "down")},
}


def vocabulary(merges=()):
    """Byte-level, so that it encodes any text. The special tokens have the ids 0, 1 and 2."""
    tokens = [*SPECIAL, *sorted(pre_tokenizers.ByteLevel.alphabet()), *(left + right for left, right in merges)]
    made = tokenizers.Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, list(merges)))
    made.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    made.decoder = decoders.ByteLevel()
    made.add_special_tokens(SPECIAL)
    return made


def raw_checkpoint(seed=0, step=7, **changes):
    cfg, generator = {**CFG, **changes}, torch.Generator().manual_seed(seed)
    width, head = cfg["d_model"], cfg["d_model"] // cfg["n_head"]

    def matrix(rows, columns):
        return torch.randn(rows, columns, generator=generator) * 1.5 / columns**0.5

    def gain(size):
        return 1 + 0.2 * torch.randn(size, generator=generator)

    state = {"tok.weight": matrix(cfg["vocab_size"], width), "norm.w": gain(width)}
    tied = cfg.get("tie_embeddings", True)
    state["head.weight"] = state["tok.weight"] if tied else matrix(cfg["vocab_size"], width)
    for layer in range(cfg["n_layer"]):
        block = {"n1.w": gain(width), "n2.w": gain(width), "mlp.down.weight": matrix(width, cfg["d_ff"])}
        block |= {f"attn.{part}.weight": matrix(width, width) for part in "qo"}
        block |= {f"attn.{part}.weight": matrix(cfg["n_kv_head"] * head, width) for part in "kv"}
        block |= {f"mlp.{part}.weight": matrix(cfg["d_ff"], width) for part in ("gate", "up")}
        if cfg.get("qk_norm", True):
            block |= {"attn.qn.w": gain(head), "attn.kn.w": gain(head)}
        state |= {f"blocks.{layer}.{name}": tensor for name, tensor in block.items()}
    return {"model": state, "cfg": cfg, "step": step}


def write_raw(folder, checkpoint=None, tokenizer=None, name="toy.pt"):
    """Returns the options that name the model."""
    folder.mkdir(parents=True, exist_ok=True)
    torch.save(checkpoint or raw_checkpoint(), folder / name)
    (tokenizer or vocabulary()).save(str(folder / "tokenizer.json"), pretty=False)
    return {"ckpt": folder / name, "tokenizer": folder / "tokenizer.json"}


def write_llama(folder, *, seed=0, dtype=torch.float32, tokenizer=None, config=(), settings=(), generation=None):
    state = {}
    for name, tensor in raw_checkpoint(seed, qk_norm=False, tie_embeddings=False)["model"].items():
        for raw, hub in _HUB_NAMES.items():
            name = name.replace(raw, hub) if name.startswith(raw) or f".{raw}" in name else name
        state[name] = tensor.to(dtype)
    folder.mkdir(parents=True, exist_ok=True)
    safetensors.torch.save_file(state, folder / "model.safetensors")
    (tokenizer or vocabulary()).save(str(folder / "tokenizer.json"), pretty=False)
    sizes = {"vocab_size": 264, "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
    sizes |= {"hidden_size": 16, "intermediate_size": 24, "max_position_embeddings": 1024}
    texts = {
        "config.json": {"model_type": "llama", "eos_token_id": 0, **sizes, **dict(config)},
        "tokenizer_config.json": {"bos_token": "<s>", **dict(settings)},
        "generation_config.json": generation,
    }
    for name, value in texts.items():
        if value is not None:
            (folder / name).write_text(json.dumps(value))
    return folder


def flags(options):
    return [word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", value)]


def flip_a_weight_byte(path):
    """The size and the modification time stay as they were."""
    status, data = path.stat(), bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

"""The architecture of our decoder, read from a raw checkpoint's `cfg` or from a `config.json`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import msgspec

from custody import BadInput

Size = Annotated[int, msgspec.Meta(gt=0)]
Positive = Annotated[float, msgspec.Meta(gt=0)]
T = TypeVar("T")


class Unsupported(BadInput):
    """A configuration that asks for something our decoder lacks."""


class Llama3Scaling(msgspec.Struct, frozen=True):
    factor: Positive
    low_freq_factor: Positive
    high_freq_factor: Positive
    original_max_position_embeddings: Size


@dataclass(frozen=True)
class Shape:
    vocab_size: int
    layers: int
    heads: int
    kv_heads: int
    head_size: int
    width: int
    mlp_width: int
    context_length: int
    rope_theta: float
    norm_eps: float
    qk_norm: bool
    tied: bool
    loops: int = 1
    qkv_bias: bool = False
    out_bias: bool = False
    mlp_bias: bool = False
    rope_scaling: Llama3Scaling | None = None

    def __post_init__(self) -> None:
        if self.heads % self.kv_heads or self.head_size % 2 or not self.head_size:
            raise BadInput(
                f"{self.heads} heads of size {self.head_size} on {self.kv_heads} key heads is no valid shape"
            )

    @property
    def depth(self) -> int:
        """Blocks run, and so caches kept: each loop has its own."""
        return self.layers * self.loops


class _RawConfig(msgspec.Struct, forbid_unknown_fields=True):
    vocab_size: Size = 32768
    n_layer: Size = 30
    n_head: Size = 9
    n_kv_head: Size = 3
    d_model: Size = 576
    d_ff: Size = 1536
    seq_len: Size = 2048
    rope_theta: Positive = 50000.0
    qk_norm: bool = True
    tie_embeddings: bool = True
    n_loop: Size = 1
    zloss: float = 0.0  # training only


class _HubConfig(msgspec.Struct):
    vocab_size: Size
    num_hidden_layers: Size
    num_attention_heads: Size
    hidden_size: Size
    intermediate_size: Size
    max_position_embeddings: Size
    num_key_value_heads: Size | None = None
    head_dim: Size | None = None
    rms_norm_eps: Positive = 1e-6
    tie_word_embeddings: bool = False
    attention_bias: bool = False
    mlp_bias: bool = False


_FAMILIES = {"llama": "LlamaForCausalLM", "qwen2": "Qwen2ForCausalLM", "qwen3": "Qwen3ForCausalLM"}
# Settings that change the arithmetic, each with the one value that our decoder has.
_PLAIN = {
    "hidden_act": "silu",
    "quantization_config": None,
    "auto_map": None,
    "use_sliding_window": False,
    "attention_chunk_size": None,
    "partial_rotary_factor": 1,
    "rope_interleaved": False,
    "is_causal": True,
}


def raw_shape(cfg: object, *, source: str) -> Shape:
    raw = _convert(cfg, _RawConfig, f"the cfg of {source}")
    if raw.d_model % raw.n_head:
        raise BadInput(f"the cfg of {source}: d_model {raw.d_model} is no multiple of n_head {raw.n_head}")
    return Shape(
        vocab_size=raw.vocab_size,
        layers=raw.n_layer,
        heads=raw.n_head,
        kv_heads=raw.n_kv_head,
        head_size=raw.d_model // raw.n_head,
        width=raw.d_model,
        mlp_width=raw.d_ff,
        context_length=raw.seq_len,
        rope_theta=raw.rope_theta,
        norm_eps=1e-6,
        qk_norm=raw.qk_norm,
        tied=raw.tie_embeddings,
        loops=raw.n_loop,
    )


def hub_shape(config: Mapping[str, Any], *, source: str) -> Shape:
    """Raises `Unsupported`, naming the feature, for a model that only transformers can run."""
    family = _require_plain(config, source)
    for field in msgspec.structs.fields(_HubConfig):
        if field.required and field.name not in config:
            raise Unsupported(f"{source} leaves {field.name} to transformers' default")
    hub = _convert(config, _HubConfig, source)
    theta, scaling = _rope(config, source)
    return Shape(
        vocab_size=hub.vocab_size,
        layers=hub.num_hidden_layers,
        heads=hub.num_attention_heads,
        kv_heads=hub.num_key_value_heads or hub.num_attention_heads,
        head_size=hub.head_dim or (128 if family == "qwen3" else hub.hidden_size // hub.num_attention_heads),
        width=hub.hidden_size,
        mlp_width=hub.intermediate_size,
        context_length=hub.max_position_embeddings,
        rope_theta=theta,
        norm_eps=hub.rms_norm_eps,
        qk_norm=family == "qwen3",
        tied=hub.tie_word_embeddings,
        qkv_bias=family == "qwen2" or hub.attention_bias,
        out_bias=family != "qwen2" and hub.attention_bias,
        mlp_bias=family == "llama" and hub.mlp_bias,
        rope_scaling=scaling,
    )


def _require_plain(config: Mapping[str, Any], source: str) -> str:
    family = str(config.get("model_type"))
    if family not in _FAMILIES:
        raise Unsupported(f"{source} has model_type {family!r}")
    plain: dict[str, object] = {**_PLAIN, "architectures": [_FAMILIES[family]]}
    if family == "llama":  # Qwen states a window that it does not use
        plain["sliding_window"] = None
    if isinstance(config.get("layer_types"), list):
        plain["layer_types"] = ["full_attention"] * len(config["layer_types"])
    for key, value in plain.items():
        if config.get(key) not in (None, value):
            raise Unsupported(f"{source} sets {key}")
    return family


def _rope(config: Mapping[str, Any], source: str) -> tuple[float, Llama3Scaling | None]:
    rope = _convert(config.get("rope_scaling") or config.get("rope_parameters") or {}, dict[str, Any], source)
    theta = _convert(rope.get("rope_theta", config.get("rope_theta", 10000.0)), float, source)
    kind = rope.get("rope_type", rope.get("type", "default"))
    if kind not in ("default", "llama3") or rope.get("partial_rotary_factor", 1) != 1:
        raise Unsupported(f"{source} sets the rotary positions to {rope}")
    return theta, _convert(rope, Llama3Scaling, source) if kind == "llama3" else None


def _convert(value: object, kind: type[T], source: str) -> T:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise BadInput(f"{source} is not a configuration that we can run: {error}") from error

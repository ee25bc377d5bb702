"""One pre-norm decoder for the raw layout, Llama, Qwen2 and Qwen3.

It runs a flat list of tokens with explicit positions. Which token sees which is the business of `attend`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from lmscore.engine.calls import Meter
from lmscore.engine.linear import Linear
from lmscore.engine.shape import Shape

# (depth, queries [T, heads, head], keys and values [T, kv_heads, head]) -> [T, heads * head]
Attend = Callable[[int, Tensor, Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Block:
    attention_norm: Tensor
    qkv: Linear
    qk_norm: Tensor | None  # [heads + kv_heads, head]
    out: Linear
    mlp_norm: Tensor
    gate: Linear
    up: Linear
    down: Linear


@dataclass(frozen=True)
class Decoder:
    shape: Shape
    embedding: Tensor
    blocks: tuple[Block, ...]
    norm: Tensor
    head: Linear
    frequencies: Tensor

    @property
    def device(self) -> torch.device:
        return self.embedding.device

    @property
    def compiles_attention(self) -> bool:
        return False

    @property
    def slot_bytes(self) -> int:
        """Of one token's keys and values."""
        return self.shape.depth * 2 * self.shape.kv_heads * self.shape.head_size * self.embedding.element_size()

    def ids(self, values: object) -> Tensor:
        """CUDA stages the copy at once, so the host need not wait for the work that is queued before it."""
        return torch.as_tensor(values, dtype=torch.int64).to(self.device, non_blocking=self.device.type == "cuda")

    def new_cache(self, *slots: int) -> Tensor:
        """Zeros of [depth, keys and values, *slots, head]."""
        return self.embedding.new_zeros(self.shape.depth, 2, *slots, self.shape.head_size)

    def forward(self, tokens: Tensor, positions: Tensor, attend: Attend, read: Tensor | slice, meter: Meter) -> Tensor:
        """The final states [R, width] of the tokens at `read`."""
        meter.forwarded(len(tokens))
        shape, x = self.shape, self.embedding[tokens]
        angles = positions[:, None, None].float() * self.frequencies  # [T, 1, head / 2]
        cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
        for depth, block in enumerate(self.blocks * shape.loops):
            qkv = block.qkv(self._normed(x, block.attention_norm)).view(len(x), -1, shape.head_size)
            qk, values = qkv[:, : -shape.kv_heads], qkv[:, -shape.kv_heads :]
            qk = self._rotated(qk, block.qk_norm, cos, sin)
            mixed = attend(depth, qk[:, : shape.heads], qk[:, shape.heads :], values)
            if depth == shape.depth - 1:  # from here on, nothing depends on a token that is not read
                count = len(x := x[read])
                if not count:
                    return x
                x, mixed = _rounded_up(x), _rounded_up(mixed[read])
            x = block.out.plus(mixed, x)
            normed = self._normed(x, block.mlp_norm)
            x = block.down.plus(block.up.times(normed, block.gate.silu(normed)), x)
        return self._normed(x[:count], self.norm)

    def logits(self, states: Tensor, meter: Meter, *, multiple: int = 32) -> Tensor:
        meter.projected_positions += len(states)
        return self.head(_rounded_up(states, multiple))[: len(states)].float()

    def _normed(self, x: Tensor, weight: Tensor) -> Tensor:
        wide = x.float()
        scale = wide.square().mean(-1, keepdim=True).add_(self.shape.norm_eps).rsqrt_()
        return (wide * scale).to(x.dtype).mul_(weight)

    def _rotated(self, x: Tensor, norm: Tensor | None, cos: Tensor, sin: Tensor) -> Tensor:
        """Half-split rotary positions, after each head's norm if there is one."""
        first, second = (x if norm is None else self._normed(x, norm)).chunk(2, dim=-1)
        return torch.cat([(first * cos).addcmul_(second, sin, value=-1), (second * cos).addcmul_(first, sin)], dim=-1)


def attention(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, *, causal: bool = False) -> Tensor:
    """[Q, heads, head] over [K, kv_heads, head], under an additive mask [Q, K] -> [Q, heads * head]."""
    q, k, v = (part.transpose(0, 1)[None] for part in (queries, keys, values))
    mixed = functional.scaled_dot_product_attention(q, k, v, attn_mask=mask, is_causal=causal, enable_gqa=True)
    return mixed[0].transpose(0, 1).flatten(1)


def folded_attention(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    """As `attention`, with the heads of a group as further queries: so the mask is [Q * group, K].

    The products are larger, and CUDA's memory-efficient kernel, which takes masks, needs as many key heads as heads.
    """
    count, (_, kv_heads, head) = len(queries), keys.shape
    q = queries.reshape(count, kv_heads, -1, head).transpose(0, 1).reshape(1, kv_heads, -1, head)
    mixed = functional.scaled_dot_product_attention(q, keys.transpose(0, 1)[None], values.transpose(0, 1)[None], mask)
    return mixed.reshape(kv_heads, count, -1).transpose(0, 1).reshape(count, -1)


def rotary_frequencies(shape: Shape) -> Tensor:
    frequencies: Tensor = 1.0 / shape.rope_theta ** (torch.arange(0, shape.head_size, 2).float() / shape.head_size)
    if (scaling := shape.rope_scaling) is None:
        return frequencies
    turns = scaling.original_max_position_embeddings * frequencies / (2 * math.pi)
    kept = ((turns - scaling.low_freq_factor) / (scaling.high_freq_factor - scaling.low_freq_factor)).clamp(0, 1)
    return (1 - kept) * frequencies / scaling.factor + kept * frequencies


def _rounded_up(x: Tensor, multiple: int = 32) -> Tensor:
    """In half precision oneDNN keeps a kernel for every count of rows that it meets, of about 1 MiB each."""
    return functional.pad(x, (0, 0, 0, -len(x) % multiple)) if len(x) > 32 and len(x) % multiple else x

"""The decoder on compiled kernels. It works in place, since a call of torch costs as much as a small kernel."""

import math
from typing import Any, cast

import numpy as np
from torch import Tensor

from lmscore.engine.calls import Meter
from lmscore.engine.compiled.products import PLUS, SILU, TIMES, CompiledLinear
from lmscore.engine.compiled.threads import compiled, in_parallel, inner, summing, team
from lmscore.engine.decoder import Attend, Decoder

_TOKENS = 32  # in one task
_NO_NORM = np.empty((0, 0), np.float32)


class CompiledDecoder(Decoder):
    """All its projections are `CompiledLinear`, and its width and that of its MLP fill whole vectors."""

    @property
    def compiles_attention(self) -> bool:
        return self.shape.head_size % 32 == 0

    def forward(self, tokens: Tensor, positions: Tensor, attend: Attend, read: Tensor | slice, meter: Meter) -> Tensor:
        meter.forwarded(count := len(tokens))
        shape, x, threads, eps = self.shape, self.embedding[tokens], team(), self.shape.norm_eps
        angles = positions[:, None].float() * self.frequencies
        cos, sin, turned = angles.cos().numpy(), angles.sin().numpy(), shape.heads + shape.kv_heads
        projected = x.new_empty(count, cast(CompiledLinear, self.blocks[0].qkv).columns)
        heads = projected[:, : (turned + shape.kv_heads) * shape.head_size].view(count, -1, shape.head_size)
        queries, keys, values = heads[:, : shape.heads], heads[:, shape.heads : turned], heads[:, turned:]
        normed, hidden = x.new_empty(x.shape), x.new_empty(count, shape.mlp_width)
        x_array, normed_array, projected_array = x.numpy(), normed.numpy(), projected.numpy()
        for depth, block in enumerate(self.blocks * shape.loops):
            qkv, out, gate, up, down = cast(
                tuple[CompiledLinear, ...], (block.qkv, block.out, block.gate, block.up, block.down)
            )
            _norm(threads, x_array, block.attention_norm.numpy(), eps, normed_array)
            qkv.into(projected.data_ptr(), normed.data_ptr(), count)
            gains = _NO_NORM if block.qk_norm is None else block.qk_norm.numpy()
            _rotate(threads, projected_array, turned, gains, eps, cos, sin)
            mixed = attend(depth, queries, keys, values)
            if depth == shape.depth - 1:  # from here on, nothing depends on a token that is not read
                x, mixed = x[read].contiguous(), mixed[read]
                count, x_array = len(x), x.numpy()
            mixed = mixed.contiguous()
            out.into(x.data_ptr(), mixed.data_ptr(), count, PLUS)
            _norm(threads, x_array, block.mlp_norm.numpy(), eps, normed_array)
            gate.into(hidden.data_ptr(), normed.data_ptr(), count, SILU)
            up.into(hidden.data_ptr(), normed.data_ptr(), count, TIMES)
            down.into(x.data_ptr(), hidden.data_ptr(), count, PLUS)
        _norm(threads, x_array, self.norm.numpy(), eps, x_array)
        return x

    def logits(self, states: Tensor, meter: Meter, *, multiple: int = 32) -> Tensor:
        """Our kernel takes any count of rows, so none are added."""
        return super().logits(states, meter, multiple=1)


@compiled
def _norm(threads: Any, x: Any, gain: Any, eps: float, result: Any) -> None:
    in_parallel(threads, _norm_some, (len(x) + _TOKENS - 1) // _TOKENS, (x, gain, eps, result))


@inner
def _norm_some(index: int, x: Any, gain: Any, eps: float, result: Any) -> None:
    for token in range(index * _TOKENS, min((index + 1) * _TOKENS, len(x))):
        values, normed, scale = x[token], result[token], _scale(x[token], eps)
        for at in range(len(values)):
            normed[at] = values[at] * scale * gain[at]


@summing
def _scale(values: Any, eps: float) -> Any:
    squares = np.float32(0)
    for at in range(len(values)):
        squares += values[at] * values[at]
    return np.float32(1 / math.sqrt(squares / len(values) + eps))


@compiled
def _rotate(threads: Any, x: Any, heads: int, gains: Any, eps: float, cos: Any, sin: Any) -> None:
    """Turn the first `heads` of each token's projection in place, after their norm if they have `gains`."""
    in_parallel(threads, _rotate_some, (len(cos) + _TOKENS - 1) // _TOKENS, (x, heads, gains, eps, cos, sin))


@inner
def _rotate_some(index: int, x: Any, heads: int, gains: Any, eps: float, cos: Any, sin: Any) -> None:
    half = cos.shape[1]
    for token in range(index * _TOKENS, min((index + 1) * _TOKENS, len(cos))):
        cosines, sines = cos[token], sin[token]
        for head in range(heads):
            values = x[token, 2 * half * head : 2 * half * (head + 1)]
            if len(gains):
                scale = _scale(values, eps)
                for at in range(len(values)):
                    values[at] = values[at] * scale * gains[head, at]
            first, second = values[:half], values[half:]
            for at in range(half):
                one, other = first[at], second[at]
                first[at], second[at] = one * cosines[at] - other * sines[at], other * cosines[at] + one * sines[at]

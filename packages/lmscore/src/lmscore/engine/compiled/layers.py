"""The decoder with its norms and its rotation as one kernel each, where torch takes six passes."""

import math
from typing import Any

import numpy as np
from torch import Tensor

from lmscore.engine.compiled.threads import compiled, in_parallel, inner, summing, team
from lmscore.engine.decoder import Decoder

_TOKENS = 32  # in one task
_NO_NORM = np.empty((0, 0), np.float32)


class CompiledDecoder(Decoder):
    @property
    def compiles_attention(self) -> bool:
        return self.shape.head_size % 32 == 0

    def _normed(self, x: Tensor, weight: Tensor) -> Tensor:
        result = x.new_empty(x.shape)
        _norm(team(), x.contiguous().numpy(), weight.numpy(), self.shape.norm_eps, result.numpy())
        return result

    def _rotated(self, x: Tensor, norm: Tensor | None, cos: Tensor, sin: Tensor) -> Tensor:
        """`x` is the first heads of each token's projection, which are turned in place."""
        tokens, heads, head = x.shape
        whole = x.as_strided(((tokens - 1) * x.stride(0) + heads * head,), (1,)).numpy()
        gains = _NO_NORM if norm is None else norm.numpy()
        _rotate(team(), whole, x.stride(0), heads, gains, self.shape.norm_eps, cos.numpy(), sin.numpy())
        return x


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
def _rotate(threads: Any, x: Any, stride: int, heads: int, gains: Any, eps: float, cos: Any, sin: Any) -> None:
    in_parallel(threads, _rotate_some, (len(cos) + _TOKENS - 1) // _TOKENS, (x, stride, heads, gains, eps, cos, sin))


@inner
def _rotate_some(index: int, x: Any, stride: int, heads: int, gains: Any, eps: float, cos: Any, sin: Any) -> None:
    half = cos.shape[2]
    for token in range(index * _TOKENS, min((index + 1) * _TOKENS, len(cos))):
        cosines, sines = cos[token, 0], sin[token, 0]
        for head in range(heads):
            values = x[token * stride + 2 * half * head :][: 2 * half]
            if len(gains):
                scale = _scale(values, eps)
                for at in range(len(values)):
                    values[at] = values[at] * scale * gains[head, at]
            first, second = values[:half], values[half:]
            for at in range(half):
                one, other = first[at], second[at]
                first[at], second[at] = one * cosines[at] - other * sines[at], other * cosines[at] + one * sines[at]

"""A projection, with the two fusions that a block needs."""

import torch
from torch import Tensor
from torch.nn import functional


class Linear:
    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        self.weight, self.bias = weight, bias

    def __call__(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight, self.bias)

    def silu(self, x: Tensor) -> Tensor:
        return functional.silu(self(x), inplace=True)

    def plus(self, x: Tensor, other: Tensor) -> Tensor:
        return self(x).add_(other)

    def times(self, x: Tensor, other: Tensor) -> Tensor:
        return self(x).mul_(other)


class PackedLinear(Linear):
    """The same float32 arithmetic through oneDNN, on weights laid out for its kernels once and not at every call."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        super().__init__(torch.ops.mkldnn._reorder_linear_weight(weight, 256), bias)

    def __call__(self, x: Tensor) -> Tensor:
        # A slope of 1 changes nothing. But with no step fused, oneDNN splits a sum among its threads, and the bits
        # would depend on how many there are.
        return self._unary(x, "leaky_relu", 1.0)

    def silu(self, x: Tensor) -> Tensor:
        return self._unary(x, "swish")

    def plus(self, x: Tensor, other: Tensor) -> Tensor:
        return self._binary(x, other, "add")

    def times(self, x: Tensor, other: Tensor) -> Tensor:
        return self._binary(x, other, "mul")

    def _unary(self, x: Tensor, then: str, *scalars: float) -> Tensor:
        result: Tensor = torch.ops.mkldnn._linear_pointwise.default(x, self.weight, self.bias, then, scalars, "")
        return result

    def _binary(self, x: Tensor, other: Tensor, then: str) -> Tensor:
        result: Tensor = torch.ops.mkldnn._linear_pointwise.binary(x, other, self.weight, self.bias, then)
        return result


def linear(weight: Tensor, bias: Tensor | None = None) -> Linear:
    packs = (
        weight.device.type == "cpu"
        and weight.dtype == torch.float32
        and torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
        and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    )
    return (PackedLinear if packs else Linear)(weight, bias)

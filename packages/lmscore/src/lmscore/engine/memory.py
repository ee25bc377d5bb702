"""How much memory a model needs, known before its weights load. This does not import torch."""

import json
import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import BinaryIO

from custody import RunFailed
from lmscore.engine.calls import Device, Dtype
from lmscore.engine.shape import Shape

GIB = 1 << 30
_WORKING = 2 * GIB  # torch, a chunk of states and logits, and the CPU's cache for decoding


@dataclass(frozen=True)
class MemoryNeed:
    parameters: int
    dtype: Dtype

    @property
    def weights(self) -> int:
        """In bytes."""
        return self.parameters * (4 if self.dtype == "float32" else 2)

    def __str__(self) -> str:
        return (
            f"{self.weights / GIB:.1f} GiB for its weights in {self.dtype}, and about {_WORKING // GIB} GiB to work in "
            "(on CUDA, decoding takes up to an eighth of the card)"
        )

    def require(self, available: int, device: Device) -> None:
        """Only weights that cannot fit are refused: how much more a run takes depends on its prompts."""
        if self.weights <= available:
            return
        remedy = "Use a device with more memory, or a smaller model."
        if self.dtype == "float32" and self.weights // 2 < available:
            remedy = f"In bfloat16 the weights take {self.weights / 2 / GIB:.1f} GiB: choose that dtype."
        raise RunFailed(f"the model needs {self}, and the {device} device has {available / GIB:.1f} GiB. {remedy}")


def memory_need(shape: Shape | None, weights: Iterable[BinaryIO], dtype: Dtype) -> MemoryNeed:
    """`shape` is None for a model that transformers runs."""
    return MemoryNeed(_shape_parameters(shape) if shape else _stored_parameters(weights), dtype)


def _shape_parameters(shape: Shape) -> int:
    """Of the matrices: gains and biases are under a thousandth of them."""
    block = shape.width * (2 * (shape.heads + shape.kv_heads) * shape.head_size + 3 * shape.mlp_width)
    return shape.layers * block + shape.vocab_size * shape.width * (1 if shape.tied else 2)


def _stored_parameters(files: Iterable[BinaryIO]) -> int:
    """From the headers of safetensors files. A damaged one counts for nothing here: loading names its fault."""
    count = 0
    for file in files:
        size = int.from_bytes(os.pread(file.fileno(), 8, 0), "little")
        try:
            header = json.loads(os.pread(file.fileno(), min(size, 100 << 20), 8))
            count += sum(math.prod(entry["shape"]) for name, entry in header.items() if name != "__metadata__")
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            continue
    return count

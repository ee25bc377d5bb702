"""From the descriptors that were hashed to a decoder. A tensor that is missing, misshapen or left over is refused."""

import contextlib
import functools
import pickle
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO

import safetensors
import torch
from torch import Tensor

from custody import BadInput
from lmscore.engine.calls import Device, Dtype
from lmscore.engine.decoder import Block, Decoder, rotary_frequencies
from lmscore.engine.linear import Linear
from lmscore.engine.shape import Shape, raw_shape

# Our name for each part: its name in the raw layout, and in transformers' layout.
_NAMES = {
    "embedding": ("tok.weight", "model.embed_tokens.weight"),
    "head": ("head.weight", "lm_head.weight"),
    "norm": ("norm.w", "model.norm.weight"),
    "block": ("blocks", "model.layers"),
    "attention_norm": ("n1.w", "input_layernorm.weight"),
    "mlp_norm": ("n2.w", "post_attention_layernorm.weight"),
    "q_norm": ("attn.qn.w", "self_attn.q_norm.weight"),
    "k_norm": ("attn.kn.w", "self_attn.k_norm.weight"),
    **{part: (f"attn.{part}", f"self_attn.{part}_proj") for part in "qkvo"},
    **{part: (f"mlp.{part}", f"mlp.{part}_proj") for part in ("gate", "up", "down")},
}
_RAW, _HUB = ({part: names[layout] for part, names in _NAMES.items()} for layout in (0, 1))
_NewLinear = Callable[[Tensor, Tensor | None], Linear]


class _Tensors:
    """Hands out each stored tensor once, as a copy in the run's dtype on its device."""

    def __init__(self, readers: dict[str, Callable[[], Any]], source: str, device: Device, dtype: Dtype) -> None:
        self.readers, self.source, self.device, self.dtype = readers, source, device, getattr(torch, dtype)

    def take(self, name: str, *size: int) -> Tensor:
        if name not in self.readers:
            raise BadInput(f"{self.source} lacks the tensor {name}, which its configuration calls for")
        tensor = self.readers.pop(name)()
        if not isinstance(tensor, Tensor) or tensor.shape != size or not tensor.is_floating_point():
            found = f"{tensor.dtype} of {tuple(tensor.shape)}" if isinstance(tensor, Tensor) else type(tensor).__name__
            raise BadInput(f"{self.source}: {name} should be floats of shape {size}, and is {found}")
        return tensor.detach().to(self.device, self.dtype, copy=True).contiguous()


def load_raw(stream: BinaryIO, *, source: str, device: Device, dtype: Dtype) -> tuple[Decoder, object]:
    """The decoder of a raw checkpoint, and the step that the checkpoint reports."""
    stream.seek(0)
    try:
        checkpoint = torch.load(stream, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError) as error:
        reason = next((line for line in str(error).splitlines() if "Unsupported" in line), str(error))
        raise BadInput(f"{source} cannot be loaded as plain tensors and numbers: {reason.strip()}") from error
    state = checkpoint["model"]
    tensors = _Tensors({name: functools.partial(state.pop, name) for name in state}, source, device, dtype)
    return _assemble(raw_shape(checkpoint["cfg"], source=source), tensors, _RAW), checkpoint.get("step")


def load_safetensors(
    streams: Mapping[str, BinaryIO], shape: Shape, *, source: str, device: Device, dtype: Dtype
) -> Decoder:
    readers: dict[str, Callable[[], Any]] = {}
    with contextlib.ExitStack() as stack:
        for file, stream in streams.items():
            try:
                opened = stack.enter_context(safetensors.safe_open(f"/dev/fd/{stream.fileno()}", "pt"))
            except safetensors.SafetensorError as error:
                raise BadInput(f"{file} of {source} is not a whole safetensors file: {error}") from error
            for name in opened.keys():  # noqa: SIM118 (not a dict)
                if name in readers:
                    raise BadInput(f"{source} holds the tensor {name} in two files")
                if not name.endswith("rotary_emb.inv_freq"):  # old exports store it; it follows from the config
                    readers[name] = functools.partial(opened.get_tensor, name)
        return _assemble(shape, _Tensors(readers, source, device, dtype), _HUB)


def _assemble(shape: Shape, tensors: _Tensors, names: Mapping[str, str]) -> Decoder:
    embedding = head = tensors.take(names["embedding"], shape.vocab_size, shape.width)
    if not shape.tied or names["head"] in tensors.readers:
        head = tensors.take(names["head"], shape.vocab_size, shape.width)
        if shape.tied and not torch.allclose(head, embedding, rtol=0, atol=0, equal_nan=True):
            raise BadInput(f"{tensors.source} says that its embeddings are tied, but its head differs from them")
    decoder, linear = _arithmetic(shape, embedding)
    blocks = tuple(_block(shape, tensors, names, f"{names['block']}.{index}.", linear) for index in range(shape.layers))
    norm = tensors.take(names["norm"], shape.width)
    if tensors.readers:
        raise BadInput(f"{tensors.source} holds tensors that its configuration has no use for: {min(tensors.readers)}")
    frequencies = rotary_frequencies(shape).to(tensors.device)
    return decoder(shape, embedding, blocks, norm, linear(embedding if shape.tied else head, None), frequencies)


def _arithmetic(shape: Shape, embedding: Tensor) -> tuple[type[Decoder], _NewLinear]:
    """Our own kernels take float32 on an x86 processor, and sizes that fill their vectors. torch takes all else."""
    if (
        (embedding.device.type, embedding.dtype) == ("cpu", torch.float32)
        and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
        and shape.width % 32 == shape.mlp_width % 32 == 0
        and shape.width >= 128  # a toy would spend more on loading the kernels than they save
    ):
        from lmscore.engine.compiled import layers, products, threads

        if threads.START_TEAM:
            return layers.CompiledDecoder, products.Packer().linear
    return Decoder, Linear


def _block(shape: Shape, tensors: _Tensors, names: Mapping[str, str], prefix: str, linear: _NewLinear) -> Block:
    def vector(part: str, size: int) -> Tensor:
        return tensors.take(prefix + names[part], size)

    def projection(inputs: int, biased: bool, **outputs: int) -> Linear:
        weights = [tensors.take(f"{prefix}{names[part]}.weight", size, inputs) for part, size in outputs.items()]
        biases = [tensors.take(f"{prefix}{names[part]}.bias", size) for part, size in outputs.items() if biased]
        return linear(torch.cat(weights), torch.cat(biases) if biased else None)

    qk_norm = None
    if shape.qk_norm:
        heads = {"q_norm": shape.heads, "k_norm": shape.kv_heads}
        qk_norm = torch.cat([vector(part, shape.head_size).expand(count, -1) for part, count in heads.items()])
    query, key = shape.heads * shape.head_size, shape.kv_heads * shape.head_size
    return Block(
        attention_norm=vector("attention_norm", shape.width),
        qkv=projection(shape.width, shape.qkv_bias, q=query, k=key, v=key),
        qk_norm=qk_norm,
        out=projection(query, shape.out_bias, o=shape.width),
        mlp_norm=vector("mlp_norm", shape.width),
        gate=projection(shape.width, shape.mlp_bias, gate=shape.mlp_width),
        up=projection(shape.width, shape.mlp_bias, up=shape.mlp_width),
        down=projection(shape.mlp_width, shape.mlp_bias, down=shape.width),
    )

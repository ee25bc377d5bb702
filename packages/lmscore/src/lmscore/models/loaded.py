"""The last step before the work: preflight the device, then and only then load the weights. This imports torch."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from custody import BadInput, CheckFailed
from lmscore.engine import constrain
from lmscore.engine.calls import Decoding, Device, Execution, Meter, Pair, Request, Sampled, Score, Stops, Tokens
from lmscore.engine.choosing.rows import Row
from lmscore.engine.device import available_memory, choose_device, exact_arithmetic, preflight
from lmscore.engine.memory import memory_need
from lmscore.engine.network import DecoderNetwork, Network, likelihoods, score, stream
from lmscore.engine.walk import Budget
from lmscore.engine.weights import load_raw, load_safetensors
from lmscore.models.files import RAW_CHECKPOINT
from lmscore.models.layout import CONFIG
from lmscore.models.opened import OpenModel
from lmscore.models.stopping import stop_finders
from lmscore.models.tokenizer import Tokenizer


@dataclass(frozen=True)
class TorchEngine:
    network: Network
    tokenizer: Tokenizer
    execution: Execution
    device: Device
    device_name: str

    def score(self, pairs: Sequence[Pair], meter: Meter) -> list[Score]:
        with exact_arithmetic(self.device):
            return score(self.network, pairs, self.tokenizer.eos_ids[0], self.execution, meter)

    def likelihoods(self, pairs: Sequence[Pair], meter: Meter) -> list[tuple[float, ...]]:
        with exact_arithmetic(self.device):
            return likelihoods(self.network, pairs, self.execution, meter)

    def decode(
        self,
        prompts: Sequence[Tokens],
        max_new: int,
        schema: Mapping[str, object] | None,
        meter: Meter,
        *,
        stop: Sequence[str] = (),
        spaced: bool = False,
    ) -> list[Sampled]:
        decoding = Decoding(max_new, schema, spaced, stop)
        return dict(self.stream([[Request(prompt) for prompt in prompts]], decoding, meter))[0]

    def stream(
        self, parts: Sequence[Sequence[Request]], decoding: Decoding, meter: Meter
    ) -> Iterator[tuple[int, list[Sampled]]]:
        matcher = None
        if decoding.schema is not None:
            if decoding.think_end:
                raise BadInput("a schema holds from the first token, so a response under one cannot have a `think_end`")
            matcher = constrain.compile_schema(decoding.schema, self._vocabulary, spaced=decoding.spaced)
        new_finder = stop_finders(self.tokenizer, decoding.stop, decoding.think_end)

        def new_row(prompt: Tokens) -> Row:
            own = matcher.deep_copy() if matcher else None
            return Row(prompt, own, holds_stop=new_finder(), sampling=decoding.sampling)

        stops = Stops(self.tokenizer.eos_ids, decoding.max_new, self.tokenizer.context_length)
        finished = stream(self.network, parts, new_row, stops, self.execution, meter)
        for _ in parts:
            with exact_arithmetic(self.device):  # left at each part, since the caller's own code runs between them
                part = next(finished)
            yield part

    @functools.cached_property
    def _vocabulary(self) -> constrain.Vocabulary:
        text, eos_ids = self.tokenizer.vocabulary.to_str(), self.tokenizer.eos_ids
        return constrain.read_vocabulary(text, vocab_size=self.network.vocab_size, eos_ids=eos_ids)


def load_engine(model: OpenModel, devices: Sequence[Device]) -> TorchEngine:
    device = choose_device(devices)
    device_name = preflight(device)
    model.events["preflight_allocations"] += 1
    memory_need(model.card.shape, model.files.weights.values(), model.run.dtype).require(
        available_memory(device), device
    )
    with exact_arithmetic(device):
        network = _network(model, device)
    model.events["model_loads"] += 1
    model.files.require_untouched()
    return TorchEngine(network, model.tokenizer, model.run.execution, device, device_name)


def _network(model: OpenModel, device: Device) -> Network:
    files, shape, dtype = model.files, model.card.shape, model.run.dtype
    if shape is None:
        from lmscore.models.pretrained import load_hf

        return load_hf(files, device=device, dtype=dtype)
    if RAW_CHECKPOINT in files.weights:
        source = str(files.paths[RAW_CHECKPOINT])
        decoder, step = load_raw(files.weights[RAW_CHECKPOINT], source=source, device=device, dtype=dtype)
        if (step, decoder.shape) != (model.card.step, shape):
            raise CheckFailed(f"once loaded, {source} reports another step or cfg than was read from it before")
    else:
        source = str(files.paths[CONFIG].parent)
        decoder = load_safetensors(files.weights, shape, source=source, device=device, dtype=dtype)
    return DecoderNetwork(decoder, Budget.of(decoder.device))

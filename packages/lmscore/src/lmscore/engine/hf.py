"""Any other causal model, through transformers (the `hf` extra).

Nothing is assumed of its cache, so `shared` here shares no prefix. It batches in the two ways that are exact for every
causal model: scoring pads on the right, and decoding takes together only prompts of one length.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch
import transformers

from custody import BadInput
from lmscore.engine.calls import Device, Dtype, Execution, Meter, Pair, Score, Stops
from lmscore.engine.greedy import Row, choose
from lmscore.engine.score import read_score

T = TypeVar("T")
_BATCH_LOGITS = 1 << 25  # floats; a single sequence may take more
_BATCH_ROWS = 64
_CACHE_NAMES = ("cache", "past_key_values")  # it goes back in under the name that this version of transformers gave it


@dataclass(frozen=True)
class HfNetwork:
    model: Any
    vocab_size: int

    def score(self, pairs: Sequence[Pair], eos_id: int, execution: Execution, meter: Meter) -> list[Score]:
        keys = [
            (0 if execution == "shared" else index, tuple(pair.prompt), tuple(pair.candidate))
            for index, pair in enumerate(pairs)
        ]
        scores = {}
        waiting = sorted(dict.fromkeys(keys), key=lambda key: len(key[1]) + len(key[2]))
        while waiting:
            width = len(waiting[-1][1]) + len(waiting[-1][2])
            batch = [waiting.pop() for _ in range(min(len(waiting), self._rows(width, execution)))]
            logits = self._forward([[*key[1], *key[2], *[eos_id] * width][:width] for key in batch], meter).logits
            for key, row in zip(batch, logits, strict=True):
                _, prompt, candidate = key
                read = row[len(prompt) - 1 : len(prompt) + len(candidate)].float()
                scores[key] = read_score(Pair(prompt, candidate), [read], eos_id)
                meter.advance(1)
        for pair in pairs:
            meter.answered(len(pair.prompt), len(pair.candidate))
        return [scores[key] for key in keys]

    def finish(self, rows: Sequence[Row], stops: Stops, execution: Execution, meter: Meter) -> None:
        for length, alike in itertools.groupby(sorted(rows, key=_length), _length):
            for batch in _batches(list(alike), self._rows(length, execution)):
                cache: dict[str, Any] = {}
                while live := [index for index, row in enumerate(batch) if not row.sampled]:
                    # A model that returns no cache sees each row whole. A finished row is fed its last token again.
                    steps = len(batch[live[0]].tokens)
                    whole = [[*row.prompt, *row.tokens, *row.tokens[-1:] * (steps - len(row.tokens))] for row in batch]
                    output = self._forward(
                        [row[-1:] for row in whole] if cache else whole, meter, use_cache=True, **cache
                    )
                    cache = {name: value for name, value in output.items() if name in _CACHE_NAMES}
                    choose(output.logits[live, -1].float(), [batch[index] for index in live], stops, meter)

    def _rows(self, width: int, execution: Execution) -> int:
        return max(1, min(_BATCH_ROWS, _BATCH_LOGITS // (width * self.vocab_size))) if execution == "shared" else 1

    def _forward(self, rows: list[list[int]], meter: Meter, *, use_cache: bool = False, **cache: Any) -> Any:
        tokens = torch.tensor(rows, device=self.model.device)
        meter.forwarded(tokens.numel())
        meter.projected_positions += tokens.numel()
        return self.model(input_ids=tokens, use_cache=use_cache, **cache)


def load_hf(folder: Path, *, device: Device, dtype: Dtype) -> HfNetwork:
    """Never runs a repository's own code, never unpickles, and refuses weights that transformers would invent."""
    if (folder / "adapter_config.json").exists():
        raise BadInput(f"{folder} holds an adapter, which no pin covers: merge it into the weights")
    logging: Any = transformers.logging
    bars, verbosity = logging.is_progress_bar_enabled(), logging.get_verbosity()
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    loader: Any = transformers.AutoModelForCausalLM
    try:
        model, loading = loader.from_pretrained(
            folder,
            dtype=getattr(torch, dtype),
            use_safetensors=True,
            trust_remote_code=False,
            local_files_only=True,
            output_loading_info=True,
        )
        faults = sorted([*loading["missing_keys"], *loading["unexpected_keys"]])
        faults = [name for name in faults if not name.endswith((".attn.bias", ".masked_bias"))]  # GPT-2's stored masks
        if faults:
            raise BadInput(f"the weights in {folder} do not fit their configuration: {', '.join(faults[:5])}")
        network = HfNetwork(model.to(device).eval(), model.config.get_text_config().vocab_size)
        _require_causal(network, folder)
    except BadInput:
        raise
    except Exception as error:  # transformers and safetensors have no common class
        raise BadInput(f"transformers cannot load {folder} as a causal language model: {error}") from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
    return network


def _require_causal(network: HfNetwork, folder: Path) -> None:
    """transformers also loads BERT and its kin as "causal" models, which then see the token they are to predict."""
    config = network.model.config
    if getattr(config, "is_causal", True) is False or (
        config.model_type in transformers.models.auto.modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
        and not getattr(config, "is_decoder", False)
    ):
        raise BadInput(f"{folder} is not a causal language model: its tokens see the ones after them")


def _length(row: Row) -> int:
    return len(row.prompt)


def _batches(items: list[T], size: int) -> Iterator[list[T]]:
    return (items[at : at + size] for at in range(0, len(items), size))

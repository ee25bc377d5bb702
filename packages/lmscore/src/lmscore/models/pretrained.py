"""Loading a model through transformers (the `hf` extra). This imports torch."""

from pathlib import Path
from typing import Any

import torch
import transformers

from custody import BadInput
from lmscore.engine.calls import Device, Dtype, Meter
from lmscore.engine.hf import HfNetwork
from lmscore.models.files import ModelFiles
from lmscore.models.hub import CONFIG


def load_hf(files: ModelFiles, *, device: Device, dtype: Dtype) -> HfNetwork:
    """Never runs a repository's own code, never unpickles, and refuses weights that transformers would invent."""
    folder = files.paths[CONFIG].parent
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
    except BadInput:
        raise
    except Exception as error:  # transformers and safetensors have no common class
        raise BadInput(f"transformers cannot load {folder} as a causal language model: {error}") from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
    network = HfNetwork(model.to(device).eval(), model.config.get_text_config().vocab_size)
    _require_causal(network, folder)
    return network


def _require_causal(network: HfNetwork, folder: Path) -> None:
    """transformers also loads BERT, XLNet and their kin as "causal" models, which see the token they are to predict."""
    start = [network.vocab_size // part for part in (2, 3)]
    rows = [[*start, *[network.vocab_size // part] * 2] for part in (4, 5)]
    one, other = (network.forward([row], len(row), Meter()).logits[0, : len(start)].float() for row in rows)
    rounding = 1e-4 if network.model.dtype == torch.float32 else 3e-2
    if (one - other).abs().max() > rounding * one.abs().max():
        raise BadInput(f"{folder} is not a causal language model: its tokens see the ones after them")

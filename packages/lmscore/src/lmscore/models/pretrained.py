"""Loading a model through transformers (the `hf` extra). This imports torch."""

import contextlib
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
import transformers

from custody import BadInput
from lmscore.engine.calls import Device, Dtype, Meter
from lmscore.engine.hf import HfNetwork
from lmscore.models.files import ModelFiles
from lmscore.models.layout import CONFIG, TOKENIZER

_STORED_MASKS = (".attn.bias", ".masked_bias")  # GPT-2's files hold them, and its class has no use for them
_ON_VLLM = 'lmtrial can run the weights on vLLM: set engine = "vllm" in its table.'


def require_loadable(config: Mapping[str, Any], source: str) -> None:
    """Refuse what config.json alone shows that `load_hf` would refuse, so that a plan says it before any run."""
    from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

    if (kind := config.get("model_type")) not in list(MODEL_FOR_CAUSAL_LM_MAPPING_NAMES):
        raise BadInput(
            f"{source} has the model_type {kind!r}, which transformers {transformers.__version__} cannot load as a "
            f"causal language model. If vLLM knows it, {_ON_VLLM}"
        )
    text_model = config["text_config"] if isinstance(config.get("text_config"), dict) else {}
    quantization = config.get("quantization_config") or text_model.get("quantization_config")
    if isinstance(quantization, dict) and (fault := _quantization_fault(quantization)):
        method = quantization.get("quant_method", "bitsandbytes")
        raise BadInput(
            f"{source} describes weights that {method} has quantized, and transformers cannot load them here "
            f"({fault}). As they are, {_ON_VLLM}"
        )


def _quantization_fault(quantization: dict[str, Any]) -> str | None:
    """A missing package or an unknown method. A missing GPU is none, since a plan may be made on a login node."""
    from transformers.quantizers.auto import AutoHfQuantizer

    quantizers: Any = AutoHfQuantizer
    with _quiet():
        if "quant_method" in quantization and not quantizers.supports_quant_method(quantization):
            return "it does not know that method"
        try:
            quantizers.from_config(quantization, pre_quantized=True).validate_environment(device_map=None)
        except ImportError as error:
            return " ".join(str(error).split()).rstrip(".")
        except Exception:  # each quantizer raises its own for a device that it cannot use
            return None
    return None


def load_hf(files: ModelFiles, *, device: Device, dtype: Dtype) -> HfNetwork:
    """Never runs a repository's own code, never unpickles, and refuses weights that transformers would invent."""
    folder = files.paths[CONFIG].parent
    loader: Any = transformers.AutoModelForCausalLM
    with _only_what_was_hashed(files) as hashed, _quiet():
        try:
            model, loading = loader.from_pretrained(
                hashed,
                dtype=getattr(torch, dtype),
                use_safetensors=True,
                trust_remote_code=False,
                local_files_only=True,
                output_loading_info=True,
            )
        except Exception as error:  # transformers and safetensors have no common class
            reason = str(error).replace(str(hashed), str(folder))
            raise BadInput(f"transformers cannot load {folder} as a causal language model: {reason}") from error
    unmatched = sorted([*loading["missing_keys"], *loading["unexpected_keys"]])
    if faults := [name for name in unmatched if not name.endswith(_STORED_MASKS)]:
        raise BadInput(f"the weights in {folder} do not fit their configuration: {', '.join(faults[:5])}")
    network = HfNetwork(model.to(device).eval(), model.config.get_text_config().vocab_size)
    _require_causal(network, folder)
    return network


@contextlib.contextmanager
def _only_what_was_hashed(files: ModelFiles) -> Iterator[Path]:
    """A folder of the very bytes and descriptors that were hashed: whatever a config names, there is nothing else."""
    with tempfile.TemporaryDirectory(prefix="lmscore-") as made:
        folder = Path(made)
        for name, data in files.texts.items():
            if name != TOKENIZER:  # large, and of no use to the model
                (folder / name).write_bytes(data)
        for name, stream in files.weights.items():
            (folder / name).symlink_to(f"/dev/fd/{stream.fileno()}")
        yield folder


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    logging: Any = transformers.logging
    bars, verbosity = logging.is_progress_bar_enabled(), logging.get_verbosity()
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def _require_causal(network: HfNetwork, folder: Path) -> None:
    """transformers also loads BERT, XLNet and their kin as "causal" models, which see the token they are to predict."""
    start = [network.vocab_size // part for part in (2, 3)]
    rows = [[*start, *[network.vocab_size // part] * 2] for part in (4, 5)]
    one, other = (network.forward([row], len(row), Meter()).logits[0, : len(start)].float() for row in rows)
    rounding = 1e-4 if network.model.dtype == torch.float32 else 3e-2
    if (one - other).abs().max() > rounding * one.abs().max():
        raise BadInput(f"{folder} is not a causal language model: its tokens see the ones after them")

"""A model's files on the Hugging Face hub, and in a folder."""

import contextlib
import re
import sys
from collections.abc import Collection
from pathlib import Path

from custody import BadInput, RunFailed, strict_json
from custody.kit import MIB, read_regular

CONFIG, TOKENIZER = "config.json", "tokenizer.json"
GENERATION_CONFIG, TOKENIZER_CONFIG = "generation_config.json", "tokenizer_config.json"
CHAT_TEMPLATE, WEIGHTS, INDEX = "chat_template.jinja", "model.safetensors", "model.safetensors.index.json"
MAX_TEXT_FILE_BYTES = 256 * MIB

_OPTIONAL = (GENERATION_CONFIG, TOKENIZER_CONFIG, CHAT_TEMPLATE)
_PATTERNS = [CONFIG, TOKENIZER, *_OPTIONAL, WEIGHTS, INDEX, "model*-of-*.safetensors"]
_COMMIT = re.compile(r"[0-9a-f]{40}")


def download(model: str, revision: str | None, *, pinned: Collection[str]) -> Path:
    """The snapshot folder, whose name is the commit. A pinned commit that is in the cache needs no network."""
    import huggingface_hub
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    try:
        with contextlib.nullcontext() if sys.stderr.isatty() else disable_progress_bars():
            if pinned and _COMMIT.fullmatch(revision or ""):
                paths = [
                    # A download asks the hub for more than the file, even when the file is in the cache.
                    cached
                    if isinstance(cached := huggingface_hub.try_to_load_from_cache(model, name, revision=revision), str)
                    else huggingface_hub.hf_hub_download(model, name, revision=revision)
                    for name in pinned
                ]
                return Path(paths[0]).parent
            return Path(huggingface_hub.snapshot_download(model, revision=revision, allow_patterns=_PATTERNS))
    except huggingface_hub.errors.HFValidationError as error:
        raise BadInput(f"the model {model} is neither a folder nor the id of a model on the hub") from error
    except Exception as error:  # the hub's errors, and those of its HTTP client
        reason = " ".join(str(error).split())[:400]
        raise RunFailed(
            f"cannot download the model {model}: {reason}\n  Check the id, the revision, your access and the network. "
            "For a machine without a network, run `plan` beforehand where there is one, or pass a folder as --model."
        ) from error


def model_files(folder: Path) -> list[str]:
    """The names of all files in `folder` that decide what the model computes."""
    if folder.is_file():
        raise BadInput(f"{folder} is a file: pass a model's folder as --model, or a raw checkpoint as --ckpt")
    if not folder.is_dir():
        raise BadInput(f"there is no model folder {folder}")
    if (folder / "adapter_config.json").exists():
        raise BadInput(f"{folder} holds an adapter, which would not be applied: merge it into the weights")
    weights = [WEIGHTS]
    if not (folder / WEIGHTS).exists() and (folder / INDEX).exists():
        weights = [INDEX, *_shards(folder / INDEX)]
    for name in (CONFIG, TOKENIZER, *weights):
        if not (folder / name).exists():
            raise BadInput(f"{folder} lacks {name}: a model needs {CONFIG}, {TOKENIZER} and safetensors weights")
    return sorted([CONFIG, TOKENIZER, *weights, *(name for name in _OPTIONAL if (folder / name).exists())])


def _shards(path: Path) -> set[str]:
    index = strict_json(read_regular(path, limit=MAX_TEXT_FILE_BYTES), source=str(path))
    files = index.get("weight_map") if isinstance(index, dict) else None
    if not isinstance(files, dict) or not all(
        re.fullmatch(r"[^/]+\.safetensors", str(name)) for name in files.values()
    ):
        raise BadInput(f"{path} should have a weight_map that names safetensors files in its own folder")
    return set(files.values())

"""Which files of a model's folder decide what it computes, as transformers would choose them."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from custody import BadInput
from custody.kit import MIB, PASS, Advice, Setting, decode_text, read_regular

CONFIG, GENERATION_CONFIG = "config.json", "generation_config.json"
TOKENIZER, TOKENIZER_CONFIG, CHAT_TEMPLATE = "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"
SPECIAL_TOKENS_MAP, ADDED_TOKENS = "special_tokens_map.json", "added_tokens.json"
WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
MAX_TEXT_FILE_BYTES = 256 * MIB

# transformers reads these only where tokenizer_config.json has no added_tokens_decoder.
OLDER_TOKEN_FILES = (SPECIAL_TOKENS_MAP, ADDED_TOKENS)
_ADAPTER = "adapter_config.json"
_OPTIONAL = (GENERATION_CONFIG, TOKENIZER_CONFIG, CHAT_TEMPLATE)
# These say which other files there are to read.
FIRST_FILES = (CONFIG, TOKENIZER, *_OPTIONAL, _ADAPTER)

Fetch = Callable[[Collection[str]], None]


def model_files(folder: Path, fetch: Fetch = lambda names: None) -> list[str]:
    """Their names. `fetch` is asked for each file beyond `FIRST_FILES` before `folder` is searched for it."""
    if folder.is_file():
        remedy = Advice(PASS, " a model's folder as ", Setting("model"), ", or a raw checkpoint as ", Setting("ckpt"))
        raise BadInput(Advice(f"{folder} is a file: ", remedy))
    if not folder.is_dir():
        raise BadInput(f"there is no model folder {folder}")
    if (folder / _ADAPTER).exists():
        raise BadInput(f"{folder} holds an adapter, which would not be applied: merge it into the weights")
    _require_present(folder, [CONFIG, TOKENIZER])
    config, tokenizer_config = _read(folder / CONFIG), _read(folder / TOKENIZER_CONFIG)
    _require_self_contained(config, folder / CONFIG)
    _require_self_contained(tokenizer_config, folder / TOKENIZER_CONFIG)
    optional = list(_OPTIONAL)
    if "added_tokens_decoder" not in tokenizer_config:
        fetch(OLDER_TOKEN_FILES)
        optional += OLDER_TOKEN_FILES
    present = [name for name in optional if (folder / name).exists()]
    return sorted([CONFIG, TOKENIZER, *present, *_weight_files(folder, config, fetch)])


def json_object(data: bytes, *, source: Path) -> dict[str, Any]:
    """Python's own reader, since transformers writes these files with it, `Infinity` and all."""
    try:
        value = json.loads(decode_text(data, source=str(source)))
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{source} is not JSON: {error}") from error
    if not isinstance(value, dict):
        raise BadInput(f"{source} should hold a JSON object")
    return value


def _weight_files(folder: Path, config: Mapping[str, Any], fetch: Fetch) -> list[str]:
    """One file, or an index and its shards."""
    name = config.get("transformers_weights")
    if name is None:
        name = _usual_weights(folder, fetch)
    elif isinstance(name, str) and _is_safetensors_beside(name.removesuffix(".index.json")):
        fetch([name])
    else:
        raise BadInput(
            f"{folder / CONFIG} gives transformers_weights as {name!r}: "
            "it should name a safetensors file, or an index of them, in its own folder"
        )
    _require_present(folder, [name])
    if not name.endswith(".index.json"):
        return [name]
    shards = _shards(folder / name)
    fetch(shards)
    _require_present(folder, shards)
    return [name, *shards]


def _usual_weights(folder: Path, fetch: Fetch) -> str:
    for name in (WEIGHTS, INDEX):
        fetch([name])
        if (folder / name).exists():
            return name
    return WEIGHTS


def _shards(index: Path) -> list[str]:
    places = _read(index).get("weight_map")
    if not isinstance(places, dict) or not places or not all(map(_is_safetensors_beside, places.values())):
        raise BadInput(f"{index} should have a weight_map that names safetensors files in its own folder")
    return sorted(set(places.values()))


def _is_safetensors_beside(name: object) -> bool:
    return isinstance(name, str) and re.fullmatch(r"[^/\\\0]+\.safetensors", name) is not None


def _require_self_contained(settings: Mapping[str, Any], source: Path) -> None:
    """Refuse the settings that send transformers to another file, or to code on the hub, which no hash would cover."""
    for key, value in settings.items():
        if key in ("configuration_files", "fast_tokenizer_files") and value:
            raise BadInput(
                f"{source} sets {key}, by which the version of transformers chooses a file. "
                "In a copy of the folder, give the right file the usual name, and remove that key."
            )
        if key.endswith("_implementation") and "/" in str(value):
            raise BadInput(
                f"{source} sets {key} to {value!r}, which is code from the hub. "
                "In a copy of the folder, remove that key."
            )
        if key.endswith("_config") and isinstance(value, dict):
            _require_self_contained(value, source)


def _require_present(folder: Path, names: Collection[str]) -> None:
    for name in names:
        if not (folder / name).exists():
            raise BadInput(f"{folder} lacks {name}: a model needs {CONFIG}, {TOKENIZER} and safetensors weights")


def _read(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    return json_object(read_regular(path, limit=MAX_TEXT_FILE_BYTES), source=path)

"""A look at a model's settings, with neither its weights nor its tokenizer. Nothing here is pinned."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from custody.kit import StrPath, decode_text, read_regular
from lmscore.models import hub
from lmscore.models.card import CONTEXT_KEYS, default_template
from lmscore.models.layout import CHAT_TEMPLATE, CONFIG, MAX_TEXT_FILE_BYTES, TOKENIZER_CONFIG, json_object
from lmscore.models.spec import is_folder


@dataclass(frozen=True)
class Preview:
    context_length: int | None
    chat_template: str | None


def preview_model(model: StrPath) -> Preview:
    """`model` is a folder, or an id on the hub, from which up to three small files are fetched."""
    folder = Path(model).expanduser()
    if not is_folder(model):
        folder = hub.snapshot(str(model), None, [TOKENIZER_CONFIG, CHAT_TEMPLATE])
    config = _json(folder / CONFIG)
    sizes = config | config["text_config"] if isinstance(config.get("text_config"), dict) else config
    context_length = next((sizes[key] for key in CONTEXT_KEYS if type(sizes.get(key)) is int), None)
    if (path := folder / CHAT_TEMPLATE).is_file():
        return Preview(context_length, decode_text(read_regular(path, limit=MAX_TEXT_FILE_BYTES), source=str(path)))
    has_settings = (folder / TOKENIZER_CONFIG).is_file()
    return Preview(context_length, default_template(_json(folder / TOKENIZER_CONFIG)) if has_settings else None)


def _json(path: Path) -> dict[str, Any]:
    return json_object(read_regular(path, limit=MAX_TEXT_FILE_BYTES), source=path)

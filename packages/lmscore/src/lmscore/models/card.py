"""All that a model's files say of it before its weights load."""

import importlib.util
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from custody import BadInput
from custody.kit import decode_text
from lmscore.engine.shape import Shape, Unsupported, hub_shape
from lmscore.models.chat import Chat
from lmscore.models.files import RAW_CHECKPOINT, ModelFiles
from lmscore.models.layout import CHAT_TEMPLATE, CONFIG, GENERATION_CONFIG, TOKENIZER_CONFIG
from lmscore.models.rawheader import read_header

RAW_EOS = "<|endoftext|>"
CONTEXT_KEYS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "context_length")
_UNLIMITED = 1 << 20  # for a model whose positions have no limit, such as a recurrent one


@dataclass(frozen=True)
class Card:
    """`shape` is None for a model that only transformers runs, and for weights that are not at hand."""

    shape: Shape | None
    context_length: int
    vocab_size: int
    step: int | None = None
    eos: Sequence[int | str] = (RAW_EOS,)
    bos: int | str | None = None
    adds_bos: bool = False
    chat: Chat | None = field(default=None, repr=False)


def raw_card(files: ModelFiles) -> Card:
    shape, step = read_header(files.weights[RAW_CHECKPOINT], source=str(files.paths[RAW_CHECKPOINT]))
    return Card(shape, shape.context_length, shape.vocab_size, step)


def folder_card(files: ModelFiles, named_tokens: dict[str, str], *, loads_here: bool = True) -> Card:
    """A model that `loads_here` is refused if neither our decoder nor transformers could run it."""
    config, source = files.json(CONFIG), str(files.paths[CONFIG])
    shape = _shape(config, source) if loads_here else None
    text_model = dict(config)
    if isinstance(config.get("text_config"), dict):
        text_model.update(config["text_config"])
    sizes = text_model if type(text_model.get("vocab_size")) is int else _with_defaults(config, source)
    eos = [
        named_tokens.get("eos_token"),
        *_listed(files.json(GENERATION_CONFIG).get("eos_token_id")),
        *_listed(text_model.get("eos_token_id")),
    ]
    if loads_here and shape is None:
        from lmscore.models.pretrained import require_loadable

        require_loadable(config, source)
    template = _template(files)
    return Card(
        shape,
        context_length=next((sizes[key] for key in CONTEXT_KEYS if type(sizes.get(key)) is int), _UNLIMITED),
        vocab_size=sizes["vocab_size"],
        eos=[token for token in eos if token is not None],
        bos=named_tokens.get("bos_token", text_model.get("bos_token_id")),
        adds_bos=files.json(TOKENIZER_CONFIG).get("add_bos_token") is True,
        chat=Chat(template=template, special_tokens=named_tokens) if template else None,
    )


def _shape(config: Mapping[str, Any], source: str) -> Shape | None:
    try:
        return hub_shape(config, source=source)
    except Unsupported as error:
        if importlib.util.find_spec("transformers") is None:
            raise BadInput(f"{error}, so our decoder cannot run it. Install lmscore's `hf` extra.") from error
        return None


def _with_defaults(config: Mapping[str, Any], source: str) -> dict[str, Any]:
    """The text model's settings, with those that the file leaves to transformers, as Gemma 3's does."""
    if importlib.util.find_spec("transformers") is None:
        raise BadInput(f"{source} leaves vocab_size to transformers' default. Install lmscore's `hf` extra.")
    import transformers

    refusal = f"{source} gives no vocab_size: it does not describe a language model"
    try:
        completed: dict[str, Any] = transformers.AutoConfig.for_model(**config).get_text_config().to_dict()
    except Exception as error:  # each kind of configuration raises its own
        raise BadInput(f"{refusal} that this version of transformers can read") from error
    if type(completed.get("vocab_size")) is not int:
        raise BadInput(refusal)
    return completed


def _template(files: ModelFiles) -> str | None:
    if CHAT_TEMPLATE in files.texts:
        return decode_text(files.texts[CHAT_TEMPLATE], source=str(files.paths[CHAT_TEMPLATE]))
    return default_template(files.json(TOKENIZER_CONFIG))


def default_template(tokenizer_config: Mapping[str, Any]) -> str | None:
    for entry in _listed(tokenizer_config.get("chat_template")):
        if isinstance(entry, str):
            return entry
        if isinstance(entry, dict) and entry.get("name") == "default":
            return str(entry.get("template"))
        if isinstance(entry, dict) and "default" in entry:
            return str(entry["default"])
    return None


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]

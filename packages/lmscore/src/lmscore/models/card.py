"""All that is known of a model before its weights load, and the tokenizer that follows from it."""

import importlib.util
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import tokenizers

from custody import BadInput
from custody.kit import decode_text
from lmscore.engine.shape import Shape, Unsupported, hub_shape
from lmscore.models import hub
from lmscore.models.chat import Chat
from lmscore.models.files import RAW_CHECKPOINT, ModelFiles
from lmscore.models.rawheader import read_header
from lmscore.models.tokenizer import Tokenizer

RAW_EOS = "<|endoftext|>"
_CONTEXT_KEYS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "context_length")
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


def read_card(files: ModelFiles) -> Card:
    if RAW_CHECKPOINT in files.weights:
        raw, step = read_header(files.weights[RAW_CHECKPOINT], source=str(files.paths[RAW_CHECKPOINT]))
        return Card(raw, raw.context_length, raw.vocab_size, step)
    config, generation, settings = (
        _json(files, name) for name in (hub.CONFIG, hub.GENERATION_CONFIG, hub.TOKENIZER_CONFIG)
    )
    source = str(files.paths[hub.CONFIG])
    try:
        shape = hub_shape(config, source=source)
    except Unsupported as error:
        if importlib.util.find_spec("transformers") is None:
            raise BadInput(f"{error}, which our decoder lacks. Install lmscore's `hf` extra to run it.") from error
        shape = None
    text = {**config, **config["text_config"]} if isinstance(config.get("text_config"), dict) else config
    if type(text.get("vocab_size")) is not int:
        raise BadInput(f"{source} gives no vocab_size: it does not describe a language model")
    special = _special_tokens(settings)
    eos = [special.get("eos_token"), *_listed(generation.get("eos_token_id")), *_listed(text.get("eos_token_id"))]
    template = _template(files, settings)
    return Card(
        shape,
        context_length=next((text[key] for key in _CONTEXT_KEYS if type(text.get(key)) is int), _UNLIMITED),
        vocab_size=text["vocab_size"],
        eos=[token for token in eos if token is not None],
        bos=special.get("bos_token", text.get("bos_token_id")),
        adds_bos=settings.get("add_bos_token") is True,
        chat=Chat(template=template, special_tokens=special) if template else None,
    )


def make_tokenizer(
    vocabulary: tokenizers.Tokenizer, card: Card, *, eos: Sequence[str | int], add_bos: bool, chat: bool
) -> Tokenizer:
    """`eos` holds tokens or their ids; if it is empty, the model's own are used."""
    eos_ids = tuple(dict.fromkeys(_token_id(vocabulary, card, token, "EOS") for token in eos or card.eos))
    if not eos_ids:
        raise BadInput("the model names no EOS token: pass it as --eos")
    if chat and card.chat is None:
        raise BadInput("the model has no chat template: pass --no-chat")
    bos_id = None
    if add_bos:
        bos = automatic_bos(vocabulary)
        if bos is None and card.bos is None:
            raise BadInput("--add-bos is set, but the model names no BOS token")
        bos_id = bos if bos is not None else _token_id(vocabulary, card, card.bos, "BOS")
    return Tokenizer(vocabulary, eos_ids, bos_id, card.chat if chat else None, card.context_length, card.vocab_size)


def bos_warnings(tokenizer: Tokenizer, card: Card) -> list[str]:
    bos = automatic_bos(tokenizer.vocabulary)
    if bos is None and card.adds_bos and card.bos is not None:
        bos = _token_id(tokenizer.vocabulary, card, card.bos, "BOS")
    if bos is None or tokenizer.bos_id is not None:
        return []
    if tokenizer.chat and tokenizer.prompt("a", where="the chat template").token_ids[0] == bos:
        return []
    name = tokenizer.vocabulary.id_to_token(bos)
    return [f"this model expects the BOS token {name} before a prompt, and none is inserted. Pass --add-bos for one."]


def automatic_bos(vocabulary: tokenizers.Tokenizer) -> int | None:
    """The token that the tokenizer would put first, if it were let."""
    token = vocabulary.id_to_token(0) or "a"
    encoded = vocabulary.encode(token, add_special_tokens=True)
    return int(encoded.ids[0]) if encoded.ids and encoded.sequence_ids[0] is None else None


def _token_id(vocabulary: tokenizers.Tokenizer, card: Card, token: object, role: str) -> int:
    """Digits are always an id, though most vocabularies have a token "2" as well."""
    found = int(str(token)) if re.fullmatch(r"[0-9]{1,9}", str(token)) else vocabulary.token_to_id(str(token))
    if found is None or found >= card.vocab_size or vocabulary.id_to_token(found) is None:
        remedy = ": pass the right one as --eos" if role == "EOS" else ""
        raise BadInput(f"the {role} token {token!r} is not one token of both the tokenizer and the model{remedy}")
    return int(found)


def _json(files: ModelFiles, name: str) -> dict[str, Any]:
    """Python's own reader, since transformers writes these files with it, `Infinity` and all."""
    if name not in files.texts:
        return {}
    try:
        value = json.loads(decode_text(files.texts[name], source=str(files.paths[name])))
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{files.paths[name]} is not JSON: {error}") from error
    if not isinstance(value, dict):
        raise BadInput(f"{files.paths[name]} should hold a JSON object")
    return value


def _special_tokens(settings: Mapping[str, Any]) -> dict[str, str]:
    named = {key: value for key, value in settings.items() if key.endswith("_token")}
    contents = {key: value.get("content") if isinstance(value, dict) else value for key, value in named.items()}
    return {key: value for key, value in contents.items() if isinstance(value, str)}


def _template(files: ModelFiles, settings: Mapping[str, Any]) -> str | None:
    if hub.CHAT_TEMPLATE in files.texts:
        return decode_text(files.texts[hub.CHAT_TEMPLATE], source=str(files.paths[hub.CHAT_TEMPLATE]))
    for entry in _listed(settings.get("chat_template")):
        if isinstance(entry, str):
            return entry
        if isinstance(entry, dict) and entry.get("name") == "default":
            return str(entry.get("template"))
    return None


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]

"""The tokens that a model declares outside tokenizer.json, read as transformers reads them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import tokenizers
from tokenizers import AddedToken

from custody import BadInput
from lmscore.models.files import ModelFiles
from lmscore.models.layout import ADDED_TOKENS, SPECIAL_TOKENS_MAP, TOKENIZER, TOKENIZER_CONFIG

_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")
# transformers adds the named tokens in this order, which decides their ids.
_USUAL_NAMES = ("bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token")


@dataclass(frozen=True)
class Declared:
    """`named` is what a chat template sees, such as `bos_token`. `numbered` and `special` are never split."""

    named: dict[str, str]
    numbered: list[AddedToken] = field(default_factory=list)
    special: list[AddedToken] = field(default_factory=list)


def read_declared(files: ModelFiles, vocabulary: tokenizers.Tokenizer) -> Declared:
    try:
        return _declared(
            files.json(TOKENIZER_CONFIG), files.json(SPECIAL_TOKENS_MAP), files.json(ADDED_TOKENS), vocabulary
        )
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        read = [name for name in (TOKENIZER_CONFIG, SPECIAL_TOKENS_MAP, ADDED_TOKENS) if name in files.texts]
        raise BadInput(
            f"{' or '.join(read)} in {files.paths[TOKENIZER].parent} declares a token in a form "
            f"that transformers does not write: {error!r}"
        ) from error


def named_tokens(settings: Mapping[str, Any]) -> dict[str, str]:
    named = {}
    for key, value in settings.items():
        content = value.get("content") if isinstance(value, dict) else value
        if key.endswith("_token") and isinstance(content, str):
            named[key] = content
    return named


def new_tokens(declared: Declared, vocabulary: tokenizers.Tokenizer) -> list[AddedToken]:
    """Those that tokenizer.json lacks, or has with other flags, in the order that gives them their ids."""
    present = {token.content: token for token in vocabulary.get_added_tokens_decoder().values()}
    new = {}
    for token in declared.numbered:
        if token.content not in present or _flags(token) != _flags(present[token.content]):
            new[token.content] = token
    for token in declared.special:
        if token.content not in present:
            new.setdefault(token.content, token)
    return list(new.values())


def _declared(
    config: Mapping[str, Any], token_map: Mapping[str, Any], added: Mapping[str, Any], vocabulary: tokenizers.Tokenizer
) -> Declared:
    settings = {**config, **token_map}
    if isinstance(settings.get("extra_special_tokens"), dict):
        settings.update(settings["extra_special_tokens"])
    named = named_tokens(settings)
    names = [name for name in dict.fromkeys([*_USUAL_NAMES, *named]) if name in named]
    special = [_special(value) for value in [*(settings[name] for name in names), *_unnamed(config, token_map)]]
    if "added_tokens_decoder" in config:
        numbered = {int(number): _token(value) for number, value in config["added_tokens_decoder"].items()}
    else:
        contents = {token.content for token in special}
        numbered = {int(number): AddedToken(text, special=text in contents) for text, number in added.items()}
        numbered.update(vocabulary.get_added_tokens_decoder())
    return Declared(named, [numbered[number] for number in sorted(numbered)], special)


def _unnamed(config: Mapping[str, Any], token_map: Mapping[str, Any]) -> list[Any]:
    """The special tokens that stand in a list, under its present name or its former one."""
    listed = config.get("extra_special_tokens") or config.get("additional_special_tokens") or []
    if not isinstance(listed, list):
        listed = config.get("additional_special_tokens") or []
    if isinstance(token_map.get("extra_special_tokens"), list):
        listed = [*listed, *token_map["extra_special_tokens"]]
    return list(listed or token_map.get("additional_special_tokens") or [])


def _special(value: str | Mapping[str, Any]) -> AddedToken:
    return _token({"content": value, "special": True} if isinstance(value, str) else {**value, "special": True})


def _token(entry: Mapping[str, Any]) -> AddedToken:
    return AddedToken(entry["content"], **{flag: entry[flag] for flag in _FLAGS if flag in entry})


def _flags(token: AddedToken) -> list[bool]:
    return [getattr(token, flag) for flag in _FLAGS]

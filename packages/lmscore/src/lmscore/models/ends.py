"""The tokens at the two ends of a text: the BOS that is inserted, and the EOS that is scored."""

import re
from collections.abc import Sequence
from typing import Literal

import tokenizers

from custody import BadInput
from custody.kit import PASS, PASS_CAPITALISED, Advice, Setting
from lmscore.models.card import Card
from lmscore.models.chat import Chat
from lmscore.models.templates.turns import turn_end
from lmscore.models.tokenizer import Tokenizer


def eos_ids(
    vocabulary: tokenizers.Tokenizer, card: Card, chosen: Sequence[str | int], chat: Chat | None
) -> tuple[int, ...]:
    """The `chosen` tokens or ids, or else the model's own, led by the one that ends a turn of `chat`."""
    numbers = [_token_id(vocabulary, card, token, "EOS") for token in chosen or card.eos]
    if chat and not chosen and (end := turn_end(chat, vocabulary, numbers)) is not None:
        numbers.insert(0, _token_id(vocabulary, card, end, "EOS"))
    if not numbers:
        raise BadInput(Advice("the model names no EOS token: ", PASS, " it as ", Setting("eos")))
    return tuple(dict.fromkeys(numbers))


def bos_id(vocabulary: tokenizers.Tokenizer, card: Card) -> int:
    if (automatic := automatic_bos(vocabulary)) is not None:
        return automatic
    if card.bos is None:
        raise BadInput(Advice(Setting("add-bos", True), " is set, but the model names no BOS token"))
    return _token_id(vocabulary, card, card.bos, "BOS")


def automatic_bos(vocabulary: tokenizers.Tokenizer) -> int | None:
    """The token that the tokenizer would put first, if it were let. transformers goes by this alone."""
    token = vocabulary.id_to_token(0) or "a"
    encoded = vocabulary.encode(token, add_special_tokens=True)
    return int(encoded.ids[0]) if encoded.ids and encoded.sequence_ids[0] is None else None


def bos_warnings(tokenizer: Tokenizer, card: Card) -> list[str]:
    bos = automatic_bos(tokenizer.vocabulary)
    if bos is None and card.adds_bos and card.bos is not None:
        bos = _token_id(tokenizer.vocabulary, card, card.bos, "BOS")
    if bos is None or tokenizer.bos_id is not None:
        return []
    if tokenizer.chat and tokenizer.prompt("a", where="the chat template").token_ids[0] == bos:
        return []
    name = tokenizer.vocabulary.id_to_token(bos)
    fault = f"this model expects the BOS token {name} before a prompt, and none is inserted. "
    return [Advice(fault, PASS_CAPITALISED, " ", Setting("add-bos", True), " for one.")]


def eos_warnings(tokenizer: Tokenizer) -> list[str]:
    if tokenizer.chat is None:
        return []
    end = turn_end(tokenizer.chat, tokenizer.vocabulary, tokenizer.eos_ids)
    if end is None or end == tokenizer.eos_ids[0]:
        return []
    name = tokenizer.vocabulary.id_to_token(end)
    fault = f"the chat template ends a turn with {name}, but the EOS that is scored is {tokenizer.eos_tokens[0]}. "
    remedy = Advice(f"Give {name} as the first ", Setting("eos"), "; a frozen study must be frozen again for that.")
    return [Advice(fault, remedy)]


def _token_id(vocabulary: tokenizers.Tokenizer, card: Card, token: str | int, role: Literal["BOS", "EOS"]) -> int:
    """Digits are always an id, though most vocabularies have a token "2" as well."""
    found = int(token) if re.fullmatch(r"[0-9]{1,9}", str(token)) else vocabulary.token_to_id(str(token))
    if found is None or found >= card.vocab_size or vocabulary.id_to_token(found) is None:
        remedy = Advice(": ", PASS, " the right one as ", Setting("eos")) if role == "EOS" else ""
        fault = f"the {role} token {token!r} is not one token of both the tokenizer and the model"
        raise BadInput(Advice(fault, remedy))
    return int(found)

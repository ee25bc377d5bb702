"""What goes wrong in silence under a chat template."""

import functools
import json
import re
from dataclasses import dataclass
from typing import Literal

import tokenizers

from custody import BadInput
from lmscore.models.chat import Chat, marked, render
from lmscore.models.tokenizer import Tokenizer

Hazard = Literal["templated", "control_token"]


@dataclass(frozen=True)
class _Markup:
    """`joints` are what the template writes between two turns."""

    joints: tuple[str, ...]
    control_token: re.Pattern[str]


def chat_hazards(text: str, tokenizer: Tokenizer) -> list[Hazard]:
    """For a user's text under chat. A templated text is not also reported for the control tokens of its turns."""
    if tokenizer.chat is None:
        return []
    markup = _markup_of(tokenizer.vocabulary, tokenizer.chat)
    if any(joint in text for joint in markup.joints):
        return ["templated"]
    if markup.control_token.search(text):
        return ["control_token"]
    return []


def _markup_of(vocabulary: tokenizers.Tokenizer, chat: Chat) -> _Markup:
    settings = {name: value for name, value in chat.items() if name != "template"}
    return _cached_markup(vocabulary, chat["template"], json.dumps(settings))


@functools.lru_cache(maxsize=4)
def _cached_markup(vocabulary: tokenizers.Tokenizer, template: str, settings: str) -> _Markup:
    chat: Chat = json.loads(settings)
    chat["template"] = template
    # Some control tokens are not marked as special, such as Qwen3's <think>: the template names those.
    controls = [
        re.escape(token.content)
        for token in vocabulary.get_added_tokens_decoder().values()
        if token.content.strip() and (token.special or token.content in template)
    ]
    return _Markup(_joints(chat), re.compile("|".join(controls) or "(?!)"))


def _joints(chat: Chat) -> tuple[str, ...]:
    joints = []
    for turns in (marked("user"), marked("user", "assistant", "user")):
        try:
            rendered = render(turns, chat)
        except BadInput:  # a template for one turn only
            continue
        _, *after_each_turn = re.split("|".join(turn["content"] for turn in turns), rendered)
        joints += [joint.strip() for joint in after_each_turn]
    return tuple(dict.fromkeys(joint for joint in joints if joint))

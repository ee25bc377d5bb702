"""What goes wrong in silence under a chat template."""

import collections
import functools
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import tokenizers

from lmscore.models.chat import Chat
from lmscore.models.templates.turns import answer_indent, joints
from lmscore.models.tokenizer import Tokenizer

Hazard = Literal["templated", "control_token"]
_WARNINGS = {
    "templated": "the text already has the chat template's turns, which would be nested. "
    "Give the bare text, or pass --no-chat.",
    "control_token": "the text holds a control token, which the model reads as markup and not as text. Reword it.",
    "extra_space": "a candidate begins with whitespace that the chat template does not write before an answer, "
    "which can lower its score by far. Remove it.",
    "missing_space": "a candidate lacks the whitespace that the chat template writes before an answer, "
    "which can lower its score by far. Begin it with {indent!r}.",
}


@dataclass(frozen=True)
class _Markup:
    """`joints` are what the template writes between two turns."""

    joints: list[str]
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


def chat_warnings(texts: Iterable[tuple[str, str, Iterable[str]]], tokenizer: Tokenizer) -> list[str]:
    """One warning for each kind of hazard in `texts`: each a name such as "case 'a'", a prompt and its candidates."""
    if tokenizer.chat is None:
        return []
    indent = answer_indent(tokenizer.chat)
    places = collections.defaultdict[str, list[str]](list)
    for where, prompt, candidates in texts:
        kinds: list[str] = [*chat_hazards(prompt, tokenizer)]
        for candidate in candidates:
            kinds += chat_hazards(candidate, tokenizer)
            if not candidate.startswith(indent):
                kinds.append("missing_space")
            elif candidate.removeprefix(indent)[:1].isspace():
                kinds.append("extra_space")
        for kind in dict.fromkeys(kinds):
            places[kind].append(where)
    return [f"{_first_of(names)}: {_WARNINGS[kind].format(indent=indent)}" for kind, names in places.items()]


def _first_of(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1:,} more"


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
    return _Markup(joints(chat), re.compile("|".join(controls) or "(?!)"))

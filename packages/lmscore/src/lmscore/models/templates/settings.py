"""A model's chat template under a study's settings: its variables, its date, and what they leave open."""

import json
import re
from collections.abc import Mapping
from typing import Any

from custody import BadInput
from custody.kit import PASS, Advice, Setting
from lmscore.models.chat import CLOCK, Chat, marked, moment, names_read, render
from lmscore.models.templates.turns import answer_opening

# For a template that cannot do without a date. Today's would make two shards of one run differ.
DEFAULT_DATE = "2026-01-01"
_OUR_VARIABLES = frozenset({"messages", "add_generation_prompt", CLOCK})
_THINKING_SWITCHES = ("enable_thinking", "thinking")
_OPEN_THINKING = re.compile(r"[<\[][^<>\[\]/]*think[^<>\[\]/]*[>\]]\s*$", re.IGNORECASE)
# Any other class of transformers has tokens of its own for the names that the files leave out.
_CLASSES_WITHOUT_DEFAULTS = ("PreTrainedTokenizerFast", "TokenizersBackend")


def configured(chat: Chat, variables: Mapping[str, object] | None, date: str | None) -> Chat:
    """`chat` gains a field only where that can change a prompt."""
    chat = chat.copy()
    if variables:
        chat["variables"] = _checked(variables, chat)
    if date is not None:
        moment(date)
    if CLOCK in names_read(chat):
        if date is not None:
            chat["date"] = date
        elif _sample(chat) is None:
            chat["date"] = DEFAULT_DATE
    return chat


def require_named_tokens(chat: Chat, tokenizer_config: Mapping[str, Any]) -> None:
    """Refuse a template that would write an empty text where transformers writes a token."""
    if tokenizer_config.get("tokenizer_class") in _CLASSES_WITHOUT_DEFAULTS:
        return
    given = {*tokenizer_config, *chat["special_tokens"], *chat.get("variables", {})}
    for name in ("bos_token", "eos_token"):
        if name not in given and _sample(_with_variable(chat, name, "a token")) != _sample(chat):
            fault = f"the chat template writes {name}, which none of the model's files gives: "
            give = Advice(PASS, " it as ", Setting("template-var", f"{name}=TOKEN"))
            raise BadInput(Advice(fault, give, ", or ", PASS, " ", Setting("chat", False)))


def date_warnings(chat: Chat, date: str | None) -> list[str]:
    """`date` is the one that the study gave."""
    if date is not None or CLOCK not in names_read(chat):
        return []
    if "date" in chat:
        fault = f"the chat template writes the day's date, which is fixed at {chat['date']}. "
        return [Advice(fault, "Choose one with ", Setting("date"), ".")]
    dated = chat.copy()
    dated["date"] = DEFAULT_DATE
    if _sample(dated) == _sample(chat):
        return []
    fault = "the chat template would write the day's date, and does without since none is fixed. "
    return [Advice(fault, "Fix one with ", Setting("date"), ".")]


def thinking_warnings(chat: Chat) -> list[str]:
    effect = "so what follows a prompt is its reasoning, not its answer"
    for switch in _THINKING_SWITCHES:
        if chat.get("variables", {}).get(switch) is True:
            return []
        if _sample(_with_variable(chat, switch, False)) != _sample(chat):
            remedy = Advice("Switch that off with ", Setting("template-var", f"{switch}=false"), ".")
            return [Advice(f"the chat template lets the model think first, {effect}. ", remedy)]
    if opened := _OPEN_THINKING.search(answer_opening(chat)):
        return [
            f"the chat template opens a thinking block with {opened[0].strip()}, {effect}. It has no switch for that: "
            "to score answers, close the block in the template of a copy of the model's folder."
        ]
    return []


def _checked(variables: Mapping[str, object], chat: Chat) -> dict[str, Any]:
    """The variables as they will be read back from a result, whose keys are sorted."""
    known = names_read(chat) - _OUR_VARIABLES
    if unknown := sorted(variables.keys() - known):
        offered = ", ".join(sorted(known - chat["special_tokens"].keys())) or "none"
        raise BadInput(f"the chat template has no variable {unknown[0]!r} to set. It has: {offered}.")
    try:
        stored: dict[str, Any] = json.loads(json.dumps(dict(variables), allow_nan=False, sort_keys=True))
    except (TypeError, ValueError) as error:
        raise BadInput(f"a template variable must be a JSON value, so put a date in quotes: {error}") from error
    return stored


def _with_variable(chat: Chat, name: str, value: object) -> Chat:
    changed = chat.copy()
    changed["variables"] = {**chat.get("variables", {}), name: value}
    return changed


def _sample(chat: Chat) -> str | None:
    """A prompt of one turn, or None if the template fails on it."""
    try:
        return render(marked("user"), chat)
    except BadInput:
        return None

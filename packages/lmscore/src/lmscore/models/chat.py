"""A chat template, rendered in jinja2's sandbox as transformers renders it."""

import datetime
import functools
import json
import re
from collections.abc import Sequence
from typing import Any, NoReturn, NotRequired, TypedDict

import jinja2.meta
import jinja2.sandbox

from custody import BadInput
from custody.kit import PASS, PASS_CAPITALISED, Advice, Setting

CLOCK = "strftime_now"
_CUT_HERE = "CONTINUE_FINAL_MESSAGE_TAG "
_WITHOUT_IT = Advice(PASS_CAPITALISED, " ", Setting("chat", False), " to run without it.")


class Chat(TypedDict):
    """All that rendering needs, so that a result can be checked without the model."""

    template: str
    special_tokens: dict[str, str]
    variables: NotRequired[dict[str, Any]]
    date: NotRequired[str]


class Turn(TypedDict):
    """`role` is "system", "user" or "assistant"."""

    role: str
    content: str


def render_prompt(text: str | Sequence[Turn], chat: Chat | None) -> str:
    """The text that is tokenized: as it is, or as turns that await the assistant. A string is one user turn."""
    if chat is None:
        if not isinstance(text, str):
            raise BadInput(
                Advice("a prompt of several turns needs the chat template: ", PASS, " ", Setting("chat", True))
            )
        return text
    turns = [Turn(role="user", content=text)] if isinstance(text, str) else list(text)
    if not turns:
        raise BadInput("the prompt has no turn")
    try:
        rendered = render(turns, chat)
    except BadInput as error:
        if _fails_for_the_system_turn(turns, chat):
            raise BadInput(
                f"the chat template refuses a system turn ({error.__cause__}). Move that text into the prompt."
            ) from error
        raise
    if len(turns) > 1:
        _require_every_turn(turns, chat)
    # A template may take its own switches out of the system turn, as SmolLM3's does with /no_think.
    if any(turn["content"].strip() not in rendered for turn in turns if turn["role"] != "system"):
        raise BadInput(Advice("the chat template drops or changes the prompt. ", _WITHOUT_IT))
    return rendered


def render_continued(turns: Sequence[Turn], chat: Chat) -> str:
    """Turns of which the last is the assistant's and is left open, as by transformers' `continue_final_message`."""
    *before, last = turns
    render_prompt(before, chat)
    rendered = render([*before, Turn(role="assistant", content=last["content"] + _CUT_HERE)], chat, awaiting=False)
    head, found, rest = rendered.rpartition(_CUT_HERE.strip())
    if not found or last["content"].strip() not in head:
        raise BadInput(Advice("the chat template drops or changes the start of the assistant's turn. ", _WITHOUT_IT))
    return head if rest.startswith(" ") else head.rstrip()  # a template that trims a turn would have trimmed this one


def render(turns: Sequence[Turn], chat: Chat, *, awaiting: bool = True) -> str:
    """What the template writes, unchecked. `awaiting` is transformers' `add_generation_prompt`."""
    context: dict[str, object] = {**chat["special_tokens"], "tools": None, "documents": None}
    context.update(chat.get("variables", {}), messages=turns, add_generation_prompt=awaiting)
    if "date" in chat:  # never today's: a prompt must not depend on the day of the run
        context[CLOCK] = moment(chat["date"]).strftime
    try:
        return _compiled(chat["template"]).render(context)
    except Exception as error:  # a template is a program, and may raise anything
        if isinstance(error, jinja2.UndefinedError) and CLOCK in str(error):
            date = Setting("date", placeholder="YYYY-MM-DD")
            raise BadInput(Advice("the chat template writes the day's date: fix one with ", date)) from error
        raise _failed(error) from error


def marked(*roles: str) -> list[Turn]:
    """Turns whose texts no template writes by itself, so that they can be found in what it renders."""
    return [Turn(role=role, content=f"Turn{index}Text") for index, role in enumerate(roles)]


def names_read(chat: Chat) -> frozenset[str]:
    """The variables and functions that the template takes from its caller."""
    return _names(chat["template"])


def moment(date: str) -> datetime.datetime:
    try:
        return datetime.datetime.fromisoformat(date)
    except (TypeError, ValueError) as error:
        raise BadInput(Advice(Setting("date", date), " is no date: write it as YYYY-MM-DD")) from error


def _require_every_turn(turns: Sequence[Turn], chat: Chat) -> None:
    """The turns' own texts cannot show it, since one may also stand in another."""
    marks = marked(*(turn["role"] for turn in turns))
    rendered = render(marks, chat)
    for number, mark in enumerate(marks, 1):
        if mark["content"] not in rendered:
            remedy = "Move that text into the prompt." if mark["role"] == "system" else _WITHOUT_IT
            raise BadInput(
                Advice(f"the chat template drops the {mark['role']} turn ({number} of {len(marks)}). ", remedy)
            )


def _fails_for_the_system_turn(turns: Sequence[Turn], chat: Chat) -> bool:
    others = [turn for turn in turns if turn["role"] != "system"]
    try:
        render(others, chat)
    except BadInput:
        return False
    return True


@functools.lru_cache(maxsize=8)
def _compiled(template: str) -> jinja2.Template:
    return _sandbox().from_string(_without_generation_tags(template))


@functools.lru_cache(maxsize=8)
def _names(template: str) -> frozenset[str]:
    try:
        return frozenset(jinja2.meta.find_undeclared_variables(_sandbox().parse(_without_generation_tags(template))))
    except (jinja2.TemplateError, RecursionError) as error:
        raise _failed(error) from error


def _sandbox() -> jinja2.Environment:
    sandbox = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    sandbox.filters["tojson"] = _to_json
    sandbox.globals["raise_exception"] = _raise
    return sandbox


def _without_generation_tags(template: str) -> str:
    """transformers' `generation` tag only marks a span for training."""
    return re.sub(r"(\{%[-+]?\s*(?:end)?)generation\b", r"\1with", template)


def _failed(error: Exception) -> BadInput:
    return BadInput(Advice(f"the chat template failed: {error}. ", _WITHOUT_IT))


def _to_json(value: object, ensure_ascii: bool = False, **layout: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **layout)


def _raise(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)

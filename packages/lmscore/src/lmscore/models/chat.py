"""A chat template, rendered in jinja2's sandbox as transformers renders it."""

import functools
import json
import re
from typing import Any, NoReturn, TypedDict

import jinja2.sandbox

from custody import BadInput


class Chat(TypedDict):
    """All that rendering needs, so that a result can be checked without the model."""

    template: str
    special_tokens: dict[str, str]


def render_prompt(text: str, chat: Chat | None) -> str:
    """The text that is tokenized: as it is, or as one user turn that awaits the assistant."""
    if chat is None:
        return text
    turn = {"messages": [{"role": "user", "content": text}], "add_generation_prompt": True}
    try:
        rendered = _compiled(chat["template"]).render(
            {**chat["special_tokens"], **turn, "tools": None, "documents": None}
        )
    except Exception as error:  # a template is a program, and may raise anything
        raise BadInput(f"the chat template failed: {error}. Pass --no-chat to run without it.") from error
    if text.strip() not in rendered:
        raise BadInput("the chat template drops or changes the prompt. Pass --no-chat to run without it.")
    return rendered


@functools.lru_cache(maxsize=4)
def _compiled(template: str) -> jinja2.Template:
    # There is no strftime_now, on purpose: a prompt must not depend on the day of the run.
    sandbox = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    sandbox.filters["tojson"] = _to_json
    sandbox.globals["raise_exception"] = _raise
    # transformers' `generation` tag only marks a span for training.
    return sandbox.from_string(re.sub(r"(\{%[-+]?\s*(?:end)?)generation\b", r"\1with", template))


def _to_json(value: object, ensure_ascii: bool = False, **layout: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **layout)


def _raise(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)

"""A task's templates, rendered in jinja2's sandbox. A row's text is a value, and is never rendered itself."""

import string
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import jinja2

from custody import BadInput
from lmtrial.tasks.entries import Entry
from lmtrial.tasks.sandbox.environment import evaluated, rendered

T = TypeVar("T")
Values = dict[str, Any]


class Option(str):
    """An option as `context` sees it: its text, which also has the `text` and `letter` of a member of `options`."""

    text: str
    letter: str

    @classmethod
    def of(cls, member: Mapping[str, str]) -> "Option":
        option = cls(member["text"])
        option.text, option.letter = member["text"], member["letter"]
        return option


def render(key: str, template: str, values: Mapping[str, Any], *, entry: Entry | None = None) -> str:
    """`key` names the template in a refusal."""
    return _run(rendered, key, template, values, entry)


def evaluate(key: str, expression: str, values: Mapping[str, Any], *, entry: Entry | None = None) -> Any:
    """The value of an expression, such as the list that `answer.aliases` gives."""
    return _run(evaluated, key, expression, values, entry)


def _run(
    work: Callable[[str, Mapping[str, Any]], T], key: str, template: str, values: Mapping[str, Any], entry: Entry | None
) -> T:
    try:
        return work(template, values)
    except jinja2.TemplateSyntaxError as error:
        raise BadInput(f"`{key}` is not a Jinja template: {error.message}, on its line {error.lineno}") from error
    except jinja2.UndefinedError as error:
        if entry is None:
            raise BadInput(f"`{key}`: {error.message}. It may use only {', '.join(values)}.") from error
        own = [name for name in values if name not in entry.row and name != "row"]
        raise BadInput(
            f"`{key}`, question {entry.id}: {error.message}. The row's fields are {', '.join(map(repr, entry.row))}; "
            f"it may also use {', '.join([*own, 'row[NAME]'])}."
        ) from error
    except Exception as error:  # a template is a program, and may raise anything
        raise BadInput(f"`{key}`{f', question {entry.id}' if entry else ''}: {error}") from error


def values_of(entry: Entry, options: Sequence[str], *, blank: bool = False) -> Values:
    """What a template sees, with the options in the order given. `blank` empties all but those."""
    row = _blanked(entry.row) if blank else entry.row
    values = {"category": entry.category or "", **row, "row": row}
    if entry.stem is not None:
        values["stem"] = "" if blank else entry.stem
    if options:
        values["options"] = [{"letter": letter(place), "text": text} for place, text in enumerate(options)]
    return values


def letter(place: int) -> str:
    """A to Z, then AA, AB and so on."""
    rounds, rest = divmod(place, 26)
    return (letter(rounds - 1) if rounds else "") + string.ascii_uppercase[rest]


def _blanked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _blanked(child) for key, child in value.items()}
    return [_blanked(child) for child in value] if isinstance(value, list) else ""

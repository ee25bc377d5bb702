"""A task's templates, rendered in jinja2's sandbox. A row's text is a value, and is never rendered itself."""

import functools
import string
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2.sandbox

from benchfile import as_text
from custody import BadInput
from lmtrial.tasks.entries import Entry

Values = dict[str, Any]


def render(key: str, template: str, values: Mapping[str, Any], *, entry: Entry | None = None) -> str:
    """`key` names the template in a refusal."""
    try:
        return _compiled(template).render(values)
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


@functools.lru_cache(maxsize=256)
def _compiled(template: str) -> jinja2.Template:
    sandbox = jinja2.sandbox.ImmutableSandboxedEnvironment(
        undefined=jinja2.StrictUndefined, keep_trailing_newline=True, finalize=_as_typed
    )
    sandbox.policies["json.dumps_kwargs"] = {"ensure_ascii": False}
    del sandbox.filters["random"], sandbox.globals["lipsum"]  # a prompt must be the same each time
    return sandbox.from_string(template)


def _as_typed(value: object) -> object:
    """A missing value is empty, and not "None"; 1.50 stays 1.50."""
    if callable(value) and not isinstance(value, jinja2.Undefined):
        raise TypeError("it prints a method, not a field: write row['NAME'] for a field, or add () to call the method")
    return as_text(value) if value is None or isinstance(value, float) else value


def _blanked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _blanked(child) for key, child in value.items()}
    return [_blanked(child) for child in value] if isinstance(value, list) else ""

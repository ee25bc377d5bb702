"""Flags that several commands share, declared once."""

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import typer

Command = Callable[..., None]


def flag(kind: Any, help: str, *names: str, metavar: str | None = None) -> Any:
    """A flag that is None when it is left out, so that a study can tell it from a choice."""
    return Annotated[kind | None, typer.Option(*names, help=help, metavar=metavar, show_default=False)]


def with_flags(flags: Mapping[str, Any]) -> Callable[[Command], Command]:
    """Show typer these flags in the place of a command's `**options`, ahead of its keyword-only ones."""

    def declare(command: Any) -> Any:
        own = inspect.signature(command).parameters.values()
        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters = [
            *(each for each in own if each.kind is each.POSITIONAL_OR_KEYWORD),
            *(inspect.Parameter(name, keyword, default=None, annotation=kind) for name, kind in flags.items()),
            *(each for each in own if each.kind is keyword),
        ]
        command.__signature__ = inspect.Signature(parameters)
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return declare

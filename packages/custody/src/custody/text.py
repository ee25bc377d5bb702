"""Text that people wrote, for the sibling packages: a BOM is no part of it, and an encoding is never guessed."""

import tomllib
from typing import Any

from custody.errors import BadInput


def decode_text(data: bytes, *, source: str, encoding: str = "utf-8", remedy: str = "Save it as UTF-8") -> str:
    """`remedy` ends the message of a refusal; a command with `--encoding` names that flag there."""
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except LookupError as error:
        raise BadInput(f"{encoding!r} is not the name of a text encoding: try cp1252 or utf-16") from error
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise BadInput(
            f"{source}, line {line}: the text is not {encoding.upper()}. "
            f"It may be in another encoding, such as cp1252 or utf-16. {remedy}."
        ) from error
    if "\0" in text:
        raise BadInput(f"{source} holds NUL characters: it is binary, or in an encoding such as utf-16. {remedy}.")
    return text


def parse_toml(text: str, *, source: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise BadInput(f"{source} is not valid TOML: {error}") from error
    except RecursionError:
        raise BadInput(f"{source} is nested too deeply") from None

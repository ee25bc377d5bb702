"""Text that people wrote, for the sibling packages: a BOM is no part of it, and an encoding is never guessed."""

import tomllib
from typing import Any

from custody.advice import Advice
from custody.errors import BadInput

_NOT_TEXT = {
    b"\x1f\x8b": "compressed with gzip: unpack it",
    b"BZh": "compressed with bzip2: unpack it",
    b"\xfd7zXZ": "compressed with xz: unpack it",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard: unpack it",
    b"7z\xbc\xaf": "a 7z archive: unpack it",
    b"PK\x03\x04": "a ZIP archive or an Office file, such as .xlsx or .docx: unpack it, or save it as text",
    b"\xd0\xcf\x11\xe0": "an old Office file, such as .xls or .doc: save it as text",
    b"PAR1": "a Parquet file: save it as text",
}


def decode_text(data: bytes, *, source: str, encoding: str = "utf-8", remedy: str = "Save it as UTF-8") -> str:
    """`remedy` ends the message of a refusal; a command with `--encoding` names that flag there."""
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except LookupError as error:
        raise BadInput(f"{encoding!r} is not the name of a text encoding: try cp1252 or utf-16") from error
    except UnicodeError as error:
        _refuse_other_formats(data, source)
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise BadInput(
            Advice(
                f"{source}, line {line}: the text is not {encoding.upper()}. ",
                "It may be in another encoding, such as cp1252 or utf-16. ",
                remedy,
                ".",
            )
        ) from error
    if "\0" in text:
        _refuse_other_formats(data, source)
        raise BadInput(
            Advice(f"{source} holds NUL characters: it is binary, or in an encoding such as utf-16. ", remedy, ".")
        )
    return text


def parse_toml(text: str, *, source: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise BadInput(f"{source} is not valid TOML: {error}") from error
    except RecursionError:
        raise BadInput(f"{source} is nested too deeply") from None


def _refuse_other_formats(data: bytes, source: str) -> None:
    """No encoding would help these."""
    for signature, cause in _NOT_TEXT.items():
        if data.startswith(signature):
            raise BadInput(f"{source} is {cause}")

"""JSON with one meaning: a strict reader, and the two forms in which we write."""

import io
import json
import math
import re
from collections.abc import Iterable
from typing import Any, Literal, NoReturn

from custody.errors import BadInput
from custody.pins import sha256_bytes

MAX_DEPTH = 100
MAX_INTEGER_DIGITS = 4300

Fault = Literal["invalid_json", "duplicate_key", "invalid_json_constant"]
_ARRAYS = (list, tuple)
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} deep"
_SURROGATE = re.compile("[\ud800-\udfff]")


class InvalidJson(BadInput):
    """Text that is not strict JSON; `kind` says which rule it broke."""

    def __init__(self, message: str, kind: Fault = "invalid_json") -> None:
        super().__init__(message)
        self.kind = kind


def strict_json(data: str | bytes, *, source: str = "the input") -> Any:
    """One JSON value in UTF-8, with no duplicate key, non-finite number, lone surrogate or BOM."""
    try:
        value = decode(data.decode() if isinstance(data, bytes) else data)
        _require_portable(value)
    except UnicodeDecodeError as error:
        raise InvalidJson(f"{source} is not UTF-8: byte {error.start} cannot be decoded") from error
    except InvalidJson as error:
        raise InvalidJson(f"{source} is not strict JSON: {error}", error.kind) from error
    return value


def decode(text: str) -> Any:
    """The grammar alone, for text that is judged and not kept: `1e999` is a float here, and `"\\ud800"` a string."""
    try:
        value = json.loads(text, object_pairs_hook=_object, parse_constant=_constant, parse_int=_integer)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}" if "\n" in text else f"column {error.colno}"
        reason = "it begins with a byte order mark" if text.startswith("\ufeff") else f"{error.msg} at {place}"
        raise InvalidJson(reason) from error
    except RecursionError:
        raise InvalidJson(_TOO_DEEP) from None
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [child for parent in level for child in _children(parent) if isinstance(child, dict | list)]
        if not level:
            return value
    raise InvalidJson(_TOO_DEEP)


def canonical_json(value: object) -> bytes:
    """What values are hashed as: sorted keys, no spaces, ASCII, one final LF."""
    return _encode(value, separators=(",", ":"))


def file_json(value: object) -> bytes:
    """What values are stored as: sorted keys, an indent of two, ASCII, one final LF."""
    return _encode(value, indent=2)


def sha256_json(value: object) -> str:
    return sha256_bytes(canonical_json(value))


def _encode(value: object, **layout: Any) -> bytes:
    """Only what `strict_json` reads back, in the bytes that the value read back would give."""
    try:
        if not _require_portable(value):
            value = decode(json.dumps(value))  # keys such as 2 and 10 must sort as the text that they become
        encoder, data = json.JSONEncoder(sort_keys=True, allow_nan=False, **layout), io.BytesIO()
        # With an indent, `encode` would hold every small piece at once: six times the memory of the text.
        data.writelines(map(str.encode, encoder.iterencode(value) if encoder.indent else [encoder.encode(value)]))
        data.write(b"\n")
        return data.getvalue()
    except (InvalidJson, TypeError, ValueError) as error:
        raise BadInput(f"cannot be written as strict JSON: {error}") from error


def _children(value: Any) -> Any:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def _require_portable(value: object) -> bool:
    """Refuse what other readers would take differently. True if every key is text."""
    text_keys = True

    def walk(children: Iterable[object], depth: int) -> None:
        nonlocal text_keys
        if depth > MAX_DEPTH:
            raise InvalidJson(_TOO_DEEP)
        for child in children:
            if isinstance(child, str):
                if not child.isascii() and _SURROGATE.search(child):
                    raise InvalidJson(f"the string {child[:40]!a} holds a lone surrogate, which is no character")
            elif isinstance(child, float):
                if not math.isfinite(child):
                    raise InvalidJson("a number is not finite, or too large to be")
            elif isinstance(child, dict):
                try:
                    plain = "".join(child).isascii()
                except TypeError:
                    plain = text_keys = False
                walk(child.values() if plain else (*child, *child.values()), depth + 1)
            elif isinstance(child, _ARRAYS):
                walk(child, depth + 1)

    walk([value], 0)
    return text_keys


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value: dict[str, Any] = {}
    for key, child in pairs:
        if key in value:
            raise InvalidJson(f"the key {key[:80]!r} occurs twice in one object", "duplicate_key")
        value[key] = child
    return value


def _constant(name: str) -> NoReturn:
    raise InvalidJson(f"{name} is not a JSON value", "invalid_json_constant")


def _integer(digits: str) -> int:
    if len(digits.lstrip("-")) > MAX_INTEGER_DIGITS:
        raise InvalidJson(f"an integer has more than {MAX_INTEGER_DIGITS:,} digits")
    return int(digits)

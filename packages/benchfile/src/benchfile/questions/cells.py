"""One row's options, from a cell that holds a list, records or a map, or such a value printed."""

import ast
import dataclasses
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from benchfile.tables.reader import as_text

_TEXT_KEYS = ("text", "choices", "options", "content", "option", "choice", "value", "answer")
_LABEL_KEYS = ("label", "letter", "key", "id")
_MARK_KEYS = ("labels", "correct", "is_correct", "score")
_SURROGATE = re.compile("[\ud800-\udfff]")
_ESCAPE = r"""\\(?:[\\'"nrt]|x[0-9a-f]{2}|u[0-9a-f]{4}|U000[0-9a-f]{5})"""
_PRINTED = re.compile(
    rf"""(?P<text>'(?:[^'\\\n]|{_ESCAPE})*+'|"(?:[^"\\\n]|{_ESCAPE})*+")|(?P<mark>[\[\]{{}}:,])"""
    r"""|(?P<word>-?\d++(?:\.\d++)?|True|False|None)|\s++|array\(|dtype=[\w'<]++\)|\)|(?P<other>.)"""
)


@dataclass(frozen=True)
class Choices:
    """`labels` are the file's own names for the options. `marked` holds the positions that the cell itself keys.

    Options that a text lists have the rest of it as their `stem`, and are `loose` unless O2's rule found them.
    """

    texts: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    marked: tuple[int, ...] | None = None
    consecutive: bool = True
    stem: str | None = None
    loose: bool = False


def read_choices(value: Any) -> Choices:
    """No options, if the value has none of the known shapes."""
    if isinstance(value, list):
        if value and all(isinstance(each, dict) for each in value):
            keys = (*_TEXT_KEYS, *_LABEL_KEYS, *_MARK_KEYS)
            return _parallel({key: [each.get(key) for each in value] for key in keys if key in value[0]})
        return Choices() if any(isinstance(each, dict | list) for each in value) else Choices(_texts(value))
    if not isinstance(value, dict):
        return Choices()
    present = {str(key): each for key, each in value.items() if each is not None}  # parquet fills a map with nulls
    if any(isinstance(each, dict | list) for each in present.values()):
        return _parallel(present)
    if present and all(map(_is_mark, present.values())):
        return Choices(tuple(present), marked=_marked(list(present.values())))
    names = sorted(present, key=lambda name: (len(name), name.upper()))
    return Choices(_texts([present[name] for name in names]), tuple(names))


def _parallel(fields: dict[str, Any]) -> Choices:
    """Lists of one length: the texts, and perhaps their labels or their 0/1 marks."""
    texts, labels, marks = (
        next((fields[key] for key in keys if isinstance(fields.get(key), list | dict)), list[Any]())
        for keys in (_TEXT_KEYS, _LABEL_KEYS, _MARK_KEYS)
    )
    choices = read_choices(texts)
    if marks and len(marks) == len(choices.texts) and all(map(_is_mark, marks)):
        return dataclasses.replace(choices, marked=_marked(marks))
    if labels and len(labels) == len(choices.texts):
        return dataclasses.replace(choices, labels=_texts(labels))
    return choices


def _texts(values: Sequence[Any]) -> tuple[str, ...]:
    return tuple(map(as_text, values))


def _is_mark(value: Any) -> bool:
    return isinstance(value, int | float) and value in (0, 1)


def _marked(marks: Sequence[Any]) -> tuple[int, ...]:
    return tuple(place for place, mark in enumerate(marks) if mark)


def printed_value(cell: str) -> Any:
    """A list or a map that was saved into one CSV cell, as JSON or as Python or numpy prints it; else None."""
    cell = cell.strip()
    if cell[:1] + cell[-1:] not in ("[]", "{}"):
        return None
    for spelling in (str, _as_json):
        try:
            value = _DECODER.decode(spelling(cell))
        except (ValueError, SyntaxError, RecursionError):
            continue
        return value if _usable(value, 4) else None
    return None


def _as_json(cell: str) -> str:
    """Token by token, since numpy prints `['a' 'b']`, which Python itself would read as the one text `ab`."""
    tokens: list[str] = []
    for found in _PRINTED.finditer(cell):
        if found["other"]:
            raise ValueError("not a printed value")
        if found["text"] or found["word"]:
            if tokens and tokens[-1] not in "[{:,":
                tokens.append(",")
            text = found["text"] and json.dumps(ast.literal_eval(found["text"]))
            tokens.append(text or found["word"].lower().replace("none", "null"))
        elif found["mark"]:
            if tokens and tokens[-1] == ",":  # what stood before a dtype, or a trailing comma
                tokens.pop()
            tokens.append(found["mark"])
    return "".join(tokens)


def _usable(value: Any, depth: int) -> bool:
    """Nested no deeper than any layout is, and without a lone surrogate, which is no character."""
    if not isinstance(value, dict | list):
        return not (isinstance(value, str) and _SURROGATE.search(value))
    children = (*value, *value.values()) if isinstance(value, dict) else value
    return depth > 0 and all(_usable(each, depth - 1) for each in children)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(dict(pairs)) < len(pairs):
        raise ValueError("one option would take the place of another")
    return dict(pairs)


# A number stays as it was typed; only those that can be marks are needed as numbers. NaN is a missing value.
_DECODER = json.JSONDecoder(
    object_pairs_hook=_without_repeats,
    parse_float=lambda text: float(text) if text in ("0.0", "1.0") else text,
    parse_constant=lambda text: None if text == "NaN" else text,
)

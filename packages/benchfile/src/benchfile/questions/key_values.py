"""One row's key, read one way: the positions of the options that it names."""

import functools
import re
from collections.abc import Sequence
from typing import Any

from benchfile.questions.cells import Choices, printed_value
from benchfile.questions.layout import KeyKind
from benchfile.questions.prefixes import LETTERS, counts_up, plain_label, split_prefix
from benchfile.tables.reader import as_text

Keyed = tuple[int, ...]

_INDEX = re.compile(r"([0-9０-９]{1,4})(?:\.0+)?")  # pandas writes 2.0 in a column that has a gap
_SEVERAL = re.compile(r"[A-Z]{2,26}|[A-Za-z](?:[,;、，/| ]++[A-Za-z])++|\d\d?(?:[,;、，| ]++\d\d?)++")


def key_texts(value: Any) -> tuple[str, ...]:
    """The keys in one cell: none if it is blank, and several if it is a list."""
    values = value if isinstance(value, list) else [value]
    return tuple(text for text in map(as_text, values) if text.strip())


def positions(keys: Sequence[str], kind: KeyKind, choices: Choices, columns: Sequence[str]) -> Keyed:
    """Empty unless every key names an option. `columns` are the options' own, which a key may also name."""
    if len(keys) == 1:
        if found := _position(keys[0], kind, choices, columns):
            return found
        keys = _keys_within(keys[0], kind)
    each = [_position(key, kind, choices, columns) for key in keys]
    return tuple(sorted({place for places in each for place in places})) if all(each) else ()


@functools.lru_cache(maxsize=4096)
def _keys_within(cell: str, kind: KeyKind) -> tuple[str, ...]:
    """Of `["B", "D"]` printed into a cell, or of `BD`, `B, D` or `1 3`."""
    if isinstance(printed := printed_value(cell), list):
        return key_texts(printed)
    if kind == "text" or not _SEVERAL.fullmatch(cell.strip()):
        return ()
    keys = re.findall(r"[A-Za-z]|\d+", cell)
    return tuple(keys) if len(set(keys)) == len(keys) else ()


def _position(key: str, kind: KeyKind, choices: Choices, columns: Sequence[str]) -> Keyed:
    if kind == "text":
        return _by_text(key, choices.texts)
    if kind == "letter":
        return _by_label(key, choices, columns)
    index = _INDEX.fullmatch(key.strip())
    if index is None:
        return ()
    place = int(index[1]) - 1 if kind == "index1" else int(index[1])
    return (place,) if 0 <= place < len(choices.texts) else ()


def _by_text(key: str, texts: Sequence[str]) -> Keyed:
    found = _matching(key, texts) or _matching(key.strip(), [text.strip() for text in texts])
    if found or len(key.strip()) == 1:  # the key A is not the option "a"
        return found
    return _matching(key.strip().casefold(), [text.strip().casefold() for text in texts])


def _by_label(key: str, choices: Choices, columns: Sequence[str]) -> Keyed:
    count = len(choices.texts)
    labels = [plain_label(label) for label in choices.labels] or LETTERS[:count]
    if found := _matching(plain_label(key), labels):
        return found
    if choices.labels and counts_up(labels) and (found := _matching(plain_label(key), LETTERS[:count])):
        return found  # options numbered 1 to 4, and keyed A to D
    if both := split_prefix(key.strip()):  # "B. Paris"
        return tuple(place for place in _matching(both.label, labels) if choices.texts[place].strip() == both.rest)
    if len(columns) > 1 and not key.strip().isdigit():  # "option_b"
        return _matching(key.strip().lower(), [column.lower() for column in columns[:count]])
    return ()


def _matching(wanted: str, among: Sequence[str]) -> Keyed:
    return tuple(place for place, each in enumerate(among) if each == wanted) if wanted in among else ()

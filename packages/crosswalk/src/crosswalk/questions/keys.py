"""Which option each row keys. Every way of reading the key is tried on the whole file, and a doubt is asked about."""

import re
import shlex
import string
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args

from crosswalk.formats.batch_v1 import KeyKind, Layout
from crosswalk.questions.cells import Choices
from crosswalk.questions.columns import OptionRows
from crosswalk.questions.option_lines import key_letter
from custody import BadInput
from nullrunner.kit import Table, as_text

KEY_COLUMNS = (
    *("answer", "answerKey", "answer_key", "answer_idx", "answer_index", "answer_letter", "key", "label", "gold"),
    *("gold_index", "target", "correct", "correct_answer", "correct_option", "correct_answer_num", "cop", "solution"),
)
KINDS = {"letter": "a letter", "index0": "an index from 0", "index1": "an index from 1", "text": "the option's text"}

_INDEX = re.compile(r"([0-9]{1,4})(?:\.0+)?")  # pandas writes 2.0 in a column that has a gap
_LETTERED = re.compile(r"\(?([A-Z])[.):]\s*+(.+)", re.DOTALL)


@dataclass(frozen=True)
class KeyReading:
    """For each row, the positions that its key matches when the column is read this way."""

    column: str
    kind: KeyKind
    keyed: Sequence[tuple[int, ...]]

    @property
    def fits(self) -> int:
        return sum(map(bool, self.keyed))


@dataclass(frozen=True)
class Keys:
    """The keyed positions of each row, and how they were read. Keys that the options themselves mark have no `kind`."""

    keyed: Sequence[tuple[int, ...]]
    note: str
    column: str | None = None
    kind: KeyKind | None = None


def find_keys(table: Table, options: OptionRows, layout: Layout) -> Keys:
    if not options.ordered or (
        not layout.key and 2 * sum(row.marked is not None for row in options.rows) > len(table.rows)
    ):
        how = "marked among the options" if options.ordered else "a column of its own, so items carry no position"
        if layout.key_kind:
            raise BadInput(
                f"{table.source}: the options' own layout says which is keyed, so --key-kind would not be used. "
                "Leave it out, or name another column with --key."
            )
        column = None if options.ordered else table.column(layout.key or options.columns[0])
        return Keys([row.marked or () for row in options.rows], f"Key: {how}.", column)
    found = [table.column(layout.key)] if layout.key else filter(None, map(table.find, KEY_COLUMNS))
    columns = [column for column in dict.fromkeys(found) if column not in options.columns]
    if not columns:
        raise BadInput(f"{table.source}: cannot tell where the key is. {table.describe_columns()} Pass --key.")
    readings = [
        _read(table, options, column, kind)
        for column in columns
        for kind in ([layout.key_kind] if layout.key_kind else get_args(KeyKind))
    ]
    best = max(readings, key=lambda reading: reading.fits)
    if not best.fits:
        raise BadInput(
            f"{table.source}: no value of {' or '.join(map(repr, columns))} is "
            f"{' or '.join(dict.fromkeys(KINDS[reading.kind] for reading in readings))}. "
            "Name the key's column with --key, and the options' with --options."
        )
    if rivals := [reading for reading in readings if _rivals(reading, best)]:
        raise _ambiguous(table, [best, *rivals])
    return Keys(best.keyed, f"Key: the column {best.column!r}, as {KINDS[best.kind]}.", best.column, best.kind)


def _rivals(other: KeyReading, best: KeyReading) -> bool:
    """A reading is ruled out if it fits few rows, or the same column fits all its rows, and more, the other way."""
    if 2 * other.fits < best.fits:
        return False
    pairs = list(zip(other.keyed, best.keyed, strict=True))
    if not any(ours and theirs and not set(theirs) <= set(ours) for ours, theirs in pairs):
        return False
    return other.column != best.column or other.fits == best.fits or any(ours and not theirs for ours, theirs in pairs)


def _ambiguous(table: Table, readings: Sequence[KeyReading]) -> BadInput:
    one_column = len({reading.column for reading in readings}) == 1
    lines = [
        f"{shlex.join([*([] if one_column else ['--key', reading.column]), '--key-kind', reading.kind])}: "
        f"{reading.column!r} as {KINDS[reading.kind]} fits {reading.fits:,} of {len(table.rows):,} rows"
        for reading in readings
    ]
    return BadInput("\n  ".join([f"{table.source}: the key can be read in ways that disagree. Pass one of:", *lines]))


def _read(table: Table, options: OptionRows, column: str, kind: KeyKind) -> KeyReading:
    keys = (_single(row.get(column)) for row in table.rows)
    rows = zip(keys, options.rows, strict=True)
    keyed = [_positions(key, kind, choices, options.columns) if key.strip() else () for key, choices in rows]
    return KeyReading(column, kind, keyed)


def _single(value: Any) -> str:
    return as_text(value[0] if isinstance(value, list) and len(value) == 1 else value)


def _positions(key: str, kind: KeyKind, choices: Choices, columns: Sequence[str]) -> tuple[int, ...]:
    count = len(choices.texts)
    if kind == "text":
        return _matching(key, choices.texts) or _matching(key.strip(), [text.strip() for text in choices.texts])
    if kind != "letter":
        index = _INDEX.fullmatch(key.strip())
        place = int(index[1]) - (kind == "index1") if index else -1
        return (place,) if 0 <= place < count else ()
    labels = [key_letter(label) for label in choices.labels] or list(string.ascii_uppercase[:count])
    if found := _matching(key_letter(key), labels):
        return found
    if both := _LETTERED.fullmatch(key.strip()):  # "B. Paris"
        return tuple(place for place in _matching(both[1], labels) if choices.texts[place].strip() == both[2])
    named = len(columns) > 1 and not key.strip().isdigit()  # "option_b"
    return _matching(key.strip().lower(), [column.lower() for column in columns[:count]]) if named else ()


def _matching(wanted: str, among: Sequence[str]) -> tuple[int, ...]:
    return tuple(place for place, each in enumerate(among) if each == wanted) if wanted in among else ()

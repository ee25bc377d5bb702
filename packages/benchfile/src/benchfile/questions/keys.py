"""Which option each row keys. Every way of reading the key is tried on the whole file, and a doubt is asked about."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from benchfile.questions.key_values import Keyed, key_texts, positions
from benchfile.questions.layout import KEY, OPTIONS, KeyKind, Layout, NoOptions, rows_at, settings
from benchfile.questions.options import OptionRows
from benchfile.tables.reader import Table, value_at
from custody import BadInput
from custody.kit import PASS_CAPITALISED, Advice, Setting

KEY_COLUMNS = (
    *("answer", "answerKey", "answer_key", "answer_idx", "answer_index", "answer_letter", "key", "label", "gold"),
    *("gold_index", "target", "correct", "correct_answer", "correct_option", "correct_answer_num", "cop", "solution"),
)
KINDS = {"letter": "a letter", "index0": "an index from 0", "index1": "an index from 1", "text": "the option's text"}


class NoKeys(BadInput):
    """The file has options, and nothing that keys them."""


@dataclass(frozen=True)
class Keys:
    """The keyed positions of each row, and how they were read. Keys that the options themselves mark have no `kind`."""

    keyed: Sequence[Keyed]
    note: str
    column: str | None = None
    kind: KeyKind | None = None


@dataclass(frozen=True)
class KeyReading:
    """For each row, the positions that its key matches when the column is read this way."""

    column: str
    kind: KeyKind
    keyed: Sequence[Keyed]

    @functools.cached_property
    def fits(self) -> int:
        return sum(map(bool, self.keyed))

    def at_odds(self, other: "KeyReading") -> list[int]:
        """The rows that both readings key, and not alike."""
        pairs = enumerate(zip(self.keyed, other.keyed, strict=True))
        return [
            row for row, (ours, theirs) in pairs if ours and theirs and ours[0] not in theirs and theirs[0] not in ours
        ]


def find_keys(table: Table, options: OptionRows, layout: Layout) -> Keys:
    if options.key_column or (
        not layout.key and 2 * sum(row.marked is not None for row in options.rows) > len(table.rows)
    ):
        if layout.key_kind:
            fault = Advice(f"{table.source}: the options' own layout says which is keyed, so ", Setting("key-kind"))
            raise BadInput(Advice(fault, " would not be used. Leave it out, or name another column with ", KEY, "."))
        how = (
            f"the column {options.key_column!r}, one of the options"
            if options.key_column
            else "marked among the options"
        )
        return Keys([row.marked or () for row in options.rows], f"Key: {how}.", options.key_column)
    found = [table.column(layout.key)] if layout.key else filter(None, map(table.find, KEY_COLUMNS))
    columns = [column for column in dict.fromkeys(found) if column not in options.columns]
    best = best_reading(table, options, {column: _cells(table, column) for column in columns}, layout)
    if best is None:
        raise _no_keys(table, options, columns, layout)
    return Keys(best.keyed, f"Key: the column {best.column!r}, as {KINDS[best.kind]}.", best.column, best.kind)


def best_reading(
    table: Table, options: OptionRows, cells: Mapping[str, Sequence[Any]], layout: Layout
) -> KeyReading | None:
    """The reading of these columns of keys that fits most rows, unless another is as good and disagrees with it."""
    kinds = [layout.key_kind] if layout.key_kind else get_args(KeyKind)
    readings = [each for column, values in cells.items() for each in read_each_way(options, column, values, kinds)]
    most = max((reading.fits for reading in readings), default=0)
    if not most:
        return None
    likely = [reading for reading in readings if 2 * reading.fits >= most]
    likely = _borne_out([reading for reading in likely if not any(_outdone(reading, other) for other in likely)])
    likely.sort(key=lambda reading: (-reading.fits, sum(map(len, reading.keyed))))
    if any(first.at_odds(second) for first, second in itertools.combinations(likely, 2)):
        raise _ambiguous(table, likely)
    return likely[0]


def read_each_way(
    options: OptionRows, column: str, values: Sequence[Any], kinds: Sequence[KeyKind]
) -> list[KeyReading]:
    rows = list(zip(map(key_texts, values), options.rows, strict=True))
    return [
        KeyReading(column, kind, [positions(keys, kind, choices, options.columns) for keys, choices in rows])
        for kind in kinds
    ]


def _cells(table: Table, column: str) -> list[Any]:
    return [value_at(row, column) for row in table.rows]


def _outdone(reading: KeyReading, other: KeyReading) -> bool:
    """Whether the same column fits all this reading's rows, and more, the other way."""
    if other.column != reading.column or other.fits <= reading.fits:
        return False
    return all(theirs or not ours for ours, theirs in zip(reading.keyed, other.keyed, strict=True))


def _borne_out(readings: Sequence[KeyReading]) -> list[KeyReading]:
    """A column that can be read two ways is read the way that another column mostly agrees with, if there is one."""
    agreeing = [
        reading
        for reading in readings
        if any(other.column != reading.column and _mostly_alike(reading, other) for other in readings)
    ]
    settled = {reading.column for reading in agreeing}
    return [reading for reading in readings if reading in agreeing or reading.column not in settled]


def _mostly_alike(first: KeyReading, second: KeyReading) -> bool:
    shared = sum(bool(ours and theirs) for ours, theirs in zip(first.keyed, second.keyed, strict=True))
    return 2 * len(first.at_odds(second)) < shared


def _ambiguous(table: Table, readings: Sequence[KeyReading]) -> BadInput:
    columns = {reading.column for reading in readings}
    head: str = Advice(f"{table.source}: the key can be read in ways that disagree. ", PASS_CAPITALISED, " one of:")
    if len(columns) == len(readings):
        first, second = next(pair for pair in itertools.combinations(readings, 2) if pair[0].at_odds(pair[1]))
        head = (
            f"{table.source}: {first.column!r} and {second.column!r} key different options in "
            f"{rows_at(table, first.at_odds(second))}. Correct the file, or say which column to trust:"
        )
    lines = [
        Advice(
            settings(key=reading.column if len(columns) > 1 else None, key_kind=reading.kind),
            f": {reading.column!r} as {KINDS[reading.kind]} fits {reading.fits:,} of {len(table.rows):,} rows",
        )
        for reading in readings
    ]
    return BadInput(Advice.joined("\n  ", head, *lines))


def _no_keys(table: Table, options: OptionRows, tried: Sequence[str], layout: Layout) -> BadInput:
    """Blames what is at fault, and names a flag's value only where the file bears it out."""
    if 2 * sum(len(choices.texts) > 1 for choices in options.rows) <= len(table.rows):
        return NoOptions(
            Advice(
                f"{table.source}: most rows have no list of options in {' or '.join(map(repr, options.columns))}. ",
                f"{table.describe_columns()} Name the options' column, or their columns, with ",
                OPTIONS,
                ".",
            )
        )
    kinds = [KINDS[layout.key_kind]] if layout.key_kind else KINDS.values()
    fault = (
        f"no value of {' or '.join(map(repr, tried))} is {' or '.join(kinds)}"
        if tried
        else "it has no known column of keys"
    )
    head = f"{table.source}: cannot tell where the key is, since {fault}. {table.describe_columns()}"
    fitting = [
        reading
        for column in table.columns
        if column not in options.columns
        for reading in read_each_way(options, column, _cells(table, column), ["letter", "text"])
        if 10 * sum(len(keyed) == 1 for keyed in reading.keyed) >= 9 * len(table.rows)
    ]
    if fitting:
        choices = Advice.joined(" or ", *(settings(key=each.column, key_kind=each.kind) for each in fitting))
        return BadInput(Advice.joined(" ", head, Advice(PASS_CAPITALISED), choices))
    remedy = Advice("Name the key's column with ", KEY, ", or a separate file of keys with ", Setting("keys-file"), ".")
    return NoKeys(Advice(head, " ", remedy))

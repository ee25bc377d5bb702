"""Keys that come in a file of their own, as PIQA's and SIQA's do: one a line, or a table."""

import itertools
import re
from pathlib import PurePath
from typing import Any

from benchfile.questions.keys import KEY_COLUMNS, KINDS, Keys, best_reading
from benchfile.questions.layout import KEY, Layout, rows_at
from benchfile.questions.names import column_texts
from benchfile.questions.options import OptionRows
from benchfile.tables.reader import Table, parse_table, value_at
from custody import BadInput
from custody.kit import Advice, decode_text

_TABLE_SUFFIXES = (".json", ".jsonl", ".ndjson", ".parquet", ".xlsx", ".gz")


def read_keys_file(data: bytes, table: Table, options: OptionRows, layout: Layout, id_column: str | None) -> Keys:
    name = layout.keys_file or "the file of keys"
    values, order = _values(data, name, table, layout, id_column)
    if len(values) != len(table.rows):
        raise BadInput(f"{name} has {len(values):,} keys, and {table.source} has {len(table.rows):,} questions")
    best = best_reading(table, options, {PurePath(name).name: values}, layout)
    if best is None:
        kinds = [KINDS[layout.key_kind]] if layout.key_kind else KINDS.values()
        raise BadInput(
            f"{name}: no key is {' or '.join(kinds)}. It must have one key a line, or be a table with a header."
        )
    return Keys(best.keyed, f"Key: from {best.column!r}, {order}, as {KINDS[best.kind]}.", None, best.kind)


def _values(data: bytes, name: str, table: Table, layout: Layout, id_column: str | None) -> tuple[list[Any], str]:
    """Each question's key, and how they were matched."""
    suffix = PurePath(name).suffix.lower()
    if suffix not in _TABLE_SUFFIXES:
        remedy = "Save it in the encoding of the questions' file"
        text = decode_text(data, source=name, encoding=layout.encoding, remedy=remedy)
        if not text.strip():
            raise BadInput(f"{name} is empty: it holds no key")
        lines = re.split(r"\r\n?|\n", text.rstrip())
        if suffix not in (".csv", ".tsv") or not re.search(r"[,;\t]", lines[0]):
            titled = lines[0].strip(' "').casefold() in map(str.casefold, (layout.key or "key", *KEY_COLUMNS))
            return lines[1:] if titled else lines, "in the order of its lines"
    keys = parse_table(data, source=name, encoding=layout.encoding)
    column = keys.column(layout.key) if layout.key else keys.find(*KEY_COLUMNS)
    if column is None:
        fault = f"{name}: cannot tell where the key is. {keys.describe_columns()}"
        raise BadInput(Advice(fault, " Name its column with ", KEY, "."))
    shared = _shared_ids(table, keys, id_column, column)
    if shared is None:
        return [value_at(row, column) for row in keys.rows], "in the order of its rows"
    ours, theirs = shared
    by_id = dict(zip(column_texts(keys, theirs), (value_at(row, column) for row in keys.rows), strict=True))
    if len(by_id) < len(keys.rows):
        raise BadInput(f"{name}: a value of {theirs!r} is repeated, so a question would have two keys")
    ids = column_texts(table, ours)
    if missing := [index for index, each in enumerate(ids) if each not in by_id]:
        raise BadInput(f"{name} has no key for {rows_at(table, missing)} of {table.source}, by {ours!r}")
    return [by_id[each] for each in ids], f"by {ours!r}"


def _shared_ids(table: Table, keys: Table, id_column: str | None, key_column: str) -> tuple[str, str] | None:
    """The questions' column and the keys' that name the same rows. None if the rows go by their order."""
    if id_column and (theirs := keys.find(id_column)):
        return id_column, theirs
    named = {column: column_texts(table, column) for column in table.columns}
    named = {column: ids for column, ids in named.items() if len(set(ids) - {""}) == len(ids)}
    held = {column: column_texts(keys, column) for column in keys.columns if column != key_column}
    numbered = []
    for (ours, ids), (theirs, values) in itertools.product(named.items(), held.items()):
        common = set(ids) & set(values)
        if not all(each.isdigit() for each in ids):
            if 2 * len(common) > len(ids):
                return ours, theirs
        elif len(common) == len(ids) and ids not in held.values():
            numbered.append((ours, theirs))
    for ours, theirs in numbered:
        if keys.find(ours) == theirs:
            return ours, theirs
    if numbered:  # a count of the rows holds the same numbers as ids that were shuffled
        ours, theirs = numbered[0]
        raise BadInput(
            f"{keys.source}: its {theirs!r} holds the numbers of the questions' {ours!r}, but not row for row. "
            f"If they are the same ids, rename it to {ours!r}. If the keys are in the questions' order, remove it."
        )
    return None

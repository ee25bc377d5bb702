"""Keys that come in a file of their own, as PIQA's and SIQA's do: one a line, or a table."""

import re
from pathlib import PurePath
from typing import Any

from crosswalk.questions.keys import KEY_COLUMNS, KINDS, Keys, best_reading
from crosswalk.questions.layout import Layout, rows_at
from crosswalk.questions.options import OptionRows
from custody import BadInput
from custody.kit import decode_text
from nullrunner.kit import Table, as_text, parse_table, value_at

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
        raise BadInput(f"{name}: cannot tell where the key is. {keys.describe_columns()} Name its column with --key.")
    theirs = keys.find(id_column) if id_column else None
    if id_column is None or theirs is None:
        return [value_at(row, column) for row in keys.rows], "in the order of its rows"
    by_id = {as_text(value_at(row, theirs)).strip(): value_at(row, column) for row in keys.rows}
    if len(by_id) < len(keys.rows):
        raise BadInput(f"{name}: a value of {theirs!r} is repeated, so a question would have two keys")
    ids = [as_text(value_at(row, id_column)).strip() for row in table.rows]
    if missing := [index for index, each in enumerate(ids) if each not in by_id]:
        raise BadInput(f"{name} has no key for {rows_at(table, missing)} of {table.source}, by {id_column!r}")
    return [by_id[each] for each in ids], f"by {id_column!r}"

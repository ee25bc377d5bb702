"""The one table reader: CSV, TSV, JSON, JSONL, parquet and .xlsx, gzipped or not. A message quotes only the header."""

import json
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchfile.tables.delimited import delimited_rows, named_rows
from benchfile.tables.limits import MAX_BYTES, MAX_COLUMNS, MAX_ROWS, MAX_VALUES, TooManyRows, require_at_most
from benchfile.tables.nested import Row, TypedNumber, json_rows, parquet_rows
from benchfile.tables.packed import refuse_packed, sheet_records, unzipped
from custody import BadInput
from custody.kit import (
    Advice,
    Setting,
    StrPath,
    decode_text,
    read_regular,
    sha256_bytes,
)

_FORMATS = (".csv", ".tsv", ".tab", ".txt", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx")
SUFFIXES = (*_FORMATS, *(f"{each}.gz" for each in _FORMATS))  # the endings of the names that are read


@dataclass(frozen=True)
class Table:
    """Rows in file order. CSV and .xlsx cells are strings; JSON and parquet values keep their type and nesting."""

    source: str
    sha256: str
    columns: tuple[str, ...]
    rows: Sequence[Row]
    unit: str
    numbers: Sequence[int]
    notes: tuple[str, ...] = ()

    def place(self, index: int) -> str:
        """Where a row is, for a message: `facts.csv, line 7`."""
        return f"{self.source}, {self.unit} {self.numbers[index]}"

    def find(self, *names: str) -> str | None:
        """The first of these names that is present, whatever its case and spacing. `a.b` is the field b inside a."""
        for name in names:
            if found := self._spelling(name, self.columns) or self._nested(name):
                return found
        return None

    def column(self, name: str) -> str:
        found = self.find(name)
        if found is None:
            raise BadInput(f"{self.source} has no column {name!r}. {self.describe_columns()}")
        return found

    def describe_columns(self) -> str:
        shown = ", ".join(repr(name[:40]) for name in self.columns[:20]) + (", …" if len(self.columns) > 20 else "")
        has_header = self.unit == "line" and "json" not in table_format(self.source)
        advice = " The first row must name them." if has_header and len(self.columns) > 1 else ""
        return " ".join([f"Its columns are {shown}.{advice}", *self.notes[:1]])

    def _spelling(self, name: str, present: Sequence[str]) -> str | None:
        found = [name] if name in present else [each for each in present if loose(each) == loose(name)]
        if len(found) > 1:
            raise BadInput(f"{self.source}: {name!r} could be the column {found[0]!r} or {found[1]!r}: name one")
        return found[0] if found else None

    def _nested(self, name: str) -> str | None:
        outer, _, inner = name.rpartition(".")
        parent = self.find(outer) if outer else None
        if parent is None:
            return None
        values = (value_at(row, parent) for row in self.rows)
        fields = dict.fromkeys(field for value in values for field in _fields(value))
        found = self._spelling(inner, list(fields))
        return None if found is None else f"{parent}.{found}"


def value_at(row: Row, name: str) -> Any:
    """The value under a name that `Table.find` gave, or None where this row lacks it."""
    if name in row or "." not in name:
        return row.get(name)
    outer, _, inner = name.rpartition(".")
    return _fields(value_at(row, outer)).get(inner)


def _fields(value: object) -> Row:
    """What a dot can reach: an object's fields, or a list's entries, counted from 0."""
    if isinstance(value, list):
        return {str(index): entry for index, entry in enumerate(value)}
    return value if isinstance(value, dict) else {}


def as_text(value: object) -> str:
    """A cell as it was typed. Null is empty, and a nested value is its JSON."""
    if type(value) is str:
        return value
    if value is None:
        return ""
    if isinstance(value, TypedNumber):
        return value.text
    if isinstance(value, bool | dict | list):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def table_format(source: str) -> str:
    """The suffix that says how a file is read: `.csv` for both `a.csv` and `A.CSV.gz`."""
    suffix = Path(source.lower().removesuffix(".gz")).suffix
    if suffix not in _FORMATS:
        raise BadInput(
            f"{source}: expected a name that ends in .csv, .tsv, .json, .jsonl, .parquet or .xlsx, "
            "with or without .gz after it. Save it as one."
        )
    return suffix


def read_table(path: StrPath, *, header: bool = True, encoding: str = "utf-8") -> Table:
    """Without a `header`, the columns of a CSV, TSV or .xlsx file are named "1", "2", and so on."""
    return parse_table(read_regular(path, limit=MAX_BYTES), source=str(path), header=header, encoding=encoding)


def parse_table(
    data: bytes, *, source: str, header: bool = True, encoding: str | None = "utf-8", max_rows: int = MAX_ROWS
) -> Table:
    """The ending of `source` gives the format. `sha256` is that of `data`, compressed or not.

    Reading stops with `TooManyRows` at the first row past `max_rows`.
    An `encoding` of None is UTF-8, for a caller whose users cannot name another.
    """
    suffix = table_format(source)
    content = unzipped(data, source) if source.lower().endswith(".gz") else data
    notes: list[str] = []
    if suffix == ".parquet":
        unit, numbered = "row", parquet_rows(content, source, enough=max_rows + 1)
    elif suffix == ".xlsx":
        unit, numbered = "line", named_rows(iter(sheet_records(content, source, notes)), source, header, notes)
    else:
        try:
            remedy = "Save it as UTF-8"
            if encoding is not None:
                remedy = Advice(remedy, ", or name its encoding with ", Setting("encoding"))
            text = decode_text(content, source=source, encoding=encoding or "utf-8", remedy=remedy)
        except BadInput:
            refuse_packed(content, source)
            raise
        # A value takes far more memory than its few bytes, so values are counted first, by what can separate them.
        require_at_most(sum(map(text.count, ",;|\t\n[{")), MAX_VALUES, "values", source=source)
        if "json" in suffix:
            unit, numbered = json_rows(text, source, lines=suffix != ".json")
        else:
            unit, numbered = "line", delimited_rows(text, source, "," if suffix == ".csv" else "\t", header, notes)
    numbers, rows, columns = [], [], dict[str, Any]()
    for number, row in numbered:
        numbers.append(number)
        rows.append(row)
        columns.update(row)
        if len(rows) > max_rows:
            raise TooManyRows(f"{source} has more than {max_rows:,} rows, which is the limit")
        require_at_most(len(columns), MAX_COLUMNS, "columns", source=source)
    if not rows:
        raise BadInput(". ".join([f"{source} is empty: it holds no row of data", *notes[:1]]))
    return Table(source, sha256_bytes(data), tuple(columns), rows, unit, numbers, tuple(notes))


def loose(name: str) -> str:
    """What two spellings of one column's name have in common."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFC", name).strip()).casefold()

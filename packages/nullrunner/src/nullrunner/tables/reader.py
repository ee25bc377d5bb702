"""The one table reader: CSV, TSV, JSON, JSONL and parquet, as people save them. A message quotes only the header."""

import json
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from custody import BadInput
from custody.kit import StrPath, decode_text, read_regular, sha256_bytes
from nullrunner.tables.delimited import delimited_rows
from nullrunner.tables.limits import MAX_BYTES, MAX_COLUMNS, MAX_ROWS, MAX_VALUES, require_at_most
from nullrunner.tables.nested import Row, Typed, json_rows, parquet_rows

__all__ = ["MAX_BYTES", "MAX_ROWS", "Row", "Table", "as_text", "loose", "parse_table", "read_table"]


@dataclass(frozen=True)
class Table:
    """Rows in file order. CSV cells are strings as typed; JSON and parquet values keep their type and nesting."""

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
        """The column of the first of these names that is present, whatever its case and spacing."""
        for name in names:
            found = [name] if name in self.columns else [each for each in self.columns if loose(each) == loose(name)]
            if len(found) > 1:
                raise BadInput(f"{self.source}: {name!r} could be the column {found[0]!r} or {found[1]!r}: name one")
            if found:
                return found[0]
        return None

    def column(self, name: str) -> str:
        found = self.find(name)
        if found is None:
            raise BadInput(f"{self.source} has no column {name!r}. {self.describe_columns()}")
        return found

    def describe_columns(self) -> str:
        shown = ", ".join(repr(name[:40]) for name in self.columns[:20]) + (", …" if len(self.columns) > 20 else "")
        advice = " The first row must name them." if self.unit == "line" and len(self.columns) > 1 else ""
        return f"Its columns are {shown}.{advice}"


def as_text(value: object) -> str:
    """A cell as it was typed. Null is empty, and a nested value is its JSON."""
    if value is None:
        return ""
    if isinstance(value, Typed):
        return value.text
    if isinstance(value, bool | dict | list):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def read_table(path: StrPath, *, header: bool = True, encoding: str = "utf-8") -> Table:
    """Without a `header`, the columns of a CSV or TSV file are named "1", "2", and so on."""
    return parse_table(read_regular(path, limit=MAX_BYTES), source=str(path), header=header, encoding=encoding)


def parse_table(data: bytes, *, source: str, header: bool = True, encoding: str = "utf-8") -> Table:
    """The suffix of `source` gives the format."""
    suffix = Path(source).suffix.lower()
    notes: list[str] = []
    if suffix == ".parquet":
        unit, numbered = "row", parquet_rows(data, source)
    elif suffix in (".csv", ".tsv", ".tab", ".txt", ".json", ".jsonl", ".ndjson"):
        remedy = "Save it as UTF-8, or name its encoding with --encoding"
        text = decode_text(data, source=source, encoding=encoding, remedy=remedy)
        # A value takes far more memory than its few bytes, so values are counted first, by what can separate them.
        require_at_most(sum(map(text.count, ",;|\t\n[{")), MAX_VALUES, "values", source=source)
        if "json" in suffix:
            unit, numbered = json_rows(text, source, lines=suffix != ".json")
        else:
            unit, numbered = "line", delimited_rows(text, source, "," if suffix == ".csv" else "\t", header, notes)
    else:
        raise BadInput(f"{source}: expected a name that ends in .csv, .tsv, .json, .jsonl or .parquet. Save it as one.")
    numbers, rows, columns = [], [], dict[str, Any]()
    for number, row in numbered:
        numbers.append(number)
        rows.append(row)
        columns.update(row)
        require_at_most(len(rows), MAX_ROWS, "rows", source=source)
        require_at_most(len(columns), MAX_COLUMNS, "columns", source=source)
    if not rows:
        raise BadInput(f"{source} is empty: it holds no row of data")
    return Table(source, sha256_bytes(data), tuple(columns), rows, unit, numbers, tuple(notes))


def loose(name: str) -> str:
    """What two spellings of one column's name have in common."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFC", name).strip()).casefold()

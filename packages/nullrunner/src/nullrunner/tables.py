"""The one table reader: CSV, TSV, JSON, JSONL and parquet, as people save them. No message quotes a cell."""

import csv
import io
import itertools
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from custody.errors import BadInput
from custody.pins import MIB, StrPath, read_regular, sha256_bytes
from custody.text import decode_text

MAX_BYTES = 512 * MIB
MAX_ROWS = 500_000
MAX_COLUMNS = 1_000
MAX_DEPTH = 32
LIST_KEYS = ("items", "battery", "data", "rows", "examples", "instances")

_DELIMITERS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars"}
_SURROGATE = re.compile("[\ud800-\udfff]")

Row = dict[str, Any]
Record = tuple[int, list[str]]  # the line on which it begins, and its cells


class Typed(float):
    """A JSON number with a fraction or an exponent, which remembers how it was typed: 1.50 is not 1.5 to a probe."""

    text: str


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
            found = [name] if name in self.columns else [each for each in self.columns if _loose(each) == _loose(name)]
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
        unit, numbered = "row", _parquet_rows(data, source)
    elif suffix in (".csv", ".tsv", ".tab", ".txt", ".json", ".jsonl", ".ndjson"):
        remedy = "Save it as UTF-8, or name its encoding with --encoding"
        text = decode_text(data, source=source, encoding=encoding, remedy=remedy)
        if "json" in suffix:
            unit, numbered = _json_rows(text, source, lines=suffix != ".json")
        else:
            unit, numbered = "line", _delimited_rows(text, source, "," if suffix == ".csv" else "\t", header, notes)
    else:
        raise BadInput(f"{source}: expected a name that ends in .csv, .tsv, .json, .jsonl or .parquet. Save it as one.")
    numbers, rows, columns = [], [], dict[str, Any]()
    for number, row in numbered:
        numbers.append(number)
        rows.append(row)
        columns.update(row)
        if len(rows) > MAX_ROWS:
            raise BadInput(f"{source} has more than {MAX_ROWS:,} rows, which is the limit")
        _require_narrow(len(columns), source)
    if not rows:
        raise BadInput(f"{source} is empty: it holds no row of data")
    return Table(source, sha256_bytes(data), tuple(columns), rows, unit, numbers, tuple(notes))


def _loose(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name.strip()).casefold()


def _require_narrow(columns: int, source: str) -> None:
    if columns > MAX_COLUMNS:
        raise BadInput(f"{source} has more than {MAX_COLUMNS:,} columns, which is the limit")


def _delimited_rows(text: str, source: str, usual: str, header: bool, notes: list[str]) -> Iterator[tuple[int, Row]]:
    # Excel's own way to name a delimiter. The line is emptied, not removed, so that line numbers stay true.
    declared = re.match(r"sep=([^\r\n\"])(?=[\r\n])", text)
    text = text[declared.end() :] if declared else text
    delimiter = declared[1] if declared else max([usual, *_DELIMITERS], key=lambda each: _regularity(text, each))
    if delimiter != usual:
        notes.append(f"Columns are separated by {_DELIMITERS.get(delimiter, repr(delimiter))}.")
    records = _records(text, source, delimiter, quoted=delimiter != "\t" or _tabs_are_quoted(text, source))
    head = list(itertools.islice(records, 100))
    titles = next((index for index, (_, cells) in enumerate(head) if not _is_title(cells, header)), 0)
    notes += (f"Line {line} was read as a title, and skipped." for line, _ in head[:titles])
    if not head:
        return
    first, cells = head[titles]
    _require_narrow(len(cells), source)
    names = [(cell.strip() if header else "") or str(number) for number, cell in enumerate(cells, 1)]
    for number, name in enumerate(names):
        if name in names[:number]:
            raise BadInput(
                f"{source}, line {first}: columns {names.index(name) + 1} and {number + 1} have the same name. "
                "Rename one; or if this line is not the header, put the header first."
            )
    width = max(number for number, cell in enumerate(cells, 1) if cell.strip()) if header else len(names)
    for line, row in itertools.chain(head[titles + header :], records):
        if len(row) < width or any(cell.strip() for cell in row[len(names) :]):
            raise BadInput(
                f"{source}, line {line}: expected {len(names)} fields as on line {first}, and found {len(row)}. "
                "Put quotes around a text that holds the delimiter or a line break, and remove titles and footers."
            )
        if header and row == cells:
            notes.append(f"Line {line} repeats the header, and was skipped.")
        else:
            yield line, dict(itertools.zip_longest(names, row[: len(names)], fillvalue=""))


def _is_title(cells: list[str], header: bool) -> bool:
    return sum(bool(cell.strip()) for cell in cells) == 1 or (header and cells[0].startswith("# "))


def _records(text: str, source: str, delimiter: str, *, quoted: bool = True) -> Iterator[Record]:
    """All but the blank records. A line break inside a cell is LF, however the file was saved."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    lines = (match[0].rstrip("\r\n") + "\n" for match in re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text))
    reader = csv.reader(
        lines, delimiter=delimiter, strict=True, quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    )
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise BadInput(
            f"{source}, line {line}: a quoted field is not closed where it should be ({error}). "
            'Inside quotes, write a quotation mark twice ("").'
        ) from None


def _regularity(text: str, delimiter: str) -> float:
    """The share of the first records that a delimiter cuts into one same number of fields, two or more."""
    widths: list[int] = []
    try:
        for _, cells in itertools.islice(_records(text[:MIB], "", delimiter, quoted=delimiter != "\t"), 100):
            widths.append(len(cells))
    except BadInput:
        widths.append(0)
    return max(Counter(width for width in widths if width > 1).values(), default=0) / max(len(widths), 1)


def _tabs_are_quoted(text: str, source: str) -> bool:
    """Spreadsheets quote TSV and scripts often do not. Read the wrong way, a stray quote swallows whole rows."""
    if '"' not in text:
        return True
    plain = Counter(len(cells) for _, cells in _records(text, source, "\t", quoted=False))
    if len(plain) > 1:
        return True
    try:
        merged = [line for line, cells in _records(text, source, "\t") if any("\n" in cell for cell in cells)]
    except BadInput:
        return False
    if merged:
        raise BadInput(
            f"{source}, line {merged[0]}: a quotation mark may open a text of several lines, or be part of the text. "
            "Save the file as CSV or JSONL, where there is no such doubt."
        )
    return True


def _json_rows(text: str, source: str, *, lines: bool) -> tuple[str, Iterator[tuple[int, Row]]]:
    """Either suffix is often used for the other format; JSON lines begin with a whole object and go on."""
    several = re.match(r"\s*\{[^\n]*\}[ \t\r]*\n\s*\{", text)
    if several or not text.strip() or (lines and not re.match(r"\s*\[", text)):
        found = ((number, line[0]) for number, line in enumerate(re.finditer(r"[^\n]*\n|[^\n]+", text), 1))
        values = ((number, _json_value(line.rstrip(), source, number)) for number, line in found if line.strip())
        return "line", _objects(values, source, "line")
    value = _json_value(text, source, None)
    if isinstance(value, dict):
        value = next((value[key] for key in LIST_KEYS if isinstance(value.get(key), list)), None)
    if not isinstance(value, list):
        raise BadInput(f"{source}: expected a list of objects, or an object with one under {', '.join(LIST_KEYS)}")
    return "item", _objects(enumerate(value, 1), source, "item")


def _json_value(text: str, source: str, line: int | None) -> Any:
    place = source if line is None else f"{source}, line {line}"
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise BadInput(f"{source}, line {line or error.lineno}, column {error.colno}: not JSON ({error.msg})") from None
    except RecursionError:
        raise BadInput(f"{place}: nested more than {MAX_DEPTH} deep, which is the limit") from None
    except ValueError:
        raise BadInput(f"{place}: a number is infinite, or has more than 4,300 digits") from None
    except KeyError as error:
        raise BadInput(f"{place}: one object has the same key twice, at its entry {error}") from None


def _unique(pairs: list[tuple[str, Any]]) -> Row:
    row: Row = {}
    for key, value in pairs:
        if key in row:
            raise KeyError(len(row) + 1)
        row[key] = value
    return row


def _typed(text: str) -> Typed | None:
    if text == "NaN":  # how Python and pandas write a missing value
        return None
    number = Typed(text)
    if not math.isfinite(number):
        raise ValueError(text)
    number.text = text
    return number


_DECODER = json.JSONDecoder(object_pairs_hook=_unique, parse_float=_typed, parse_constant=_typed)


def _objects(values: Iterable[tuple[int, Any]], source: str, unit: str) -> Iterator[tuple[int, Row]]:
    for number, value in values:
        fault = _fault(value, 1) if isinstance(value, dict) else "expected an object with named fields"
        if fault:
            raise BadInput(f"{source}, {unit} {number}: {fault}")
        yield number, value


def _fault(value: Any, depth: int) -> str | None:
    if isinstance(value, str):
        return None if value.isascii() or not _SURROGATE.search(value) else "a text holds a lone surrogate escape"
    if not isinstance(value, dict | list):
        return None
    if depth > MAX_DEPTH:
        return f"nested more than {MAX_DEPTH} deep, which is the limit"
    children = (*value, *value.values()) if isinstance(value, dict) else value
    return next(filter(None, (_fault(child, depth + 1) for child in children)), None)


def _parquet_rows(data: bytes, source: str) -> Iterator[tuple[int, Row]]:
    import pyarrow
    import pyarrow.parquet

    too_large = BadInput(f"{source} unpacks to more than {MAX_BYTES // MIB} MiB, which is the limit")
    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(data))
        names, metadata = file.schema_arrow.names, file.metadata
        if metadata.num_rows > MAX_ROWS:
            raise BadInput(f"{source} has more than {MAX_ROWS:,} rows, which is the limit")
        if sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups)) > MAX_BYTES:
            raise too_large
        if len(set(names)) < len(names):
            raise BadInput(f"{source} has two columns of the same name: rename one")
        # A value that repeats is stored once, so the size is known only as it unpacks.
        batches, size = [], 0
        for batch in file.iter_batches(batch_size=64, use_threads=False):
            batches.append(batch)
            if (size := size + batch.nbytes) > MAX_BYTES:
                raise too_large
        rows = (
            {name: None if value != value else value for name, value in row.items()}  # NaN is a missing value
            for batch in batches
            for row in batch.to_pylist(maps_as_pydicts="strict")
        )
        yield from _objects(enumerate(rows, 1), source, "row")
    except (pyarrow.ArrowException, OSError, ValueError, KeyError, OverflowError) as error:
        raise BadInput(f"{source} is not a readable parquet file: it is damaged, or was cut short") from error

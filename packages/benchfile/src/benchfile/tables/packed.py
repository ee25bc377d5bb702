"""Files that are not text as they lie: gzip, and Excel's .xlsx."""

import datetime
import gzip
import io
import warnings
import zipfile
import zlib
from typing import Any

from benchfile.tables.delimited import Record
from benchfile.tables.limits import MAX_BYTES, MAX_VALUES, require_at_most
from custody import BadInput

_SIGNATURES = {
    b"\x1f\x8b": "is compressed with gzip: add .gz to its name",
    b"PK\x03\x04": "is an Excel workbook or a zip archive: end its name in .xlsx, or unpack it",
    b"\xd0\xcf\x11\xe0": "is an old Excel workbook (.xls), or one with a password: save it as plain .xlsx or as CSV",
    b"PAR1": "is a parquet file: end its name in .parquet",
}


def refuse_packed(data: bytes, source: str) -> None:
    """For bytes that are not what their name says. No encoding would help these."""
    for signature, cause in _SIGNATURES.items():
        if data.startswith(signature):
            raise BadInput(f"{source} {cause}")


def unzipped(data: bytes, source: str) -> bytes:
    if not data.startswith(b"\x1f\x8b"):
        raise BadInput(f"{source} is not compressed with gzip: if it was unpacked already, take .gz off its name")
    try:
        unpacked = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise BadInput(f"{source} is not a readable gzip file: it is damaged, or was cut short") from error
    require_at_most(len(unpacked), MAX_BYTES, "bytes when unpacked", source=source)
    return unpacked


def sheet_records(data: bytes, source: str, notes: list[str]) -> list[Record]:
    """The rows of a workbook's first visible sheet, as text, and all of one width."""
    if not data.startswith(b"PK"):
        refuse_packed(data, source)
    try:
        size = sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(data)).infolist())
        require_at_most(size, MAX_BYTES, "bytes when unpacked", source=source)
        (titles, values), (_, typed) = (_cells(data, source, computed=computed) for computed in (True, False))
    except (BadInput, MemoryError):
        raise
    except Exception as error:  # openpyxl lets the errors of zipfile, zlib and the XML parser through
        raise BadInput(f"{source} is not a readable .xlsx workbook: it is damaged, or of another format") from error
    if len(titles) > 1:
        notes.append(f"The sheet {titles[0]!r} was read, the first of {len(titles)}. To read another, move it first.")
    rows: dict[int, dict[int, str]] = {}
    formatted = []
    for (row, column), cell in typed.items():
        shown = values[row, column]
        if shown.data_type == "e" or (shown.value is None and shown.data_type != "str"):
            raise BadInput(
                f"{source}, cell {cell.coordinate}: an error, or a formula with no saved value. "
                "Type the cell as text, or let a spreadsheet program compute and save it."
            )
        if shown.data_type in ("n", "d") and shown.number_format not in ("General", "0", "@"):
            formatted.append(cell.coordinate)
        if (text := _text(shown.value)).strip():
            rows.setdefault(row, {})[column] = text
    if formatted:
        notes.append(
            f"Cells with a number or date format were read by value, not as shown (50% as 0.5): {len(formatted):,}. "
            f"The first is {formatted[0]}."
        )
    width = max((max(cells) for cells in rows.values()), default=0)
    require_at_most(width * len(rows), MAX_VALUES, "values", source=source)
    return [(row, [cells.get(column, "") for column in range(1, width + 1)]) for row, cells in rows.items()]


def _cells(data: bytes, source: str, *, computed: bool) -> tuple[list[str], dict[tuple[int, int], Any]]:
    """The visible sheets' titles, and the first one's cells: each formula as its saved value, or as it was typed."""
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # of styles and extensions that it would lose on saving
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=computed)
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        sheets[0].reset_dimensions()  # some programs state them wrongly
        cells: dict[tuple[int, int], Any] = {}
        seen = 0
        for row, found in enumerate(sheets[0].iter_rows(), 1):
            seen += len(found) + 1
            require_at_most(seen, MAX_VALUES, "values", source=source)
            cells |= {(row, n): cell for n, cell in enumerate(found, 1) if computed or cell.value is not None}
    return [sheet.title for sheet in sheets], cells


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.15g}"  # the digits that Excel keeps
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value).replace("_x000D_", "").replace("\r\n", "\n")

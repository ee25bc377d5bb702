"""CSV and TSV, for `tables`: the delimiter, titles above the header, and cells exactly as typed."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from benchfile.tables.limits import MAX_BYTES, MAX_COLUMNS, require_at_most
from custody import BadInput
from custody.kit import MIB

_DELIMITERS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars"}

Record = tuple[int, list[str]]  # the line on which it begins, and its cells


def delimited_rows(
    text: str, source: str, usual: str, header: bool, notes: list[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row with its line. `usual` is the suffix's delimiter; what was read otherwise is added to `notes`."""
    # Excel's own way to name a delimiter. The line is emptied, not removed, so that line numbers stay true.
    declared = re.match(r"sep=([^\r\n\"])(?=[\r\n])", text)
    text = text[declared.end() :] if declared else text
    delimiter = declared[1] if declared else _most_regular(text, usual)
    if delimiter != usual:
        notes.append(f"Columns are separated by {_DELIMITERS.get(delimiter, repr(delimiter))}.")
    quoted, spaced = delimiter != "\t" or _tabs_are_quoted(text, source), _is_spaced(text, delimiter, header)
    if spaced:
        notes.append("The first row has a space after each delimiter, so such spaces are no part of any cell.")
    yield from named_rows(_records(text, source, delimiter, quoted=quoted, spaced=spaced), source, header, notes)


def named_rows(
    records: Iterator[Record], source: str, header: bool, notes: list[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    """The records below the titles and the header, with each cell under its column's name."""
    head = list(itertools.islice(records, 100))
    titles = next((index for index, (_, cells) in enumerate(head) if not _is_title(cells, header)), 0)
    notes += (f"Line {line} was read as a title, and skipped." for line, _ in head[:titles])
    if not head:
        return
    first, cells = head[titles]
    require_at_most(len(cells), MAX_COLUMNS, "columns", source=source)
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


def _records(text: str, source: str, delimiter: str, *, quoted: bool = True, spaced: bool = False) -> Iterator[Record]:
    """All but the blank records. A line break inside a cell is LF, however the file was saved."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    lines = (match[0].rstrip("\r\n") + "\n" for match in re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text))
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=delimiter, strict=True, quoting=quoting, skipinitialspace=spaced)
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


def _most_regular(text: str, usual: str) -> str:
    shares = {each: _regularity(text, each, quoted=each != "\t") for each in (usual, *_DELIMITERS)}
    if usual == "\t":  # TSV may be quoted or not
        shares[usual] = max(shares[usual], _regularity(text, usual, quoted=True))
    return max(shares, key=shares.__getitem__)


def _regularity(text: str, delimiter: str, *, quoted: bool) -> float:
    """The share of the first records that a delimiter cuts into one same number of fields, two or more."""
    widths: list[int] = []
    try:
        for _, cells in itertools.islice(_records(text[:MIB], "", delimiter, quoted=quoted, spaced=True), 100):
            widths.append(len(cells))
    except BadInput:
        widths.append(0)
    return max(Counter(width for width in widths if width > 1).values(), default=0) / max(len(widths), 1)


def _is_spaced(text: str, delimiter: str, header: bool) -> bool:
    """Whether the first row is typed as `a, b, c`. Otherwise a space that begins a text belongs to it."""
    for _, cells in _records(text[:MIB], "", delimiter, quoted=False):
        if not _is_title(cells, header):
            row = re.sub(r'"[^"]*"', "text", delimiter.join(cells))  # a delimiter inside quotes says nothing
            return 0 < row.count(delimiter) == row.count(delimiter + " ")
    return False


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

"""JSON, JSONL and parquet, for `tables`: rows whose values keep their type and nesting."""

import io
import json
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

from benchfile.tables.limits import MAX_BYTES, MAX_DEPTH, MAX_VALUES, require_at_most
from custody import BadInput
from custody.kit import MIB

LIST_KEYS = ("items", "battery", "data", "rows", "examples", "instances")
_SURROGATE = re.compile("[\ud800-\udfff]")

Row = dict[str, Any]


class TypedNumber(float):
    """A JSON number with a fraction or an exponent, which remembers how it was typed: 1.50 is not 1.5 to a probe."""

    __slots__ = ("text",)
    text: str


def json_rows(text: str, source: str, *, lines: bool) -> tuple[str, Iterator[tuple[int, Row]]]:
    """Either suffix is often used for the other format; JSON lines begin with a whole object and go on."""
    several = re.match(r"\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\{", text)
    if several or not text.strip() or (lines and not re.match(r"\s*\[", text)):
        found = (
            (number, line[0]) for number, line in enumerate(re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text), 1)
        )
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
        raise BadInput(f"{place}: a number has more than 4,300 digits, which is the limit") from None
    except KeyError as error:
        raise BadInput(f"{place}: one object has the same key twice, at its entry {error}") from None


def _unique(pairs: list[tuple[str, Any]]) -> Row:
    row: Row = {}
    for key, value in pairs:
        if key in row:
            raise KeyError(len(row) + 1)
        row[key] = value
    return row


def _typed(text: str) -> TypedNumber | None:
    if text == "NaN":  # how Python and pandas write a missing value
        return None
    number = TypedNumber(text)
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
        return "a number is infinite" if isinstance(value, float) and math.isinf(value) else None
    if depth > MAX_DEPTH:
        return f"nested more than {MAX_DEPTH} deep, which is the limit"
    children = (*value, *value.values()) if isinstance(value, dict) else value
    return next(filter(None, (_fault(child, depth + 1) for child in children)), None)


def parquet_rows(data: bytes, source: str, *, enough: int) -> Iterator[tuple[int, Row]]:
    """The file's rows. No more is unpacked once there are `enough` of them."""
    import pyarrow
    import pyarrow.parquet

    too_large = BadInput(f"{source} unpacks to more than {MAX_BYTES // MIB} MiB, which is the limit")
    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(data))
        names, metadata = file.schema_arrow.names, file.metadata
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        values = sum(group.column(index).num_values for group in groups for index in range(group.num_columns))
        require_at_most(values, MAX_VALUES, "values", source=source)
        if sum(group.total_byte_size for group in groups) > MAX_BYTES:
            raise too_large
        if len(set(names)) < len(names):
            raise BadInput(f"{source} has two columns of the same name: rename one")
        # A value that repeats is stored once, so the size is known only as it unpacks.
        batches, size, count = [], 0, 0
        for batch in file.iter_batches(batch_size=64, use_threads=False):
            batches.append(batch)
            if (size := size + batch.nbytes) > MAX_BYTES:
                raise too_large
            if (count := count + batch.num_rows) >= enough:
                break
        rows = (
            {name: None if value != value else value for name, value in row.items()}  # NaN is a missing value
            for batch in batches
            for row in batch.to_pylist(maps_as_pydicts="strict")
        )
        yield from _objects(enumerate(rows, 1), source, "row")
    except (pyarrow.ArrowException, OSError, ValueError, KeyError, OverflowError) as error:
        raise BadInput(f"{source} is not a readable parquet file: it is damaged, or was cut short") from error

"""A trial's parquet files: the questions of a task, the answers in one part of a cell, and their stored scores."""

import io
import json
from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec

from custody import CheckFailed
from lmtrial.core import rows as working
from lmtrial.core.scores import Mark
from lmtrial.formats.records import as_stored, from_stored, stored_type
from lmtrial.formats.v1 import rows as rows_v1
from lmtrial.formats.v2 import rows as rows_v2

Row = TypeVar("Row", bound=msgspec.Struct)
Header = TypeVar("Header", bound=msgspec.Struct)

# By the stored type of a table's header, and by the working type of its rows.
STORED_ROWS: dict[tuple[type, type], type] = {
    (rows_v1.QuestionsHeader, working.Question): rows_v1.Question,
    (rows_v1.PartHeader, working.ChoiceRow): rows_v1.ChoiceRow,
    (rows_v1.PartHeader, working.ResponseRow): rows_v1.ResponseRow,
    (rows_v2.QuestionsHeader, working.Question): rows_v2.Question,
    (rows_v2.PromptsHeader, working.PromptRow): rows_v2.PromptRow,
    (rows_v2.PartHeader, working.ChoiceRow): rows_v1.ChoiceRow,
    (rows_v2.PartHeader, working.TargetRow): rows_v2.TargetRow,
    (rows_v2.PartHeader, working.TextRow): rows_v2.TextRow,
    (rows_v2.PartHeader, working.ResponseRow): rows_v2.ResponseRow,
    (rows_v2.PartHeader, working.GivenRow): rows_v2.GivenRow,
    (rows_v2.ScoresHeader, Mark): rows_v2.Mark,
}


def table_bytes(rows: Sequence[msgspec.Struct], header: msgspec.Struct) -> bytes:
    import pyarrow
    import pyarrow.parquet

    columns = {name: [getattr(row, name) for row in rows] for name in rows[0].__struct_fields__}
    sink = io.BytesIO()
    table = pyarrow.table(columns, metadata={"lmtrial": msgspec.json.encode(as_stored(header))})
    pyarrow.parquet.write_table(table, sink, compression="zstd", write_statistics=False)
    return sink.getvalue()


def read_table(data: bytes, row: type[Row], header: type[Header], *, source: str) -> tuple[list[Row], Header]:
    import pyarrow
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(io.BytesIO(data)).read(use_threads=False)
        fields = json.loads(table.schema.metadata[b"lmtrial"])
        stored = _rows_as(table.to_pylist(), STORED_ROWS[stored_type(fields, header), row])
        return _rows_as(stored, row), from_stored(fields, header)
    except (pyarrow.ArrowException, OSError, KeyError, TypeError, ValueError, msgspec.DecodeError) as error:
        raise CheckFailed(f"{source} is damaged, or is not a table that lmtrial wrote: {error}") from error


def _rows_as(rows: Sequence[object], row: Any) -> list[Any]:
    return msgspec.convert(rows, list[row], from_attributes=True)

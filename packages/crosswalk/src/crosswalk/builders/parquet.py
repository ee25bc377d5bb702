"""A pinned parquet file, streamed row by row from the descriptor that was hashed.

These files are too large for `benchfile`, which holds a whole table, and they are read strictly.
"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from crosswalk.builders.fetch import OpenInput
from crosswalk.errors import NeedsDeviation
from custody import BadInput
from custody.kit import MIB
from custody.kit.terminal import progress

MAX_ROWS = 1_000_000  # a row's index in an id has six digits
MAX_COLUMN_BYTES = 8192 * MIB
MAX_CELL_BYTES = 64 * MIB
_ROWS_AT_ONCE = 4  # a prompt reaches 1.75 MB

Kind = Literal["text", "list of texts"]


class Parquet:
    def __init__(self, source: OpenInput) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        self.name, self._progress = source.name, source.progress
        with self._reading():
            # With a buffer, pages are read one at a time; without, a row group's whole column is.
            self._file = pq.ParquetFile(pa.OSFile(source.descriptor_path), buffer_size=MIB, pre_buffer=False)
            self.columns = {field.name: field.type for field in self._file.schema_arrow}
        if (rows := self._file.metadata.num_rows) > MAX_ROWS:
            raise BadInput(f"{self.name} has {rows:,} rows, and the limit is {MAX_ROWS:,}")

    def require(self, kinds: Mapping[str, Kind]) -> None:
        for name, kind in kinds.items():
            if name not in self.columns:
                raise NeedsDeviation(f"{self.name} has no column `{name}`: it has {', '.join(self.columns)}")
            if not _holds(self.columns[name], kind):
                raise NeedsDeviation(f"{self.name}: column `{name}` must hold a {kind}, and is {self.columns[name]}")

    def rows(self, names: Sequence[str], *, raw: str | None = None) -> Iterator[tuple[Any, ...]]:
        """The values of these columns. The column `raw` comes as UTF-8 bytes, which saves decoding it."""
        import pyarrow as pa

        metadata = self._file.metadata
        groups = range(metadata.num_row_groups)
        leaves = [index for index, path in enumerate(self._file.reader.column_paths) if path[0] in names]
        size = sum(
            metadata.row_group(group).column(leaf).total_uncompressed_size for group in groups for leaf in leaves
        )
        self._require_size(size)
        unpacked = 0  # a value that repeats is stored once, so the true size is known only as it unpacks
        with self._reading(), progress(f"Reading {self.name}", metadata.num_rows, shown=self._progress) as advance:
            for batch in self._file.iter_batches(_ROWS_AT_ONCE, columns=list(dict.fromkeys(names)), use_threads=False):
                batch.validate(full=True)
                self._require_size(unpacked := unpacked + batch.nbytes)
                if batch.nbytes > MAX_CELL_BYTES:
                    self._require_small_cells(batch)
                columns = (batch[name].cast(pa.large_binary()) if name == raw else batch[name] for name in names)
                yield from zip(*(column.to_pylist() for column in columns), strict=True)
                advance(len(batch))

    def _require_size(self, size: int) -> None:
        if size > MAX_COLUMN_BYTES:
            raise BadInput(f"{self.name} unpacks to more than {MAX_COLUMN_BYTES // MIB:,} MiB, which is the limit")

    def _require_small_cells(self, batch: Any) -> None:
        for name in batch.schema.names:
            if any(batch[name].slice(row, 1).nbytes > MAX_CELL_BYTES for row in range(len(batch))):
                raise BadInput(f"{self.name}: a value of `{name}` is over the limit of {MAX_CELL_BYTES // MIB} MiB")

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        import pyarrow as pa

        try:
            yield
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError, UnicodeDecodeError) as error:
            raise BadInput(f"{self.name} cannot be read as parquet: {error}") from error


def _holds(found: Any, kind: Kind) -> bool:
    import pyarrow as pa

    if pa.types.is_list(found) or pa.types.is_large_list(found):
        return kind == "list of texts" and _holds(found.value_type, "text")
    if pa.types.is_dictionary(found):
        return _holds(found.value_type, kind)
    return bool(pa.types.is_null(found)) or (kind == "text" and found in (pa.string(), pa.large_string()))

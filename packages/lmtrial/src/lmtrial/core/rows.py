"""The rows of a trial's parquet files: the questions of a task, and the answers in one part of a cell."""

import io
import json
from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from custody import CheckFailed
from custody.kit import sha256_bytes
from lmtrial.core.records import Digest, Record

Outcome = Literal["right", "wrong", "unparsed", "cut_off"]
Finish = Literal["stop", "eos", "cap", "refused", "filtered", "unknown"]
LogLikelihood = Annotated[float, msgspec.Meta(ge=-1e39, le=0)]
Length = Annotated[int, msgspec.Meta(ge=1)]


class Question(msgspec.Struct, frozen=True, gc=False):
    """`marks` know a question by its content, first by its whole row.

    A private task stores no `text`, `options` or `target`.
    """

    id: str
    category: str | None
    cluster: int | None
    marks: list[str]
    option_count: int | None
    key: int | None
    text: str | None
    options: list[str] | None
    target: str | None


class ChoiceRow(msgspec.Struct, frozen=True, gc=False):
    """Options stand as they were shown: moved `rotation` places to the front. Another tool may not count tokens."""

    id: str
    rotation: int
    log_likelihoods: list[LogLikelihood]
    characters: list[Length]
    tokens: list[Length] | None


class ResponseRow(msgspec.Struct, frozen=True, gc=False):
    """A private task stores the `outcome` in the place of the `response`, which lies under `private/`.

    `reason` is the finish in the words of the server or the tool that made the response.
    """

    id: str
    response: str | None
    finish: Finish
    outcome: Outcome | None = None
    reason: str | None = None


class PartHeader(Record, frozen=True, kw_only=True):
    """In a part's metadata. `about` is what the source says of itself, such as its device."""

    schema: Literal["trial_part_v1"]
    cell: Digest
    index: int
    run: Digest
    about: dict[str, str]
    private_sha256: Digest | None


class QuestionsHeader(Record, frozen=True):
    schema: Literal["trial_questions_v1"]


R = TypeVar("R", Question, ChoiceRow, ResponseRow)
H = TypeVar("H", PartHeader, QuestionsHeader)
AnswerRow = ChoiceRow | ResponseRow


def questions_digest(questions: Sequence[Question]) -> str:
    """Of the rows, and not of the parquet file, whose bytes depend on the version of Arrow."""
    return sha256_bytes(json.dumps([msgspec.structs.astuple(question) for question in questions]).encode())


def table_bytes(rows: Sequence[Question] | Sequence[AnswerRow], header: PartHeader | QuestionsHeader) -> bytes:
    import pyarrow
    import pyarrow.parquet

    columns = {name: [getattr(row, name) for row in rows] for name in rows[0].__struct_fields__}
    sink = io.BytesIO()
    table = pyarrow.table(columns, metadata={"lmtrial": msgspec.json.encode(header)})
    pyarrow.parquet.write_table(table, sink, compression="zstd", write_statistics=False)
    return sink.getvalue()


def read_table(data: bytes, row: type[R], header: type[H], *, source: str) -> tuple[list[R], H]:
    import pyarrow
    import pyarrow.parquet

    rows: Any = list[row]  # type: ignore[valid-type]
    try:
        table = pyarrow.parquet.ParquetFile(io.BytesIO(data)).read(use_threads=False)
        return msgspec.convert(table.to_pylist(), rows), msgspec.json.decode(
            table.schema.metadata[b"lmtrial"], type=header
        )
    except (pyarrow.ArrowException, OSError, KeyError, TypeError, ValueError, msgspec.DecodeError) as error:
        raise CheckFailed(f"{source} is damaged, or is not a table that lmtrial wrote: {error}") from error

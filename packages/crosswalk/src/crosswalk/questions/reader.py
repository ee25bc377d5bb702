"""Any multiple-choice table as questions, under O2's drop rules. `build-mc` and trials both read through here."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from crosswalk.formats.batch_v1 import KeyKind, Layout
from crosswalk.formats.items_v1 import Drop
from crosswalk.formats.reasons_v1 import EMPTY_OPTION
from crosswalk.questions.columns import OptionRows, find_options
from crosswalk.questions.keys import KEY_COLUMNS, Keys, find_keys
from crosswalk.questions.option_lines import drop_reason, key_letter
from custody import BadInput
from nullrunner.kit import Row, Table, as_text, parse_table

ID_COLUMNS = ("id", "question_id", "qid")
CATEGORY_COLUMNS = ("category", "subject")


@dataclass(frozen=True, slots=True)
class FileQuestion:
    """`keyed` is the key's position among `options`, and `index` that of the question's row in the table.

    Where the options were lines of the question's own text, `stem` is that text without them or their heading.
    """

    id: str
    category: str | None
    options: tuple[str, ...]
    keyed: int
    index: int
    stem: str | None


@dataclass(frozen=True)
class QuestionFile:
    """A file's questions in its own order, and how it was read.

    `key_first` says that the file stores the key first, or in a column of its own: the options' order means nothing.
    """

    table: Table
    questions: tuple[FileQuestion, ...]
    dropped: tuple[Drop, ...]
    notes: tuple[str, ...]
    option_columns: tuple[str, ...]
    key_column: str | None
    key_kind: KeyKind | None
    id_column: str | None
    category_column: str | None
    header: bool
    key_first: bool


@dataclass(frozen=True)
class _Parts:
    table: Table
    options: OptionRows
    keys: Keys
    header: bool = True


def read_questions(data: bytes, layout: Layout, *, source: str, keys: bytes | None = None) -> QuestionFile:
    """The suffix of `source` gives the format. `keys` is the content of a separate file of keys."""
    if keys is not None:
        raise BadInput(f"{source}: its keys must be in one of its columns")
    parts = _read(data, layout, source)
    table = parts.table
    ids, id_column = _ids(table, layout.id)
    category = _optional_column(table, layout.category, CATEGORY_COLUMNS)
    kept: list[FileQuestion] = []
    dropped: list[Drop] = []
    for index, (name, choices, keyed) in enumerate(zip(ids, parts.options.rows, parts.keys.keyed, strict=True)):
        reason = drop_reason(choices.texts, keyed, consecutive=choices.consecutive)
        if reason or not all(map(str.strip, choices.texts)):
            dropped.append(Drop(name, reason or EMPTY_OPTION, f"{table.unit} {table.numbers[index]}"))
        else:
            stratum = as_text(table.rows[index].get(category)).strip() if category else ""
            kept.append(FileQuestion(name, stratum or None, choices.texts, keyed[0], index, choices.stem))
    return QuestionFile(
        table=table,
        questions=tuple(kept),
        dropped=tuple(dropped),
        notes=(
            *([] if parts.header else ["No header: columns are numbered from 1."]),
            *table.notes,
            *parts.options.notes,
            parts.keys.note,
            f"Id: the column {id_column!r}." if id_column else "Id: the row's index, from 0.",
            f"Category: the column {category!r}." if category else "Category: none.",
        ),
        option_columns=parts.options.columns,
        key_column=parts.keys.column,
        key_kind=parts.keys.kind,
        id_column=id_column,
        category_column=category,
        header=parts.header,
        key_first=not parts.options.ordered,
    )


def _read(data: bytes, layout: Layout, source: str) -> _Parts:
    """Unless a flag says, a CSV or TSV file has no header only if its first row reads as a question like the rest."""
    parse = functools.partial(parse_table, data, source=source, encoding=layout.encoding)
    named = Path(source).suffix.lower() in (".json", ".jsonl", ".ndjson", ".parquet")
    if named and layout.header is False:
        raise BadInput(f"{source} names its own columns: --no-header is for CSV and TSV files, so leave it out")
    if layout.header or named:
        return _interpret(parse(), layout)
    if layout.header is False:
        return _headerless(parse(header=False), layout)
    try:
        return _interpret(parse(), layout)
    except BadInput as error:
        refusal = error
    try:
        table = parse(header=False)
    except BadInput:
        raise refusal from None
    if not _is_question(table.rows[0], layout):
        raise refusal
    return _headerless(table, layout)


def _is_question(row: Row, layout: Layout) -> bool:
    """Whether a row's key is a letter, an index or one of its other cells, as no column's name would be."""
    if not all(name.isdigit() for name in (*layout.options, layout.key) if name):
        return False
    cells = {column: cell.strip() for column, cell in row.items() if cell.strip()}
    key = cells.pop(layout.key or list(cells)[-1], "")
    named = any(cell.lower() in ("question", *KEY_COLUMNS) for cell in list(cells.values())[:2])  # as in answer,A,B
    return not named and (len(key_letter(key)) == 1 or key.isdigit() or key in cells.values())


def _interpret(table: Table, layout: Layout) -> _Parts:
    options = find_options(table, layout)
    return _Parts(table, options, find_keys(table, options, layout))


def _headerless(table: Table, layout: Layout) -> _Parts:
    """As MMLU has it, unless flags say otherwise: the question, its options, and the key."""
    filled = [column for column in table.columns if any(row[column].strip() for row in table.rows)]
    key = layout.key or filled[-1]
    between = [column for column in filled[1:] if column not in (key, layout.id, layout.category)]
    options = layout.options or tuple(between or filled[:1])
    read = _interpret(table, msgspec.structs.replace(layout, options=options, key=key))
    # A column of ids or passages before the options would shift every key.
    keyed = {place for places in read.keys.keyed for place in places}
    if not layout.options and len(options) > 1 and not keyed >= {0, len(options) - 1}:
        raise BadInput(
            f"{table.source} has no header, and the first or the last of the columns {', '.join(options)} is never "
            "keyed, so it may be no option. Name the options' columns by number, as in --options 2,3,4,5."
        )
    return dataclasses.replace(read, header=False)


def _ids(table: Table, name: str | None) -> tuple[list[str], str | None]:
    """A column that was not asked for serves only if it tells all rows apart."""
    if column := _optional_column(table, name, ID_COLUMNS):
        ids, seen = [as_text(row.get(column)).strip() for row in table.rows], {""}
        for index, each in enumerate(ids):
            if each in seen and name:
                raise BadInput(f"{table.place(index)}: its {column!r} is blank or repeated. Pass --id none.")
            seen.add(each)
        if len(seen) > len(ids):
            return ids, column
    return [f"{index:06d}" for index in range(len(table.rows))], None


def _optional_column(table: Table, name: str | None, usual: Sequence[str]) -> str | None:
    return None if name == "none" else table.column(name) if name else table.find(*usual)

"""Any multiple-choice table as questions, and the rows that had to be dropped."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from benchfile.questions.cells import Choices
from benchfile.questions.columns import find_options
from benchfile.questions.drops import EMPTY_OPTION, NO_SINGLE_KEY, SEVERAL_KEYS, DroppedRow, drop_reason
from benchfile.questions.headerless import begins_with_a_question, may_lack_a_header, numbered_layout
from benchfile.questions.keys import find_keys
from benchfile.questions.keys_file import read_keys_file
from benchfile.questions.layout import NO_HEADER, KeyKind, Layout, rows_at
from benchfile.questions.names import find_categories, find_ids
from benchfile.questions.options import OptionRows
from benchfile.tables.limits import MAX_ROWS, TooManyRows
from benchfile.tables.reader import Table, parse_table, table_format
from custody import BadInput
from custody.kit import Advice, message_of

_NAMED_SUFFIXES = (".json", ".jsonl", ".ndjson", ".parquet")


@dataclass(frozen=True, slots=True)
class FileQuestion:
    """`keyed` is the key's position among `options`, and `index` that of the question's row in the table.

    Where the options were listed in the question's own text, `stem` is that text without them or their heading.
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

    `key_first` says that the file always stores the key first, or last, or in a column of its own: the order of the
    options then means nothing.
    """

    table: Table
    questions: tuple[FileQuestion, ...]
    dropped: tuple[DroppedRow, ...]
    notes: tuple[str, ...]
    option_columns: tuple[str, ...]
    key_column: str | None
    key_kind: KeyKind | None
    id_column: str | None
    category_column: str | None
    header: bool
    key_first: bool


def read_questions(
    data: bytes, layout: Layout, *, source: str, keys: bytes | None = None, max_rows: int = MAX_ROWS
) -> QuestionFile:
    """The suffix of `source` gives the format. `keys` is the content of the file that `layout.keys_file` names.

    Unless the layout says, a file has no header only if its first row reads as a question like the rest.
    """
    if layout.keys_file and keys is None:
        raise BadInput(f"{source}: the file of keys {layout.keys_file} was not read")
    named = table_format(source) in _NAMED_SUFFIXES
    if named and layout.header is False:
        raise BadInput(
            Advice(f"{source} names its own columns: ", NO_HEADER, " is for CSV and TSV files, so leave it out")
        )
    parse = functools.partial(parse_table, data, source=source, encoding=layout.encoding)
    refusal = None
    if layout.header is not False:
        try:
            return _read(parse(header=True, max_rows=max_rows), layout, keys, header=True)
        except BadInput as error:
            if layout.header or named or keys is not None or isinstance(error, TooManyRows):
                raise
            refusal = error
    try:
        # After a refusal the first row may yet be a header, which must not count towards the limit.
        table = parse(header=False, max_rows=max_rows + 1 if refusal else max_rows)
    except BadInput as error:
        raise refusal or error from None
    if refusal and not begins_with_a_question(table, layout):
        if may_lack_a_header(table) and not (layout.options or layout.key):
            doubt = f" If {table.unit} {table.numbers[0]} is a question, the file needs "
            raise type(refusal)(Advice(message_of(refusal), doubt, NO_HEADER, "."))
        raise refusal
    return _read(table, numbered_layout(table, layout, keyed=keys is None), keys, header=False)


def _read(table: Table, layout: Layout, keys_data: bytes | None, *, header: bool) -> QuestionFile:
    options = find_options(table, layout, keyed=keys_data is None)
    ids, id_column = find_ids(table, layout.id)
    categories, category_column = find_categories(table, layout.category)
    if keys_data is None:
        keys = find_keys(table, options, layout)
    else:
        keys = read_keys_file(keys_data, table, options, layout, id_column)
    kept: list[FileQuestion] = []
    dropped: dict[int, DroppedRow] = {}
    for index, (choices, keyed) in enumerate(zip(options.rows, keys.keyed, strict=True)):
        if reason := _drop_reason(choices, keyed):
            dropped[index] = DroppedRow(ids[index], reason, f"{table.unit} {table.numbers[index]}")
        else:
            kept.append(FileQuestion(ids[index], categories[index], choices.texts, keyed[0], index, choices.stem))
    stored = _where_keys_are_stored(kept, options)
    notes = [*table.notes, *options.notes, keys.note, *_key_notes(table, dropped, stored)]
    if not header:
        notes.insert(0, "No header: columns are numbered from 1.")
    notes.append(f"Id: the column {id_column!r}." if id_column else "Id: the row's index, from 0.")
    notes.append(f"Category: the column {category_column!r}." if category_column else "Category: none.")
    return QuestionFile(
        table=table,
        questions=tuple(kept),
        dropped=tuple(dropped.values()),
        notes=tuple(notes),
        option_columns=options.columns,
        key_column=keys.column,
        key_kind=keys.kind,
        id_column=id_column,
        category_column=category_column,
        header=header,
        key_first=stored is not None,
    )


def _drop_reason(choices: Choices, keyed: Sequence[int]) -> str | None:
    reason = drop_reason(choices.texts, keyed, consecutive=choices.consecutive)
    if reason == NO_SINGLE_KEY and len({choices.texts[place] for place in keyed}) > 1:
        return SEVERAL_KEYS
    if reason is None and not all(map(str.strip, choices.texts)):
        return EMPTY_OPTION
    return reason


def _where_keys_are_stored(questions: Sequence[FileQuestion], options: OptionRows) -> str | None:
    """Options listed in a question are read in that order, so there a key that is always first is a real cue."""
    if options.key_column:
        return "in a column of its own"
    by_chance = math.prod(1 / len(question.options) for question in questions)
    if by_chance > 0.01 or not options.columns or any(question.stem for question in questions):
        return None
    if all(question.keyed == 0 for question in questions):
        return "first"
    return "last" if all(question.keyed == len(question.options) - 1 for question in questions) else None


def _key_notes(table: Table, dropped: dict[int, DroppedRow], stored: str | None) -> list[str]:
    notes = []
    if stored:
        notes.append(
            f"The file stores the key {stored} in every row, so the options have no position. "
            "Shuffle them before a model sees them together."
        )
    if several := [index for index, drop in dropped.items() if drop.reason == SEVERAL_KEYS]:
        notes.append(
            f"Rows that have several keys are dropped: {rows_at(table, several)}. To test all of their options, put "
            "the right and the wrong ones into two columns, for `nullrunner test --explode RIGHT=0,WRONG=1`."
        )
    return notes

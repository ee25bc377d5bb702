"""A task's files as entries: each a row that can be a question or a shot."""

import dataclasses
import functools
import hashlib
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import msgspec

from benchfile import Layout, QuestionFile, Row, Table, TooManyRows, as_text, parse_table, read_questions, value_at
from custody import BadInput
from lmtrial.core.records import TODAYS_NAMING, Dropped, Naming
from lmtrial.core.trial import Column, TaskTable
from lmtrial.harness.table import Request
from lmtrial.tasks.files import DataFile
from lmtrial.tasks.refusals import advice_as_keys, summarised
from lmtrial.tasks.survey.filenames import labels_of, shard_categories

MAX_ROWS = 200_000
ID_COLUMNS = ("id", "question_id", "qid")
CATEGORY_COLUMNS = ("category", "subject")


@dataclass(frozen=True, slots=True)
class Entry:
    """`stem` is the question without its options, where the file holds both in one text.

    In a table that lm-eval built, the row is a `request`.
    """

    id: str
    category: str | None
    row: Row
    options: tuple[str, ...] = ()
    key: int | None = None
    stem: str | None = None
    request: Request | None = None

    @property
    def content(self) -> Row:
        """The benchmark's own row, which for a request is the same whatever its shots and its prompt."""
        return self.request.doc if self.request else self.row

    @property
    def row_fingerprint(self) -> str:
        """The same for one row under any task, whatever its columns are called."""
        return fingerprint(texts_of(self.content))


@dataclass
class Entries:
    """`notes` say how the files were read. `shuffled` is whether some file stored its keys first."""

    kept: list[Entry] = dataclasses.field(default_factory=list)
    dropped: list[Dropped] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)
    shuffled: bool = False
    largest: QuestionFile | None = None
    columns: set[str] = dataclasses.field(default_factory=set)  # those of the options, keys, ids and categories

    @property
    def rows(self) -> int:
        return len(self.kept) + len(self.dropped)


def read_entries(
    files: Sequence[DataFile],
    task: TaskTable,
    *,
    has_options: bool,
    keys: DataFile | None,
    seed: int,
    named: bool,
    naming: Naming = TODAYS_NAMING,
    like: QuestionFile | None = None,
) -> Entries:
    """Files that are `named` go by their names, which are the categories unless `category` names a column.
    A name that says only which shard or split a file is gives way to a column of categories, or else to its folder.

    A file of five shots is too short to settle its own layout. It is then read `like` the questions' largest file.
    """
    if keys and len(files) > 1:
        raise BadInput("a file of keys goes with one file of questions, and this task has several")
    whole, names = Entries(), labels_of([file.name for file in files])
    shards = shard_categories(names) if naming != "file_names@1" else {}
    parts = {}
    for file in sorted(files, key=lambda file: -len(file.data)):
        with advice_as_keys():
            parts[file.name] = (
                _choice_entries(file, task, keys, seed, like) if has_options else _plain_entries(file, task)
            )
        whole.largest = like = like or parts[file.name].largest
        if sum(part.rows for part in parts.values()) > MAX_ROWS:
            raise _past_the_limit()
    for file in files:
        part = parts[file.name]
        if named:
            part = _under_name(part, names[file.name])
        if named and task.category is None and file.name not in shards:
            part = _in_category(part, names[file.name], "the file's name")
        elif named and task.category is None and shards[file.name] and not any(each.category for each in part.kept):
            part = _in_category(part, shards[file.name], "the file's folder, or its name less the shard's")
        whole.kept += part.kept
        whole.dropped += part.dropped
        whole.notes += [note for note in part.notes if note not in whole.notes]
        whole.shuffled |= part.shuffled
        whole.columns |= part.columns
    if not whole.kept or 100 * len(whole.dropped) > task.max_dropped * whole.rows:
        advice = "Check how it was read; `max_dropped` raises the limit." if whole.kept else "Check how it was read."
        heading = f"{len(whole.dropped):,} of {whole.rows:,} rows were dropped. {advice} {' '.join(whole.notes)}"
        raise summarised([heading, *(f"{each.place}: {each.reason}" for each in whole.dropped)])
    return whole


def rank(seed: int, *words: object) -> bytes:
    """A place in a seeded order that depends on nothing else, such as which other questions there are."""
    return hashlib.sha256("\0".join(map(str, (seed, *words))).encode()).digest()


def fingerprint(texts: Iterable[str]) -> str:
    """A short hash of a set of texts, whatever their order, spacing and Unicode form."""
    plain = {" ".join(unicodedata.normalize("NFKC", text).split()) for text in texts}
    return hashlib.sha256("\0".join(sorted(plain - {""})).encode()).hexdigest()[:20]


def texts_of(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from texts_of(child)
    else:
        yield as_text(value)


def _past_the_limit() -> BadInput:
    return BadInput(f"it has more than {MAX_ROWS:,} rows, the limit for a task: split it into several tasks")


def _choice_entries(
    file: DataFile, task: TaskTable, keys: DataFile | None, seed: int, like: QuestionFile | None
) -> Entries:
    columns = task.options if isinstance(task.options, tuple) else (task.options,)
    layout = Layout(
        options=tuple(map(str, columns)),
        fixed_options=task.fixed_options,
        key=_named(task.key),
        key_kind=task.key_kind,
        keys_file=keys.name if keys else None,
        id=_named(task.id),
        category=_named(task.category),
        header=task.header,
        encoding=task.encoding,
        join_continuations=task.join_continuations,
    )
    read = functools.partial(
        read_questions, file.data, source=file.name, keys=keys.data if keys else None, max_rows=MAX_ROWS
    )
    try:
        found = read(layout)
    except TooManyRows:
        raise _past_the_limit() from None
    except BadInput:
        if like is None or (found_alike := _read_alike(read, layout, like)) is None:
            raise
        found = found_alike
    # In a few rows every key may be first by chance, or be so by design without showing it.
    shuffled = like.key_first if like and set(like.table.columns) == set(found.table.columns) else found.key_first
    kept = [
        Entry(each.id, each.category, found.table.rows[each.index], each.options, each.keyed, each.stem)
        for each in found.questions
    ]
    dropped = [Dropped(each.id, each.reason, f"{file.name}, {each.place}") for each in found.dropped]
    if shuffled:
        kept = [_shuffled(entry, seed) for entry in kept]
    columns_read = {*found.option_columns, found.key_column, found.id_column, found.category_column}
    return Entries(kept, dropped, list(found.notes), shuffled, found, set(filter(None, columns_read)))


def _read_alike(read: Callable[[Layout], QuestionFile], layout: Layout, like: QuestionFile) -> QuestionFile | None:
    """None unless the file has the same columns, and reads in the same way."""
    same = msgspec.structs.replace(
        layout,
        options=like.option_columns,
        key=like.key_column,
        key_kind=like.key_kind,
        header=None if like.header else False,
    )
    try:
        found = read(same)
    except BadInput:
        return None
    return found if set(found.table.columns) == set(like.table.columns) else None


def _shuffled(entry: Entry, seed: int) -> Entry:
    order = sorted(range(len(entry.options)), key=lambda place: rank(seed, entry.id, entry.options[place]))
    options = tuple(entry.options[place] for place in order)
    return dataclasses.replace(entry, options=options, key=order.index(entry.key or 0))


def _plain_entries(file: DataFile, task: TaskTable) -> Entries:
    """Ids and categories are found as in a choice task, so that tasks on one file share their samples."""
    table = parse_table(file.data, source=file.name, header=task.header is not False, encoding=task.encoding)
    id_column, category = _column(table, task.id, ID_COLUMNS), _column(table, task.category, CATEGORY_COLUMNS)
    ids = [as_text(value_at(row, id_column)).strip() for row in table.rows] if id_column else []
    if len(set(ids) - {""}) < len(table.rows):
        if id_column and task.id is not None:
            raise BadInput(f'{file.name}: {id_column!r} is blank or repeated in some row. Set id = "none".')
        id_column, ids = None, [f"{index:06d}" for index in range(len(table.rows))]
    kept = [
        Entry(name, (as_text(value_at(row, category)).strip() or None) if category else None, row)
        for name, row in zip(ids, table.rows, strict=True)
    ]
    notes = [
        f"Id: the column {id_column!r}." if id_column else "Id: the row's index, from 0.",
        f"Category: the column {category!r}." if category else "Category: none.",
    ]
    return Entries(kept, [], [*table.notes, *notes], columns=set(filter(None, [id_column, category])))


def _under_name(part: Entries, name: str) -> Entries:
    kept = [dataclasses.replace(entry, id=f"{name}/{entry.id}") for entry in part.kept]
    dropped = [Dropped(f"{name}/{each.id}", each.reason, each.place) for each in part.dropped]
    return dataclasses.replace(part, kept=kept, dropped=dropped)


def _in_category(part: Entries, category: str | None, origin: str) -> Entries:
    notes = [*(note for note in part.notes if not note.startswith("Category:")), f"Category: {origin}."]
    if any(entry.category not in (None, category) for entry in part.kept):
        notes.append("The files also have a column of categories, which is used only if `category` names it.")
    kept = [dataclasses.replace(entry, category=category) for entry in part.kept]
    return dataclasses.replace(part, kept=kept, notes=notes)


def _column(table: Table, name: Column | None, usual: Sequence[str]) -> str | None:
    if name is None:
        return table.find(*usual)
    return None if name == "none" else table.column(str(name))


def _named(column: Column | None) -> str | None:
    return None if column is None else str(column)

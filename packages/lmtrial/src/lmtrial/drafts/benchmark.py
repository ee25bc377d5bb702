"""A benchmark's files as one table, with their options and keys if they have any."""

import dataclasses
import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from benchfile import FileQuestion, Layout, NoOptions, QuestionFile, Table, as_text, parse_table, read_questions
from custody import BadInput
from custody.kit import Advice, Setting
from lmtrial.drafts.draft import Told
from lmtrial.tasks.files import DataFile
from lmtrial.tasks.survey.columns import Column, column_named, columns_of, not_read

_INDEX_NAMES = ("label", "gold", "gold_label", "gold_index", "answer_idx", "answer_index", "correct", "key", "class")
_LABEL_NAMES = ("label", "gold_label", "label_text", "class", "sentiment", "gold")
_ANSWER_NAMES = ("answer", "target", "final_decision")
_VERDICTS = {"yes", "no", "maybe", "true", "false", "unknown", "valid", "invalid"}
_MINIMAL_PAIRS = (("sentence_good", "sentence_bad"), ("good_sentence", "bad_sentence"))
_MAX_LABELS = 20
_NO_LABEL = "-"  # as in SNLI, where its labellers did not agree


@dataclass(frozen=True)
class Benchmark:
    """`table` has the rows of all the files. `choices` is how the largest was read, if it has options.

    `keys` are the reading keys that were found out here, and that the task must state.
    """

    table: Table
    choices: QuestionFile | None
    questions: Sequence[FileQuestion]
    keys: dict[str, Any]
    read: Sequence[str]  # the columns of the options, the key, the id and the category
    file_count: int = 1

    @functools.cached_property
    def columns(self) -> list[Column]:
        """Those that the reader did not take."""
        return not_read([each for each in columns_of(self.table.rows) if each.filled], self.read)

    @property
    def notes(self) -> list[str]:
        notes = self.choices.notes if self.choices else self.table.notes
        return [note for note in notes if self.file_count == 1 or not note.startswith("Category:")]

    @property
    def has_categories(self) -> bool:
        return self.file_count > 1 or self.table.find("category", "subject") is not None

    def column(self, name: str) -> Column:
        return column_named(self.table.rows, self.table.column(name))

    def first_named(self, *names: str) -> Column | None:
        return next((each for name in names for each in self.columns if each.is_named(name)), None)


def read_benchmark(files: Sequence[DataFile], layout: Layout, keys: bytes | None, told: Told) -> Benchmark:
    """A file that is too short to settle its own layout is left to `plan`, which reads it as the largest one."""
    largest, *others = sorted(files, key=lambda file: -len(file.data))
    first = _read(largest, layout, keys, told)
    rows, questions = list(first.table.rows), list(first.questions)
    if first.keys:
        layout = msgspec.structs.replace(layout, **first.keys)
    for file in others:
        try:
            other = _read(file, layout, keys, told) if first.keys or first.choices is None else _listed(file, layout)
        except BadInput:
            if first.choices is None:
                raise
            continue
        if _outline(other) != _outline(first):
            raise BadInput(
                f"{largest.name} {_outline(first)}, and {file.name} {_outline(other)}, so one task cannot ask both. "
                "Name only files of one layout, with a glob or a folder."
            )
        rows += other.table.rows
        questions += other.questions
    table = dataclasses.replace(first.table, rows=rows)
    return dataclasses.replace(first, table=table, questions=questions, file_count=len(files))


def _listed(file: DataFile, layout: Layout) -> Benchmark:
    try:
        return _with_options(read_questions(file.data, layout, source=file.name), {})
    except NoOptions:
        return _without_options(file, layout)


def _outline(benchmark: Benchmark) -> str:
    if benchmark.choices is None:
        return "has no options"
    in_text = any(question.stem is not None for question in benchmark.questions)
    return "lists options in its questions" if in_text else "has options beside its questions"


def _read(file: DataFile, layout: Layout, keys: bytes | None, told: Told) -> Benchmark:
    if told.answer or told.scorer or told.form in ("last_word", "text"):
        return _without_options(file, layout)
    try:
        return _with_options(read_questions(file.data, layout, source=file.name, keys=keys), {})
    except NoOptions:
        if layout.options or keys is not None:
            raise
        plain = _without_options(file, layout)
        found = _other_options(plain, layout)
        if not found and (layout.key or layout.key_kind):
            raise
    if not found:
        return plain
    layout = msgspec.structs.replace(layout, **found)
    return _with_options(read_questions(file.data, layout, source=file.name), found)


def _with_options(found: QuestionFile, keys: dict[str, Any]) -> Benchmark:
    if not found.questions:
        first = found.dropped[0]
        raise BadInput(
            Advice(
                f"{found.table.source}: no row gives a question. The first, {first.place}, is dropped as ",
                f"{first.reason}. {' '.join(found.notes)} If that reading is wrong, name the columns with ",
                Setting("options"),
                " and ",
                Setting("key"),
                ".",
            )
        )
    read = [*found.option_columns, found.key_column, found.id_column, found.category_column]
    return Benchmark(found.table, found, found.questions, keys, list(filter(None, read)))


def _without_options(file: DataFile, layout: Layout) -> Benchmark:
    table = parse_table(file.data, source=file.name, header=layout.header is not False, encoding=layout.encoding)
    read = [table.column(name) for name in (layout.id, layout.category) if name and name != "none"]
    return Benchmark(table, None, (), {}, read)


def _other_options(plain: Benchmark, layout: Layout) -> dict[str, Any]:
    """The reading keys of options that the reader does not know by their name, or that all rows share."""
    for names in _MINIMAL_PAIRS:
        good, bad = map(plain.table.find, names)
        if good and bad:
            return {"options": (good, bad), "key": good}
    key = plain.column(layout.key) if layout.key else plain.first_named(*_INDEX_NAMES, *_ANSWER_NAMES)
    if key is None or not key.holds_strings:
        return {}
    lists = [
        each
        for each in plain.columns
        if each.holds_lists_of_strings and {"options", "choices", "endings", "candidates"} & set(each.words)
    ]
    if len(lists) == 1:
        return {"options": (lists[0].name,), "key": key.name}
    labels = _labels(key)
    is_closed = key.is_named(*_LABEL_NAMES) or {label.lower() for label in labels} <= _VERDICTS
    are_few = 1 < len(labels) <= min(_MAX_LABELS, max(3, len(key.texts) / 2))
    if is_closed and are_few and all(re.fullmatch(r"[^\W\d].{1,30}", each) for each in labels):
        return {"fixed_options": tuple(labels), "key": key.name, "key_kind": "text"}
    return {}


def _labels(key: Column) -> list[str]:
    """One label that is typed in several ways is one option, in its commonest spelling."""
    spellings: dict[str, str] = {}
    for text, _ in Counter(as_text(value).strip() for value in key.values).most_common():
        spellings.setdefault(unicodedata.normalize("NFKC", text).casefold().rstrip("."), text)
    return sorted(text for text in spellings.values() if text not in ("", _NO_LABEL))


def holds_keys(column: Column) -> bool:
    """Whether its values look like the positions or the letters of options, and not like answers."""
    values = set(column.texts)
    if values <= set("ABCDEFGHIJ") | {f"({letter})" for letter in "ABCDEFGHIJ"}:
        return True
    small = all(re.fullmatch(r"-?[0-9](\.0)?", value) for value in values)
    return small and column.is_named(*_INDEX_NAMES)

"""Reads a benchmark's file: any table, and its questions, options and keys."""

from benchfile.questions.drops import DroppedRow
from benchfile.questions.keys import NoKeys
from benchfile.questions.layout import KeyKind, Layout, NoOptions
from benchfile.questions.reader import FileQuestion, QuestionFile, read_questions
from benchfile.tables.limits import MAX_BYTES, TooManyRows
from benchfile.tables.nested import Row
from benchfile.tables.reader import SUFFIXES, Table, as_text, parse_table, read_table, table_format, value_at

__all__ = [
    "MAX_BYTES",
    "SUFFIXES",
    "DroppedRow",
    "FileQuestion",
    "KeyKind",
    "Layout",
    "NoKeys",
    "NoOptions",
    "QuestionFile",
    "Row",
    "Table",
    "TooManyRows",
    "as_text",
    "parse_table",
    "read_questions",
    "read_table",
    "table_format",
    "value_at",
]

"""Each row's id and category."""

from collections.abc import Sequence

from benchfile.tables.reader import Table, as_text, value_at
from custody import BadInput
from custody.kit import PASS_CAPITALISED, Advice, Setting

ID_COLUMNS = ("id", "question_id", "qid")
CATEGORY_COLUMNS = ("category", "subject")


def find_ids(table: Table, name: str | None) -> tuple[list[str], str | None]:
    """The ids, and their column. One that was not asked for serves only if it tells all rows apart."""
    if column := _optional_column(table, name, ID_COLUMNS):
        ids, seen = column_texts(table, column), {""}
        for index, each in enumerate(ids):
            if each in seen and name:
                fault = f"{table.place(index)}: its {column!r} is blank or repeated. "
                raise BadInput(Advice(fault, PASS_CAPITALISED, " ", Setting("id", "none"), "."))
            seen.add(each)
        if len(seen) > len(ids):
            return ids, column
    return [f"{index:06d}" for index in range(len(table.rows))], None


def find_categories(table: Table, name: str | None) -> tuple[list[str | None], str | None]:
    column = _optional_column(table, name, CATEGORY_COLUMNS)
    if column is None:
        return [None] * len(table.rows), None
    return [text or None for text in column_texts(table, column)], column


def _optional_column(table: Table, name: str | None, usual: Sequence[str]) -> str | None:
    if name == "none":
        return None
    return table.column(name) if name else table.find(*usual)


def column_texts(table: Table, column: str) -> list[str]:
    return [as_text(value_at(row, column)).strip() for row in table.rows]

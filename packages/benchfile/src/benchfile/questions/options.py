"""Every row's options, from the columns that hold them: their texts, and never only their letters."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from benchfile.questions.cells import Choices, printed_value, read_choices
from benchfile.questions.layout import OPTIONS, Layout, rows_at, settings
from benchfile.questions.listed import read_listed
from benchfile.questions.prefixes import (
    LETTERS,
    Prefixed,
    bare_texts,
    begin_series,
    counts_up,
    mixes_styles,
    plain_label,
    split_all,
    split_prefix,
)
from benchfile.tables.nested import Row
from benchfile.tables.reader import Table, as_text, value_at
from custody import BadInput
from custody.kit import PASS, Advice, Setting


@dataclass(frozen=True)
class OptionRows:
    """`key_column` is the one among `columns` that always holds the right option, if there is one."""

    rows: Sequence[Choices]
    columns: tuple[str, ...]
    key_column: str | None
    notes: tuple[str, ...]


def read_options(table: Table, columns: tuple[str, ...], key: str | None, layout: Layout) -> OptionRows:
    if len(columns) == 1:
        rows = read_cells([value_at(row, columns[0]) for row in table.rows], layout)
        found = OptionRows(rows, columns, None, (f"Options: in the column {columns[0]!r}.",))
    else:
        key = key if key in columns else None
        rows = [_across(row, columns, key) for row in table.rows]
        found = OptionRows(rows, columns, key, (f"Options: the columns {', '.join(map(repr, columns))}.",))
    return _without_prefixes(table, _with_texts_for_letters(table, found, layout))


def read_cells(values: Sequence[Any], layout: Layout) -> list[Choices]:
    """A list in a loose form counts only if the column has many: in one row it is likelier part of the question."""
    rows = [_read_cell(value, layout) for value in values]
    if 10 * sum(choices.loose for choices in rows) >= len(rows):
        return rows
    return [Choices() if choices.loose else choices for choices in rows]


def only_labels(choices: Choices) -> bool:
    """Such as `A`, `B`, `C`."""
    return all(len(text) < 12 for text in choices.texts) and counts_up([plain_label(text) for text in choices.texts])


def _read_cell(value: Any, layout: Layout) -> Choices:
    if not isinstance(value, str):
        return read_choices(value)
    if printed := printed_value(value):
        return read_choices(printed)
    return read_listed(value, join_continuations=layout.join_continuations)


def _across(row: Row, columns: Sequence[str], key: str | None) -> Choices:
    """A question with fewer options leaves the last columns blank. Beside a key's column, one may list the others."""
    texts: list[str] = []
    marked: list[int] = []
    for column in columns:
        value = value_at(row, column)
        if key and column != key and isinstance(value, str) and len(columns) == 2:
            value = printed_value(value) or value
        cell = [as_text(each) for each in value] if key and isinstance(value, list) else [as_text(value)]
        if column == key:
            marked += range(len(texts), len(texts) + len(cell))
        texts += cell
    while texts and not texts[-1].strip():
        texts.pop()
    return Choices(tuple(texts), marked=tuple(place for place in marked if place < len(texts)) if key else None)


def _with_texts_for_letters(table: Table, options: OptionRows, layout: Layout) -> OptionRows:
    """Where a row's options are `A`, `B`, `C`, what they stand for is listed in its question."""
    labelled = [index for index, choices in enumerate(options.rows) if only_labels(choices)]
    lettered = [index for index in labelled if plain_label(options.rows[index].texts[0]) == "A"]
    usual = 2 * len(labelled) > len(table.rows)
    asked = labelled if usual else lettered  # in a few rows, 1 to 4 are just the answers to "how many?"
    others = [column for column in table.columns if column not in options.columns]
    found = {column: _listed_for(table, column, options, asked, layout) for column in others}
    column = max(found, key=lambda column: len(found[column]), default="")
    listed = found.get(column, {})
    if usual and 2 * len(listed) <= len(asked):
        prose = any(" " in as_text(table.rows[index].get(other)).strip() for index in asked for other in others)
        if 2 * len(lettered) <= len(table.rows):
            note = "Most only count up, so can hold no cue. If they stand for texts, name those with --options."
            return dataclasses.replace(options, notes=(*options.notes, note))
        if prose and not layout.options:
            raise _only_letters(table, options, asked, layout)
        return dataclasses.replace(options, notes=(*options.notes, "They are only letters, which can hold no cue."))
    if not listed:
        return options
    texts = {name: [choices.texts for choices in each.values()] for name, each in found.items()}
    if rivals := [name for name in found if len(found[name]) == len(listed) and texts[name] != texts[column]]:
        advice = Advice.joined(" or ", *(settings(options=[name]) for name in (column, *rivals)))
        fault = f"{table.source}: the options are only letters, and two columns list texts: "
        raise BadInput(Advice(fault, PASS, " ", advice))
    rows = list(options.rows)
    for index in asked:
        rows[index] = listed.get(index, Choices() if usual else rows[index])
    note = f"In {len(listed):,} rows those are only labels, so the texts are read from the list in {column!r}."
    return OptionRows(rows, (column,) if usual else options.columns, options.key_column, (*options.notes, note))


def _only_letters(table: Table, options: OptionRows, indices: Sequence[int], layout: Layout) -> BadInput:
    head = f"{table.source}: the options in {', '.join(map(repr, options.columns))} are only letters"
    joining = msgspec.structs.replace(layout, join_continuations=True)
    for column in table.columns:
        if 2 * len(_listed_for(table, column, options, indices, joining)) > len(indices):
            fault = f"{head}, and their texts in {column!r} run over several lines: "
            return BadInput(Advice(fault, PASS, " ", Setting("join-continuations", True)))
    fault = f"{head}, and no other column has a list of what they stand for. {table.describe_columns()}"
    return BadInput(Advice(fault, " Name the column or columns of the options' texts with ", OPTIONS, "."))


def _listed_for(
    table: Table, column: str, options: OptionRows, indices: Sequence[int], layout: Layout
) -> dict[int, Choices]:
    """Of these rows, those whose text in `column` lists options under the very labels that the row has."""
    found = {}
    for index in indices:
        text, labels = table.rows[index].get(column), options.rows[index]
        if isinstance(text, str):
            listed = read_listed(text, join_continuations=layout.join_continuations)
            if len(listed.labels) > 1 and listed.labels == tuple(map(plain_label, labels.texts))[: len(listed.labels)]:
                found[index] = dataclasses.replace(listed, marked=labels.marked)
    return found


def _without_prefixes(table: Table, options: OptionRows) -> OptionRows:
    """One row of "A. Lincoln" and "B. Obama" has no prefix, so the file decides and not the row."""
    split = _prefixed_rows(options, rare=True)
    if 2 * sum(not begin_series(parts) for parts in split.values()) <= len(table.rows):
        split = _prefixed_rows(options, rare=False)
    plain = {index: parts for index, parts in split.items() if any(part.punctuated for part in parts)}
    lettered = {index: parts for index, parts in plain.items() if parts[0].label in LETTERS[:5]}
    if 2 * len(split) > len(table.rows):
        removed = split
    elif len(lettered) >= max(3, len(table.rows) / 20):
        removed = lettered
    elif lettered:
        note = f"Letter prefixes are too rare here to be removed: {rows_at(table, list(lettered))} kept one."
        return dataclasses.replace(options, notes=(*options.notes, note))
    else:
        return options
    mixed = [index for index, parts in removed.items() if mixes_styles(parts)]
    often = 10 * len(mixed) > len(removed)
    rows = [_bare(choices, removed.get(index), mixed=often) for index, choices in enumerate(options.rows)]
    kept = [index for index, choices in enumerate(options.rows) if index not in removed and _has_prefix(choices)]
    notes = [f"Their prefixes are removed in {len(removed):,} of {len(rows):,} rows; {rows_at(table, kept)} kept one."]
    if mixed:
        notes.append(
            f"In {rows_at(table, mixed)} the prefixes differ in style or in the space after them. "
            "If that gives the key away, the bare options no longer show it."
        )
    return dataclasses.replace(options, rows=rows, notes=(*options.notes, *notes))


def _prefixed_rows(options: OptionRows, *, rare: bool) -> dict[int, list[Prefixed]]:
    return {index: parts for index, choices in enumerate(options.rows) if (parts := _prefixes(choices, rare=rare))}


def _prefixes(choices: Choices, *, rare: bool) -> list[Prefixed]:
    """A row's options taken apart, if their labels count up, or are its letters in another order or with one gap."""
    parts = split_all(choices.texts, rare=rare)
    if rare and (len({part.rest for part in parts}) < len(parts) or mixes_styles(parts)):  # as in "A-list", "B-list"
        parts = split_all(choices.texts)
    labels = [part.label for part in parts]
    if parts and all(part.punctuated for part in parts):
        lettered = "A" in labels and len(set(labels) & set(LETTERS[: len(labels) + 1])) == len(labels) > 1
        return parts if lettered or counts_up(labels) else []
    distinct = len({part.rest for part in parts}) == len(parts)  # "A wins" and "B wins" have no prefix
    return parts if distinct and counts_up(labels) else []


def _bare(choices: Choices, parts: Sequence[Prefixed] | None, *, mixed: bool) -> Choices:
    if not parts:
        return choices
    labels = () if parts[0].label.isdigit() else tuple(part.label for part in parts)
    bare = dataclasses.replace(choices, texts=bare_texts(parts, mixed=mixed), labels=choices.labels or labels)
    again = split_all(bare.texts)
    doubled = [(part.label, part.style) for part in again] == [(part.label, part.style) for part in parts]
    return dataclasses.replace(bare, texts=bare_texts(again)) if doubled else bare  # as in A)A)21


def _has_prefix(choices: Choices) -> bool:
    """Whether any option begins with the letter or the number of its own position."""
    parts = zip(map(split_prefix, choices.texts), LETTERS, range(1, len(LETTERS) + 1), strict=False)
    return any(part and part.punctuated and part.label in (letter, str(number)) for part, letter, number in parts)

"""`build-mc`: any multiple-choice table becomes one item an option, under O2's drop rules."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from crosswalk.formats.batch_v1 import Layout
from crosswalk.formats.items_v1 import Built, Drop, in_order
from crosswalk.questions.columns import Options, find_options
from crosswalk.questions.keys import KEY_COLUMNS, find_keys
from crosswalk.questions.option_lines import (
    NO_CATEGORY,
    REASONS,
    Question,
    draw_pairs,
    drop_reason,
    key_letter,
    keyed_letters,
)
from custody import BadInput
from nullrunner.kit import MAX_ITEMS, MAX_POSITIONS, Row, Table, as_text, parse_table

MAX_OPTIONS = MAX_POSITIONS  # what is built here must be testable
EMPTY_OPTION = "empty_option"
ID_COLUMNS = ("id", "question_id", "qid")
CATEGORY_COLUMNS = ("category", "subject")


@dataclass(frozen=True)
class Read:
    table: Table
    options: Options
    keyed: Sequence[tuple[int, ...]]
    notes: tuple[str, ...]


def build_items(data: bytes, layout: Layout, *, source: str, pairs_seed: int | None = None) -> Built:
    read = _read(data, layout, source)
    table = read.table
    ids, id_note = _ids(table, layout.id)
    category = _optional_column(table, layout.category, CATEGORY_COLUMNS)
    kept: list[Question] = []
    dropped: list[Drop] = []
    for index, (name, choices, keyed) in enumerate(zip(ids, read.options.rows, read.keyed, strict=True)):
        reason = drop_reason(choices.texts, keyed, consecutive=choices.consecutive)
        if reason or not all(map(str.strip, choices.texts)):
            dropped.append(Drop(name, reason or EMPTY_OPTION, f"{table.unit} {table.numbers[index]}"))
        else:
            stratum = as_text(table.rows[index].get(category)).strip() if category else ""
            kept.append(Question(name, stratum or NO_CATEGORY, choices.texts, keyed[0]))
    ordered = read.options.ordered
    return Built(
        items=in_order(item for question in kept for item in question.items(positions=ordered)),
        dropped=dropped,
        eligible=len(table.rows),
        reasons=(*REASONS, EMPTY_OPTION),
        counts={"rows": len(table.rows), "categories": len({question.category for question in kept})},
        tallies={"keyed_letters": keyed_letters(kept)} if ordered else {},
        pairs=() if pairs_seed is None else draw_pairs(kept, seed=pairs_seed),
        notes=(*read.notes, id_note, f"Category: the column {category!r}." if category else "Category: none."),
    )


def _read(data: bytes, layout: Layout, source: str) -> Read:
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


def _interpret(table: Table, layout: Layout) -> Read:
    options = find_options(table, layout)
    sizes = [len(choices.texts) for choices in options.rows]
    if max(sizes) > MAX_OPTIONS:
        place = table.place(sizes.index(max(sizes)))
        raise BadInput(f"{place} has {max(sizes):,} options, and the limit is {MAX_OPTIONS:,}")
    if sum(sizes) > MAX_ITEMS:
        raise BadInput(f"{table.source} has {sum(sizes):,} options in all, and the limit is {MAX_ITEMS:,}")
    keyed, key_note = find_keys(table, options, layout)
    return Read(table, options, keyed, (*table.notes, *options.notes, key_note))


def _headerless(table: Table, layout: Layout) -> Read:
    """As MMLU has it, unless flags say otherwise: the question, its options, and the key."""
    filled = [column for column in table.columns if any(row[column].strip() for row in table.rows)]
    key = layout.key or filled[-1]
    between = [column for column in filled[1:] if column not in (key, layout.id, layout.category)]
    options = layout.options or tuple(between or filled[:1])
    read = _interpret(table, msgspec.structs.replace(layout, options=options, key=key))
    # A column of ids or passages before the options would shift every key.
    keyed = {place for places in read.keyed for place in places}
    if not layout.options and len(options) > 1 and not keyed >= {0, len(options) - 1}:
        raise BadInput(
            f"{table.source} has no header, and the first or the last of the columns {', '.join(options)} is never "
            "keyed, so it may be no option. Name the options' columns by number, as in --options 2,3,4,5."
        )
    return Read(table, read.options, read.keyed, ("No header: columns are numbered from 1.", *read.notes))


def _ids(table: Table, name: str | None) -> tuple[list[str], str]:
    """A column that was not asked for serves only if it tells all rows apart."""
    if column := _optional_column(table, name, ID_COLUMNS):
        ids, seen = [as_text(row.get(column)).strip() for row in table.rows], {""}
        for index, each in enumerate(ids):
            if each in seen and name:
                raise BadInput(f"{table.place(index)}: its {column!r} is blank or repeated. Pass --id none.")
            seen.add(each)
        if len(seen) > len(ids):
            return ids, f"Id: the column {column!r}."
    return [f"{index:06d}" for index in range(len(table.rows))], "Id: the row's index, from 0."


def _optional_column(table: Table, name: str | None, usual: Sequence[str]) -> str | None:
    return None if name == "none" else table.column(name) if name else table.find(*usual)

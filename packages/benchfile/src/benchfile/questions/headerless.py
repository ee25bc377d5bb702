"""A table with no header. As MMLU has it, its columns are the question, the options and the key; else we ask."""

import re
import statistics
from collections import Counter
from collections.abc import Sequence

import msgspec

from benchfile.questions.keys import KEY_COLUMNS
from benchfile.questions.layout import NO_HEADER, OPTIONS, Layout, settings
from benchfile.questions.prefixes import LETTERS, plain_label
from benchfile.tables.reader import Table, as_text
from custody import BadInput
from custody.kit import PASS, Advice

Columns = dict[str, list[str]]

_SMALL_INDEX = re.compile(r"[0-9](?:\.0)?")


def begins_with_a_question(table: Table, layout: Layout) -> bool:
    """Whether the first row's key is a letter, an index or one of its other cells, as no column's name would be."""
    if not all(name.isdigit() for name in (*layout.options, layout.key) if name):
        return False
    columns = _filled(table)
    first = {column: cells[0] for column, cells in columns.items() if cells[0]}
    key = first.pop(layout.key or _key_column(columns, layout), "")
    named = any(cell.lower() in ("question", *KEY_COLUMNS) for cell in list(first.values())[:2])  # as in answer,A,B
    return not named and (len(plain_label(key)) == 1 or key.removesuffix(".0").isdigit() or key in first.values())


def may_lack_a_header(table: Table) -> bool:
    """Whether the rows end in keys, and nothing in the first is a known name: its own key may just be faulty."""
    columns = list(_filled(table).values())
    named = any(cells[0].lower() in ("question", *KEY_COLUMNS) for cells in columns)
    return not named and len(columns) > 3 and _mostly([_is_key(cell) for cell in columns[-1]])


def numbered_layout(table: Table, layout: Layout, *, keyed: bool) -> Layout:
    """The layout with its options and key filled in. `keyed` says that the keys are in this table.

    A column of ids or passages would shift every key, so the usual order is taken only if the keys bear it out.
    """
    columns = _filled(table)
    if layout.fixed_options:
        return msgspec.structs.replace(layout, key=layout.key or (list(columns)[-1] if keyed else None))
    if not keyed:
        if not layout.options and len(columns) > 1:
            raise _ask(table, "its keys are in another file", "")
        return msgspec.structs.replace(layout, options=layout.options or tuple(columns))
    key = table.column(layout.key) if layout.key else _key_column(columns, layout)
    if layout.options:
        return msgspec.structs.replace(layout, key=key)
    keys = columns.get(key, [])
    others = {column: cells for column, cells in columns.items() if column not in (key, layout.id, layout.category)}
    options = [column for column in others if column != next(iter(columns))]
    if len(options) < 2:
        return msgspec.structs.replace(layout, options=tuple(options or others), key=key)
    count = _options_keyed(keys, others, layout)
    usual = _is_first_keyed(keys, layout) and bool(layout.key or key == list(columns)[-1])
    if _asks(columns[options[0]]) and not _asks(columns[options[-1]]):
        usual = False
    if count is None or (usual and count == len(options)):
        return msgspec.structs.replace(layout, options=tuple(options), key=key)
    likely = _likely_options(others, count)
    advice = settings(options=likely, key=key) if likely else ""
    if count < len(options):
        fault = f"its keys span {count} options, so some of the columns {', '.join(options)} are never keyed"
    else:
        fault = "its columns may not be the question, the options and the key, in that order"
    raise _ask(table, fault, advice)


def _ask(table: Table, fault: str, advice: str) -> BadInput:
    head = f"{table.source} has no header, and {fault}. "
    if advice:
        return BadInput(Advice(head, "By what they hold, ", PASS, " ", NO_HEADER, " ", advice))
    return BadInput(Advice(head, "Add a header, or name the options' columns by number, from 1, with ", OPTIONS, "."))


def _filled(table: Table) -> Columns:
    columns = {column: [as_text(row.get(column)).strip() for row in table.rows] for column in table.columns}
    return {column: cells for column, cells in columns.items() if any(cells)}


def _key_column(columns: Columns, layout: Layout) -> str:
    """The last, unless it holds no keys and just one other column holds only letters or small numbers."""
    free = [column for column in columns if column not in (layout.id, layout.category, *layout.options)] or list(
        columns
    )
    keylike = [column for column in free if _mostly([_is_key(cell) for cell in columns[column]], 0.9)]
    last = free[-1]
    if len(keylike) != 1 or _matched_columns(columns[last], {name: columns[name] for name in columns if name != last}):
        return last
    return keylike[0]


def _is_key(cell: str) -> bool:
    return plain_label(cell) in LETTERS[:10] or bool(_SMALL_INDEX.fullmatch(cell))


def _matched_columns(keys: Sequence[str], columns: Columns) -> list[int]:
    """Where keys are the options' texts, the places of the columns that they are found in."""
    rows = list(zip(keys, zip(*columns.values(), strict=True), strict=False))
    places = [cells.index(key) for key, cells in rows if key and key in cells]
    return sorted(set(places)) if 10 * len(places) >= 9 * len(keys) else []


def _options_keyed(keys: Sequence[str], columns: Columns, layout: Layout) -> int | None:
    """How many options lie between the first and the last that the keys can name; None if they name none."""
    if layout.key_kind in (None, "text") and (places := _matched_columns(keys, columns)):
        return places[-1] - places[0] + 1
    labels = Counter(plain_label(key).removesuffix(".0") for key in keys)
    letters = [LETTERS.index(label) + 1 for label in labels if label in LETTERS[: len(columns)]]
    numbers = [int(label) for label in labels if label.isascii() and label.isdigit() and len(label) < 3]
    numbers = [number for number in numbers if number <= len(columns)]
    if letters:
        return max(letters)
    if not numbers:
        return None
    from_zero = layout.key_kind == "index0" or (0 in numbers and layout.key_kind != "index1")
    return max(numbers) + 1 if from_zero else max(numbers)


def _is_first_keyed(keys: Sequence[str], layout: Layout) -> bool:
    labels = {plain_label(key).removesuffix(".0") for key in keys}
    first = {"0"} if layout.key_kind == "index0" else {"A", "0", "1"}
    return not labels.isdisjoint(first) or not all(map(_is_key, labels))


def _likely_options(columns: Columns, count: int) -> list[str]:
    """What is left without ids, categories, the question and an explanation, if that is as many as the keys span."""
    names = list(columns)
    asking = [name for name in names[:-count] if _asks(columns[name])]
    if asking:
        question = asking[-1]
    else:
        question = next((name for name in names if not _is_label(columns[name])), names[-1])
        if not _mostly([" " in cell or not cell.isascii() for cell in columns[question]]):
            return []
    rest = names[names.index(question) + 1 :]
    if len(rest) == count + 1 and _unlike(columns[rest[-1]], [columns[name] for name in rest[:-1]]):
        rest.pop()
    return rest if len(rest) == count else []


def _asks(cells: Sequence[str]) -> bool:
    return _mostly([cell.endswith(("?", "？", ":")) for cell in cells])


def _is_label(cells: Sequence[str]) -> bool:
    """A category has few values, and an id is one word with a digit."""
    ids = all(" " not in cell and any(map(str.isdigit, cell)) for cell in cells)
    return ids or 2 * len(set(cells)) <= len(cells)


def _unlike(cells: Sequence[str], options: Sequence[Sequence[str]]) -> bool:
    """Whether a column is a label among texts, or far longer than any of the options."""
    if _is_label(cells) and all(cells) and not any(map(_is_label, options)):
        return True
    return statistics.mean(map(len, cells)) > 2 * max(statistics.mean(map(len, option)) for option in options)


def _mostly(facts: Sequence[bool], share: float = 0.5) -> bool:
    return sum(facts) > share * len(facts)

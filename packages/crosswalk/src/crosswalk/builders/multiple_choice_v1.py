"""How a `crosswalk_build_v1` record's items came from a multiple-choice file, kept so that its data gives them again.

It misreads some files that `benchfile` reads rightly, and must stay as it is. Since it only meets files that it
has read before, it has none of that reader's questions or advice.
"""

import contextlib
import dataclasses
import re
import string
from collections.abc import Sequence
from typing import Any

import msgspec

from benchfile import Row, Table, as_text, parse_table
from benchfile.kit import Choices, bare_name, key_letter, numbered_families, parse_options, printed_value, read_choices
from crosswalk.formats.batch_v1 import TableParser
from custody import BadInput

_CELLS = ("choices", "options", "endings", "answer_choices", "candidates", "target_scores", "mc1_targets")
_QUESTIONS = ("question", "input", "prompt", "query", "problem", "text", "answers")
_CORRECT = ("correct_answer", "correct", "right_answer", "answer")
_KEYS = (
    *("answer", "answerKey", "answer_key", "answer_idx", "answer_index", "answer_letter", "key", "label", "gold"),
    *("gold_index", "target", "correct", "correct_answer", "correct_option", "correct_answer_num", "cop", "solution"),
)
_NUMBERED = re.compile(r"(|option|opt|op|choice|answer|ans|mcanswer|ending|sol|alternative)([a-z]|\d\d?)")
_DISTRACTOR = re.compile(r"(incorrect|wrong|distractor)(answer|option|choice)?\d\d?")
_PREFIX = re.compile(r"\s*+(?:\(([A-Za-z])\)|([A-Za-z])[.):])\s*+")
_INDEX = re.compile(r"([0-9]{1,4})(?:\.0+)?")
_LETTERED = re.compile(r"\(?([A-Z])[.):]\s*+(.+)", re.DOTALL)


@dataclasses.dataclass(frozen=True)
class RowsV1:
    """Each row's options, with its keyed positions as `marked`. Only `ordered` options have a position."""

    table: Table
    choices: Sequence[Choices]
    ordered: bool


def read_rows(data: bytes, parser: TableParser, *, source: str) -> RowsV1:
    if parser.header is not False:
        with contextlib.suppress(BadInput):
            return _read(parse_table(data, source=source, encoding=parser.encoding), parser)
    table = parse_table(data, source=source, encoding=parser.encoding, header=False)
    filled = [column for column in table.columns if any(as_text(row.get(column)).strip() for row in table.rows)]
    key = parser.key or filled[-1]
    between = [column for column in filled[1:] if column not in (key, parser.id, parser.category)]
    options = parser.options or tuple(between or filled[:1])
    return _read(table, msgspec.structs.replace(parser, options=options, key=key))


def _read(table: Table, parser: TableParser) -> RowsV1:
    columns, correct = (tuple(map(table.column, parser.options)), None) if parser.options else _find(table, parser)
    key = table.column(parser.key) if parser.key else correct
    rows = [_choices(row, columns, parser) for row in table.rows]
    bare = [_without_prefixes(choices) for choices in rows]
    if 2 * sum(choices is not None for choices in bare) > len(rows):
        rows = [stripped or choices for stripped, choices in zip(bare, rows, strict=True)]
    if len(columns) > 1 and key and key in columns:
        place = columns.index(key)
        return RowsV1(table, _marked(rows, [(place,) if place < len(row.texts) else () for row in rows]), False)
    if not key and 2 * sum(row.marked is not None for row in rows) > len(rows):
        return RowsV1(table, rows, True)
    readings = [
        [_positions(row.get(column), kind, choices, columns) for row, choices in zip(table.rows, rows, strict=True)]
        for column in ([key] if key else map(table.find, _KEYS))
        if column and column not in columns
        for kind in ([parser.key_kind] if parser.key_kind else ["letter", "index0", "index1", "text"])
    ]
    best = max(readings, key=lambda keyed: sum(map(bool, keyed)), default=[])
    if not any(best):
        raise BadInput(f"{table.source} has no keys")
    return RowsV1(table, _marked(rows, best), True)


def _marked(rows: Sequence[Choices], keyed: Sequence[tuple[int, ...]]) -> list[Choices]:
    return [dataclasses.replace(row, marked=places) for row, places in zip(rows, keyed, strict=True)]


def _find(table: Table, parser: TableParser) -> tuple[tuple[str, ...], str | None]:
    sample = table.rows[:: max(1, len(table.rows) // 200)]

    def holding(names: Sequence[str]) -> list[tuple[str, ...]]:
        columns = [(column,) for column in dict.fromkeys(map(table.find, names)) if column]
        return [each for each in columns if any(len(_choices(row, each, parser).texts) > 1 for row in sample)]

    found = [*numbered_families(table.columns, _NUMBERED), *holding(_CELLS)]
    distractors = [column for column in table.columns if _DISTRACTOR.fullmatch(bare_name(column))]
    if not found and distractors and (correct := table.find(*_CORRECT)):
        return (correct, *distractors), correct
    found = found or holding(_QUESTIONS)
    if len(found) != 1:
        raise BadInput(f"{table.source} has no one place for its options")
    return found[0], None


def _choices(row: Row, columns: Sequence[str], parser: TableParser) -> Choices:
    if len(columns) > 1:
        texts = [as_text(row.get(column)) for column in columns]
        while texts and not texts[-1].strip():
            texts.pop()
        return Choices(tuple(texts))
    value = row.get(columns[0])
    if not isinstance(value, str):
        return read_choices(value)
    if printed := printed_value(value):
        return read_choices(printed)
    block = parse_options(value, join_continuations=parser.join_continuations)
    return Choices(block.texts, block.letters, consecutive=block.consecutive)


def _without_prefixes(choices: Choices) -> Choices | None:
    texts = []
    for text, letter in zip(choices.texts, string.ascii_uppercase, strict=False):
        prefix = _PREFIX.match(text)
        if not prefix or (prefix[1] or prefix[2]).upper() != letter:
            return None
        texts.append(text[prefix.end() :])
    return dataclasses.replace(choices, texts=tuple(texts)) if 2 <= len(texts) == len(choices.texts) else None


def _positions(value: Any, kind: str, choices: Choices, columns: Sequence[str]) -> tuple[int, ...]:
    typed = as_text(value[0] if isinstance(value, list) and len(value) == 1 else value)
    key, count = typed.strip(), len(choices.texts)
    if not key:
        return ()
    if kind == "text":
        return _places(typed, choices.texts) or _places(key, [text.strip() for text in choices.texts])
    if kind != "letter":
        index = _INDEX.fullmatch(key)
        return _places(int(index[1]), range(1, count + 1) if kind == "index1" else range(count)) if index else ()
    labels = [key_letter(label) for label in choices.labels] or list(string.ascii_uppercase[:count])
    if found := _places(key_letter(key), labels):
        return found
    if both := _LETTERED.fullmatch(key):
        return tuple(place for place in _places(both[1], labels) if choices.texts[place].strip() == both[2])
    if len(columns) > 1 and not key.isdigit():
        return _places(key.lower(), [column.lower() for column in columns[:count]])
    return ()


def _places(wanted: object, among: Sequence[object]) -> tuple[int, ...]:
    return tuple(place for place, each in enumerate(among) if each == wanted)

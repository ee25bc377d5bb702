"""Where a multiple-choice table keeps its options. A layout that could be read two ways is asked about."""

import re
import shlex
import string
from collections.abc import Sequence
from dataclasses import dataclass

from crosswalk.formats.batch_v1 import Layout
from crosswalk.questions.cells import Choices, read_choices, without_prefixes
from custody import BadInput
from nullrunner.kit import Row, Table, as_text

CELL_COLUMNS = ("choices", "options", "endings", "answer_choices", "candidates", "target_scores", "mc1_targets")
QUESTION_COLUMNS = ("question", "input", "prompt", "query", "problem", "text", "answers")
CORRECT_COLUMNS = ("correct_answer", "correct", "right_answer", "answer")

_NUMBERED = re.compile(r"(|option|opt|op|choice|answer|ans|mcanswer|ending|sol|alternative)([a-z]|\d\d?)")
_DISTRACTOR = re.compile(r"(incorrect|wrong|distractor)(answer|option|choice)?\d\d?")


@dataclass(frozen=True)
class OptionRows:
    """Every row's options. Where the key has a column of its own among them, their order means nothing."""

    rows: Sequence[Choices]
    columns: tuple[str, ...]
    ordered: bool
    notes: tuple[str, ...]


def find_options(table: Table, layout: Layout) -> OptionRows:
    key = layout.key and table.column(layout.key)
    if layout.options:
        columns = tuple(map(table.column, layout.options))
    else:
        columns, correct = _recognise(table, layout)
        key = key or correct
    if len(set(columns)) < len(columns):
        raise BadInput("--options names a column twice")
    if len(columns) == 1:
        rows = [read_choices(row.get(columns[0]), join_continuations=layout.join_continuations) for row in table.rows]
        note = f"Options: in the column {columns[0]!r}."
    else:
        marked = (columns.index(key),) if key in columns else None
        rows = [_across(row, columns, marked) for row in table.rows]
        note = f"Options: the columns {', '.join(map(repr, columns))}."
    ordered = len(columns) == 1 or key not in columns
    # One row of "A. Lincoln" and "B. Obama" is no prefix, so the file decides and not the row.
    bare = [without_prefixes(choices) for choices in rows]
    if 2 * sum(choices is not None for choices in bare) <= len(rows):
        return OptionRows(rows, columns, ordered, (note,))
    rows = [stripped or choices for stripped, choices in zip(bare, rows, strict=True)]
    return OptionRows(rows, columns, ordered, (note, "Their letter prefixes are removed."))


def _across(row: Row, columns: Sequence[str], marked: tuple[int, ...] | None) -> Choices:
    """A question with fewer options leaves the last columns blank."""
    texts = [as_text(row.get(column)) for column in columns]
    while texts and not texts[-1].strip():
        texts.pop()
    return Choices(tuple(texts), marked=marked and tuple(place for place in marked if place < len(texts)))


def _recognise(table: Table, layout: Layout) -> tuple[tuple[str, ...], str | None]:
    """The columns of the options, and the one among them that is always correct, if there is one."""
    found = [*_numbered_families(table.columns), *_holding_options(table, CELL_COLUMNS, layout)]
    distractors = [column for column in table.columns if _DISTRACTOR.fullmatch(_bare(column))]
    if not found and distractors and (correct := table.find(*CORRECT_COLUMNS)):
        return (correct, *distractors), correct
    found = found or _holding_options(table, QUESTION_COLUMNS, layout)
    if not found:
        raise BadInput(
            f"{table.source}: cannot tell where the options are. {table.describe_columns()} "
            "Name their column, or their columns, with --options."
        )
    if len(found) > 1:
        choices = " or ".join(f"--options {shlex.quote(','.join(columns))}" for columns in found)
        raise BadInput(f"{table.source} has options in more than one place: pass {choices}")
    return found[0], None


def _holding_options(table: Table, names: Sequence[str], layout: Layout) -> list[tuple[str, ...]]:
    """Those of these columns in which some cell holds two options or more, judged on a few hundred rows."""
    sample = table.rows[:: max(1, len(table.rows) // 200)]
    found: list[tuple[str, ...]] = []
    for column in dict.fromkeys(filter(None, map(table.find, names))):
        cells = (read_choices(row.get(column), join_continuations=layout.join_continuations) for row in sample)
        if any(len(choices.texts) > 1 for choices in cells):
            found.append((column,))
    return found


def _numbered_families(columns: Sequence[str]) -> list[tuple[str, ...]]:
    """Such as A, B, C, or option_1, option_2: names with one stem, counted without a gap from A, 0 or 1."""
    families: dict[str, dict[str, str]] = {}
    for column in columns:
        if (found := _NUMBERED.fullmatch(_bare(column))) and found[0] != "q":  # Q is the question
            families.setdefault(found[1], {})[found[2]] = column
    runs = []
    for members in families.values():
        for order in (list(string.ascii_lowercase), [str(number) for number in range("0" not in members, 100)]):
            present = [place for place, suffix in enumerate(order) if suffix in members]
            if len(present) > 1 and present == list(range(len(present))):
                runs.append(tuple(members[order[place]] for place in present))
    return runs


def _bare(column: str) -> str:
    return re.sub(r"[\W_]+", "", column.lower())

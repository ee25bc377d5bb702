"""Where a multiple-choice table keeps its options. A layout that could be read two ways is asked about."""

import re
import shlex
import string
from collections.abc import Sequence

from benchfile.questions.cells import Choices
from benchfile.questions.layout import OPTIONS, Layout, NoOptions, settings
from benchfile.questions.options import OptionRows, only_labels, read_cells, read_options
from benchfile.tables.reader import Table, value_at
from custody import BadInput
from custody.kit import PASS, Advice, Setting

CELL_COLUMNS = ("choices", "options", "endings", "answer_choices", "candidates", "target_scores", "mc1_targets")
QUESTION_COLUMNS = ("question", "input", "prompt", "query", "problem", "text", "answers")
CORRECT_COLUMNS = ("correct_answer", "correct", "right_answer", "answer")

_NUMBERED = re.compile(
    r"(|option|opt|op|choice|answer|ans|mcanswer|ending|sol|solution|alternative|sentencequiz|选项)([a-z]|\d\d?)"
)
_DISTRACTOR = re.compile(r"(incorrect|wrong|distractor)(answer|option|choice)?\d\d?")
_DISTRACTOR_LISTS = ("incorrect_answers", "wrong_answers", "distractors")


def find_options(table: Table, layout: Layout, *, keyed: bool) -> OptionRows:
    """`keyed` says that the keys are in this table."""
    if layout.fixed_options:
        return _fixed(table, layout)
    key = table.column(layout.key) if layout.key and keyed else None
    if layout.options:
        columns = tuple(map(table.column, layout.options))
    else:
        columns, correct = _recognise(table, layout)
        key = key or correct
    if len(set(columns)) < len(columns):
        raise BadInput(Advice(OPTIONS, " names a column twice"))
    return read_options(table, columns, key, layout)


def _fixed(table: Table, layout: Layout) -> OptionRows:
    texts, setting = layout.fixed_options, Setting("fixed-options")
    if layout.options:
        raise BadInput(Advice(setting, " and ", OPTIONS, " both give the options: leave one out"))
    if len({text.strip() for text in texts} - {""}) < max(len(texts), 2):
        raise BadInput(Advice(setting, " needs two texts or more, which all differ and are not blank"))
    note = f"Options: {', '.join(map(repr, texts))}, for every row."
    return OptionRows([Choices(texts)] * len(table.rows), (), None, (note,))


def _recognise(table: Table, layout: Layout) -> tuple[tuple[str, ...], str | None]:
    """The columns of the options, and the one among them that is always correct, if there is one."""
    cells = _holding_options(table, CELL_COLUMNS, layout)
    found = [*numbered_families(table.columns), *((column,) for column in cells)]
    if len(found) > 1:  # the letters may have a column beside the texts
        letters = [(column,) for column, rows in cells.items() if all(map(_only_capitals, rows))]
        found = [columns for columns in found if columns not in letters] or found
    if not found:
        distractors = [column for column in table.columns if _DISTRACTOR.fullmatch(bare_name(column))]
        distractors = distractors or list(_holding_options(table, _DISTRACTOR_LISTS, layout))
        if distractors and (correct := table.find(*CORRECT_COLUMNS)):
            return (correct, *distractors), correct
        _refuse_several_right_answers(table)
        questions = _holding_options(table, QUESTION_COLUMNS, layout)
        strict = [column for column, rows in questions.items() if not all(choices.loose for choices in rows)]
        found = [(column,) for column in strict or questions]
    if not found:
        fault = f"{table.source}: cannot tell where the options are. {table.describe_columns()}"
        raise NoOptions(Advice(fault, " Name their column, or their columns, with ", OPTIONS, "."))
    if len(found) > 1:
        advice = Advice.joined(" or ", *(settings(options=columns) for columns in found))
        raise BadInput(Advice(f"{table.source} has options in more than one place: ", PASS, " ", advice))
    return found[0], None


def _only_capitals(choices: Choices) -> bool:
    return only_labels(choices) and choices.texts[0].isupper()


def _refuse_several_right_answers(table: Table) -> None:
    """As TruthfulQA has them: a list of right answers and a list of wrong ones."""
    right, wrong = table.find("correct_answers", "right_answers"), table.find(*_DISTRACTOR_LISTS)
    if not right or not wrong:
        return
    command = ["nullrunner", "test", table.source, "--explode", f"{right}=0,{wrong}=1"]
    if any(isinstance(row.get(wrong), str) and ";" in row[wrong] for row in table.rows):
        command += ["--split", ";"]
    lines = [
        f"{table.source}: its rows have several keys, in {right!r}, and a multiple-choice question has one.",
        f"To test all the right answers against all the wrong ones: {shlex.join(command)}",
    ]
    best, other = table.find("best_answer"), table.find("best_incorrect_answer")
    if best and (other or "--split" not in command):
        lines.append(Advice("For one key a question, ", PASS, " ", settings(options=[best, other or wrong], key=best)))
    raise BadInput(Advice.joined("\n  ", *lines))


def _holding_options(table: Table, names: Sequence[str], layout: Layout) -> dict[str, list[Choices]]:
    """Those of these columns in which some cell holds two options or more, with such cells, of a few hundred rows."""
    sample = table.rows[:: max(1, len(table.rows) // 200)]
    found = {}
    for column in dict.fromkeys(filter(None, map(table.find, names))):
        cells = read_cells([value_at(row, column) for row in sample], layout)
        if holding := [choices for choices in cells if len(choices.texts) > 1]:
            found[column] = holding
    return found


def numbered_families(columns: Sequence[str], pattern: re.Pattern[str] = _NUMBERED) -> list[tuple[str, ...]]:
    """Such as A, B, C, or option_1, option_2: names with one stem, counted without a gap from A, 0 or 1."""
    families: dict[str, dict[str, str]] = {}
    for column in columns:
        if (found := pattern.fullmatch(bare_name(column))) and found[0] != "q":  # Q is the question
            families.setdefault(found[1], {})[found[2]] = column
    runs = []
    for members in families.values():
        for order in (list(string.ascii_lowercase), [str(number) for number in range("0" not in members, 100)]):
            present = [place for place, suffix in enumerate(order) if suffix in members]
            if len(present) > 1 and present == list(range(len(present))):
                runs.append(tuple(members[order[place]] for place in present))
    return runs


def bare_name(column: str) -> str:
    return re.sub(r"[\W_]+", "", column.lower())

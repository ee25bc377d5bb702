"""A first prompt for a benchmark, from the names and the contents of its columns. Only a draft relies on it."""

import keyword
import re
from collections.abc import Collection, Sequence
from typing import Any

from benchfile import QuestionFile, Row, Table, as_text, value_at
from lmtrial.tasks.entries import Entry, fingerprint
from lmtrial.tasks.templates import render, values_of

_CONTEXTS = ("passage", "context", "article", "story", "paragraph", "premise", "ctx")
_QUESTIONS = ("question", "question.stem", "question_stem", "query", "input", "prompt", "problem", "goal", "sentence")
_ANSWERS = ("answer", "target", "output", "final_answer", "solution", "gold", "label", "completion", "response")
_LISTING = "{% for o in options %}{{ o.letter }}. {{ o.text }}\n{% endfor %}"
_TAKEN = ("row", "options", "stem", "true", "false", "none", "self")
_SHOTS = 4


def choice_prompts(found: QuestionFile) -> dict[str, Any]:
    """Where the file lists its options inside the question, so does the prompt."""
    table, first = found.table, found.questions[0]
    used = [*found.option_columns, found.key_column, found.id_column, found.category_column]
    question = _question(table, used, stem=first.stem)
    return {
        "lettered": first.stem is not None,
        "prompt": f"{question}\n{_LISTING if first.stem is not None else ''}Answer:",
        "lettered_prompt": f"{question}\n{_LISTING}Answer:",
    }


def generation_keys(table: Table) -> dict[str, Any] | None:
    answer = table.find(*_ANSWERS)
    if answer is None or not any(_is_text(table.rows[0], column) for column in table.columns if column != answer):
        return None
    answers, field = [as_text(value_at(row, answer)) for row in table.rows], _field(answer)
    worked = all("####" in each for each in answers)
    numeric = all(re.fullmatch(r"-?[0-9][0-9,]*(\.[0-9]+)?", each.split("####")[-1].strip()) for each in answers)
    long = worked or any("\n" in each or len(each) > 100 for each in answers)
    # Shots are taken by category, and a small category would have none to spare.
    shots = _SHOTS if len(answers) >= 5 * _SHOTS and not table.find("category", "subject") else 0
    prompt = f"{_question(table, [answer])}\nAnswer:"
    entries = (Entry(str(index), None, row) for index, row in enumerate(table.rows))
    asked = [fingerprint([render("prompt", prompt, values_of(entry, ()), entry=entry)]) for entry in entries]
    return {
        "prompt": prompt,
        "target": f"{{{{ {field}.split('####')[-1] }}}}" if worked else f"{{{{ {field} }}}}",
        "shot_answer": f" {{{{ {field} }}}}",
        "answer": "last_number" if numeric else "exact",
        "stop": ["\n\n", "\nQuestion:"] if long else ["\n"],
        "max_tokens": 256 if long else 64,
        "shots": shots,
        "sample": sum(each not in asked[:shots] for each in asked),
    }


def _question(table: Table, used: Collection[str | None], *, stem: str | None = None) -> str:
    first = table.rows[0]
    context, question = (_first_text(table, names, used) for names in (_CONTEXTS, _QUESTIONS))
    if question is None and context is None and stem is None:
        texts = [column for column in table.columns if column not in used and _is_text(first, column)]
        question = max(
            texts, key=lambda column: sum(len(as_text(row.get(column))) for row in table.rows[:100]), default=None
        )
    lines = [f"{{{{ {_field(context)} }}}}"] if context else []
    if stem is not None or question:
        text = stem if stem is not None else as_text(value_at(first, question or ""))
        label = "" if re.search(r"(?im)^(question|q):", text) else "Question: "
        lines.append(f"{label}{{{{ {'stem' if stem is not None else _field(question or '', table.columns)} }}}}")
    return "\n".join(lines) or "Question: Which is right?"


def _first_text(table: Table, names: Sequence[str], used: Collection[str | None]) -> str | None:
    columns = (table.find(name) for name in names)
    return next(
        (
            each
            for each in columns
            if each and each not in used and any(_is_text(row, each) for row in table.rows[:100])
        ),
        None,
    )


def _is_text(row: Row, column: str) -> bool:
    value = value_at(row, column)
    return isinstance(value, str) and bool(value.strip())


def _field(column: str, columns: Collection[str] = ()) -> str:
    """A column as a template names it."""
    if column.isidentifier() and not keyword.iskeyword(column) and column.lower() not in _TAKEN:
        return column
    parts = column.split(".") if columns and column not in columns else [column]
    return "row" + "".join(f"[{part!r}]" for part in parts)

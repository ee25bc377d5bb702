"""Scores that another tool gave: in a table, in an inspect log, or in lm-eval's samples."""

import dataclasses
import math
import re
from collections.abc import Collection, Sequence
from typing import Any

from benchfile import Table, as_text, parse_table
from custody import BadInput
from lmtrial.core.rows import GivenRow
from lmtrial.sources.imported.inspect_logs import inspect_row, read_inspect_log
from lmtrial.sources.imported.logged import Answer, Log, Logged
from lmtrial.tasks.entries import ID_COLUMNS, Entry, texts_of
from lmtrial.tasks.preparation import PreparedTask
from lmtrial.tasks.prompts import Call

# The letters are inspect's: correct, incorrect, partly correct, and no answer.
_WORDS = {"c": 1.0, "i": 0.0, "p": 0.5, "n": 0.0, "true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_MISSING = ("", "nan", "none", "null", "na", "n/a")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]{1,3})?")
_TELLING_LENGTH = 16  # a shorter field, such as a label, is no question


def read_given_log(data: bytes, source: str, name: str | None) -> Log:
    """`name` says which score to take, where the file has several."""
    scores: list[dict[str, Any]] = []

    def scored_row(sample: Any, source: str) -> Logged:
        scores.append({} if sample.get("invalidation") else _inspect_scores(sample.get("scores")))
        return inspect_row(sample, source)

    if log := read_inspect_log(data, source, scored_row):
        chosen = _chosen(name, {key: None for own in scores for key in own}, source)
        rows = [
            dataclasses.replace(row, answer=_answer(own.get(chosen), row.place))
            for row, own in zip(log.rows, scores, strict=True)
        ]
        return Log(rows, log.about)
    table = parse_table(data, source=source, encoding=None)
    if {"doc", "arguments", "resps"} <= set(table.columns):
        return Log(_lm_eval_rows(table, name), {"format": "lm-eval"})
    return Log(_plain_rows(table, name), {"format": "table"})


def known_by_id(task: PreparedTask, rows: Sequence[Logged]) -> list[Logged]:
    """An agent's log may wrap a question in a text of its own, and the task's file may hold nothing but ids.

    So a row goes by its id, if the file has that id and no question that the row contradicts. Others go by content.
    """
    entries = {entry.id: entry for entry in task.all_entries if _has_own_id(entry)}

    def agrees(row: Logged, entry: Entry) -> bool:
        logged = " ".join(" ".join([*row.fields, row.prompt or ""]).split())
        texts = [" ".join(text.split()) for text in texts_of(entry.row) if text not in (entry.id, entry.category)]
        telling = [text for text in texts if len(text) >= _TELLING_LENGTH]
        return not telling or any(text in logged for text in telling)

    return [
        dataclasses.replace(row, fields=(), prompt=None)
        if (row.fields or row.prompt) and row.sample[1] in entries and agrees(row, entries[row.sample[1]])
        else row
        for row in rows
    ]


def given_row(task: PreparedTask, call: Call, row: Logged, answer: Answer) -> GivenRow:
    low, high = task.table.range or (0.0, 1.0)
    if answer.score is None or not low <= answer.score <= high:
        raise BadInput(
            f"{row.place} has the score {answer.score:g}, and the task's `range` is [{low:g}, {high:g}]. Set `range` "
            "to the lowest and the highest score that are possible."
        )
    return GivenRow(call.id, answer.score, call.repeat)


def _has_own_id(entry: Entry) -> bool:
    """Whether its id is a value of its row, and not the row's place in the file."""
    return any(text.strip() == entry.id for text in texts_of(entry.row))


def _inspect_scores(scores: Any) -> dict[str, Any]:
    """By scorer. One that gives several values has each under SCORER.KEY."""
    found: dict[str, Any] = {}
    for scorer, score in dict(scores or {}).items():
        value = score["value"]
        found |= (
            {f"{scorer}.{key}": each for key, each in value.items()} if isinstance(value, dict) else {scorer: value}
        )
    return found


def _lm_eval_rows(table: Table, name: str | None) -> list[Logged]:
    """lm-eval writes a row for each filter, with each metric in it."""
    named = [
        {f"{metric},{row.get('filter', 'none')}": row.get(metric) for metric in _texts(row.get("metrics"))}
        for row in table.rows
    ]
    offered = list({key: None for own in named for key in own})
    alike = [key for key in offered if key.partition(",")[0] == name]
    chosen = _chosen(alike[0] if len(alike) == 1 else name, offered, table.source)
    rows = []
    for index, (row, own) in enumerate(zip(table.rows, named, strict=True)):
        if chosen in own:
            doc, place = row["doc"], table.place(index)
            ids = [as_text(doc[key]) for key in ID_COLUMNS if isinstance(doc, dict) and key in doc]
            # `doc_id` only counts lm-eval's rows, so it must never pass for one of the task's ids.
            sample = (table.source, ids[0] if ids else f"doc {as_text(row.get('doc_id'))}")
            rows.append(Logged(place, sample, tuple(texts_of(doc)), None, _answer(own[chosen], place), repeat="0"))
    return rows


def _plain_rows(table: Table, name: str | None) -> list[Logged]:
    score = table.find(name) if name else table.find("score", "correct")
    columns = {each: table.find(each) for each in ("id", "question", "task", "repeat")}
    if not (score and columns["id"]):
        wanted = f"`{name}`" if name else "`score` (or `correct`; the task's `score` can name another)"
        raise BadInput(
            f"{table.source} gives a task's scores, so it needs the columns `id` and {wanted}. "
            f"{table.describe_columns()}"
        )
    rows = []
    for index, row in enumerate(table.rows):
        texts = {key: as_text(row.get(column)).strip() if column else "" for key, column in columns.items()}
        place, fields = table.place(index), (texts["question"],) if texts["question"] else ()
        answer = _answer(row.get(score), place)
        rows.append(
            Logged(place, (table.source, texts["id"]), fields, None, answer, texts["task"] or None, texts["repeat"])
        )
    return rows


def _chosen(name: str | None, offered: Collection[str], source: str) -> str:
    if not offered:
        raise BadInput(f"{source} holds no scores. Score it first, or give the task a rule that marks its responses.")
    if name in offered or (name is None and len(offered) == 1):
        return name or next(iter(offered))
    raise BadInput(
        f"{source} has the scores {', '.join(map(repr, offered))}: name one of them in the task's `score`"
        + (f", which is {name!r}" if name else "")
    )


def _answer(value: Any, place: str) -> Answer | None:
    """None for a score that is missing, which must never count as 0."""
    text = as_text(value).strip().lower()
    if text in _MISSING:
        return None
    score = _WORDS[text] if text in _WORDS else float(text) if _NUMBER.fullmatch(text) else math.nan
    if not math.isfinite(score):
        raise BadInput(
            f"{place} has the score {as_text(value)!r:.60}. Expected one number, with a point before its decimals, or "
            "true or false."
        )
    return Answer(score=score)


def _texts(value: Any) -> list[str]:
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []

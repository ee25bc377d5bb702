"""A text task: the likelihood of each whole document."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from custody import BadInput
from lmtrial.core.rows import AnswerRow, Question, TextRow
from lmtrial.core.trial import TaskTable
from lmtrial.tasks.entries import Entry
from lmtrial.tasks.kinds.kind import TaskKind
from lmtrial.tasks.templates import evaluate, values_of

_PROMPTING_KEYS = ("system", "preamble", "shots", "shots_file", "shot_answer", "allow")


class Text(TaskKind):
    name = "text"
    row = TextRow
    keys = ("window", "bytes", "words")

    def takes(self, task: TaskTable) -> bool:
        return task.text is not None and task.answer is None

    def faults(self, task: TaskTable, given: Mapping[str, Any]) -> Iterator[str]:
        for key in _PROMPTING_KEYS:
            if given.get(key):
                yield f"`{key}` has no effect on a text task, whose documents are scored as they stand: remove it"

    def sizes(self, task: TaskTable, entry: Entry, text: str) -> dict[str, int]:
        """As lm-eval counts words, whitespace at either end of a document adds one."""
        if not text:
            raise BadInput(f"the document {entry.id} is empty: take its row out of the file")
        sizes = {"bytes": len(text.encode(errors="replace")), "words": 1 + sum(1 for _ in re.finditer(r"\s+", text))}
        for key, expression in (("bytes", task.bytes), ("words", task.words)):
            if expression:
                size = str(evaluate(key, expression, values_of(entry, ()), entry=entry)).removesuffix(".0")
                if not re.fullmatch(r"[1-9][0-9]{0,14}", size):
                    raise BadInput(f"`{key}`, document {entry.id}: expected a count from 1, and found {size:.40}")
                sizes[key] = int(size)
        return sizes

    def fits(self, row: AnswerRow, task: TaskTable, question: Question) -> bool:
        return isinstance(row, TextRow) and question.bytes is not None and question.words is not None

"""The questions, packed for the page's script, within a fixed number of bytes.

A task has three layers, each cut into blocks: who got a question right, its text, and the responses. A layer gets room
only once those before it are whole, and the tasks take turns, so that each keeps its first questions.
"""

import base64
import itertools
import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from lmtrial.cells.marking import Marked
from lmtrial.core.rows import Question, ResponseRow
from lmtrial.core.scores import Mark
from lmtrial.core.trial import SURFACE
from lmtrial.findings import Findings
from lmtrial.tasks.kinds.catalog import kind_of
from lmtrial.views.wording import counted, model_name, on_scale

T = TypeVar("T")
BUDGET = 5_000_000  # bytes of the page
MAX_TEXT, MAX_RESPONSE = 4000, 1000  # characters
_MAX_UNPACKED = 40_000_000  # text that packs very well must still be quick to open
_BLOCK = 250  # questions
_LAYERS = ("results", "texts", "responses")


@dataclass
class PackedTask:
    """`answers` has, for each of `names`, its picks (null for a tie), its outcomes or its scores."""

    name: str
    private: bool
    choice: bool
    names: list[str]
    models: int
    questions: Sequence[Question]
    correct: list[list[int]]
    answers: list[Sequence[int | str | None]]
    responses: list[list[ResponseRow]]
    blocks: dict[str, list[str]] = field(default_factory=lambda: {layer: [] for layer in _LAYERS})
    shortened: bool = False

    @property
    def layers(self) -> Sequence[str]:
        return _LAYERS[: 1 if self.private else 3 if self.responses[0] else 2]

    def held(self, layer: str) -> int:
        return min(len(self.questions), _BLOCK * len(self.blocks[layer]))

    def next_block(self, layer: str) -> list[object]:
        places = range(self.held(layer), min(len(self.questions), self.held(layer) + _BLOCK))
        return [
            {"results": self._results, "texts": self._text, "responses": self._responses}[layer](at) for at in places
        ]

    @property
    def left_out(self) -> list[str]:
        """What the page leaves to `export`, in words."""
        total = len(self.questions)
        nouns = {"results": "the results", "texts": "the text", "responses": "the responses"}
        found = [
            f"{nouns[layer]} of the last {counted(total - self.held(layer), 'question')}"
            for layer in self.layers
            if self.held(layer) < total
        ]
        return [*found, *(["the middle of each long text"] if self.shortened else [])]

    def _results(self, at: int) -> object:
        question = self.questions[at]
        answers = [] if self.private and self.choice else [each[at] for each in self.answers]
        return [question.id, question.category, "".join(str(each[at]) for each in self.correct), answers]

    def _text(self, at: int) -> object:
        question = self.questions[at]
        options = [self._short(option, MAX_TEXT) for option in question.options or ()]
        key = question.key if self.choice else self._short("  |  ".join(question.all_targets), MAX_RESPONSE)
        return [self._short(question.text or "", MAX_TEXT), options, key]

    def _responses(self, at: int) -> object:
        """A response that follows thinking is a pair: the response, and the thinking."""
        rows = [each[at] for each in self.responses if each]  # the surface picker has none
        texts = [[self._short(text or "", MAX_RESPONSE) for text in (row.response, row.thinking)] for row in rows]
        return [pair if pair[1] else pair[0] for pair in texts]

    def _short(self, text: str, limit: int) -> str:
        """Both ends are kept, since the answer is usually at one of them."""
        if len(text) <= limit:
            return text
        self.shortened = True
        return f"{text[: limit // 2]} […] {text[-limit // 2 :]}"


def packed_tasks(findings: Findings) -> list[PackedTask]:
    tasks = [_unpacked(findings, name) for name in findings.trial.tasks]
    packed = unpacked = 0
    for layer in _LAYERS:
        while waiting := [task for task in tasks if layer in task.layers and task.held(layer) < len(task.questions)]:
            for task in waiting:
                data = json.dumps(task.next_block(layer), ensure_ascii=False, separators=(",", ":")).encode()
                block = base64.b64encode(zlib.compress(data, 6)).decode()
                packed, unpacked = packed + len(block), unpacked + len(data)
                if packed > BUDGET or unpacked > _MAX_UNPACKED:
                    return tasks
                task.blocks[layer].append(block)
    return tasks


def _unpacked(findings: Findings, name: str) -> PackedTask:
    table, models = findings.trial.tasks[name], findings.trial.models
    cells = {model_name(findings, model): findings.marked(f"{model}/{name}") for model in models}
    if findings.plan.tasks[name].surface:
        cells["surface picker"] = findings.marked(f"{SURFACE}/{name}")
    choice = kind_of(table).has_options
    return PackedTask(
        name=name,
        private=table.private,
        choice=choice,
        names=list(cells),
        models=len(models),
        questions=findings.questions(name),
        correct=[[int(mark.outcome == "right") for mark in _firsts(cell, cell.marks)] for cell in cells.values()],
        answers=[[_said(mark, cell, choice) for mark in _firsts(cell, cell.marks)] for cell in cells.values()],
        responses=[
            [row for row in _firsts(cell, cell.rows) if isinstance(row, ResponseRow)] for cell in cells.values()
        ],
    )


def _firsts(cell: Marked, of_rows: Sequence[T]) -> list[T]:
    """Of each question's repeats, the page shows the first."""
    return list(itertools.compress(of_rows, cell.layout.repeats == 0))


def _said(mark: Mark, cell: Marked, choice: bool) -> int | str | None:
    if mark.outcome == "scored":
        return on_scale(mark.score, cell.scale)
    return mark.answer if choice and mark.outcome in ("right", "wrong") else mark.outcome

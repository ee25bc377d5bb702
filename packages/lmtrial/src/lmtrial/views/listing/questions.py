"""The questions, for the page's script.

A task has four layers, each with a row for each question: how the models fared, the question's text, the responses,
and the exact prompt. All text is whole if it fits. If it does not, the longest texts lose their middles, and only then
are the last questions left out. Prompts are never cut, and have a budget of their own.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lmtrial.cells.marking import Marked
from lmtrial.core.rows import ResponseRow
from lmtrial.core.scores import Mark
from lmtrial.core.trial import SURFACE
from lmtrial.findings import Findings
from lmtrial.tasks.kinds.catalog import kind_of
from lmtrial.views.listing.packing import Layer, Room, longest_within
from lmtrial.views.listing.prompts import prompt_forms, prompt_rows
from lmtrial.views.wording import counted, model_name

BUDGET, PROMPTS_BUDGET = 8_000_000, 1_000_000  # bytes of the page
NEVER_CUT = 1000  # characters
_SPARE = 0.9  # of the characters that fitted, since shorter texts pack worse
# The script has the words for these.
_CODES = {
    "right": "r",
    "wrong": "w",
    "scored": "s",
    "unparsed": "u",
    "cut_off": "c",
    "timed_out": "t",
    "no_verdict": "n",
    "hidden": "h",
}

Text = str | tuple[str, int, str] | None  # one that was cut is its start, the count that is left out, and its end


@dataclass(frozen=True)
class PackedTask:
    """`about` is what the script must know beside the `layers`. `left_out` says, in words, what only `export` has."""

    name: str
    about: dict[str, object]
    layers: dict[str, Layer]
    left_out: list[str]

    @property
    def for_script(self) -> dict[str, object]:
        blocks = {name: layer.blocks for name, layer in self.layers.items()}
        return {**self.about, "leftOut": self.left_out, "layers": blocks}


class _Cutter:
    """Cuts texts to `longest` characters, and counts those that it has passed on."""

    def __init__(self, longest: int | None) -> None:
        self.longest, self.characters = longest, 0

    def __call__(self, text: str | None) -> Text:
        """Both ends are kept, since the answer is usually at one of them."""
        if text is None or self.longest is None or len(text) <= self.longest:
            self.characters += len(text or "")
            return text
        self.characters += self.longest
        half = self.longest // 2
        return (text[:half], len(text) - 2 * half, text[-half:])


class _Task:
    """Marks come only from `findings.marked`, which hides the verdicts that people have yet to label."""

    def __init__(self, findings: Findings, name: str) -> None:
        self.name, self.table, self.questions = name, findings.trial.tasks[name], findings.questions(name)
        self.kind, self.calls, self.forms = kind_of(self.table), findings.prompts(name), prompt_forms(findings)
        self.cells = {model_name(findings, each): findings.marked(f"{each}/{name}") for each in findings.trial.models}
        self.models = list(self.cells.values())
        if findings.plan.tasks[name].surface:
            self.cells["surface picker"] = findings.marked(f"{SURFACE}/{name}")
        self.is_right_or_wrong = all(cell.is_right_or_wrong for cell in self.models)
        self.has_responses = self.kind.asks_responses and not self.table.private
        self.rows = [[row for row in cell.rows if isinstance(row, ResponseRow)] for cell in self.models]

    def results(self) -> Iterator[object]:
        """For each model: a code for each repeat, and their scores, or the options that they picked."""
        for at, question in enumerate(self.questions):
            marks = [cell.marks[_span(cell, at)] for cell in self.cells.values()]
            codes = ["".join(map(self._code, each)) for each in marks]
            row: list[object] = [question.id, question.category or "", codes]
            if not self.is_right_or_wrong:
                row.append([list(map(_score, each)) for each in marks])
            elif self.kind.has_options and not self.table.private:
                row.append([[mark.answer for mark in each] for each in marks])
            yield row

    def texts(self, cut: _Cutter) -> Iterator[object]:
        for question in () if self.table.private else self.questions:
            targets = [] if self.kind.has_options else list(map(cut, filter(None, question.all_targets)))
            yield [cut(question.text or ""), list(map(cut, question.options or ())), question.key, targets]

    def responses(self, cut: _Cutter) -> Iterator[object]:
        for at in range(len(self.questions) if self.has_responses else 0):
            yield [
                [
                    [*map(cut, _texts_of(row, mark)), row.tokens, row.finish]
                    for row, mark in zip(rows[_span(cell, at)], cell.marks[_span(cell, at)], strict=True)
                ]
                for cell, rows in zip(self.models, self.rows, strict=True)
            ]

    def prompts(self, longest: int | None) -> Iterator[object]:
        if self.calls:
            yield from prompt_rows(self.calls, self.questions, list(self.forms), longest_uncut=longest)

    def lengths(self) -> Iterator[int]:
        """Of each text that may be cut."""
        for question in () if self.table.private else self.questions:
            yield from (len(text or "") for text in (question.text, *question.all_targets, *(question.options or ())))
        for cell, rows in zip(self.models, self.rows, strict=True) if self.has_responses else ():
            for row, mark in zip(rows, cell.marks, strict=True):
                yield from (len(text) for text in _texts_of(row, mark) if text)

    def packed(self, layers: dict[str, Layer], longest: int | None) -> PackedTask:
        scale, public = self.models[0].scale, not self.table.private
        about: dict[str, object] = {
            "name": self.name,
            "names": list(self.cells),
            "models": len(self.models),
            "count": len(self.questions),
            "repeats": self.table.repeats,
            "private": self.table.private,
            "hasOptions": self.kind.has_options,
            "hasResponses": self.has_responses,
            "isRightOrWrong": self.is_right_or_wrong,
            "isShare": scale.is_share,
            "unit": "" if scale.is_share or scale.unit == "score" else scale.unit,
            "promptForms": list(self.forms.values()) if self.calls else [],
        }
        wanted = {"results": True, "texts": public, "responses": self.has_responses, "prompts": self.calls}
        left_out = [
            f"the {name} of the last {counted(len(self.questions) - layer.held, 'question')}"
            for name, layer in layers.items()
            if wanted[name] and layer.held < len(self.questions)
        ]
        if longest is not None and (count := sum(length > longest for length in self.lengths())):
            left_out.append(f"the middle of {counted(count, 'text')} of over {longest:,} characters")
        return PackedTask(self.name, about, layers, left_out)

    def _code(self, mark: Mark) -> str:
        """Scores that another tool gave may all be 0 or 1."""
        if mark.outcome == "scored" and self.is_right_or_wrong:
            return _CODES["right" if mark.score else "wrong"]
        return _CODES[mark.outcome]


def packed_tasks(findings: Findings) -> list[PackedTask]:
    tasks, room = [_Task(findings, name) for name in findings.trial.tasks], Room(BUDGET)
    results = room.fill([task.results() for task in tasks])
    texts, responses, longest = _fitted(tasks, room.left)
    prompts = Room(PROMPTS_BUDGET).fill([task.prompts(longest) for task in tasks])
    return [
        task.packed(dict(zip(("results", "texts", "responses", "prompts"), layers, strict=True)), longest)
        for task, *layers in zip(tasks, results, texts, responses, prompts, strict=True)
    ]


def _fitted(tasks: Sequence[_Task], budget: int) -> tuple[list[Layer], list[Layer], int | None]:
    """The texts, the responses, and the length to which they were cut. A try that fails tells how much text fits."""
    longest = None
    while True:
        room, cut = Room(budget), _Cutter(longest)
        texts = room.fill([task.texts(cut) for task in tasks])
        responses = room.fill([task.responses(cut) for task in tasks])
        if not room.is_full or longest == NEVER_CUT:
            return texts, responses, longest
        lengths = [length for task in tasks for length in task.lengths()]
        fitting = longest_within(lengths or [0], _SPARE * room.share_that_fits * cut.characters)
        shorter = int(_SPARE * (longest or max(lengths, default=0)))
        longest = max(min(fitting, shorter) // 100 * 100, NEVER_CUT)


def _span(cell: Marked, question: int) -> slice:
    return slice(question * cell.repeats, (question + 1) * cell.repeats)


def _score(mark: Mark) -> float | None:
    return None if mark.outcome == "hidden" else float(f"{mark.score:.7g}")


def _texts_of(row: ResponseRow, mark: Mark) -> tuple[str | None, ...]:
    """The response, its thinking, the answer that the rule read in it, and a judge's reply."""
    return row.response, row.thinking, mark.answer if isinstance(mark.answer, str) else None, mark.remark

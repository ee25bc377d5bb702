"""A cell's stored rows, held to its questions, and each marked right or wrong."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from custody import CheckFailed
from lmtrial.core.records import CellPin, SurfacePin, TrialPlan, Variant
from lmtrial.core.rows import AnswerRow, ChoiceRow, Outcome, Question, ResponseRow
from lmtrial.core.trial import Metric
from lmtrial.folder.archive import Archive, Part, part_name
from lmtrial.tasks.answers import AnswerRule
from lmtrial.tasks.trialfile import is_surface, parse_trial, task_of

Bools = NDArray[np.bool_]
Ints = NDArray[np.int64]


@dataclass(frozen=True)
class RowLayout:
    """Which question each row of a cell asks. It is known before any answer, so `plan` finds power from it."""

    questions: Sequence[Question]
    owners: Ints
    rotations: Ints
    rotated: bool

    @classmethod
    def of(cls, questions: Sequence[Question], variant: Variant) -> "RowLayout":
        counts = [question.option_count or 1 if variant == "rotated" else 1 for question in questions]
        rotations = np.array([rotation for count in counts for rotation in range(count)])
        return cls(questions, np.repeat(np.arange(len(questions)), counts), rotations, variant == "rotated")

    @property
    def clusters(self) -> Ints | None:
        if self.questions[0].cluster is not None:
            return np.array([question.cluster for question in self.questions])[self.owners]
        return self.owners if self.rotated else None

    @property
    def option_counts(self) -> Ints | None:
        if self.questions[0].option_count is None:
            return None
        return np.array([question.option_count for question in self.questions])[self.owners]


@dataclass(frozen=True)
class Marked:
    """`picked` is an option's index in the task's own order, whatever the rotation, and None for a tie."""

    shape: RowLayout
    correct: Bools
    parts: Sequence[Part] = ()
    picked: Sequence[int | None] = ()
    outcomes: Sequence[Outcome] = ()

    @property
    def rows(self) -> list[AnswerRow]:
        return [row for part in self.parts for row in part.rows]


class Marker:
    """Marks the cells of any of a folder's plans, each once."""

    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self._marked: dict[tuple[int, str], Marked] = {}

    def is_finished(self, plan: TrialPlan, name: str) -> bool:
        return is_surface(name) or not self.archive.missing_parts(plan.cells[name])

    def marked(self, plan: TrialPlan, name: str) -> Marked:
        key = (id(plan), name)  # the archive keeps each plan
        if key not in self._marked:
            pin = plan.tasks[task_of(name)]
            questions = self.archive.questions(pin.questions)
            if is_surface(name) and pin.surface:
                self._marked[key] = marked_picks(questions, pin.surface)
            else:
                self._marked[key] = self._mark(
                    plan, plan.cells[name], RowLayout.of(questions, plan.cells[name].variant)
                )
        return self._marked[key]

    def _mark(self, plan: TrialPlan, cell: CellPin, shape: RowLayout) -> Marked:
        task = parse_trial(plan.text).tasks[cell.task]
        asked = [shape.questions[owner] for owner in shape.owners.tolist()]
        parts = [self.archive.part(cell, index, choice=task.is_choice) for index in range(len(cell.parts))]
        for index, (part, span) in enumerate(zip(parts, cell.parts, strict=True)):
            expected = list(zip(asked[span], shape.rotations[span].tolist(), strict=True))
            if (
                cell.rows != len(asked)
                or len(part.rows) != len(expected)
                or not all(map(_answers, part.rows, expected))
            ):
                raise CheckFailed(
                    f"{self.archive.folder / part_name(cell, index)} does not answer its questions, each once"
                )
        rows = [row for part in parts for row in part.rows]
        if task.is_choice:
            picked = picks(rows, task.metric)
            correct = [pick == question.key for pick, question in zip(picked, asked, strict=True)]
            return Marked(shape, np.array(correct), parts, picked=picked)
        rule = AnswerRule(task, plan.tasks[cell.task].json_schema)
        responses = [row for row in rows if isinstance(row, ResponseRow)]
        outcomes = [
            row.outcome or rule.judge(row.response or "", row.finish, question.target or "")
            for row, question in zip(responses, asked, strict=True)
        ]
        return Marked(shape, np.array([outcome == "right" for outcome in outcomes]), parts, outcomes=outcomes)


def marked_picks(questions: Sequence[Question], surface: SurfacePin) -> Marked:
    picked = [int(pick) for pick in surface.picks.split()]
    correct = [pick == question.key for pick, question in zip(picked, questions, strict=True)]
    return Marked(RowLayout.of(questions, "plain"), np.array(correct), picked=picked)


def picks(rows: Sequence[AnswerRow], metric: Metric) -> list[int | None]:
    return [_pick(row, metric) for row in rows if isinstance(row, ChoiceRow)]


def _pick(row: ChoiceRow, metric: Metric) -> int | None:
    lengths = {"total": None, "per_character": row.characters, "per_token": row.tokens}[metric]
    scores = row.log_likelihoods
    if lengths:
        scores = [total / length for total, length in zip(scores, lengths, strict=True)]
    best = max(scores)
    return None if scores.count(best) > 1 else (scores.index(best) + row.rotation) % len(scores)


def _answers(row: AnswerRow, expected: tuple[Question, int]) -> bool:
    question, rotation = expected
    if isinstance(row, ResponseRow):
        private = question.target is None
        return row.id == question.id and (row.response is None, row.outcome is not None) == (private, private)
    counts = {len(row.log_likelihoods), len(row.characters), len(row.tokens or row.characters)}
    return (row.id, row.rotation) == (question.id, rotation) and counts == {question.option_count}

"""A cell's stored rows, checked against its questions, and the mark of each."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from custody import CheckFailed
from lmtrial.cells.groups import Groups
from lmtrial.cells.layout import RowLayout
from lmtrial.core.names import CellId
from lmtrial.core.records import CellPin, SurfacePin, TrialPlan
from lmtrial.core.rows import AnswerRow, Case, Question, ResponseRow
from lmtrial.core.scores import RIGHT_OR_WRONG, Mark, Scale, Scores
from lmtrial.folder.archive import Archive, Part, part_name
from lmtrial.folder.labels import first_labels
from lmtrial.scorers.catalog import scorer_of
from lmtrial.scorers.scorer import Scorer
from lmtrial.tasks.kinds.catalog import kind_of
from lmtrial.tasks.trialfile import parse_trial

Bools = NDArray[np.bool_]


@dataclass(frozen=True)
class Marked:
    """A mark for each row of the `layout`. The surface picker has marks, and no parts."""

    layout: RowLayout
    marks: Sequence[Mark]
    scale: Scale
    parts: Sequence[Part] = ()

    @property
    def rows(self) -> list[AnswerRow]:
        return [row for part in self.parts for row in part.rows]

    @functools.cached_property
    def scores(self) -> Scores:
        values, sizes = [mark.score for mark in self.marks], [mark.size for mark in self.marks]
        return Scores(np.array(values, float), self.layout.owners, np.array(sizes, float), self.scale)

    @property
    def correct(self) -> Bools:
        return self.scores.correct

    @functools.cached_property
    def repeats(self) -> int:
        return int(self.layout.repeats.max()) + 1

    @functools.cached_property
    def is_right_or_wrong(self) -> bool:
        """Whether each score is 0 or 1, as scores from 0 to 1 may turn out to be."""
        values = self.scores.values
        return self.scale.is_share and bool((((values == 0) | (values == 1)) & (self.scores.sizes == 1)).all())


class Marker:
    """Marks the cells of any of a folder's plans, each once."""

    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self._marked: dict[tuple[int, str], tuple[TrialPlan, Marked]] = {}  # it keeps each plan, and so its id
        self._groups: dict[int, Groups] = {}
        self._layouts: dict[tuple[str, str, int], RowLayout] = {}

    @functools.cached_property
    def first_labels(self) -> dict[str, str]:
        return first_labels(self.archive)

    def groups(self, plan: TrialPlan) -> Groups:
        if id(plan) not in self._groups:
            self._groups[id(plan)] = Groups(
                plan, parse_trial(plan.text), lambda task: self.archive.questions(plan.tasks[task].questions)
            )
        return self._groups[id(plan)]

    def is_finished(self, plan: TrialPlan, name: str) -> bool:
        if CellId.of(name).is_surface:
            return True
        cell = plan.cells[name]
        if self.archive.missing_parts(cell) or self.archive.missing_scores(cell):
            return False
        # A later plan may have finished such a cell, and stored its marks apart.
        return not has_marks_in_rows(plan, cell) or all(map(_mark_in, _rows(self.parts(plan, cell))))

    def marked(self, plan: TrialPlan, name: str) -> Marked:
        if (id(plan), name) not in self._marked:
            self._marked[id(plan), name] = (plan, self._mark(plan, name))
        return self._marked[id(plan), name][1]

    def layout(self, plan: TrialPlan, cell: CellPin) -> RowLayout:
        """All the models of a task share one."""
        key = (plan.tasks[cell.task].questions, cell.variant, cell.repeats)
        if key not in self._layouts:
            self._layouts[key] = RowLayout.of(self.archive.questions(key[0]), cell.variant, cell.repeats)
        return self._layouts[key]

    def parts(self, plan: TrialPlan, cell: CellPin) -> list[Part]:
        task, layout = parse_trial(plan.text).tasks[cell.task], self.layout(plan, cell)
        kind, asked, keys = kind_of(task), layout.asked, layout.keys
        parts = [self.archive.part(cell, index, kind.row) for index in range(len(cell.parts))]
        for index, (part, span) in enumerate(zip(parts, cell.parts, strict=True)):
            if (
                cell.rows != len(asked)
                or [row.key for row in part.rows] != keys[span]
                or not all(kind.fits(row, task, each) for row, each in zip(part.rows, asked[span], strict=True))
            ):
                raise CheckFailed(
                    f"{self.archive.folder / part_name(cell, index)} does not answer its questions, each once"
                )
        return parts

    def _mark(self, plan: TrialPlan, name: str) -> Marked:
        pin = plan.tasks[CellId.of(name).task]
        if CellId.of(name).is_surface and pin.surface:
            return marked_picks(self.archive.questions(pin.questions), pin.surface)
        cell = plan.cells[name]
        layout, parts, scorer = self.layout(plan, cell), self.parts(plan, cell), scorer_in(plan, cell.task)
        if cell.scores:
            marks = [mark for part in parts for mark in self.archive.scores(cell, part)]
        elif has_marks_in_rows(plan, cell):
            marks = list(filter(None, map(_mark_in, _rows(parts))))
        else:
            marks = scorer.marks(_rows(parts), list(map(Case, layout.asked)))
        marked = Marked(layout, marks, scorer.scale, parts)
        try:
            _ = marked.scores
        except ValueError as error:
            raise CheckFailed(f"the marks of {name} in {self.archive.folder} are damaged: {error}") from error
        return marked


def scorer_in(plan: TrialPlan, task: str) -> Scorer[Any]:
    return scorer_of(parse_trial(plan.text).tasks[task], plan.tasks[task].rule)


def marked_picks(questions: Sequence[Question], surface: SurfacePin) -> Marked:
    picked = zip(map(int, surface.picks.split()), questions, strict=True)
    marks = [Mark.of(pick == question.key, pick) for pick, question in picked]
    return Marked(RowLayout.of(questions), marks, RIGHT_OR_WRONG)


def has_marks_in_rows(plan: TrialPlan, cell: CellPin) -> bool:
    """Whether a cell's responses are private, and its plan is from before marks were stored apart from the rows."""
    task = parse_trial(plan.text).tasks[cell.task]
    return task.private and kind_of(task).asks_responses and not cell.scores


def _mark_in(row: AnswerRow) -> Mark | None:
    return Mark(float(row.outcome == "right"), row.outcome) if isinstance(row, ResponseRow) and row.outcome else None


def _rows(parts: Sequence[Part]) -> list[AnswerRow]:
    return [row for part in parts for row in part.rows]

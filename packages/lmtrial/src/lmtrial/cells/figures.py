"""The figures of one cell: its score with an interval, and all that the report shows beside it."""

import contextlib
import dataclasses
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, get_args

import msgspec
import numpy as np

from custody import BadInput
from lmtrial.cells.layout import Ints
from lmtrial.cells.marking import Bools, Marked, Marker, scorer_in
from lmtrial.cells.measuring import Unmeasurable, bounds_of, evidence_of, measured
from lmtrial.cells.perplexity import perplexities
from lmtrial.core.measures import Measure
from lmtrial.core.names import CellId
from lmtrial.core.records import Rules, TrialPlan
from lmtrial.core.result import CellResult, Commonest, ControlledFigure, Figure
from lmtrial.core.rows import Case, ChoiceRow, ResponseRow
from lmtrial.core.scores import Mark, Scale
from lmtrial.core.trial import SURFACE, Metric, TaskTable
from lmtrial.scorers.scorer import Scorer
from lmtrial.stats import intervals
from lmtrial.stats.contrast import Contrast, PairedTerms, Term
from lmtrial.stats.decision import rounded
from lmtrial.tasks.kinds.catalog import kind_of
from lmtrial.tasks.trialfile import cells_of, parse_trial

_USUAL_K = (1, 2, 4, 5, 8, 10, 16, 32, 64, 100, 128, 256, 512, 1024)


def cell_results(marker: Marker, plan: TrialPlan) -> dict[str, CellResult]:
    """Of each model, and of the picker, on each task."""
    trial = parse_trial(plan.text)
    results = {name: _model_cell(marker, plan, name, trial.alpha) for name in cells_of(trial)}
    for task, pin in plan.tasks.items():
        if pin.surface:
            cell = _Cell(marker.marked(plan, CellId(SURFACE, task).name), plan.rules, None)
            results[CellId(SURFACE, task).name] = CellResult(
                **msgspec.structs.asdict(cell.figure()),
                model=SURFACE,
                task=task,
                variant="plain",
                source="surface",
                questions=pin.n,
                by_category=_by_category(cell),
                p=pin.surface.p,
            )
    return results


def figure_of(
    contrast: Contrast, scale: Scale, rules: Rules, alpha: float | None, *, right_or_wrong: bool, chance: float | None
) -> Figure:
    """With no `alpha`, a single question or too few clusters, it has no interval."""
    score, low, high, error = rounded(contrast.estimate), None, None, None
    if alpha is not None and all(_has_interval(each, rules) for each in contrast.sets):
        low, high = evidence_of(contrast, rules).interval(alpha)
        low = low if scale.low is None else max(low, scale.low)
        high = high if scale.high is None else min(high, scale.high)
        low, high = (rounded(low), rounded(high)) if math.isfinite(high - low) else (None, None)
        error = rounded(contrast.sum_of_parts().standard_error) if rules.general else None
    terms = [term for each in contrast.sets for term in each.terms]
    return Figure(
        n=sum(term.values.size for term in terms),
        score=score,
        right=int(terms[0].values.sum()) if right_or_wrong and len(terms) == 1 else None,
        accuracy=score if right_or_wrong else None,
        low=low,
        high=high,
        se=error,
        chance=rounded(chance) if scale.binary and chance is not None else None,
    )


def _has_interval(terms: PairedTerms, rules: Rules) -> bool:
    if terms.clusters is not None:
        return intervals.effective_clusters(terms.clusters) >= intervals.LEAST_CLUSTERS
    return len(terms.terms[0].values) > 1 or rules.general is None


@dataclasses.dataclass(frozen=True)
class _Cell:
    """The marks of one cell, with all else that a figure of them needs."""

    marked: Marked
    rules: Rules
    alpha: float | None

    def figure(self, kept: Bools | None = None, *, one_rotation: bool = False) -> Figure:
        """Of the rows that are `kept`, which are all by default. A question's repeats are kept together."""
        scores, layout, repeats = self.marked.scores, self.marked.layout, self.marked.repeats
        rows = slice(None) if kept is None else kept[::repeats]
        sizes, counts = scores.sizes[::repeats][rows], layout.option_counts
        terms = PairedTerms(
            [Term(1.0, (scores.values * scores.sizes).reshape(-1, repeats)[rows])],
            self._clusters(rows, rotated=layout.rotated and not one_rotation),
            sizes if (sizes != 1).any() else None,
        )
        binary = self.marked.is_right_or_wrong
        return figure_of(
            Contrast([terms], bounds_of(scores.scale), binary and repeats == 1),
            scores.scale,
            self.rules,
            self.alpha,
            right_or_wrong=binary,
            chance=None if counts is None else float((1 / counts[::repeats][rows]).mean()),
        )

    def measure(self, measure: Measure, cap: int) -> Figure:
        scale = measure.scale(self.marked.scale, cap)
        terms = PairedTerms(
            [Term(1.0, measured("", self.marked, measure, scale))], self._clusters(slice(None), rotated=False)
        )
        return figure_of(
            Contrast([terms], bounds_of(scale)), scale, self.rules, self.alpha, right_or_wrong=False, chance=None
        )

    def with_marks(self, marks: Sequence[Mark]) -> "_Cell":
        return dataclasses.replace(self, marked=dataclasses.replace(self.marked, marks=marks))

    def _clusters(self, rows: Bools | slice, *, rotated: bool) -> Ints | None:
        layout = self.marked.layout
        if layout.questions[0].cluster is None and not rotated:
            return None
        return np.asarray(layout.clusters)[:: self.marked.repeats][rows]


def _model_cell(marker: Marker, plan: TrialPlan, name: str, alpha: float) -> CellResult:
    pin, marked, details = plan.cells[name], marker.marked(plan, name), dict[str, Any]()
    task, scorer = parse_trial(plan.text).tasks[pin.task], scorer_in(plan, pin.task)
    cell = _Cell(marked, plan.rules, alpha)
    if kind_of(task).asks_responses:
        details = _response_details(marked, scorer)
    elif kind_of(task).has_options and marked.scale.binary:
        details = _choice_details(cell, task, scorer)
    if pin.variant == "rotated":
        details |= _rotation_details(cell)
    elif plan.tasks[pin.task].surface:
        hits = marker.marked(plan, CellId(SURFACE, pin.task).name).correct
        details["surface_controlled"] = _controlled(marked, hits[marked.layout.owners], alpha, plan.rules)
    about = [part.header.about for part in marked.parts]
    return CellResult(
        **msgspec.structs.asdict(cell.figure()),
        model=pin.model,
        task=pin.task,
        variant=pin.variant,
        source=plan.models[pin.model].kind,
        scale=marked.scale,
        questions=len(marked.layout.questions),
        measures=_measures(cell, task) if pin.variant == "plain" else {},
        perplexities=perplexities(marked),
        by_category=_by_category(cell),
        about=said_in(about),
        **details,
    )


def _measures(cell: _Cell, task: TaskTable) -> dict[str, Figure]:
    """Those that the cell's rows allow, other than its score."""
    names = [f"pass@{k}" for k in sorted({*_USUAL_K, task.repeats}) if k <= task.repeats > 1]
    if kind_of(task).asks_responses:
        names += ["majority", "tokens"] if task.repeats > 1 else ["tokens"]
    found = {}
    for name in names:
        with contextlib.suppress(Unmeasurable):
            found[name] = cell.measure(Measure.of(name), task.max_tokens)
    return found


def _choice_details(cell: _Cell, task: TaskTable, scorer: Scorer[Any]) -> dict[str, Any]:
    marked = cell.marked
    rows, asked = [row for row in marked.rows if isinstance(row, ChoiceRow)], marked.layout.asked
    counted, metrics = all(row.tokens for row in rows), {}
    for metric in () if scorer.stored else get_args(Metric):
        if counted or metric != "per_token":
            other = type(scorer)(msgspec.structs.replace(task, metric=metric), scorer.pin)
            marks = marked.marks if metric == task.metric else other.marks(rows, list(map(Case, asked)))
            metrics[metric] = cell.with_marks(marks).figure()

    ties = sum(mark.answer is None for mark in marked.marks)
    return {"metric": task.metric, "metrics": metrics, "counts": {"ties": ties}, "commonest": _commonest_place(marked)}


def _commonest_place(marked: Marked) -> Commonest | None:
    """Where the picked option stood most often, as the model saw the options."""
    asked = marked.layout.asked

    def shown_at(options: list[Any]) -> Counter[int]:
        rows = zip(options, marked.layout.rotations.tolist(), asked, strict=True)
        return Counter((option - by) % (each.option_count or 1) for option, by, each in rows if option is not None)

    said, keyed = shown_at([mark.answer for mark in marked.marks]), shown_at([each.key or 0 for each in asked])
    return next((Commonest(place, count, keyed[place]) for place, count in said.most_common(1)), None)


def _response_details(marked: Marked, scorer: Scorer[Any]) -> dict[str, Any]:
    rows = [row for row in marked.rows if isinstance(row, ResponseRow)]
    outcomes = [*(("right", "wrong") if marked.scale.binary else ("scored",)), "unparsed", "cut_off"]
    counts = dict.fromkeys(outcomes, 0) | Counter(mark.outcome for mark in marked.marks)
    counts |= Counter(row.finish for row in rows if row.finish in ("refused", "filtered"))
    answered = [row for row in rows if row.finish != "in_thinking"]
    counts |= Counter("empty" for row in answered if row.response is not None and not row.response.strip())
    ends = zip(rows, marked.marks, strict=True)
    counts |= Counter("marked_at_cap" for row, mark in ends if row.finish == "cap" and mark.outcome != "cut_off")
    if marked.layout.questions[0].option_count:
        return {"counts": counts, "commonest": _commonest_place(marked)}
    said = Counter(mark.answer for mark in marked.marks if mark.answer is not None)
    keyed = Counter(map(scorer.right_answer, marked.layout.asked))
    commonest = next((Commonest(answer, count, keyed[answer]) for answer, count in said.most_common(1)), None)
    return {"counts": counts, "commonest": commonest}


def _rotation_details(cell: _Cell) -> dict[str, Any]:
    layout = cell.marked.layout
    places = [layout.rotations == rotation for rotation in range(layout.rotations.max() + 1)]
    in_all = (np.bincount(layout.owners, ~cell.marked.correct) == 0)[layout.owners]
    right_in_all = cell.with_marks([Mark.of(right, None) for right in in_all.tolist()])
    return {
        "rotations": [cell.figure(place, one_rotation=True) for place in places],
        "right_in_all": msgspec.structs.replace(right_in_all.figure(places[0], one_rotation=True), chance=None),
    }


def _controlled(marked: Marked, hits: Bools, alpha: float, rules: Rules) -> ControlledFigure:
    layout = marked.layout
    try:
        found = intervals.controlled(
            marked.correct,
            hits,
            np.asarray(layout.option_counts),
            layout.clusters,
            smoothed=rules.controlled != "mover@1",
        )
    except BadInput:  # too few clusters among the questions that are kept
        return ControlledFigure(n=0, accuracy=None, low=None, high=None, chance=None, left_out=[])
    if found.evidence is None:
        return ControlledFigure(n=0, accuracy=None, low=None, high=None, chance=None, left_out=found.left_out)
    low, high = map(rounded, found.evidence.interval(alpha))
    estimate, chance = rounded(found.evidence.estimate), rounded(found.chance)
    return ControlledFigure(n=found.n, accuracy=estimate, low=low, high=high, chance=chance, left_out=found.left_out)


def _by_category(cell: _Cell) -> dict[str, Figure]:
    layout = cell.marked.layout
    categories = [question.category or "" for question in layout.questions]
    if len(set(categories)) < 2:
        return {}
    names, numbers = np.unique(np.array(categories, object), return_inverse=True)
    return {name: cell.figure(numbers[layout.owners] == at) for at, name in enumerate(names)}


def said_in(abouts: list[dict[str, str]]) -> dict[str, list[str]]:
    """Every value of each key. A part that has several values for a key has a line for each."""
    return {
        key: sorted({line for about in abouts if key in about for line in about[key].split("\n")})
        for key in sorted(set().union(*abouts))
    }

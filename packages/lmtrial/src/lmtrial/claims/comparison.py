"""The two sides of a claim, row by row: its power beforehand, and its verdict afterwards."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from custody import BadInput
from lmtrial.cells.layout import Ints, RowLayout
from lmtrial.cells.marking import Bools, Marker, marked_picks, scorer_in
from lmtrial.core.names import CellId
from lmtrial.core.records import TrialPlan
from lmtrial.core.result import Decided, Pairs
from lmtrial.core.rows import Question
from lmtrial.core.trial import CHANCE, ClaimTable
from lmtrial.stats import intervals
from lmtrial.stats.decision import decide
from lmtrial.stats.power import Power, power_of
from lmtrial.tasks.trialfile import parse_trial


@dataclass(frozen=True)
class Pairing:
    """`places` holds, for each side, its row for each row of the comparison: beside a rotated cell, a row repeats."""

    places: list[Ints]
    clusters: Ints | None
    option_counts: Ints | None
    hits: Bools | None  # for a surface-controlled claim

    @property
    def chance(self) -> float:
        return float((1 / np.asarray(self.option_counts)).mean())

    def controlled(self, correct: Bools, over: Bools | float | str | None) -> tuple[intervals.Evidence, int, float]:
        """The evidence, how many questions it rests on, and their chance level."""
        hits, counts = np.asarray(self.hits), np.asarray(self.option_counts)
        found = intervals.controlled(
            correct, hits, counts, self.clusters, over="chance" if isinstance(over, str) else over
        )
        if found.evidence is None:
            raise BadInput(
                "there is no surface-controlled figure: it needs 10 questions where the picker is right and 10 where "
                "it "
                "is wrong, among those with one number of options. Raise `sample`."
            )
        return found.evidence, found.n, found.chance


def pairing(plan: TrialPlan, claim: ClaimTable, questions_of: Callable[[str], Sequence[Question]]) -> Pairing:
    sides, tasks = [CellId.of(cell) for cell in claim.cells], parse_trial(plan.text).tasks
    if any(tasks[side.task].repeats > 1 or not scorer_in(plan, side.task).scale.binary for side in sides):
        raise BadInput("a claim needs one answer to each question, which is right or wrong")
    layouts = [RowLayout.of(questions_of(side.task), side.variant) for side in sides]
    if len({tuple(question.fingerprints[0] for question in layout.questions) for layout in layouts}) > 1:
        raise BadInput(
            f"{claim.of} and {claim.over} are not on the same questions. Their tasks need the same `file`, `id`, "
            "`sample` and `skip`, and the same rows dropped."
        )
    widest = max(layouts, key=lambda layout: len(layout.owners))
    places = [np.arange(len(layout.owners)) if layout.rotated else widest.owners for layout in layouts]
    clustered = next((layout for layout in layouts if layout.questions[0].cluster is not None), None)
    clusters = widest.clusters
    if clustered:
        clusters = np.array([question.cluster for question in clustered.questions])[widest.owners]
    surface = plan.tasks[sides[0].task].surface
    hits = (
        marked_picks(layouts[0].questions, surface).correct
        if surface and claim.measure == "surface_controlled"
        else None
    )
    return Pairing(places, clusters, widest.option_counts, hits)


def claim_power(claim: ClaimTable, rows: Pairing, *, alpha: float, m: int) -> tuple[int, Power]:
    """How many rows the claim rests on, and its power. A claim that could never be decided is refused."""
    n, strata = len(rows.places[0]), None
    baseline = rows.chance if claim.over == CHANCE else None if isinstance(claim.over, str) else claim.over
    if rows.hits is not None:
        _, _, chance = rows.controlled(rows.hits, None)
        baseline = chance if claim.over == CHANCE else baseline
        strata = np.column_stack([rows.hits, np.asarray(rows.option_counts)])
    return n, power_of(
        n=n,
        test=claim.test,
        margin=claim.margin,
        alpha=alpha,
        m=m,
        expect=claim.expect,
        paired=len(rows.places) == 2,
        disagree=claim.disagree,
        accuracy=claim.accuracy,
        baseline=baseline,
        clusters=rows.clusters,
        correlation=claim.correlation,
        strata=strata,
    )


def decide_claim(marker: Marker, plan: TrialPlan, name: str, m: int) -> Decided:
    """With no figures, if one of its cells was never finished."""
    trial = parse_trial(plan.text)
    claim = trial.claims[name]
    stated = Decided(
        of=claim.of,
        over=claim.over,
        test=claim.test,
        margin=claim.margin,
        measure=claim.measure,
        alpha=trial.alpha,
        m=m,
        sources=sorted({plan.models[plan.cells[cell].model].kind for cell in claim.cells if cell in plan.cells}),
    )
    if not all(marker.is_finished(plan, cell) for cell in claim.cells):
        return stated
    rows = pairing(plan, claim, lambda task: marker.archive.questions(plan.tasks[task].questions))
    sides = [marker.marked(plan, cell).correct[place] for cell, place in zip(claim.cells, rows.places, strict=True)]
    evidence, n = _evidence(claim, rows, sides)
    found = decide(evidence, test=claim.test, margin=claim.margin, alpha=trial.alpha, m=m)
    return msgspec.structs.replace(
        stated,
        n=n,
        estimate=found.estimate,
        low=found.low,
        high=found.high,
        p=found.p,
        verdict=found.verdict,
        pairs=_pairs(*sides) if len(sides) == 2 else None,
    )


def _evidence(claim: ClaimTable, rows: Pairing, sides: Sequence[Bools]) -> tuple[intervals.Evidence, int]:
    if rows.hits is not None:
        return rows.controlled(sides[0], sides[1] if len(sides) == 2 else claim.over)[:2]
    if len(sides) == 2:
        return intervals.paired(sides[0], sides[1], rows.clusters), len(sides[0])
    minus = rows.chance if isinstance(claim.over, str) else claim.over
    return intervals.accuracy(sides[0], rows.clusters, minus=minus), len(sides[0])


def _pairs(of: Bools, over: Bools) -> Pairs:
    return Pairs(*(int(count.sum()) for count in (of & over, of & ~over, ~of & over, ~of & ~over)))

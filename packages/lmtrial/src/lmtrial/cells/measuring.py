"""From a sum that is laid out, and the marks of its cells, to the numbers of its contrast."""

import functools
from collections.abc import Callable

import numpy as np

from lmtrial.cells.marking import Marked
from lmtrial.cells.sums import Block, Sum
from lmtrial.core.measures import Measure
from lmtrial.core.records import Rules
from lmtrial.core.result import Lack
from lmtrial.core.rows import ResponseRow
from lmtrial.core.scores import Scale
from lmtrial.stats import measures
from lmtrial.stats.contrast import Contrast, PairedTerms, Term
from lmtrial.stats.decision import Evidence
from lmtrial.stats.intervals import Floats
from lmtrial.stats.parts import Bounds


class Unmeasurable(Exception):
    """The answers lack something that the measure needs. That can be known only once they are there."""

    def __init__(self, lack: Lack, cell: str) -> None:
        super().__init__(lack, cell)
        self.lack, self.cell = lack, cell


def bounds_of(scale: Scale) -> Bounds | None:
    """A scale with one bound is taken as having none."""
    return None if scale.low is None or scale.high is None else (scale.low, scale.high)


def contrast_of(
    layout: Sum, marked: Callable[[str], Marked], measure: Measure, scale: Scale, minus: float = 0.0
) -> Contrast:
    """`scale` is that of the measure."""
    values_of = functools.cache(lambda cell: measured(cell, marked(cell), measure, scale))
    sets = [_paired_terms(block, marked, values_of) for block in layout.blocks]
    if measure.kind == "flips":
        return Contrast([_flips(each) for each in sets], (0.0, 1.0), True, minus)
    right_or_wrong = measure.kind != "tokens" and all(
        (each := marked(addend.cell.name)).repeats == 1 and each.is_right_or_wrong for addend in layout.addends
    )
    return Contrast(sets, bounds_of(scale), right_or_wrong, minus)


def evidence_of(contrast: Contrast, rules: Rules) -> Evidence:
    """By the rules that its plan ran under. Before the general interval, a contrast was one cell or a pair."""
    if rules.clustered == "design_effect@1" and contrast.sets[0].clusters is not None:
        return contrast.score_interval()
    return contrast.evidence()


def measured(cell: str, marked: Marked, measure: Measure, scale: Scale) -> Floats:
    """A cell's values, as [question or rotation, repeat]. A measure of all of a question's repeats has one column."""
    scores = marked.scores.values.reshape(-1, marked.repeats)
    if measure.needs_right_or_wrong and not marked.is_right_or_wrong:
        raise Unmeasurable("right_or_wrong", cell)
    if measure.kind == "pass":
        return measures.pass_at(measure.k, scores)[:, None]
    if measure.kind == "majority":
        read = [mark.outcome not in ("unparsed", "cut_off") for mark in marked.marks]
        answers = [mark.answer if was_read else None for mark, was_read in zip(marked.marks, read, strict=True)]
        if answers.count(None) > read.count(False):  # a rule may give a score and not say what it read
            raise Unmeasurable("answers", cell)
        by_question = [answers[start : start + marked.repeats] for start in range(0, len(answers), marked.repeats)]
        return measures.majority(by_question, scores)[:, None]
    if measure.kind == "tokens":
        counts = [row.tokens if isinstance(row, ResponseRow) else None for row in marked.rows]
        if any(count is None or count > (scale.high or 0) for count in counts):
            raise Unmeasurable("tokens", cell)
        return np.array(counts, float).reshape(scores.shape)
    return scores


def _paired_terms(block: Block, marked: Callable[[str], Marked], values_of: Callable[[str], Floats]) -> PairedTerms:
    terms, shared_sizes = [], None
    for addend in block.addends:
        name, rows = addend.cell.name, block.rows_of(addend)
        cell = marked(name)
        values, sizes = values_of(name)[rows], cell.scores.sizes[:: cell.repeats][rows]
        if shared_sizes is not None and not np.array_equal(sizes, shared_sizes):
            raise Unmeasurable("equal_sizes", name)
        shared_sizes = sizes
        terms.append(Term(addend.weight, values * sizes[:, None], addend.replicate))
    return PairedTerms(terms, block.clusters, shared_sizes if np.any(shared_sizes != 1) else None)


def _flips(pair: PairedTerms) -> PairedTerms:
    first, second = pair.terms
    return PairedTerms([Term(abs(first.weight), np.abs(first.values - second.values))], pair.clusters)

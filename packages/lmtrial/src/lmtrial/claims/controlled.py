"""A surface-controlled claim: one cell, or two on the same questions, within the picker's hits and its misses."""

from collections.abc import Callable

import numpy as np

from custody import BadInput
from lmtrial.cells.groups import Groups
from lmtrial.cells.marking import Marked, marked_picks
from lmtrial.cells.sums import Block
from lmtrial.claims.layout import WHOLE, ClaimLayout
from lmtrial.stats import intervals
from lmtrial.stats.intervals import Bools


def picker_hits(layout: ClaimLayout, groups: Groups) -> tuple[Block, Bools]:
    """The claim's one block, and for each of its rows whether the picker is right."""
    block, *others = layout.sums[WHOLE].blocks
    surface = groups.plan.tasks[block.selection.task].surface
    if others or surface is None:
        raise BadInput(
            f"{layout.claim.of} and {layout.claim.over} are not on the same questions, as a surface-controlled claim "
            "needs. Their tasks need the same `file`, `id`, `sample` and `skip`, and the same rows dropped."
        )
    return block, marked_picks(block.selection.all_questions, surface).scores.correct[block.selection.places]


def controlled_figure(
    layout: ClaimLayout, groups: Groups, sides: list[Bools]
) -> tuple[intervals.Evidence, intervals.Controlled]:
    block, hits = picker_hits(layout, groups)
    over = layout.claim.over
    found = intervals.controlled(
        sides[0],
        hits,
        np.asarray(block.option_counts),
        block.clusters,
        over=sides[1] if sides[1:] else "chance" if isinstance(over, str) else over,
        smoothed=groups.plan.rules.controlled != "mover@1",
    )
    if found.evidence is None:
        raise BadInput(
            "there is no surface-controlled figure: it needs 10 questions where the picker is right and 10 where it "
            "is wrong, among those with one number of options. Raise `sample`."
        )
    return found.evidence, found


def controlled_evidence(
    layout: ClaimLayout, groups: Groups, marked: Callable[[str], Marked]
) -> tuple[intervals.Evidence, int]:
    """The evidence, and how many questions it rests on."""
    block = layout.sums[WHOLE].blocks[0]
    sides = [marked(addend.cell.name).scores.correct[block.rows_of(addend)] for addend in block.addends]
    evidence, found = controlled_figure(layout, groups, sides)
    return evidence, found.n

"""An earlier run of a claim's cells, from which `plan` learns how much their scores vary."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from custody import BadInput
from lmtrial.cells.marking import Marker
from lmtrial.cells.measuring import Unmeasurable, contrast_of
from lmtrial.cells.sums import Block
from lmtrial.claims.layout import ClaimLayout, claim_layout, require_decidable
from lmtrial.core.terms import cells_in
from lmtrial.core.trial import Trial
from lmtrial.folder.history import RecordedRun
from lmtrial.stats.contrast import Contrast
from lmtrial.tasks.grouping.claim_faults import claim_faults
from lmtrial.tasks.trialfile import known_cells


@dataclass(frozen=True)
class Pilot:
    """`contrasts` has one for each sum of the claim, with a set for each of its blocks."""

    run: int
    contrasts: dict[str, Contrast]


def pilot_of(layout: ClaimLayout, trial: Trial, marker: Marker, runs: Sequence[RecordedRun]) -> Pilot | None:
    """The last run that finished cells of these names in the same design. Its questions may be other ones."""
    for run in reversed(runs):
        groups = marker.groups(run.plan)
        if any(claim_faults(groups.trial, layout.claim, known_cells(groups.trial))):
            continue
        if not all(marker.is_finished(run.plan, cell) for cell in cells_in(groups.trial, layout.claim)):
            continue
        try:
            earlier = claim_layout(groups, layout.claim)
            require_decidable(earlier, groups)
            if _design(earlier, groups.trial) != _design(layout, trial):
                continue
            if not all(_can_vary(block) for each in earlier.sums.values() for block in each.blocks):
                continue
            marked = functools.partial(marker.marked, run.plan)
            contrasts = {
                member: contrast_of(each, marked, earlier.measure, earlier.scale)
                for member, each in earlier.sums.items()
            }
        except (BadInput, Unmeasurable):
            continue
        # A pilot in which nothing varied does not show that nothing will.
        if all(contrast.sum_of_parts().standard_error > 0 for contrast in contrasts.values()):
            return Pilot(run.record.number, contrasts)
    return None


def _can_vary(block: Block) -> bool:
    """A claim about these very questions may have just one question, or one cluster."""
    return len(np.unique(block.owners if block.clusters is None else block.clusters)) > 1


def _design(layout: ClaimLayout, trial: Trial) -> object:
    """What must be the same for one run's variances to stand for another's."""
    return layout.scale, {
        member: [
            (
                block.selection.label,
                block.clusters is None,
                {(trial.tasks[addend.cell.task].repeats > 1, addend.replicate is None) for addend in block.addends},
            )
            for block in each.blocks
        ]
        for member, each in layout.sums.items()
    }

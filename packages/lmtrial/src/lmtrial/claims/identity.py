"""When two claims are the same. No name enters this digest, so renaming changes nothing."""

from custody.kit import sha256_json
from lmtrial.cells.marking import scorer_in
from lmtrial.core.names import CellId
from lmtrial.core.records import TrialPlan
from lmtrial.core.trial import ClaimTable


def claim_digest(plan: TrialPlan, claim: ClaimTable) -> str:
    """What a claim asserts, of which answers, marked how. Alpha, the seed and the code are the whole trial's.

    It is never stored. Its form may change, as long as the claims of a released folder stay as equal as they were.
    """
    sides = [_side(plan, cell) for cell in claim.cells]
    surface = plan.tasks[CellId.of(claim.of).task].surface
    picks = surface.picks if surface and claim.measure == "surface_controlled" else None
    over = claim.over if len(sides) == 1 else None
    return sha256_json([sides, over, claim.test, claim.margin, claim.measure, picks])


def _side(plan: TrialPlan, name: str) -> object:
    task = CellId.of(name).task
    pin = plan.tasks[task]
    if name not in plan.cells:
        return [pin.questions, pin.surface and pin.surface.picks]
    cell, scorer = plan.cells[name], scorer_in(plan, task)
    return [pin.questions, pin.targets_sha256, cell.digest, cell.scores if scorer.stored else scorer.identity]

"""When two claims are the same. No name enters this digest, so renaming changes nothing."""

from custody.kit import sha256_json
from lmtrial.cells.marking import scorer_in
from lmtrial.core.measures import Measure
from lmtrial.core.names import CellId
from lmtrial.core.records import TrialPlan
from lmtrial.core.terms import model_groups, terms_of, terms_of_side
from lmtrial.core.trial import ClaimTable
from lmtrial.tasks.trialfile import parse_trial


def claim_digest(plan: TrialPlan, claim: ClaimTable) -> str:
    """What a claim asserts, of which answers, marked how. Alpha, the seed and the code are the whole trial's.

    It is never stored. Its form may change, as long as the claims of a released folder stay as equal as they were.
    """
    terms = [[term.sign, cell_identity(plan, term.cell)] for term in terms_of(claim.of, claim.over)]
    controlled = claim.measure == "surface_controlled"
    surface = plan.tasks[CellId.of(claim.of).task].surface if controlled else None
    over = None if terms_of_side(claim.over) else claim.over
    asserted = [over, claim.test, claim.margin, Measure.of(claim.measure), claim.every, claim.scope]
    return sha256_json([terms, asserted, surface and surface.picks])


def cell_identity(plan: TrialPlan, cell: CellId) -> str:
    """A group is known by its members. Their order matters only for prompts, which a suite matches by their order."""
    trial = parse_trial(plan.text)
    if models := model_groups(trial).get(cell.model):
        members = sorted(cell_identity(plan, cell._replace(model=model)) for model in models)
        return sha256_json(["models", cell.model in trial.replicates, members])
    if cell.task in trial.tasks:
        return sha256_json(_side(plan, cell.name))
    if subset := trial.subsets.get(cell.task):
        return sha256_json(["subset", cell_identity(plan, cell._replace(task=subset.task)), plan.subsets[cell.task]])
    suite = trial.suites.get(cell.task)
    members = [cell_identity(plan, cell._replace(task=task)) for task in (suite or trial.replicates[cell.task]).tasks]
    return sha256_json(["suite", suite.average, sorted(members)] if suite else ["prompts", members])


def _side(plan: TrialPlan, name: str) -> object:
    task = CellId.of(name).task
    pin = plan.tasks[task]
    if name not in plan.cells:
        return [pin.identity, pin.surface and pin.surface.picks]
    cell, scorer = plan.cells[name], scorer_in(plan, task)
    labels = [scorer.task.answer_table.labels, plan.relabelled.get(task)]
    return [pin.identity, pin.targets_sha256, cell.digest, cell.scores if scorer.stored else scorer.identity, labels]

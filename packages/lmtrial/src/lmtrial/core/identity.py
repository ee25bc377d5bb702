"""When two cells, or two claims, are the same. No name enters these digests, so renaming changes nothing."""

import msgspec

from custody.kit import sha256_json
from lmtrial.core.records import AnswersPin, ModelPin, TaskPin, TrialPlan
from lmtrial.core.trial import AnswerTable, ClaimTable, TaskTable, Trial


def cell_digest(
    model: ModelPin, task: TaskTable, pin: TaskPin, prompts_sha256: str, part_size: int, answers: AnswersPin | None
) -> str:
    """All that decides a cell's stored rows. A rule that only marks them may change, and the rows are kept."""
    decoding = None
    if not task.is_choice:
        decoding = {
            "stop": sorted(task.stops),
            "max_tokens": task.max_tokens,
            "schema": [sorted(pin.other_files.values()), task.is_compact] if task.is_constrained else None,
            "private": [_rule(task, pin), pin.targets_sha256] if task.private else None,
        }
    files = (sorted(answers.files.values()) or answers.pattern) if answers else model.files
    return sha256_json([model.kind, model.weights, files, model.settings, prompts_sha256, part_size, decoding])


def claim_digest(trial: Trial, plan: TrialPlan, claim: ClaimTable) -> str:
    """What a claim asserts, of which answers, marked how. Alpha, the seed and the code are the whole trial's."""
    sides = [_side(trial, plan, cell) for cell in claim.cells]
    surface = plan.tasks[claim.of.split("/")[1]].surface
    picks = surface.picks if surface and claim.measure == "surface_controlled" else None
    over = claim.over if len(sides) == 1 else None
    return sha256_json([sides, over, claim.test, claim.margin, claim.measure, picks])


def _side(trial: Trial, plan: TrialPlan, cell: str) -> object:
    name = cell.split("/")[1]
    task, pin = trial.tasks[name], plan.tasks[name]
    if cell not in plan.cells:
        return [pin.questions, pin.surface and pin.surface.picks]
    return [pin.questions, plan.cells[cell].digest, task.metric if task.is_choice else _rule(task, pin)]


def _rule(task: TaskTable, pin: TaskPin) -> object:
    if isinstance(task.answer, AnswerTable):
        return msgspec.to_builtins([task.answer.regex, task.answer.match, pin.json_schema])
    return task.answer

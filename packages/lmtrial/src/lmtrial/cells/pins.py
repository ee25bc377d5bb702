"""The digests under which a plan keeps a cell's parts and its stored marks."""

from collections.abc import Collection
from typing import Any

import msgspec

from custody.kit import sha256_json
from lmtrial.core.names import CellId
from lmtrial.core.records import AnswersPin, CellPin, ModelPin, TaskPin, TrialPlan
from lmtrial.core.trial import TaskTable
from lmtrial.formats.digests import cell_digests, scores_digest
from lmtrial.scorers.catalog import scorer_of
from lmtrial.scorers.scorer import Scorer
from lmtrial.tasks.kinds.catalog import kind_of
from lmtrial.tasks.preparation import PreparedTask
from lmtrial.tasks.trialfile import parse_trial


def new_cell_pin(
    cell: CellId,
    model: ModelPin,
    task: PreparedTask,
    *,
    part_size: int,
    answers: AnswersPin | None,
    known: Collection[str],
) -> CellPin:
    """A cell keeps the digest that an earlier version gave it, if that is `known` here, so that its parts are kept."""
    script = task.scripts[cell.variant]
    digests = cell_digests(model, task.table, task.pin, script.sha256, part_size, answers)
    digest = next((each for each in digests if each in known), digests[0])
    return CellPin(
        model=cell.model,
        task=cell.task,
        variant=cell.variant,
        digest=digest,
        prompts_sha256=script.sha256,
        rows=len(script.calls),
        part_size=part_size,
        answers=answers,
        repeats=task.table.repeats,
        scores=_scores(digest, task.table, task.pin, task.scorer),
    )


def reread_pin(cell: CellPin, task: PreparedTask, reread: str) -> CellPin:
    """A cell of imported answers under a digest of its own, since its files now give other rows than were sealed."""
    digest = sha256_json([cell.digest, reread])
    scores = _scores(digest, task.table, task.pin, task.scorer)
    return msgspec.structs.replace(cell, digest=digest, reread=reread, scores=scores)


def has_own_digests(plan: TrialPlan, cell: CellPin) -> bool:
    """Whether a stored cell's digests follow from the rest of its plan."""
    task, pin = parse_trial(plan.text).tasks[cell.task], plan.tasks[cell.task]
    scorer = scorer_of(task, pin.rule)
    digests = cell_digests(plan.models[cell.model], task, pin, cell.prompts_sha256, cell.part_size, cell.answers)
    digests = [sha256_json([each, cell.reread]) for each in digests] if cell.reread else digests
    scores = {_scores(cell.digest, task, pin, scorer)}
    if cell.digest != digests[0] and not scorer.stored:  # an earlier version kept a private cell's marks in its rows
        scores.add(None)
    return (
        cell.digest in digests
        and cell.scores in scores
        and (pin.kind, cell.repeats) == (kind_of(task).name, task.repeats)
    )


def _scores(digest: str, task: TaskTable, pin: TaskPin, scorer: Scorer[Any]) -> str | None:
    """Marks are stored where a reviewer could not derive them: the rule is not ours, or the text is private."""
    hidden = task.private and kind_of(task).asks_responses
    return scores_digest(digest, pin, scorer.identity) if scorer.stored or hidden else None

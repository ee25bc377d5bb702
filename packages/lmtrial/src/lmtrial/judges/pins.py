"""A trial's judges: each is opened as a model is, and the rule of each task that it judges pins it."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping

import msgspec

from custody import BadInput
from custody.kit import sha256_json
from lmtrial.core.records import ModelPin, TrialPlan
from lmtrial.core.trial import JudgeTable, Trial
from lmtrial.folder.archive import Archive
from lmtrial.folder.history import History
from lmtrial.judges.asking import Judge
from lmtrial.scorers.catalog import scorer_of
from lmtrial.sources.local import Machine
from lmtrial.sources.opening import open_source
from lmtrial.tasks.preparation import PreparedTask
from lmtrial.tasks.refusals import Refusals


def open_judges(
    archive: Archive, history: History, trial: Trial, machine: Machine, stack: contextlib.ExitStack, refusals: Refusals
) -> dict[str, Judge]:
    judges = {}
    for name, table in trial.judges.items():
        with refusals.of(f"[judges.{name}]"):
            judges[name] = Judge(archive, table, open_source(archive, history, name, table, machine, stack))
    return judges


def with_their_judges(
    tasks: Mapping[str, PreparedTask], trial: Trial, judges: Mapping[str, Judge], refusals: Refusals
) -> dict[str, PreparedTask]:
    """The tasks, with the judge of each in the pin of its rule."""
    pinned = dict(tasks)
    for name, task in tasks.items():
        wanted = task.table.answer_table.judge
        if wanted is not None and wanted in judges:
            settings = {"judge": judge_digest(judges[wanted].source.pin, trial.judges[wanted])}
            pin = msgspec.structs.replace(task.pin, rule=msgspec.structs.replace(task.pin.rule, settings=settings))
            pinned[name] = dataclasses.replace(task, pin=pin, scorer=scorer_of(task.table, pin.rule))
            with refusals.of(f"[tasks.{name}]"):
                _require_enough_questions(pinned[name])
    return pinned


def judge_digest(pin: ModelPin, table: JudgeTable) -> str:
    """All of a judge that can move a verdict."""
    return sha256_json([pin.kind, pin.weights, pin.files, pin.settings, table.reply_tokens])


def judge_warnings(plan: TrialPlan) -> Iterator[str]:
    for name, judge in plan.judges.items():
        if same := [model for model, pin in plan.models.items() if pin.weights == judge.weights]:
            yield (
                f"[judges.{name}]: it has the weights of {' and '.join(same)}, whose responses it judges. A model "
                "tends to favour its own responses: use another judge, or correct this one with `labels`."
            )


def _require_enough_questions(task: PreparedTask) -> None:
    labels = task.table.answer_table.labels
    if labels and labels > task.pin.n:
        raise BadInput(f"`labels` is {labels:,}, and the task has only {task.pin.n:,} questions: lower it")

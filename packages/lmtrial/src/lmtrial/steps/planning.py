"""`plan`: how each file was read, what each model will see, and what each claim can show. Nothing is sealed."""

import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from custody import BadInput
from custody.kit import StrPath
from lmtrial.core.records import TODAYS_NAMING
from lmtrial.core.trial import GIVEN, given_keys
from lmtrial.folder.archive import Archive
from lmtrial.folder.changes import changes_between
from lmtrial.folder.history import History, read_history
from lmtrial.folder.sharing import sharing_warnings
from lmtrial.sources.local import Machine
from lmtrial.stats.decision import claimed_region
from lmtrial.steps.preparing import ClaimOutlook, PreparedTrial, prepared
from lmtrial.steps.prompting import write_prompts
from lmtrial.tasks.files import require_one_benchmark
from lmtrial.tasks.preparation import PreparedTask
from lmtrial.tasks.stored_prompts import added_texts
from lmtrial.tasks.survey.columns import Column, unused_columns, unused_warning
from lmtrial.tasks.survey.filenames import shard_categories

WANTED_POWER = 0.8


def plan(folder: StrPath, *, prompts: StrPath | None = None) -> dict[str, Any]:
    """All that comes before the weights load, downloads included. Raises `BadInput` with every refusal at once.

    `prompts` is a new .jsonl, .csv or .parquet file, to which every prompt is written.
    """
    archive = Archive(folder)
    history = read_history(archive)
    with prepared(archive, history, Machine()) as ready:
        summary = checked_plan(archive, history, ready)
    if prompts is not None:
        write_prompts(Path(prompts), ready.tasks)
        private = (name for name, task in ready.trial.tasks.items() if task.private)
        summary["warnings"] += (f"{prompts} holds the text of the private task {name}." for name in private)
    return {**summary, "prompts": None if prompts is None else str(prompts)}


def checked_plan(archive: Archive, history: History, ready: PreparedTrial) -> dict[str, Any]:
    layouts, warnings = ready.check_claims()
    outlooks = ready.outlooks(archive, history, layouts)
    cells = ready.inspect(ready.plan.cells)
    judged = ready.inspect_judges()
    warnings += ready.check_answers()
    ready.refusals.require_none()
    plan, trial = ready.plan, ready.trial
    unused = {name: _unused(task) for name, task in ready.tasks.items()}
    changes = changes_between(history.fixed[-1].plan, plan) if history.fixed else []
    return {
        "title": trial.title,
        "locked": history.lock is not None,
        "differs_from_lock": bool(history.fixed) and plan != history.fixed[-1].plan,
        "changes": msgspec.to_builtins(changes),
        "code_sha256": plan.code_sha256,
        "models": msgspec.to_builtins(plan.models),
        "tasks": {
            name: msgspec.to_builtins(pin) | {"unused_columns": [each.name for each in unused[name]]}
            for name, pin in plan.tasks.items()
        },
        "judges": msgspec.to_builtins(plan.judges),
        "judged": {name: dataclasses.asdict(each) for name, each in judged.items()},
        "subsets": {name: len(ids) for name, ids in plan.subsets.items()},
        "cells": {
            name: {
                "rows": pin.rows,
                "parts": len(pin.parts),
                "parts_to_run": len(archive.missing_parts(pin)),
                **dataclasses.asdict(cells[name]),
            }
            for name, pin in plan.cells.items()
        },
        "claims": {
            name: {
                **msgspec.to_builtins(trial.claims[name]),
                **dataclasses.asdict(outlook.power),
                "n": outlook.layout.n,
                "scale": msgspec.to_builtins(outlook.layout.scale),
                "drawn": outlook.layout.drawn,
                **dataclasses.asdict(outlook.standing),
            }
            for name, outlook in outlooks.items()
        },
        "warnings": [
            *ready.warnings,
            *(f"[tasks.{name}]: {text}" for name, columns in unused.items() for text in unused_warning(columns)),
            *_naming_warnings(ready),
            *_exposed_warnings(archive, history, ready),
            *sharing_warnings(archive.folder, ready.tasks, _answer_files(ready)),
            *warnings,
            *_claim_warnings(outlooks),
        ],
    }


def _unused(task: PreparedTask) -> list[Column]:
    if task.table.answer == GIVEN:  # no model is shown anything
        return []
    return unused_columns([entry.row for entry in task.entries], given_keys(task.table), task.columns_read)


def _naming_warnings(ready: PreparedTrial) -> Iterator[str]:
    """Of a task that was first planned under an earlier rule, which it keeps."""
    for name, task in ready.tasks.items():
        names = list(task.pin.files)
        if task.pin.naming == TODAYS_NAMING or names == [task.table.file]:
            continue
        try:
            require_one_benchmark(names)
        except BadInput as error:
            yield f"[tasks.{name}]: {error}"
        if task.table.category is None and shard_categories(names):
            yield f'[tasks.{name}]: its categories are names of shards. Set `category` to a column, or "none".'


def _answer_files(ready: PreparedTrial) -> dict[str, list[str]]:
    files: dict[str, list[str]] = {name: [] for name in ready.tasks}
    for cell, pin in ready.plan.cells.items():
        files[pin.task] += ready.answer_files(cell) or ()
    return files


def _exposed_warnings(archive: Archive, history: History, ready: PreparedTrial) -> Iterator[str]:
    """What a folder has sealed stays in it."""
    private = {name: task for name, task in ready.tasks.items() if task.table.private}
    plans = history.plans if private else []
    tables = {pin.questions for plan in plans for pin in plan.tasks.values()}
    public = (question for digest in tables for question in archive.questions(digest) if question.text is not None)
    shown = {each for question in public for each in question.fingerprints}
    scripts = {cell.prompts_sha256 for plan in plans for cell in plan.cells.values()}
    added = added_texts(call for digest in scripts for call in archive.prompts(digest) or ())
    for name, task in private.items():
        was_asked = any(not shown.isdisjoint(question.fingerprints) for question in task.questions)
        if was_asked or any(map(task.question_texts.are_in, added)):
            yield (
                f"[tasks.{name}]: it is private, but this folder already holds some of its questions, from when it was "
                "not. Do not share this folder: start a new one, and disclose these runs with --seen."
            )


def _remedy(outlook: ClaimOutlook) -> str:
    """For a claim with too little power."""
    claim, power = outlook.layout.claim, outlook.power
    region = claimed_region(claim.test, claim.margin)
    if power.needed_n:
        return f"80% needs about {power.needed_n:,} questions"
    if power.needed_replicates:
        return f"no number of questions reaches 80%, and about {power.needed_replicates:,} replicates in each set do"
    if region.floor < (claim.expect or 0.0) < region.ceiling:
        if claim.scope == "these_questions":
            return "80% needs more `repeats`"
        if outlook.layout.drawn:
            return "80% needs both more questions and more replicates"
    return "no n reaches 80%: check `expect` against `test` and `margin`"


def _claim_warnings(outlooks: Mapping[str, ClaimOutlook]) -> Iterator[str]:
    for name, outlook in outlooks.items():
        power = outlook.power.power
        if power is not None and power < WANTED_POWER:
            yield f"[claims.{name}]: its power is {power:.0%} at n = {outlook.layout.n:,}; {_remedy(outlook)}."
        if outlook.standing.replaced_answers:
            yield (
                f"[claims.{name}]: its imported answers take the place of others that were locked, so it is `amended`, "
                "and not `declared`."
            )
        if outlook.standing.seen_in:
            runs = ", ".join(map(str, outlook.standing.seen_in))
            yield (
                f"[claims.{name}]: run {runs} already gave these weights some of its questions, so it is `amended`, "
                "and not `registered`. Questions that no run has used, as with `skip`, keep a claim registered."
            )

"""A trial's tasks, from their files to their questions, prompts and pins."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from custody import BadInput, strict_json
from custody.kit import decode_text, sha256_json
from lmtrial.core.records import TaskPin, TrialPlan, Variant
from lmtrial.core.rows import Question, questions_digest
from lmtrial.core.trial import SURFACE, AnswerTable, TaskTable, Trial
from lmtrial.stats.intervals import require_enough_clusters
from lmtrial.tasks import checks, controls, fingerprints
from lmtrial.tasks.answers import AnswerRule
from lmtrial.tasks.entries import Entries, Entry, mark, read_entries
from lmtrial.tasks.files import DataFile, data_root, matching, read_file
from lmtrial.tasks.prompts import Script, target_of, write_script
from lmtrial.tasks.refusals import Refusals, summarised
from lmtrial.tasks.selection import Scored, Shots, as_scored, choose_scored, choose_shots, require_enough_shots
from lmtrial.tasks.templates import render, values_of
from lmtrial.tasks.trialfile import parse_trial, variants


@dataclass(frozen=True)
class TaskFiles:
    revision: str | None
    questions: list[DataFile]
    shots: list[DataFile]
    keys: DataFile | None
    shots_keys: DataFile | None
    json_schema: DataFile | None


@dataclass(frozen=True)
class PreparedTask:
    """`questions` are as they are stored. `entries` and `targets` have the text of a private task too."""

    table: TaskTable
    pin: TaskPin
    questions: list[Question]
    scripts: Mapping[Variant, Script]
    entries: list[Entry]
    targets: list[str]
    all_entries: list[Entry]  # the unsampled ones too


@dataclass(frozen=True)
class _Read:
    files: TaskFiles
    entries: Entries
    shots: Shots


def open_files(folder: Path, task: TaskTable, revision: str | None) -> TaskFiles:
    """A pinned `revision` that is in the hub's cache needs no network."""
    root = data_root(folder, task, revision, download=False) if revision else None
    root = root or data_root(folder, task, revision or task.revision, download=True) or folder
    shots = matching(root, task.shots_file) if task.shots and task.shots_file else []
    return files_at(folder, root, task, matching(root, task.file), shots)


def files_at(folder: Path, root: Path, task: TaskTable, names: Collection[str], shots: Collection[str]) -> TaskFiles:
    schema = schema_name(task)
    return TaskFiles(
        revision=root.name if task.hub else None,
        questions=[read_file(root, name) for name in names],
        shots=[read_file(root, name) for name in shots],
        keys=read_file(root, task.keys_file) if task.keys_file else None,
        shots_keys=read_file(root, task.shots_keys_file) if shots and task.shots_keys_file else None,
        json_schema=read_file(folder, schema) if schema else None,
    )


def schema_name(task: TaskTable) -> str | None:
    return task.answer.json if isinstance(task.answer, AnswerTable) else None


def pinned_revision(name: str, task: TaskTable, earlier: TrialPlan | None) -> str | None:
    """A data set stays at the commit at which it was first found, until its `hub` or `revision` is edited."""
    before = parse_trial(earlier.text).tasks.get(name) if earlier else None
    if earlier and before and (before.hub, before.revision, before.file) == (task.hub, task.revision, task.file):
        return earlier.tasks[name].revision
    return None


def prepare_tasks(
    trial: Trial, files: Mapping[str, TaskFiles], earlier: TrialPlan | None, refusals: Refusals
) -> dict[str, PreparedTask]:
    """Those of the tasks with `files` that can be prepared. The others leave a refusal."""
    read: dict[str, _Read] = {}
    held_back: dict[str, set[str]] = defaultdict(set)  # by file: the rows of the shots that are taken from it
    for name, found in files.items():
        with refusals.of(f"[tasks.{name}]"):
            read[name] = _read(trial.tasks[name], found, trial.seed)
            for file in [] if found.shots else found.questions:
                held_back[file.sha256] |= set(map(fingerprints.of_row, read[name].shots.entries))
    prepared = {}
    for name, each in read.items():
        with refusals.of(f"[tasks.{name}]"):
            shot_rows = set[str]().union(*(held_back[file.sha256] for file in each.files.questions))
            before = earlier.tasks.get(name) if earlier else None
            prepared[name] = _prepare(trial.tasks[name], each, shot_rows, trial.seed, before)
    return prepared


def _read(task: TaskTable, files: TaskFiles, seed: int) -> _Read:
    names = [file.name for file in files.questions]
    named = names != [task.file] or len(files.shots) > 1
    entries = read_entries(files.questions, task, keys=files.keys, seed=seed, named=named)
    pool = (
        read_entries(
            files.shots, task, keys=files.shots_keys, seed=seed, named=len(files.shots) > 1, like=entries.largest
        )
        if files.shots
        else entries
    )
    shots = choose_shots(task, pool.kept, entries.kept)
    return _Read(files, entries, shots)


def _prepare(task: TaskTable, read: _Read, shot_rows: set[str], seed: int, earlier: TaskPin | None) -> PreparedTask:
    files, everything = read.files, read.entries.kept
    checks.require_question_shown(task, everything)
    shots = [entry for entry in everything if fingerprints.of_row(entry) in shot_rows] if shot_rows else []
    scored, passed = choose_scored(task, everything, {as_scored(task, shot).prompt_mark for shot in shots}, seed)
    require_enough_shots(task, read.shots, scored)
    checks.require_no_shot_scored(task, read.shots, scored)
    entries = [each.entry for each in scored]
    json_schema = _json_schema(files.json_schema)
    targets = [] if task.is_choice else _targets(task, [*entries, *read.shots.entries], json_schema)[: len(entries)]
    scripts = {variant: write_script(task, variant, entries, read.shots.of) for variant in variants(task)}
    checks.require_distinct_choices(scripts["plain"])
    controls.require_effective(task, entries, scripts)
    checks.require_no_blank(task, scored)
    questions = _questions(task, scored, targets, fingerprints.FieldMarks(everything))
    surface = None
    if SURFACE in task.controls:
        units = [_cluster(task, entry) if task.cluster else mark(entry.options) for entry in everything]
        surface = controls.surface_pin(
            task, everything, units, entries, seed=seed, earlier=earlier.surface if earlier else None
        )
    pin = TaskPin(
        revision=files.revision,
        files={file.name: file.sha256 for file in files.questions},
        shots_files={file.name: file.sha256 for file in files.shots},
        other_files={file.name: file.sha256 for file in (files.keys, files.shots_keys, files.json_schema) if file},
        reading=read.entries.notes,
        rows=read.entries.rows,
        dropped=read.entries.dropped,
        held_back=passed,
        shuffled=read.entries.shuffled,
        n=len(questions),
        questions=questions_digest(questions),
        targets_sha256=sha256_json(targets),
        json_schema=json_schema,
        order_dependent=controls.order_dependent(entries) if "rotated" in task.controls else [],
        surface=surface,
    )
    return PreparedTask(task, pin, questions, scripts, entries, targets, everything)


def _questions(
    task: TaskTable, scored: Sequence[Scored], targets: Sequence[str], fields: fingerprints.FieldMarks
) -> list[Question]:
    clusters: Sequence[int | None] = [None] * len(scored)
    if task.cluster:
        numbers: dict[str, int] = {}
        clusters = [numbers.setdefault(_cluster(task, each.entry), len(numbers)) for each in scored]
        require_enough_clusters(np.array(clusters))
    shown = not task.private
    return [
        Question(
            id=each.entry.id,
            category=each.entry.category,
            cluster=clusters[index],
            marks=[fingerprints.of_row(each.entry), each.prompt_mark, *fields.of(each.entry, each.text)],
            option_count=len(each.entry.options) or None,
            key=each.entry.key,
            text=each.text if shown else None,
            options=list(each.entry.options) if shown and task.is_choice else None,
            target=targets[index] if shown and targets else None,
        )
        for index, each in enumerate(scored)
    ]


def _cluster(task: TaskTable, entry: Entry) -> str:
    return render("cluster", task.cluster or "", values_of(entry, entry.options), entry=entry)


def _targets(task: TaskTable, entries: Sequence[Entry], json_schema: dict[str, Any] | None) -> list[str]:
    rule, targets = AnswerRule(task, json_schema), [target_of(task, entry) for entry in entries]
    unparsed = [
        f"question {entry.id}: its `answer` rule cannot read the target {target[-80:]!r}, so no response could be right"
        for entry, target in zip(entries, targets, strict=True)
        if rule.parse_target(target) is None
    ]
    if unparsed:
        raise summarised(unparsed)
    return targets


def _json_schema(file: DataFile | None) -> dict[str, Any] | None:
    if file is None:
        return None
    schema = strict_json(decode_text(file.data, source=file.name), source=file.name)
    if not isinstance(schema, dict):
        raise BadInput(f"{file.name} should hold a JSON Schema, which is an object")
    return schema

"""A trial's tasks, from their files to their questions, prompts and pins."""

import functools
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from custody.kit import sha256_json
from lmtrial.core.records import TODAYS_NAMING, Naming, RulePin, TaskPin, TrialPlan, Variant
from lmtrial.core.rows import Case, Question
from lmtrial.core.trial import GIVEN, SURFACE, TaskTable, Trial
from lmtrial.formats.digests import questions_digest
from lmtrial.scorers.catalog import scorer_of, todays_rule
from lmtrial.scorers.scorer import Scorer
from lmtrial.stats.intervals import require_enough_clusters
from lmtrial.tasks import checks, controls, fingerprints
from lmtrial.tasks.entries import Entries, Entry, fingerprint, read_entries
from lmtrial.tasks.files import DataFile, data_root, matching, read_file, require_one_benchmark
from lmtrial.tasks.kinds.catalog import kind_of
from lmtrial.tasks.kinds.kind import TaskKind
from lmtrial.tasks.prompts import Script, write_script
from lmtrial.tasks.refusals import Refusals, summarised
from lmtrial.tasks.requests.calls import request_script
from lmtrial.tasks.requests.reading import with_requests
from lmtrial.tasks.sameness.repeats import recognised
from lmtrial.tasks.sameness.shots import ShotTwins
from lmtrial.tasks.selection import Scored, Shots, as_scored, choose_scored, choose_shots, require_enough_shots
from lmtrial.tasks.survey.exposure import QuestionTexts
from lmtrial.tasks.targets import targets_of
from lmtrial.tasks.templates import render, values_of
from lmtrial.tasks.trialfile import parse_trial, variants


@dataclass(frozen=True)
class TaskFiles:
    revision: str | None
    questions: list[DataFile]
    shots: list[DataFile]
    keys: DataFile | None
    shots_keys: DataFile | None
    of_rule: list[DataFile]


@dataclass(frozen=True)
class PreparedTask:
    """`questions` are as they are stored. `entries` and `cases` have the text of a private task too."""

    table: TaskTable
    pin: TaskPin
    questions: list[Question]
    scripts: Mapping[Variant, Script]
    entries: list[Entry]
    cases: list[Case]
    all_entries: list[Entry]  # the unsampled ones too
    scorer: Scorer[Any]
    columns_read: Collection[str] = ()  # those of the options, keys, ids and categories

    @functools.cached_property
    def kind(self) -> TaskKind:
        return kind_of(self.table)

    @functools.cached_property
    def question_texts(self) -> QuestionTexts:
        return QuestionTexts(self.all_entries, (call.text for call in self.scripts["plain"].calls))


@dataclass(frozen=True)
class _Read:
    files: TaskFiles
    entries: Entries
    shots: Shots
    naming: Naming


def open_files(folder: Path, task: TaskTable, revision: str | None) -> TaskFiles:
    """A pinned `revision` that is in the hub's cache needs no network."""
    root = data_root(folder, task, revision, download=False) if revision else None
    root = root or data_root(folder, task, revision or task.revision, download=True) or folder
    shots = matching(root, task.shots_file) if task.shots and task.shots_file else []
    return files_at(folder, root, task, matching(root, task.file), shots)


def files_at(folder: Path, root: Path, task: TaskTable, names: Collection[str], shots: Collection[str]) -> TaskFiles:
    return TaskFiles(
        revision=root.name if task.hub else None,
        questions=[read_file(root, name) for name in names],
        shots=[read_file(root, name) for name in shots],
        keys=read_file(root, task.keys_file) if task.keys_file else None,
        shots_keys=read_file(root, task.shots_keys_file) if shots and task.shots_keys_file else None,
        of_rule=[read_file(folder, name) for name in todays_rule(task).own_files(task)],
    )


def pinned_revision(name: str, task: TaskTable, earlier: TrialPlan | None) -> str | None:
    """A data set stays at the commit at which it was first found, until its `hub` or `revision` is edited."""
    before = parse_trial(earlier.text).tasks.get(name) if earlier else None
    if earlier and before and (before.hub, before.revision, before.file) == (task.hub, task.revision, task.file):
        return earlier.tasks[name].revision
    return None


def prepare_tasks(
    trial: Trial,
    files: Mapping[str, TaskFiles],
    earlier: TrialPlan | None,
    refusals: Refusals,
    *,
    namings: Mapping[str, Naming],
    by_words: bool = True,
) -> dict[str, PreparedTask]:
    """Those of the tasks with `files` that can be prepared. The others leave a refusal.

    Under the first rule of standing, questions were not known `by_words`.
    """
    read: dict[str, _Read] = {}
    held_back: dict[str, set[str]] = defaultdict(set)  # by file: the rows of the shots that are taken from it
    for name, found in files.items():
        with refusals.of(f"[tasks.{name}]"):
            read[name] = _read(trial.tasks[name], found, trial.seed, namings.get(name, TODAYS_NAMING))
            for file in [] if found.shots else found.questions:
                held_back[file.sha256] |= set(map(fingerprints.of_row, read[name].shots.entries))
    prepared = {}
    for name, each in read.items():
        with refusals.of(f"[tasks.{name}]"):
            shot_rows = set[str]().union(*(held_back[file.sha256] for file in each.files.questions))
            before = earlier.tasks.get(name) if earlier else None
            prepared[name] = _prepare(trial.tasks[name], each, shot_rows, trial.seed, before, by_words)
    return prepared


def namings_kept(files: Mapping[str, TaskFiles], earlier: TrialPlan | None) -> dict[str, Naming]:
    """A task keeps its rule for as long as it keeps its files, so that what it has run stays good."""
    pins = earlier.tasks if earlier else {}
    return {
        name: pin.naming
        for name, pin in pins.items()
        if name in files and pin.files == {file.name: file.sha256 for file in files[name].questions}
    }


def _read(task: TaskTable, files: TaskFiles, seed: int, naming: Naming) -> _Read:
    names = [file.name for file in files.questions]
    if naming != "file_names@1":
        require_one_benchmark(names)
    named = names != [task.file] or len(files.shots) > 1
    read = functools.partial(read_entries, task=task, has_options=kind_of(task).has_options, seed=seed, naming=naming)
    if task.lm_eval:
        plain = read(files.questions, has_options=False, keys=None, named=named)
        return _Read(files, with_requests(plain, task, task.lm_eval, files.questions), Shots({}), naming)
    entries = read(files.questions, keys=files.keys, named=named)
    pool = (
        read(files.shots, keys=files.shots_keys, named=len(files.shots) > 1, like=entries.largest)
        if files.shots
        else entries
    )
    shots = choose_shots(task, pool.kept, entries.kept)
    return _Read(files, entries, shots, naming)


def _prepare(
    task: TaskTable, read: _Read, shot_rows: set[str], seed: int, earlier: TaskPin | None, by_words: bool
) -> PreparedTask:
    files, everything = read.files, read.entries.kept
    if not task.lm_eval:
        checks.require_question_shown(task, everything)
    shots = [entry for entry in everything if fingerprints.of_row(entry) in shot_rows] if shot_rows else []
    twins = ShotTwins(task, shots, by_words=by_words)
    scored, passed = choose_scored(task, everything, (lambda row: bool(twins.shot_of(row))) if shots else None, seed)
    require_enough_shots(task, read.shots, scored)
    checks.require_no_shot_scored(task, ShotTwins(task, read.shots.entries, by_words=by_words), scored)
    entries = [each.entry for each in scored]
    rule, fields = _rule_pin(task, files.of_rule), fingerprints.FieldFingerprints(everything)
    scorer, cases = scorer_of(task, rule), _cases(task, scored, fields)
    shown_as_shots = [_question(task, as_scored(task, shot), None, fields) for shot in read.shots.entries]
    _require_markable(scorer, [*(case.question for case in cases), *shown_as_shots])
    scripts = _scripts(task, scored, read.shots, seed)
    checks.require_options_listed(task, entries, scripts["plain"])
    controls.require_effective(task, entries, scripts)
    if task.answer == GIVEN and set(entries[0].row) <= read.entries.columns:
        own = _of_these_files([case.question for case in cases], files.questions)
        cases = [Case(question, case.row) for question, case in zip(own, cases, strict=True)]
    bare_questions, repeated = None, 0
    if by_words:
        bare_questions = questions_digest(_as_stored(task, cases))
        cases, repeated = recognised(task, everything, entries, cases, scripts["plain"])
    questions = _as_stored(task, cases)
    surface = None
    if SURFACE in task.controls:
        units = [_cluster(task, entry) if task.cluster else fingerprint(entry.options) for entry in everything]
        surface = controls.surface_pin(
            task, everything, units, entries, seed=seed, earlier=earlier.surface if earlier else None
        )
    pin = TaskPin(
        kind=kind_of(task).name,
        rule=rule,
        revision=files.revision,
        files={file.name: file.sha256 for file in files.questions},
        shots_files={file.name: file.sha256 for file in files.shots},
        other_files={file.name: file.sha256 for file in (files.keys, files.shots_keys, *files.of_rule) if file},
        reading=read.entries.notes,
        rows=read.entries.rows,
        dropped=read.entries.dropped,
        held_back=passed,
        shuffled=read.entries.shuffled,
        n=len(questions),
        questions=questions_digest(questions),
        targets_sha256=sha256_json([each for case in cases if (each := _targets(case.question)) is not None]),
        json_schema=rule.settings.get("json_schema"),
        order_dependent=controls.order_dependent(entries) if "rotated" in task.controls else [],
        surface=surface,
        naming=read.naming,
        repeated=repeated,
        bare_questions=bare_questions,
    )
    return PreparedTask(task, pin, questions, scripts, entries, cases, everything, scorer, read.entries.columns)


def _scripts(task: TaskTable, scored: Sequence[Scored], shots: Shots, seed: int) -> dict[Variant, Script]:
    """lm-eval's requests are asked as they stand, even with a repeated option or a blank question."""
    entries = [each.entry for each in scored]
    if task.lm_eval:
        return {variant: request_script(task, variant, entries, seed) for variant in variants(task)}
    scripts = {variant: write_script(task, variant, entries, shots.of, seed) for variant in variants(task)}
    checks.require_distinct_choices(scripts["plain"])
    checks.require_words_apart(task, scripts["plain"])
    checks.require_no_blank(task, scored)
    return scripts


def _of_these_files(questions: Sequence[Question], files: Sequence[DataFile]) -> list[Question]:
    """For rows that hold nothing but an id. Two benchmarks that both count from 1 do not share their questions."""
    digests = [file.sha256 for file in files]
    return [
        msgspec.structs.replace(each, fingerprints=[fingerprint([each.fingerprints[0], *digests]), *each.fingerprints])
        for each in questions
    ]


def _as_stored(task: TaskTable, cases: Sequence[Case]) -> list[Question]:
    return [case.question.without_text() if task.private else case.question for case in cases]


def _rule_pin(task: TaskTable, files: Sequence[DataFile]) -> RulePin:
    rule = todays_rule(task)
    settings = rule.settings(task, {file.name: file.data for file in files})
    return RulePin(id=rule.id, files={file.name: file.sha256 for file in files}, settings=settings)


def _cases(task: TaskTable, scored: Sequence[Scored], fields: fingerprints.FieldFingerprints) -> list[Case]:
    clusters: Sequence[int | None] = [None] * len(scored)
    if task.cluster:
        numbers: dict[str, int] = {}
        clusters = [numbers.setdefault(_cluster(task, each.entry), len(numbers)) for each in scored]
        require_enough_clusters(np.array(clusters))
    pairs = zip(scored, clusters, strict=True)
    return [Case(_question(task, each, cluster, fields), each.entry.row) for each, cluster in pairs]


def _question(task: TaskTable, scored: Scored, cluster: int | None, fields: fingerprints.FieldFingerprints) -> Question:
    entry, targets = scored.entry, targets_of(task, scored.entry)
    sizes = kind_of(task).sizes(task, entry, scored.text)
    return Question(
        id=entry.id,
        category=entry.category,
        cluster=cluster,
        fingerprints=[fingerprints.of_row(entry), scored.prompt_fingerprint, *fields.of(entry, scored.text)],
        option_count=len(entry.options) if kind_of(task).has_options else None,
        key=entry.key,
        text=scored.text,
        options=list(entry.options) or None,
        target=targets[0] if targets else None,
        targets=targets if task.targets else None,
        bytes=sizes.get("bytes"),
        words=sizes.get("words"),
    )


def cluster_names(task: PreparedTask) -> list[str]:
    """What `cluster` gives for each question. Unlike their stored numbers, these can be compared between tasks."""
    return [_cluster(task.table, entry) for entry in task.entries]


def _targets(question: Question) -> list[str] | str | None:
    return question.targets or question.target


def _cluster(task: TaskTable, entry: Entry) -> str:
    return render("cluster", task.cluster or "", values_of(entry, entry.options), entry=entry)


def _require_markable(scorer: Scorer[Any], questions: Sequence[Question]) -> None:
    faults = [f"question {each.id}: {fault}" for each in questions if (fault := scorer.question_fault(each))]
    if faults:
        raise summarised(faults)

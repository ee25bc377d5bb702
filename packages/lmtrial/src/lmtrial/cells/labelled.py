"""The questions of a judged task that people label, and a figure that their labels correct."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

import msgspec
import numpy as np

from custody.kit import sha256_json
from lmtrial.cells.figures import said_in
from lmtrial.cells.layout import RowLayout
from lmtrial.cells.marking import Bools, Marked, Marker
from lmtrial.core.records import CellPin, TrialPlan
from lmtrial.core.result import CellResult, Labelled
from lmtrial.core.rows import Question
from lmtrial.core.scores import Mark
from lmtrial.core.trial import Trial
from lmtrial.stats.contrast import PairedTerms
from lmtrial.stats.corrected import corrected_parts, label_reach
from lmtrial.stats.decision import rounded
from lmtrial.stats.general import SumOfParts
from lmtrial.stats.intervals import LEAST_CLUSTERS, effective_clusters
from lmtrial.stats.parts import Part
from lmtrial.tasks.entries import rank
from lmtrial.tasks.trialfile import parse_trial


def sampled(trial: Trial, task: str, questions: Sequence[Question]) -> Bools:
    """Whether people label each question. The seed decides, so tasks on the same questions share their samples."""
    order = sorted(range(len(questions)), key=lambda at: rank(trial.seed, "labels", questions[at].id))
    return np.isin(np.arange(len(questions)), order[: trial.tasks[task].answer_table.labels or 0])


def label_keys(marker: Marker, plan: TrialPlan, name: str) -> dict[int, str]:
    """The key of each row that people label, by its place in the cell. It stays the same under another judge."""
    cell = plan.cells.get(name)
    if cell is None or not parse_trial(plan.text).tasks[cell.task].answer_table.labels:
        return {}
    return _keys(plan, cell, marker.layout(plan, cell))


def replacements_by_task(
    plan: TrialPlan, questions_of: Callable[[str], Sequence[Question]], replacements: Mapping[str, str]
) -> dict[str, dict[str, str]]:
    """A label belongs to a response, so it counts in each task that has that response, whatever the task is called."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for cell in _labelled_cells(plan) if replacements else ():
        keys = _keys(plan, cell, RowLayout.of(questions_of(cell.task), cell.variant, cell.repeats))
        for key in sorted(replacements.keys() & keys.values()):
            found[cell.task][key] = replacements[key]
    return dict(found)


def shared_label_warnings(plan: TrialPlan) -> Iterator[str]:
    """Two judges may well be held to one set of labels. Two rubrics may not, and only the author can tell which."""
    tasks, sharing = parse_trial(plan.text).tasks, defaultdict(list)
    for cell in _labelled_cells(plan):
        sharing[sha256_json(_shown(plan, cell))].append(cell.task)
    for names in dict.fromkeys(tuple(dict.fromkeys(each)) for each in sharing.values()):
        if len({tasks[name].answer_table.prompt for name in names}) > 1:
            yield (
                f"[tasks.{names[0]}]: it has the responses and the verdicts of {' and '.join(names[1:])}, so each "
                "response is labelled once, and that label counts for all of them. If their judges are asked "
                "different things, give each task its own words as `verdicts`."
            )


def _labelled_cells(plan: TrialPlan) -> list[CellPin]:
    tasks = parse_trial(plan.text).tasks
    return [cell for cell in plan.cells.values() if tasks[cell.task].answer_table.labels]


def _shown(plan: TrialPlan, cell: CellPin) -> list[object]:
    """All that people go by when they label a cell."""
    verdicts = parse_trial(plan.text).tasks[cell.task].answer_table.verdicts
    return [cell.digest, plan.tasks[cell.task].targets_sha256, sorted(verdicts)]


def _keys(plan: TrialPlan, cell: CellPin, layout: RowLayout) -> dict[int, str]:
    has_label, shown = sampled(parse_trial(plan.text), cell.task, layout.questions), _shown(plan, cell)
    places = np.flatnonzero(has_label[layout.owners]).tolist()
    # The letter keeps a spreadsheet from taking a key for a number.
    return {at: f"k{sha256_json([*shown, list(layout.keys[at])])[:12]}" for at in places}


def labels_of(marker: Marker, plan: TrialPlan, task: str) -> Mapping[str, str]:
    return marker.first_labels | plan.relabelled.get(task, {})


def awaits_labels(marker: Marker, plan: TrialPlan, name: str) -> bool:
    keys = label_keys(marker, plan, name)
    if not keys:
        return False
    task = plan.cells[name].task
    labels, verdicts = labels_of(marker, plan, task), parse_trial(plan.text).tasks[task].answer_table.verdicts
    return not all(labels.get(key) in verdicts for key in keys.values())


def as_people_marked(marker: Marker, plan: TrialPlan, name: str) -> Marked:
    """A cell with each label in the place of the judge's verdict. It must not await any."""
    marked, keys = marker.marked(plan, name), label_keys(marker, plan, name)
    if not keys:
        return marked
    task = plan.cells[name].task
    labels, verdicts = labels_of(marker, plan, task), parse_trial(plan.text).tasks[task].answer_table.verdicts
    return _replaced(marked, keys, lambda at: Mark(verdicts[labels[keys[at]]], "scored", remark=labels[keys[at]]))


def blinded(marker: Marker, plan: TrialPlan, name: str) -> Marked:
    """A cell as it may be shown: until its labels are sealed, the rows that people label have the outcome `hidden`."""
    marked = marker.marked(plan, name)
    if not awaits_labels(marker, plan, name):
        return marked
    return _replaced(marked, label_keys(marker, plan, name), lambda at: Mark(marked.scale.low or 0.0, "hidden"))


def parts_with_labels(judged: PairedTerms, people: PairedTerms, has_label: Bools, span: float) -> list[Part]:
    """`span` is the range of one score."""
    reach = label_reach([term.weight for term in judged.terms], span)
    return corrected_parts(judged.values(), np.where(has_label, people.values(), np.nan), reach, judged.clusters)


def with_judges(cells: Mapping[str, CellResult], marker: Marker, plan: TrialPlan) -> dict[str, CellResult]:
    """The cells, with what each judge said of itself and what the labels make of its verdicts."""
    found, tasks = dict(cells), parse_trial(plan.text).tasks
    for name, pin in plan.cells.items():
        if tasks[pin.task].answer_table.judge:
            said = [marker.archive.said_by_judge(pin, index) for index in range(len(pin.parts))]
            about = {f"judge_{key}": values for key, values in said_in(said).items()}
            # A category may be so small that its score would give a verdict away.
            categories = {} if awaits_labels(marker, plan, name) else cells[name].by_category
            found[name] = msgspec.structs.replace(
                cells[name],
                about=cells[name].about | about,
                labelled=_labelled(marker, plan, name),
                by_category=categories,
            )
    return found


def _labelled(marker: Marker, plan: TrialPlan, name: str) -> Labelled | None:
    keys, trial = label_keys(marker, plan, name), parse_trial(plan.text)
    if not keys:
        return None
    task = plan.cells[name].task
    if awaits_labels(marker, plan, name):
        return Labelled(questions=trial.tasks[task].answer_table.labels or 0, responses=len(keys))
    marked, people = marker.marked(plan, name), as_people_marked(marker, plan, name)
    questions, places = marked.layout.questions, list(keys)
    has_label, low, high = sampled(trial, task, questions), marked.scale.low or 0.0, marked.scale.high or 0.0
    judge, labels = (each.scores.values.reshape(len(questions), -1).mean(axis=1) for each in (marked, people))
    clusters = None if questions[0].cluster is None else np.array([question.cluster for question in questions])
    has_interval = clusters is None or effective_clusters(clusters) >= LEAST_CLUSTERS
    labels, clusters = np.where(has_label, labels, np.nan), clusters if has_interval else None
    evidence = SumOfParts(corrected_parts(judge, labels, high - low, clusters))
    limits = [rounded(min(max(limit, low), high)) if has_interval else None for limit in evidence.interval(trial.alpha)]
    gaps = marked.scores.values[places] - people.scores.values[places]
    return Labelled(
        questions=int(has_label.sum()),
        responses=len(keys),
        score=rounded(evidence.estimate),
        low=limits[0],
        high=limits[1],
        agree=int((gaps == 0).sum()),
        judge_higher=int((gaps > 0).sum()),
        judge_lower=int((gaps < 0).sum()),
    )


def _replaced(marked: Marked, places: Mapping[int, str], mark_at: Callable[[int], Mark]) -> Marked:
    marks = [mark_at(at) if at in places else mark for at, mark in enumerate(marked.marks)]
    return dataclasses.replace(marked, marks=marks)

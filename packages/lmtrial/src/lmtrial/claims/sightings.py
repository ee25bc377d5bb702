"""Which runs gave a claim's model some of its questions, whatever the model and the questions were called then."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from custody.kit import sha256_json
from lmtrial.core.records import CellPin, TrialPlan
from lmtrial.core.rows import Question
from lmtrial.core.trial import GIVEN
from lmtrial.folder.archive import Archive, Part
from lmtrial.folder.history import History
from lmtrial.tasks.kinds.catalog import kind_of
from lmtrial.tasks.sameness.recognition import fingerprints_of_ids, fingerprints_of_table, sought
from lmtrial.tasks.trialfile import parse_trial


@dataclass(frozen=True)
class _Asked:
    """A cell: the `names` by which its model is known, and the digest of its table of questions."""

    names: frozenset[str]
    table: str


class Sightings:
    """By the rule of `plan`. If that plan is not yet in the archive, `questions` are those of each of its tasks."""

    def __init__(
        self, archive: Archive, history: History, plan: TrialPlan, questions: Mapping[str, Sequence[Question]] | None
    ) -> None:
        self._archive, self._history = archive, history
        self._plans = list({id(each): each for each in [*history.plans, plan]}.values())
        self._first_rule = plan.rules.standing == "standing@1"
        self._unsealed = {plan.tasks[task].questions: table for task, table in (questions or {}).items()}
        self._fingerprints = functools.cache(self._find_fingerprints)
        self._sought = functools.cache(lambda table: sought(self._fingerprints(table)))
        self._overlap = functools.cache(self._find_overlap)
        self._asked_by: dict[tuple[str, str], _Asked] = {}

    def runs_of_questions(self, plan: TrialPlan, cells: Sequence[str], before: int) -> list[int]:
        """Among the first `before` runs, those that gave the model of one of these cells some of its questions."""
        return [number for number, met in self._meetings(plan, cells, before) if any(map(self._overlap, met))]

    def runs_of_weights(self, plan: TrialPlan, cells: Sequence[str], before: int) -> list[int]:
        """Likewise, whatever they asked. No matching of questions catches every edit."""
        return [number for number, met in self._meetings(plan, cells, before) if met]

    def replaces_answers(self, plan: TrialPlan, cells: Sequence[str], earlier: Sequence[TrialPlan]) -> bool:
        """Whether a cell's imported answers took the place of others, to the same questions, that a lock had pinned."""
        imported = [plan.cells[name] for name in cells if name in plan.cells and plan.cells[name].answers]
        if self._first_rule or not imported:
            return False
        kept, weights = set(map(_files, plan.cells.values())), {model.weights for model in plan.models.values()}
        for before in earlier:
            pinned = set(map(_files, before.cells.values()))
            gone = [old for old in before.cells.values() if _files(old) and _files(old) not in kept]
            for old, new in ((old, new) for old in gone for new in imported):
                model, own = before.models[old.model].weights, plan.models[new.model].weights
                had_own = own in (each.weights for each in before.models.values()) and _files(new) in pinned
                takes_its_place = model == own or (model not in weights and not had_own)
                if takes_its_place and self._overlap((_table(plan, new), _table(before, old))):
                    return True
        return False

    def _meetings(
        self, plan: TrialPlan, cells: Sequence[str], before: int
    ) -> Iterator[tuple[int, set[tuple[str, str]]]]:
        """Each run, with the pairs of tables that one model is asked here and was asked there."""
        own = [self._asked(plan, plan.cells[name]) for name in cells if before and name in plan.cells]
        for run in self._history.runs[:before]:
            theirs = {self._asked(run.plan, run.plan.cells[name]) for name in run.record.cells}
            met = {(ours.table, each.table) for ours in own for each in theirs if not ours.names.isdisjoint(each.names)}
            yield run.record.number, met

    def _asked(self, plan: TrialPlan, cell: CellPin) -> _Asked:
        key = (cell.digest, _table(plan, cell))
        if key not in self._asked_by:
            model = plan.models[cell.model]
            names = {model.weights}
            if not self._first_rule:
                names |= self._aliases[model.weights]
                names.update(self._by_answers(plan, cell) if cell.answers else ())
            self._asked_by[key] = _Asked(frozenset(names), key[1])
        return self._asked_by[key]

    @functools.cached_property
    def _aliases(self) -> Mapping[str, set[str]]:
        """For models with no pinned weights: what they were called, what they called themselves, and their files."""
        found: dict[str, set[str]] = defaultdict(set)
        distinct = {cell.digest: (plan, cell) for plan in self._plans for cell in plan.cells.values()}
        for plan, cell in distinct.values():
            model = plan.models[cell.model]
            if model.kind == "local":
                continue
            said = [part.header.about.get("model", "") for part in self._parts(plan, cell, most=1)]
            names = [*said, model.label] if model.kind == "served" else said
            found[model.weights] |= {f"name {name.casefold().removesuffix(':latest')}" for name in names if name}
            found[model.weights] |= _files(cell)
        for run in self._history.runs:
            for cell in (run.plan.cells[name] for name in run.record.cells):
                arrived = run.record.arrived.get(cell.answers.pattern, {}) if cell.answers else {}
                found[run.plan.models[cell.model].weights] |= set(arrived.values())
        return found

    def _by_answers(self, plan: TrialPlan, cell: CellPin) -> Iterator[str]:
        """The answers themselves, which stay the same when their file is sorted or saved in another format."""
        if not self._archive.missing_parts(cell):
            parts = self._parts(plan, cell)
            hidden = [part.header.private_sha256 for part in parts]
            yield sha256_json([hidden, [repr(row) for part in parts for row in part.rows]])

    def _parts(self, plan: TrialPlan, cell: CellPin, most: int | None = None) -> list[Part]:
        row, missing = kind_of(parse_trial(plan.text).tasks[cell.task]).row, self._archive.missing_parts(cell)
        sealed = [index for index in range(len(cell.parts)) if index not in missing]
        return [self._archive.part(cell, index, row) for index in sealed[:most]]

    def _find_overlap(self, tables: tuple[str, str]) -> bool:
        return tables[0] == tables[1] or not self._sought(tables[0]).isdisjoint(self._fingerprints(tables[1]))

    def _find_fingerprints(self, table: str) -> set[str]:
        questions = self._unsealed.get(table) or self._archive.questions(table)
        if self._first_rule:
            return {each for question in questions for each in question.fingerprints}
        tasks = [
            (name, parse_trial(plan.text).tasks[name])
            for plan in self._plans
            for name, pin in plan.tasks.items()
            if pin.questions == table
        ]
        places = {place for name, task in tasks if task.answer == GIVEN for place in (name, task.file)}
        return fingerprints_of_table(questions, tasks[0][1].prompt) | fingerprints_of_ids(questions, places)


def _table(plan: TrialPlan, cell: CellPin) -> str:
    return plan.tasks[cell.task].questions


def _files(cell: CellPin) -> frozenset[str]:
    return frozenset(cell.answers.files.values() if cell.answers else ())

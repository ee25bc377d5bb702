"""All that comes before any weights: from `trial.toml` to a plan with its pins, or to every refusal at once."""

import contextlib
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import msgspec

from lmscore.kit import sampling_of
from lmtrial.cells.groups import Groups
from lmtrial.cells.labelled import replacements_by_task, shared_label_warnings
from lmtrial.cells.marking import Marker
from lmtrial.cells.pins import new_cell_pin
from lmtrial.claims.checking import Checker
from lmtrial.claims.layout import ClaimLayout
from lmtrial.claims.outlook import claim_power
from lmtrial.claims.pilots import pilot_of
from lmtrial.claims.standing import Standing, standings_if_locked
from lmtrial.core.names import CellId
from lmtrial.core.records import TODAYS_RULES, CellPin, TrialPlan
from lmtrial.core.rows import AnswerRow, Question
from lmtrial.core.terms import cells_in, task_groups, tasks_in
from lmtrial.core.trial import Trial
from lmtrial.folder.archive import Archive
from lmtrial.folder.history import History
from lmtrial.folder.labels import replacements
from lmtrial.folder.results import require_no_foreign_file
from lmtrial.judges.asking import Judge
from lmtrial.judges.pins import judge_warnings, open_judges, with_their_judges
from lmtrial.sources.imported.model import ImportedModel
from lmtrial.sources.local import Machine
from lmtrial.sources.opening import open_source
from lmtrial.sources.source import CellWork, Inspection, Source
from lmtrial.stats.power import Power
from lmtrial.steps.code import TrialCode, trial_code
from lmtrial.tasks.grouping.subsets import subset_ids
from lmtrial.tasks.preparation import (
    PreparedTask,
    cluster_names,
    namings_kept,
    open_files,
    pinned_revision,
    prepare_tasks,
)
from lmtrial.tasks.refusals import Refusals
from lmtrial.tasks.requests.reading import departure_warnings
from lmtrial.tasks.sameness.repeats import unseen_repeats
from lmtrial.tasks.stored_prompts import added_texts, keeps_prompts
from lmtrial.tasks.trialfile import TRIAL, cells_of, usable_tables
from lmtrial.views.wording import repeats_of

# Where a kill loses no part's work, large parts keep a server busy, and the files few.
_PART_SIZE_ELSEWHERE = 1024


@dataclass(frozen=True)
class ClaimOutlook:
    layout: ClaimLayout
    power: Power
    standing: Standing


@dataclass(frozen=True)
class PreparedTrial:
    """Whatever was refused is absent, and named in `refusals`."""

    trial: Trial
    plan: TrialPlan
    code: TrialCode
    tasks: Mapping[str, PreparedTask]
    sources: Mapping[str, Source]
    refusals: Refusals
    judges: Mapping[str, Judge]

    def work(self, cell: str) -> CellWork:
        pin = self.plan.cells[cell]
        return CellWork(cell, pin, self.tasks[pin.task])

    def answer_files(self, cell: str) -> dict[str, str] | None:
        """Those that are here, of an imported cell. None for any other."""
        pin = self.plan.cells[cell]
        source = self.sources[pin.model]
        return source.files[pin.task] if isinstance(source, ImportedModel) else None

    @property
    def questions(self) -> dict[str, list[Question]]:
        return {name: task.questions for name, task in self.tasks.items()}

    @property
    def warnings(self) -> list[str]:
        found = [f"[models.{name}]: {warning}" for name, source in self.sources.items() for warning in source.warnings]
        for name, judge in self.judges.items():
            found += (f"[judges.{name}]: {warning}" for warning in judge.source.warnings)
        found += (*judge_warnings(self.plan), *shared_label_warnings(self.plan))
        for name, task in self.tasks.items():
            found += (f"[tasks.{name}]: {each}" for each in task.scorer.warnings([it.question for it in task.cases]))
            found += [f"[tasks.{name}]: {repeats_of(task.pin)}"] if task.pin.repeated else []
            found += (f"[tasks.{name}]: {each}" for each in unseen_repeats(task.table, task.entries))
            found += departure_warnings(name, task.pin)
        return found

    def seal_plan(self, archive: Archive) -> str:
        """With its questions, and with the prompts that quote no private question. Gives the plan's digest."""
        private = [task.question_texts for task in self.tasks.values() if task.table.private]
        for name, task in self.tasks.items():
            script = task.scripts["plain"]
            quoted = (questions.are_in(text) for questions in private for text in added_texts(script.calls))
            if keeps_prompts(self.trial, self.plan, name) and not any(quoted):
                archive.add_prompts(script)
        return archive.add_plan(self.plan, list(self.questions.values()))

    def inspect(self, cells: Iterable[str]) -> dict[str, Inspection]:
        found = {}
        for name in cells:
            with self.refusals.of(name):
                found[name] = self.sources[self.plan.cells[name].model].inspect(self.work(name))
        return found

    def inspect_judges(self) -> dict[str, Inspection]:
        """By the name of the task that each judges."""
        found = {}
        for name, task in self.tasks.items():
            if judge := self.judges.get(task.table.answer_table.judge or ""):
                with self.refusals.of(f"[tasks.{name}], its judge"):
                    found[name] = judge.inspect(name, task)
        return found

    def check_claims(self) -> tuple[dict[str, ClaimLayout], list[str]]:
        """The claims that are not refused, and warnings about them and about the groups of tasks."""
        layouts, warnings = {}, list[str]()
        if not self._has_groups:
            return {}, []
        for section in ("subsets", "replicates", "suites"):
            for name in filter(task_groups(self.trial).__contains__, getattr(self.trial, section)):
                with self.refusals.of(f"[{section}.{name}]"):
                    warnings += (f"[{section}.{name}]: {each}" for each in self._checker.check_task_group(name))
        for name, claim in self.trial.claims.items():
            if all(CellId.of(cell).task in self.tasks for cell in cells_in(self.trial, claim)):
                with self.refusals.of(f"[claims.{name}]"):
                    layouts[name], found = self._checker.check_claim(claim)
                    warnings += (f"[claims.{name}]: {each}" for each in found)
        return layouts, warnings

    def check_answers(self) -> list[str]:
        """Of replicates, and of what claims need from imported answers. It follows `inspect`, and gives warnings."""
        warnings = list[str]()
        if self.refusals.found:
            return warnings
        for name in self.trial.replicates:
            with self.refusals.of(f"[replicates.{name}]"):
                warnings += (f"[replicates.{name}]: {each}" for each in self._checker.check_replicates(name))
        for name, claim in self.trial.claims.items():
            with self.refusals.of(f"[claims.{name}]"):
                self._checker.check_imported_answers(claim)
        return warnings

    def outlooks(
        self, archive: Archive, history: History, layouts: Mapping[str, ClaimLayout]
    ) -> dict[str, ClaimOutlook]:
        """Each claim as it would stand if this plan were locked now."""
        standings = {} if self.refusals.found else standings_if_locked(archive, history, self.plan, self.questions)
        found, marker = {}, Marker(archive)
        for name, layout in layouts.items():
            with self.refusals.of(f"[claims.{name}]"):
                standing = standings.get(name, Standing(len(self.trial.claims), [], [], replaced_answers=False))
                pilot = pilot_of(layout, self.trial, marker, history.runs)
                found[name] = ClaimOutlook(layout, claim_power(layout, self._groups, pilot, standing.m), standing)
        return found

    @property
    def _has_groups(self) -> bool:
        """Whether all that the groups are made of could be prepared."""
        needed = (task for name in task_groups(self.trial) for task in tasks_in(self.trial, name))
        return (
            bool(self.trial.models)
            and self.plan.subsets.keys() == self.trial.subsets.keys()
            and all(task in self.tasks for task in needed)
        )

    @functools.cached_property
    def _groups(self) -> Groups:
        return Groups(self.plan, self.trial, self.questions.__getitem__)

    @functools.cached_property
    def _checker(self) -> Checker:
        return Checker(self._groups, functools.cache(lambda task: cluster_names(self.tasks[task])), self._imported_rows)

    def _imported_rows(self, cell: str) -> Sequence[AnswerRow] | None:
        if not self.answer_files(cell):
            return None
        work = self.work(cell)
        return self.sources[work.pin.model].answer_calls(work, work.calls, lambda done: None).rows


@contextlib.contextmanager
def prepared(archive: Archive, history: History, machine: Machine) -> Iterator[PreparedTrial]:
    """The models' files stay open, so that what loads is what was hashed."""
    require_no_foreign_file(archive, history)
    text, earlier, refusals = archive.trial_text(), history.latest_plan, Refusals()
    trial = usable_tables(text, str(archive.folder / TRIAL), refusals)
    files, sources = {}, {}
    for name, task in trial.tasks.items():
        with refusals.of(f"[tasks.{name}]"):
            files[name] = open_files(archive.folder, task, pinned_revision(name, task, earlier))
    tasks = prepare_tasks(trial, files, earlier, refusals, namings=namings_kept(files, earlier))
    if any(model.answers is None for model in trial.models.values()):  # imported repeats were drawn elsewhere
        for name, task in trial.tasks.items():
            with refusals.of(f"[tasks.{name}]"):
                sampling_of(task.temperature, task.top_k, task.top_p, task.repeats)
    subsets = {}
    for name, subset in trial.subsets.items():
        if subset.task in tasks:
            with refusals.of(f"[subsets.{name}]"):
                subsets[name] = subset_ids(subset.where, subset.task, tasks[subset.task].entries)
    with contextlib.ExitStack() as stack:
        for name, table in trial.models.items():
            with refusals.of(f"[models.{name}]"):
                sources[name] = open_source(archive, history, name, table, machine, stack, trial.tasks.values())
        judges = open_judges(archive, history, trial, machine, stack, refusals)
        tasks = with_their_judges(tasks, trial, judges, refusals)
        code = trial_code(trial)
        plan = TrialPlan(
            text=text,
            code_sha256=code.digests[0],
            picker_code_sha256=code.digests[1],
            rules=TODAYS_RULES,
            models={name: source.pin for name, source in sources.items()},
            tasks={name: task.pin for name, task in tasks.items()},
            cells=_cell_pins(trial, tasks, sources, archive, history, refusals),
            subsets=subsets,
            judges={name: judge.source.pin for name, judge in judges.items()},
        )
        relabelled = replacements_by_task(plan, lambda task: tasks[task].questions, replacements(archive))
        plan = msgspec.structs.replace(plan, relabelled=relabelled)
        yield PreparedTrial(trial, plan, code, tasks, sources, refusals, judges)


def _cell_pins(
    trial: Trial,
    tasks: Mapping[str, PreparedTask],
    sources: Mapping[str, Source],
    archive: Archive,
    history: History,
    refusals: Refusals,
) -> dict[str, CellPin]:
    pins, known = {}, {cell.digest for plan in history.plans for cell in plan.cells.values()}
    for name, cell in cells_of(trial).items():
        if cell.model in sources and cell.task in tasks:
            task, source = tasks[cell.task], sources[cell.model]
            usual = task.scripts[cell.variant].part_size if source.pin.kind == "local" else _PART_SIZE_ELSEWHERE
            size = trial.models[cell.model].part_size or usual
            answers = source.answers[cell.task] if isinstance(source, ImportedModel) else None
            pins[name] = new_cell_pin(cell, source.pin, task, part_size=size, answers=answers, known=known)
            if isinstance(source, ImportedModel):
                with refusals.of(name):
                    pins[name] = source.pin_as_read_today(CellWork(name, pins[name], task), archive, history)
    return pins

"""A result is a function of a folder's plans, runs and rows. `run` and `verify` both call that function."""

from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from custody import CheckFailed
from lmtrial.cells.figures import cell_results
from lmtrial.cells.group_figures import group_results
from lmtrial.cells.labelled import blinded, with_judges
from lmtrial.cells.marking import Marked, Marker
from lmtrial.cells.pins import has_own_digests
from lmtrial.claims.standing import claim_results
from lmtrial.core.records import CellPin, TrialPlan
from lmtrial.core.result import TOLERANCE, EarlierCell, Event, TrialResult
from lmtrial.core.rows import AnswerRow, Question
from lmtrial.core.trial import Trial
from lmtrial.folder.archive import LOCK, MARKS, PARTS, Archive, part_name, plan_name, scores_name
from lmtrial.folder.changes import changes_between
from lmtrial.folder.history import History, RecordedRun
from lmtrial.folder.labels import sealed_labels
from lmtrial.stats.decision import rounded
from lmtrial.tasks.kinds.catalog import kind_of
from lmtrial.tasks.prompts import Call
from lmtrial.tasks.stored_prompts import keeps_prompts
from lmtrial.tasks.trialfile import cells_of, parse_trial


@dataclass(frozen=True)
class Findings:
    """A result, and the rows behind it, for those who show it."""

    result: TrialResult
    plan: TrialPlan
    history: History
    marker: Marker

    @property
    def trial(self) -> Trial:
        return parse_trial(self.plan.text)

    def questions(self, task: str) -> list[Question]:
        return self.marker.archive.questions(self.plan.tasks[task].questions)

    def prompts(self, task: str) -> list[Call] | None:
        """What each question's prompt was, where the folder keeps that."""
        cell = next(cell for cell in self.plan.cells.values() if (cell.task, cell.variant) == (task, "plain"))
        return self.marker.archive.prompts(cell.prompts_sha256) if keeps_prompts(self.trial, self.plan, task) else None

    def marked(self, cell: str) -> Marked:
        """A cell as it may be shown. Verdicts on responses that people have yet to label are hidden."""
        return blinded(self.marker, self.plan, cell)


def derive(archive: Archive, history: History) -> Findings:
    digest, plan, marker = history.runs[-1].record.plan, history.runs[-1].plan, Marker(archive)
    if history.fixed and history.fixed[-1].stage.plan != digest:
        raise CheckFailed(
            f"nothing has run since {archive.folder / history.fixed[-1].file}: `lmtrial run` finishes the trial"
        )
    _require_whole(archive, plan, digest)
    _require_parts_of_runs(archive, history, marker)
    _require_one_model_a_cell(marker, plan)
    trial = parse_trial(plan.text)
    result = TrialResult(
        title=trial.title,
        standing="locked" if history.lock else "exploratory",
        alpha=trial.alpha,
        tolerance=TOLERANCE,
        plan=digest,
        lock_sha256=history.lock.lock_sha256 if history.lock else None,
        cells=with_judges(cell_results(marker, plan), marker, plan) | group_results(marker, plan),
        claims=claim_results(marker, history, plan),
        earlier_cells=_earlier_cells(marker, history, plan),
        events=list(_events(archive, history)),
    )
    return Findings(result, plan, history, marker)


def _require_whole(archive: Archive, plan: TrialPlan, digest: str) -> None:
    """The plan has every cell of its trial, each under its own digest, and the folder every part of each."""
    trial = parse_trial(plan.text)
    stated = {name: (cell.model, cell.task, cell.variant) for name, cell in plan.cells.items()}
    if stated != cells_of(trial) or set(plan.models) != set(trial.models) or set(plan.tasks) != set(trial.tasks):
        raise CheckFailed(f"{archive.folder / plan_name(digest)} does not have the cells of its own trial")
    if set(plan.subsets) != set(trial.subsets):
        raise CheckFailed(f"{archive.folder / plan_name(digest)} does not have the subsets of its own trial")
    if set(plan.judges) != set(trial.judges):
        raise CheckFailed(f"{archive.folder / plan_name(digest)} does not have the judges of its own trial")
    for name, cell in plan.cells.items():
        if not has_own_digests(plan, cell):
            raise CheckFailed(f"{archive.folder / plan_name(digest)} gives {name} the digest of another cell")
        if missing := archive.missing_parts(cell):
            raise CheckFailed(
                f"the cell {name} lacks {len(missing)} of its {len(cell.parts)} parts, first "
                f"{archive.folder / part_name(cell, missing[0])}. If its run was stopped, `lmtrial run` finishes it."
            )
        if missing := archive.missing_scores(cell):
            raise CheckFailed(
                f"the cell {name} lacks its marks in {archive.folder / scores_name(cell, missing[0])}. If its run was "
                "stopped, `lmtrial run` finishes it."
            )


def _require_parts_of_runs(archive: Archive, history: History, marker: Marker) -> None:
    """Each part names the run that made it, and that run had set out to."""
    makers: dict[str, set[str]] = {}
    planned: dict[str, tuple[CellPin, int, type[AnswerRow]]] = {}
    for run in history.runs:
        for name in run.record.cells:
            cell = run.plan.cells[name]
            makers.setdefault(cell.digest, set()).add(run.sha256)
            row = kind_of(parse_trial(run.plan.text).tasks[cell.task]).row
            planned |= {part_name(cell, index): (cell, index, row) for index in range(len(cell.parts))}
    plan = history.runs[-1].plan
    read = {
        part_name(cell, part.header.index): part
        for name, cell in plan.cells.items()
        for part in marker.marked(plan, name).parts
    }
    cells = (cell for run in history.runs for cell in run.plan.cells.values() if cell.scores)
    marks = {scores_name(cell, index) for cell in cells for index in range(len(cell.parts))}
    for name in archive.own_files():
        if not name.startswith((f"{PARTS}/", f"{MARKS}/")) or name in marks:
            continue
        if name in planned:
            cell, index, row = planned[name]
            if (read.get(name) or archive.part(cell, index, row)).header.run in makers[cell.digest]:
                continue
        raise CheckFailed(
            f"{archive.folder / name} belongs to no run in runs/: the record of its run was removed, or it was put "
            "there from elsewhere"
        )


def _require_one_model_a_cell(marker: Marker, plan: TrialPlan) -> None:
    """A run refuses a change as it happens, but shards that start together cannot see each other's replies."""
    for name, cell in plan.cells.items():
        said = {part.header.about.get("model", "") for part in marker.marked(plan, name).parts if part.header.about}
        if plan.models[cell.model].kind == "served" and len(said) > 1:
            raise CheckFailed(
                f"the parts of {name} are of several models, which the server called {sorted(said)}. To start the "
                "cell afresh, change `name` or `url`."
            )


def _earlier_cells(marker: Marker, history: History, plan: TrialPlan) -> list[EarlierCell]:
    known, found = {cell.digest for cell in plan.cells.values()}, []
    for run in history.runs:
        for name in run.record.cells:
            if (cell := run.plan.cells[name]).digest not in known:
                known.add(cell.digest)
                found.append(_earlier_cell(marker, run, name))
    return found


def _earlier_cell(marker: Marker, run: RecordedRun, name: str) -> EarlierCell:
    rows = run.plan.cells[name].rows
    if not marker.is_finished(run.plan, name):
        return EarlierCell(name, run.record.number, rows, None)
    scores = marker.marked(run.plan, name).scores
    right = int(scores.correct.sum()) if scores.scale.binary else None
    return EarlierCell(name, run.record.number, rows, right, rounded(scores.mean), scores.scale)


def _events(archive: Archive, history: History) -> Iterator[Event]:
    """In the order that the chain gives, whatever the clocks say. Each has the time stamp that some run saw on it."""
    stamps = {name: token for run in reversed(history.runs) for name, token in run.record.stamps.items()}
    waiting = list(_fixed_events(history))  # the lock, and then each deviation
    labels, told = sealed_labels(archive), 0
    for run in [*history.runs, None]:
        stood = len(waiting) if run is None else 1 + len(run.record.deviations) if run.record.lock_sha256 else 0
        for event in waiting[told:stood]:
            yield msgspec.structs.replace(event, stamp=stamps.get(event.file))
        told = max(told, stood)
        if run:
            yield _run_event(run)
            for file, (sha256, record) in labels.items():
                if record.runs_before == run.record.number:
                    yield Event(kind="labels", file=file, at=record.written_at, sha256=sha256)


def _fixed_events(history: History) -> Iterator[Event]:
    if not history.lock:
        return
    before = history.fixed[0]
    yield Event(kind="lock", file=before.file, at=before.stage.written_at, sha256=before.sha256, text=before.stage.note)
    amendments = {fixed.deviations: fixed for fixed in history.fixed}
    for deviation in history.lock.deviations:
        file, fixed = f"{LOCK}/{deviation.name}", amendments.get(deviation.number)
        if fixed is None:
            yield Event(kind="note", file=file, at=deviation.written_at, sha256=deviation.sha256, text=deviation.text)
            continue
        changes = changes_between(before.plan, fixed.plan)
        yield Event(
            kind="amendment",
            file=file,
            at=fixed.stage.written_at,
            sha256=fixed.sha256,
            text=fixed.stage.note,
            changes=changes,
        )
        before = fixed


def _run_event(run: RecordedRun) -> Event:
    return Event(kind="run", file=run.file, at=run.record.started_at, sha256=run.sha256, cells=run.record.cells)

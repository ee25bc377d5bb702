"""Marks that are stored: those of a rule that is not our code, and those of responses that are private."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from custody import BadInput, CheckFailed, RunFailed
from custody.kit.terminal import progress as progress_bar
from lmtrial.cells.marking import has_marks_in_rows, scorer_in
from lmtrial.core.rows import AnswerRow
from lmtrial.core.scores import Mark
from lmtrial.findings import Findings
from lmtrial.folder.archive import PRIVATE, Archive, part_name, scores_name
from lmtrial.scorers.scorer import Scorer
from lmtrial.sources.source import CellWork
from lmtrial.tasks.preparation import PreparedTask

_ROUNDING = 1e-9  # another processor may round a scorer's arithmetic otherwise
_NOTHING_IS_LOST = (
    "Every response is kept, so the next run only marks them. Under a lock, a changed scorer needs `lmtrial amend`."
)


def seal_missing_scores(archive: Archive, cells: Sequence[CellWork], *, progress: bool) -> None:
    """The answers are sealed before this, so a scorer that fails loses none. Each part's marks are sealed at once."""
    for work in cells:
        unanswered = archive.missing_parts(work.pin)
        indexes = [index for index in archive.missing_scores(work.pin) if index not in unanswered]
        if not indexes:
            continue
        scorer, rows = work.task.scorer, sum(len(work.calls_of(index)) for index in indexes)
        with scorer.running(archive.folder), progress_bar(f"Marking {work.name}", rows, shown=progress) as advance:
            for index in indexes:
                part = archive.part(work.pin, index, work.task.kind.row)
                if (whole := archive.whole_rows(part)) is None:
                    raise BadInput(
                        f"{work.name} is private, and marking it needs its responses: restore "
                        f"{archive.folder / PRIVATE} from the copy in which it ran"
                    )
                try:
                    marks = _as_stored(work, scorer, index, whole)
                except RunFailed as error:
                    raise RunFailed(f"{work.name}, {error}\n  {_NOTHING_IS_LOST}") from error
                archive.add_scores(work.pin, part, marks)
                advance(len(whole))


def unchecked_score_notes(findings: Findings) -> Iterator[str]:
    for name, pin in findings.plan.tasks.items():
        if scorer_in(findings.plan, name).stored:
            yield (
                f"The scores of {name} are those that its rule ({pin.rule.name}) gave in the run, as they are stored. "
                "--rescore computes them again" + (", and runs the trial's own code." if pin.rule.files else ".")
            )


def rescore_cells(
    findings: Findings, tasks: Mapping[str, PreparedTask], *, progress: bool
) -> dict[str, dict[str, int]]:
    """`verify --rescore`. By cell: how many rows were marked again, and how many timed out in only one of the runs."""
    archive, found = findings.marker.archive, {}
    for name, cell in findings.plan.cells.items():
        if not (scorer := scorer_in(findings.plan, cell.task)).stored or scorer.task.answer_table.judge:
            continue
        if cell.task not in tasks:
            raise BadInput(
                f"--rescore needs the files of the task {cell.task}, as they were: `verify` alone says what it lacks"
            )
        if any(archive.whole_rows(part) is None for part in findings.marked(name).parts):
            raise BadInput(f"{name} is private, and --rescore needs its responses: get {PRIVATE}/ from the author")
        with scorer.running(archive.folder), progress_bar(f"Marking {name}", cell.rows, shown=progress) as advance:
            untimely = require_same_marks(findings, CellWork(name, cell, tasks[cell.task]), scorer, advance)
        found[name] = {"rows": cell.rows, "timed_out_once": untimely}
    return found


def stored_score_notes(findings: Findings, tasks: Mapping[str, PreparedTask]) -> Iterator[str]:
    """Our own rules mark private responses again, where those and their `tasks` are at hand. No other rule is run."""
    archive = findings.marker.archive
    for name, cell in findings.plan.cells.items():
        scorer = scorer_in(findings.plan, cell.task)
        if scorer.stored or not (cell.scores or has_marks_in_rows(findings.plan, cell)):
            continue
        if cell.task not in tasks or any(archive.whole_rows(part) is None for part in findings.marked(name).parts):
            yield f"{name} is private. Without its data and {PRIVATE}/, its responses were not judged again."
        else:
            require_same_marks(findings, CellWork(name, cell, tasks[cell.task]), scorer)


def require_same_marks(
    findings: Findings, work: CellWork, scorer: Scorer[Any], advance: Callable[[int], None] = lambda rows: None
) -> int:
    """Mark a cell again, and compare with its stored marks. Any private responses must be at hand.

    Whether a comparison times out depends on the machine, so rows that did so only once are counted and returned.
    """
    archive, marked, untimely = findings.marker.archive, findings.marked(work.name), 0
    for index, part in enumerate(marked.parts):
        again = _as_stored(work, scorer, index, archive.whole_rows(part) or ())
        for row, stored, mark in zip(part.rows, marked.marks[work.pin.parts[index]], again, strict=True):
            is_same_score = math.isclose(stored.score, mark.score, rel_tol=_ROUNDING, abs_tol=_ROUNDING)
            if [stored.outcome, mark.outcome].count("timed_out") == 1:
                untimely += 1
            elif not is_same_score or (stored.outcome, stored.size) != (mark.outcome, mark.size):
                file = (scores_name if work.pin.scores else part_name)(work.pin, index)
                raise CheckFailed(
                    f"{archive.folder / file} has the wrong outcome for question {row.id}: it holds {stored.score:g} "
                    f"({stored.outcome}), and the rule gives {mark.score:g} ({mark.outcome})"
                )
        advance(len(again))
    return untimely


def _as_stored(work: CellWork, scorer: Scorer[Any], index: int, rows: Sequence[AnswerRow]) -> list[Mark]:
    """What a rule read in a private response, or said of it, would give that response away."""
    marks = scorer.marks(rows, work.cases_of(index))
    if work.task.table.private and work.task.kind.asks_responses:
        return [msgspec.structs.replace(mark, answer=None, remark=None) for mark in marks]
    return marks

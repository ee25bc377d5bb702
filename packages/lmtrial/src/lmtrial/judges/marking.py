"""Having the judges mark the cells that they judge: for a run, or again for `verify --rescore`."""

import contextlib
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from custody import BadInput, CheckFailed
from custody.kit.terminal import progress as progress_bar
from lmtrial.core.rows import AnswerRow, ResponseRow
from lmtrial.findings import Findings
from lmtrial.folder.archive import PRIVATE, Archive, Part, scores_name
from lmtrial.judges.asking import Judge
from lmtrial.judges.pins import open_judges
from lmtrial.sources.local import Machine
from lmtrial.sources.source import CellWork
from lmtrial.tasks.preparation import PreparedTask
from lmtrial.tasks.refusals import Refusals


def judge_of(cell: CellWork) -> str:
    """The name of a cell's judge, which is empty if it has none."""
    return cell.task.table.answer_table.judge or ""


def seal_verdicts(archive: Archive, cells: Sequence[CellWork], judges: Mapping[str, Judge], *, progress: bool) -> None:
    """One judge at a time is loaded. A private task's replies go under `private/`, as its responses do."""
    for name, judged in itertools.groupby(sorted(filter(judge_of, cells), key=judge_of), judge_of):
        for cell in judged:
            indexes = archive.missing_scores(cell.pin)
            rows = sum(len(cell.calls_of(index)) for index in indexes)
            advance: Any  # it takes fractions of a row too
            with progress_bar(f"Judging {cell.name}", rows, shown=progress and rows > 0) as advance:
                for index in indexes:
                    part = archive.part(cell.pin, index, ResponseRow)
                    marks, about = judges[name].marks(cell, part, _whole_rows(archive, cell, part), advance)
                    if cell.task.table.private:
                        replies = [ResponseRow("", mark.remark, "unknown") for mark in marks]
                        about = about | {"replies": f"{PRIVATE}/{archive.add_private(replies)[:16]}.json"}
                        marks = [msgspec.structs.replace(mark, remark=None) for mark in marks]
                    archive.add_scores(cell.pin, part, marks, about)
                    judges[name].forget(cell, part)
        judges[name].source.release()


def judge_again(
    findings: Findings, tasks: Mapping[str, PreparedTask], machine: Machine, *, progress: bool
) -> dict[str, dict[str, int]]:
    """By cell: how many responses were judged again, and how many got another score.

    A server promises no such thing, and neither does half precision, so only our own engine in float32 must agree.
    """
    archive, plan, refusals, found = findings.marker.archive, findings.plan, Refusals(), {}
    with contextlib.ExitStack() as stack:
        judges = open_judges(archive, findings.history, findings.trial, machine, stack, refusals)
        refusals.require_none()
        for name, judge in judges.items():
            if (judge.source.pin.files, judge.source.pin.settings) != (
                plan.judges[name].files,
                plan.judges[name].settings,
            ):
                raise CheckFailed(
                    f"the judge {name} is not the one that ran: its files or settings differ from their pins"
                )
            for cell_name, pin in plan.cells.items():
                if findings.trial.tasks[pin.task].answer_table.judge != name:
                    continue
                if pin.task not in tasks:
                    raise BadInput(
                        f"--rescore needs the files of the task {pin.task}: `verify` alone says what it lacks"
                    )
                differing = _differing(findings, CellWork(cell_name, pin, tasks[pin.task]), judge, progress)
                if differing and not (
                    judge.table.url or judge.table.engine == "vllm" or judge.table.dtype != "float32"
                ):
                    raise CheckFailed(
                        f"the judge {name} gives {len(differing):,} responses of {cell_name} another verdict, first "
                        f"{differing[0]}"
                    )
                found[cell_name] = {"rows": pin.rows, "timed_out_once": 0, "differing": len(differing)}
            judge.source.release()
    return found


def _differing(findings: Findings, cell: CellWork, judge: Judge, progress: bool) -> list[str]:
    archive, marked, found = findings.marker.archive, findings.marker.marked(findings.plan, cell.name), []
    advance: Any
    with progress_bar(f"Judging {cell.name}", cell.pin.rows, shown=progress) as advance:
        for part, span in zip(marked.parts, cell.pin.parts, strict=True):
            again, _ = judge.marks(cell, part, _whole_rows(archive, cell, part), advance, journaled=False)
            found += [
                f"question {row.id}, in {scores_name(cell.pin, part.header.index)}"
                for row, old, new in zip(part.rows, marked.marks[span], again, strict=True)
                if (old.score, old.outcome) != (new.score, new.outcome)
            ]
    return found


def _whole_rows(archive: Archive, cell: CellWork, part: Part) -> Sequence[AnswerRow]:
    if (rows := archive.whole_rows(part)) is None:
        raise BadInput(
            f"{cell.name} is private, and its judge needs its responses: restore {archive.folder / PRIVATE} from the "
            "copy in which it ran"
        )
    return rows

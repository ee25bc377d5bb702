"""`run`: record the run, answer the parts that are missing, then decide the claims and seal the result."""

import importlib.util
import itertools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

from custody import BadInput, CheckFailed, sha256_file
from custody.kit import StrPath, require_tsa
from custody.kit.folders import claimed
from custody.kit.result import library_versions
from custody.kit.terminal import progress as progress_bar
from lmtrial.core.rows import PartHeader
from lmtrial.findings import Findings, derive
from lmtrial.folder.archive import REPORT, Archive, Part, part_name
from lmtrial.folder.changes import changes_between, in_words
from lmtrial.folder.history import History, add_run, read_history
from lmtrial.folder.journal import Journal
from lmtrial.folder.results import is_current, last_sealed, require_evidence_kept, seal_result, sums_name
from lmtrial.judges.marking import judge_of, seal_verdicts
from lmtrial.sources.local import LocalModel, Machine
from lmtrial.sources.protocol.cautions import sampling_cautions
from lmtrial.sources.source import Answered, CellWork, Source
from lmtrial.sources.thinking import thinking_cautions
from lmtrial.steps.code import trial_packages
from lmtrial.steps.fixing.locking import amend_command
from lmtrial.steps.fixing.stamping import stamp_sealed, standing_tokens
from lmtrial.steps.preparing import PreparedTrial, prepared
from lmtrial.steps.scoring import seal_missing_scores
from lmtrial.steps.verification import checked_result, result_fields
from lmtrial.tasks.trialfile import TRIAL
from lmtrial.views.page import render

Notify = Callable[[str], None]
Job = tuple[str, int]  # a cell, and one of its parts
_LIBRARIES = ("torch", "tokenizers", "numpy", "scipy", "pyarrow", "jinja2")
_EXTRAS = ("openai", "transformers")  # on record where they are installed


def run(
    folder: StrPath,
    *,
    device: Literal["auto", "cuda", "mps", "cpu"] | None = None,
    shard: str | None = None,
    tsa: str | None = None,
    vllm: StrPath | None = None,
    notify: Notify | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Run what is missing, and return the result with `sha256`, the digest to publish with the numbers.

    A `shard`, "I/N", runs its share of the parts and seals no result. `notify` receives warnings as they arise.
    `vllm` is the program for models with engine = "vllm", if it is not on the PATH.
    """
    if shard is not None and tsa:
        raise BadInput("a shard seals no result to stamp: give --tsa to the last run, which has no --shard")
    if tsa is not None:
        require_tsa(tsa)
    archive = Archive(folder)
    machine = Machine(device, vllm=os.fspath(vllm) if vllm else None)
    outcome = run_on(machine, archive, shard=shard, notify=notify or (lambda message: None), progress=progress)
    if tsa:
        outcome["stamp"] = stamp_sealed(archive, sums_name(last_sealed(archive)), outcome["sha256"], tsa)
    return outcome


def run_on(
    machine: Machine, archive: Archive, *, shard: str | None = None, notify: Notify, progress: bool = False
) -> dict[str, Any]:
    index, count = (0, 1) if shard is None else _position(shard)
    with claimed(
        archive.folder, shared=shard is not None, waiting=lambda: notify("waiting for another run in this folder")
    ):
        history = read_history(archive)
        require_evidence_kept(archive)
        if history.lock and shard is None and is_current(archive):  # finished: no model is needed, nor the same code
            return _outcome(archive, _finished(archive))
        with prepared(archive, history, machine) as ready:
            if history.lock:
                _require_as_locked(archive, history, ready)
            missing = [job for job in _jobs(ready)[index::count] if _is_missing(archive, ready, job)]
            awaited = list(dict.fromkeys(cell for cell, _ in missing if ready.answer_files(cell) == {}))
            missing = [job for job in missing if job[0] not in awaited]
            _require_runnable(archive, history, ready, list(dict.fromkeys(cell for cell, _ in missing)))
            for warning in ready.warnings:
                notify(warning)
            if (missing or not awaited) and (run_sha256 := _record(archive, history, ready, missing, shard)):
                _answer(archive, ready, missing, run_sha256, progress)
            _drop_journals(archive, ready, alone=shard is None)
            if shard is None and not awaited:
                cells = [ready.work(name) for name in ready.plan.cells]
                seal_verdicts(archive, cells, ready.judges, progress=progress)
                seal_missing_scores(archive, cells, progress=progress)
            if awaited and shard is None:
                raise _still_awaited(archive, ready, awaited)
            if shard is not None:
                left = sum(_is_missing(archive, ready, job) for job in _jobs(ready))
                return {"shard": shard, "parts_run": len(missing), "parts_missing": left}
            ready.code.require_unchanged()
        if archive.trial_text() != ready.plan.text:
            raise CheckFailed(f"{archive.folder / TRIAL} changed during the run. The answers are kept: run it again.")
        findings = derive(archive, read_history(archive))
        for name, cell in findings.plan.cells.items():
            rows = [row for part in findings.marked(name).parts for row in archive.whole_rows(part) or part.rows]
            model, task = findings.trial.models[cell.model], findings.trial.tasks[cell.task]
            about = findings.result.cells[name].about
            for words in (*thinking_cautions(model.think_end, rows), *sampling_cautions(model, task, about, rows)):
                notify(f"{name} {words}")
        if not is_current(archive):
            seal_result(archive, findings.result, render(findings))
        return _outcome(archive, findings)


def _finished(archive: Archive) -> Findings:
    try:
        return checked_result(archive)
    except CheckFailed as error:
        raise CheckFailed(
            f"{error}\n  If an input was meant to change, record that with: {amend_command(archive)}"
        ) from error


def _require_as_locked(archive: Archive, history: History, ready: PreparedTrial) -> None:
    ready.refusals.require_none()
    fixed = history.fixed[-1]
    if ready.plan != fixed.plan:
        lines = [in_words(change) for change in changes_between(fixed.plan, ready.plan)]
        raise CheckFailed(
            "\n  ".join(
                [
                    f"the trial is no longer as {archive.folder / fixed.file} fixes it",
                    *(lines or [f"{TRIAL} differs in comments, spacing or line endings"]),
                    f"Undo that, or record it with: {amend_command(archive)}",
                ]
            )
        )


def _require_runnable(archive: Archive, history: History, ready: PreparedTrial, cells: Sequence[str]) -> None:
    """Under a lock all was inspected when the plan was fixed, but for the answers that have arrived since."""
    if not history.lock:
        ready.check_claims()
        ready.inspect_judges()
    ready.inspect(cell for cell in cells if not history.lock or ready.answer_files(cell))
    ready.check_answers()
    for task in dict.fromkeys(ready.plan.cells[cell].task for cell in cells):
        with ready.refusals.of(f"[tasks.{task}]"):
            ready.tasks[task].scorer.require_ready(archive.folder)
    for model in dict.fromkeys(ready.plan.cells[cell].model for cell in cells):
        with ready.refusals.of(f"[models.{model}]"):
            ready.sources[model].require_ready()
    unjudged = (name for name, cell in ready.plan.cells.items() if archive.missing_scores(cell))
    for judge in ready.judges.keys() & {judge_of(ready.work(name)) for name in unjudged}:
        with ready.refusals.of(f"[judges.{judge}]"):
            ready.judges[judge].source.require_ready()
    ready.refusals.require_none()


def _still_awaited(archive: Archive, ready: PreparedTrial, cells: Sequence[str]) -> BadInput:
    pins = {name: ready.plan.cells[name].answers for name in cells}
    lines = [f"{name} awaits {archive.folder / pin.pattern}" for name, pin in pins.items() if pin]
    advice = "All other cells have run, and are kept. Put the answers there, and run the same command again."
    return BadInput("\n  ".join(["there is no result yet, since some imported answers are missing:", *lines, advice]))


def _drop_journals(archive: Archive, ready: PreparedTrial, *, alone: bool) -> None:
    """Also those that a kill left just after their part was sealed."""
    for cell in ready.plan.cells.values():
        if ready.plan.models[cell.model].kind == "served":
            journal = Journal(archive, cell, private=ready.trial.tasks[cell.task].private)
            journal.drop_sealed()
            if alone:
                journal.drop_folder_if_empty()


def _jobs(ready: PreparedTrial) -> list[Job]:
    """Every part, model by model. Cells that are the same in all but name are run once."""
    firsts = {cell.digest: name for name, cell in reversed(ready.plan.cells.items())}
    cells = ((name, cell) for name, cell in ready.plan.cells.items() if firsts[cell.digest] == name)
    return [(name, index) for name, cell in cells for index in range(len(cell.parts))]


def _is_missing(archive: Archive, ready: PreparedTrial, job: Job) -> bool:
    return not archive.has(part_name(ready.plan.cells[job[0]], job[1]))


def _record(
    archive: Archive, history: History, ready: PreparedTrial, missing: Sequence[Job], shard: str | None
) -> str | None:
    """The digest of this run's record. A call that only joins what is there, under the same plan, adds none."""
    archive.keep_bytes_under_git()
    plan = ready.seal_plan(archive)
    last = history.runs[-1].record if history.runs else None
    if last and not missing and (last.plan, bool(last.lock_sha256)) == (plan, bool(history.lock)):
        return None
    pins = {cell: ready.plan.cells[cell].answers for cell, _ in missing}
    extras = [name for name in _EXTRAS if importlib.util.find_spec(name)]
    return add_run(
        archive,
        plan,
        cells=list(pins),
        shard=shard,
        stamps=standing_tokens(archive, history),
        libraries=library_versions(*trial_packages(ready.trial), *_LIBRARIES, *extras),
        arrived={pin.pattern: ready.answer_files(cell) or {} for cell, pin in pins.items() if pin and not pin.files},
    )


def _answer(archive: Archive, ready: PreparedTrial, jobs: Sequence[Job], run_sha256: str, progress: bool) -> None:
    for model, of_model in itertools.groupby(jobs, lambda job: ready.plan.cells[job[0]].model):
        source = ready.sources[model]
        for name, of_cell in itertools.groupby(of_model, lambda job: job[0]):
            work, indexes = ready.work(name), [index for _, index in of_cell]
            advance: Any  # it takes fractions of a row too
            with progress_bar(name, sum(len(work.calls_of(at)) for at in indexes), shown=progress) as advance:
                for index, answered in _answers(archive, ready, source, work, indexes, advance):
                    if _is_missing(archive, ready, (name, index)):
                        archive.add_part(work.pin, _part(archive, work, index, answered, run_sha256))
                        _drop_journals(archive, ready, alone=False)
        source.release()


def _answers(
    archive: Archive,
    ready: PreparedTrial,
    source: Source,
    work: CellWork,
    indexes: Sequence[int],
    advance: Callable[[float], None],
) -> Iterator[tuple[int, Answered]]:
    """A part that another shard's run has sealed by the time it would start is left out."""
    missing = (index for index in indexes if _is_missing(archive, ready, (work.name, index)))
    if isinstance(source, LocalModel) and (work.task.kind.asks_responses or not source.loads_here):
        return source.answer_parts(work, list(missing), advance)
    return ((index, source.answer(work, index, advance)) for index in missing)


def _part(archive: Archive, work: CellWork, index: int, answered: Answered, run_sha256: str) -> Part:
    private = None
    if work.task.table.private and work.task.kind.asks_responses:
        private = archive.add_private(answered.rows)
    header = PartHeader(
        cell=work.pin.digest,
        index=index,
        run=run_sha256,
        about=answered.about,
        private_sha256=private,
        together=answered.together,
    )
    return Part(header, work.as_stored(answered.rows))


def _outcome(archive: Archive, findings: Findings) -> dict[str, Any]:
    digest = sha256_file(archive.folder / sums_name(last_sealed(archive)))
    return {**result_fields(findings), "sha256": digest, "report": str(archive.folder / REPORT)}


def _position(shard: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", shard)
    if not found or int(found[1]) >= int(found[2]):
        raise BadInput(f"--shard {shard}: expected I/N, with I from 0 to N - 1, such as 0/4")
    return int(found[1]), int(found[2])

"""`verify --replay`: ask the models again, and check the stored rows against their answers."""

import contextlib
import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from custody import BadInput, CheckFailed
from custody.kit.terminal import progress as progress_bar
from lmscore.kit import TOLERANCES
from lmtrial.core.rows import AnswerRow, ChoiceRow, ResponseRow, TargetRow, TextRow
from lmtrial.findings import Findings
from lmtrial.folder.archive import part_name
from lmtrial.sources.close_calls import is_same_response
from lmtrial.sources.local import LocalModel, Machine, model_paths
from lmtrial.sources.opening import open_source
from lmtrial.sources.source import Answered, CellWork, Source
from lmtrial.sources.vllm.model import VllmModel
from lmtrial.tasks.preparation import PreparedTask


def replay_cells(
    findings: Findings,
    tasks: Mapping[str, PreparedTask],
    machine: Machine,
    *,
    limit: int | None,
    tolerance: float | None,
    progress: bool,
) -> dict[str, dict[str, Any]]:
    """By cell: how many rows were asked again, how many differ at all, and the largest difference a token."""
    archive, plan, trial = findings.marker.archive, findings.plan, findings.trial
    if not 0 <= (tolerance or 0) < math.inf or (limit is not None and limit < 1):
        raise BadInput("--replay takes a number of questions from 1, and --tolerance a number from 0")
    if lacking := sorted(trial.tasks.keys() - tasks.keys()):
        raise BadInput(
            f"a replay needs the files of the task {lacking[0]}, read as they were: `verify` alone says what it lacks"
        )
    places = {place for table in trial.models.values() for place in model_paths(table).values()}
    places |= {table.url for table in trial.models.values() if table.url}
    if unknown := sorted(machine.moved.keys() - places):
        raise BadInput(
            f"--moved {unknown[0]}: the trial's models have the paths and URLs {', '.join(sorted(places)) or '(none)'}"
        )
    found = {}
    for model, table in trial.models.items():
        if table.answers is not None:  # there is no model to ask, and `verify` has read their files again
            continue
        with contextlib.ExitStack() as stack:
            try:
                source = open_source(archive, findings.history, model, table, machine, stack, trial.tasks.values())
            except BadInput as error:
                raise BadInput(
                    f"[models.{model}]: {error}\n  If its files have moved, say where with --moved OLD=NEW."
                ) from error
            if (source.pin.files, source.pin.settings) != (plan.models[model].files, plan.models[model].settings):
                raise CheckFailed(
                    f"the model {model} is not the one that ran: its files or settings differ from their pins"
                )
            for name, cell in plan.cells.items():
                if cell.model == model:
                    work = CellWork(name, cell, tasks[cell.task])
                    batches = _batches(work, limit, whole_parts=table.dtype != "float32")
                    found[name] = _replay(findings, source, work, batches, tolerance, progress)
            source.release()
    return found


def _batches(work: CellWork, limit: int | None, *, whole_parts: bool) -> list[list[int]]:
    """Rows to ask together. They are drawn afresh each time, so that nobody can know beforehand which are checked.

    In half precision a score moves with its neighbours, so a part is asked whole, as it was run.
    """
    parts = [list(range(work.pin.rows)[span]) for span in work.pin.parts]
    if limit is None or limit >= work.task.pin.n:
        return parts
    ids = set(random.sample([question.id for question in work.task.questions], limit))
    if whole_parts:
        return random.sample(parts, min(len(parts), math.ceil(limit * len(parts) / work.task.pin.n)))
    rows = [at for at, call in enumerate(work.calls) if call.id in ids]
    return [rows[start : start + work.pin.part_size] for start in range(0, len(rows), work.pin.part_size)]


def _replay(
    findings: Findings,
    source: Source,
    work: CellWork,
    batches: Sequence[list[int]],
    given_tolerance: float | None,
    progress: bool,
) -> dict[str, Any]:
    stored, differences = _stored_rows(findings, work), dict[int, float]()
    # Each of two runs is within the engine's tolerance of the one in which nothing is shared.
    usual = 2 * TOLERANCES[findings.trial.models[work.pin.model].dtype]
    tolerance = usual if given_tolerance is None else given_tolerance
    # A server promises no equal answers, and vLLM's draws are its own. Those that differ are only counted.
    is_promised = source.pin.kind != "served" and not (isinstance(source, VllmModel) and work.task.table.sampling)
    advance: Any  # it takes fractions of a row too
    with progress_bar(f"Replaying {work.name}", sum(map(len, batches)), shown=progress) as advance:
        turned, strict = {}, False
        for batch, again in _asked_again(findings, source, work, batches, advance):
            for place, (at, row) in enumerate(zip(batch, again.rows, strict=True)):
                if _is_same(old := stored[at], row):
                    continue
                differences[at] = _difference(old, row, again.margins[place] if again.margins else math.inf)
                if again.sampled and isinstance(old, ResponseRow):
                    turned[at] = (work.calls[at], old, again.sampled[place])
                    ran_on = findings.marked(work.name).parts[at // work.pin.part_size].header.about
                    # Another sample of the same question often begins at a call that half precision finds close.
                    strict |= bool(work.task.table.sampling) and ran_on == again.about
        if turned and isinstance(source, LocalModel) and is_promised:
            lenient = tolerance > 2 * TOLERANCES["float32"] and not (strict and given_tolerance is None)
            found = source.close_calls(work, list(turned.values()), tolerance, lenient=lenient)
            differences |= zip(turned, found, strict=True)
    failures = [
        f"{_row_in_words(work, at)}, in {part_name(work.pin, at // work.pin.part_size)}"
        for at in sorted(differences)
        if differences[at] > tolerance and is_promised
    ]
    rows = sum(map(len, batches))
    if failures:
        rounding = (
            ""
            if findings.trial.models[work.pin.model].dtype == "float32"
            else (" In half precision, only the device and libraries that ran give the same bits: see --tolerance.")
        )
        raise CheckFailed(
            f"{work.name} does not replay: {len(failures):,} of {rows:,} rows differ by more than {tolerance:g} a "
            "token, "
            f"first {failures[0]}.{rounding}"
        )
    largest = max(filter(math.isfinite, differences.values()), default=0.0)
    return {"rows": rows, "differing": len(differences), "largest_difference": largest}


def _asked_again(
    findings: Findings, source: Source, work: CellWork, batches: Sequence[list[int]], advance: Callable[[float], None]
) -> Iterator[tuple[list[int], Answered]]:
    asked = [[work.calls[at] for at in batch] for batch in batches]
    if isinstance(source, VllmModel):
        yield from ((batches[place], again) for place, again in source.answer_batches(work, asked, advance))
    elif not (isinstance(source, LocalModel) and work.task.kind.asks_responses):
        yield from zip(batches, (source.answer_calls(work, calls, advance) for calls in asked), strict=True)
    elif findings.trial.models[work.pin.model].dtype == "float32":
        yield from ((batches[place], again) for place, again in source.answer_batches(work, asked, advance))
    else:  # each batch is a part, and gives the same bits only among the parts that it ran with
        parts, wanted = findings.marked(work.name).parts, {batch[0] // work.pin.part_size: batch for batch in batches}
        while wanted:
            together = parts[first := min(wanted)].header.together or (first,)
            if first not in together or list(together) != sorted(set(together).intersection(range(len(parts)))):
                raise CheckFailed(
                    f"{part_name(work.pin, first)} is damaged: it names parts that it cannot have run with"
                )
            own = {index for index in wanted if (parts[index].header.together or (index,)) == together}
            for index, again in source.answer_parts(work, together, lambda done: None):
                if index in own:
                    own.remove(index)
                    advance(len(again.rows))
                    yield wanted.pop(index), again
                if not own:
                    break


def _row_in_words(work: CellWork, at: int) -> str:
    call = work.calls[at]
    return f"question {call.id}" + (f", repeat {call.repeat}" if work.pin.repeats > 1 else "")


def _is_same(stored: AnswerRow, again: AnswerRow) -> bool:
    if isinstance(stored, ResponseRow) and isinstance(again, ResponseRow):
        return is_same_response(stored, again)
    return stored == again


def _stored_rows(findings: Findings, work: CellWork) -> list[AnswerRow]:
    rows: list[AnswerRow] = []
    for part in findings.marked(work.name).parts:
        if (whole := findings.marker.archive.whole_rows(part)) is None:
            raise BadInput(
                f"{work.name} is private, and a replay needs its responses: get the folder private/ from the author"
            )
        rows += whole
    return rows


def _difference(stored: AnswerRow, again: AnswerRow, margin: float) -> float:
    """Between two rows of likelihoods, a token. Two responses have no such distance.

    A target may be the likeliest in one run alone only by the `margin` of a close call.
    """
    if isinstance(stored, TargetRow | TextRow) and isinstance(again, TargetRow | TextRow):
        if stored.tokens != again.tokens or not again.tokens:
            return math.inf
        is_turned = getattr(stored, "is_likeliest", None) != getattr(again, "is_likeliest", None)
        return max(abs(stored.log_likelihood - again.log_likelihood) / again.tokens, margin if is_turned else 0)
    if isinstance(stored, ChoiceRow) and isinstance(again, ChoiceRow):
        if stored.tokens != again.tokens or not again.tokens:
            return math.inf
        pairs = zip(stored.log_likelihoods, again.log_likelihoods, again.tokens, strict=True)
        return max(abs(old - new) / tokens for old, new, tokens in pairs)
    return math.inf

"""A task's prompts as the folder keeps them, so that they can be shown without the task's files.

The rows give the calls again, and so their digest, which the plan already pins.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence

import msgspec

from lmtrial.core.records import TrialPlan
from lmtrial.core.rows import PromptRow
from lmtrial.core.trial import GIVEN, TaskTable, Trial
from lmtrial.harness.table import Request
from lmtrial.tasks.prompts import Call, Opening, calls_digest
from lmtrial.tasks.requests.calls import RequestCall, opening_of, requests_digest


def has_prompts(task: TaskTable) -> bool:
    """A text task's prompt is its document, and where scores are given, another tool made the prompts."""
    return task.text is None and task.answer != GIVEN


def keeps_prompts(trial: Trial, plan: TrialPlan, name: str) -> bool:
    """Whether a task's prompts may be stored and shown, as far as its plan tells. A private task's text may not."""
    task, pin = trial.tasks[name], plan.tasks[name]
    private = (plan.tasks[other] for other, table in trial.tasks.items() if table.private)
    private_files = {digest for each in private for digest in (*each.files.values(), *each.shots_files.values())}
    has_private_shots = task.shots_shown > 0 and not private_files.isdisjoint((pin.shots_files or pin.files).values())
    return has_prompts(task) and not task.private and not has_private_shots


def added_texts(calls: Iterable[Call]) -> set[str]:
    """What prompts hold beside their questions' own text: the system texts, and the preambles with their shots."""
    return {text for call in calls for text in (call.system, call.opening.text)}


def prompt_rows(calls: Sequence[Call]) -> list[PromptRow]:
    rows, numbers = [], dict[Opening, int]()
    for _, repeats in itertools.groupby(calls, lambda call: call.id):
        call, *later = repeats
        is_new = call.opening not in numbers
        request = _request_text(call, with_opening=is_new) if isinstance(call, RequestCall) else None
        rows.append(
            PromptRow(
                id=call.id,
                system=call.system,
                opening=numbers.setdefault(call.opening, len(numbers)),
                preamble=call.opening.preamble if is_new and not request else None,
                shots=list(map(list, call.opening.shots)) if is_new and not request else [],
                text=call.text,
                choices=list(call.choices),
                contexts=list(call.contexts),
                history=list(map(list, call.history)),
                seeds=[each.seed for each in (call, *later)],
                request=request,
            )
        )
    return rows


def calls_of(rows: Sequence[PromptRow]) -> tuple[list[Call], str]:
    """A call for each question, and the digest of all their repeats. Damaged rows raise `ValueError`."""
    firsts = {row.opening: row for row in reversed(rows)}
    if not all(row.seeds for row in rows) or len({row.request is None for row in rows}) != 1:
        raise ValueError("its rows are not those of one task")
    turns = {number: _request_in(row.request).opening for number, row in firsts.items() if row.request}
    openings = {
        number: opening_of(turns[number]) if row.request else Opening.of(row.preamble or "", _pairs(row.shots))
        for number, row in sorted(firsts.items(), key=lambda item: item[0])
    }
    calls: list[Call] = []
    for row in rows:
        fields = (row.id, 0, row.system, openings[row.opening], row.text, tuple(row.choices))
        contexts, history = tuple(row.contexts), _pairs(row.history)
        if row.request:
            request = msgspec.structs.replace(_request_in(row.request), opening=turns[row.opening])
            calls.append(RequestCall(*fields, contexts=contexts, request=request, choices_in_chat=request.chat_choices))
        else:
            calls.append(Call(*fields, contexts=contexts, history=history))
    repeats = (
        dataclasses.replace(call, seed=seed) for call, row in zip(calls, rows, strict=True) for seed in row.seeds
    )
    digest = calls_digest(repeats, list(openings.values()))
    requests = [call for call in calls if isinstance(call, RequestCall)]
    return calls, requests_digest(requests, digest) if requests else digest


def _request_text(call: RequestCall, *, with_opening: bool) -> str:
    """Only the fields of its request that its prompt and its digest need."""
    needed = Request(
        id="",
        prompt="",
        doc={},
        opening=call.request.opening if with_opening else (),
        prefill_gap=call.request.prefill_gap,
        prefill=call.request.prefill,
        chat_choices=call.choices_in_chat,
        characters=call.request.characters,
    )
    return msgspec.json.encode(needed).decode()


def _request_in(text: str) -> Request:
    try:
        return msgspec.json.decode(text, type=Request)
    except msgspec.DecodeError as error:
        raise ValueError(error) from error


def _pairs(lists: Sequence[Sequence[str]]) -> tuple[tuple[str, str], ...]:
    return tuple((first, second) for first, second in lists)

"""From logged rows to a cell's: the answers to each question, with a count of all that was passed over."""

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec

from custody import BadInput
from lmtrial.core.rows import AnswerRow, ChoiceRow, TargetRow, TextRow
from lmtrial.core.trial import GIVEN
from lmtrial.sources.imported.given import given_row, known_by_id
from lmtrial.sources.imported.logged import Answer, Logged
from lmtrial.sources.imported.matching import Matcher
from lmtrial.sources.imported.order import in_trial_order, require_same_labels
from lmtrial.sources.imported.reader import TaskRows
from lmtrial.sources.imported.repeats import Repeats
from lmtrial.sources.imported.scored import in_context_order, target_row, text_row
from lmtrial.sources.responses import cut_response, response_row
from lmtrial.sources.source import CellWork
from lmtrial.tasks.entries import Entry
from lmtrial.tasks.prompts import Call
from lmtrial.tasks.refusals import summarised
from lmtrial.tasks.templates import letter

COUNTED = {
    "other_tasks": "of another task, passed over",
    "unsampled": "for questions outside the sample, passed over",
    "dropped": "for questions that the reader dropped, passed over",
    "repeated": "repeating an answer, as lm-eval does for each filter, read once",
    "later_repeats": "of later repeats than the task's `repeats` takes, passed over",
    "other_prompts": "with a prompt that differs from the trial's",
    "no_prompts": "with no prompt to compare",
    "past_stop": "running past a stop string, and cut there",
}


@dataclass(frozen=True)
class Imported:
    """`counts` are of logged rows, by the keys of `COUNTED`."""

    rows: list[AnswerRow]
    counts: Counter[str]


def imported_rows(cell: CellWork, logged: TaskRows, dropped: Sequence[Entry], think_end: str | None) -> Imported:
    counts = Counter(other_tasks=logged.others)
    own = known_by_id(cell.task, logged.rows) if cell.task.table.answer == GIVEN else logged.rows
    by_id = _by_question(cell, own, Matcher(cell.task.table, cell.task.all_entries, dropped), counts)
    rows, faults = [], []
    count = cell.pin.repeats
    repeats = Repeats(count, (row for own in by_id.values() for row in own), counts)
    for place, (entry, case) in enumerate(zip(cell.task.entries, cell.task.cases, strict=True)):
        try:
            calls = cell.calls[place * count : (place + 1) * count]
            for call, (row, answer) in zip(calls, repeats.answers(entry.id, by_id.get(entry.id, [])), strict=True):
                rows.append(_stored(cell, call, entry, row, answer, counts, think_end))
                is_lettered = entry.key is not None and cell.task.kind.asks_responses
                target = letter(entry.key or 0) if is_lettered else case.question.target or ""
                require_same_labels(call, entry, target, row)
        except BadInput as error:
            faults.append(str(error))
    if faults:
        raise summarised([f"no usable answer to {len(faults):,} of {len(cell.task.entries):,} questions:", *faults])
    return Imported(rows, +counts)


def _by_question(
    cell: CellWork, logged: Sequence[Logged], matcher: Matcher, counts: Counter[str]
) -> dict[str, list[Logged]]:
    groups: dict[tuple[str, ...], list[Logged]] = defaultdict(list)
    entries: dict[str, Entry] = {}
    for row in logged:
        candidates = matcher.candidates(row)
        for entry in candidates:
            entries[entry.id] = entry
        groups[tuple([entry.id for entry in candidates])].append(row)
    if foreign := groups.get(()):
        heading = (
            f"{len(foreign):,} of {len(logged):,} rows answer no question of {cell.task.table.file}. Are they of "
            "another split, or another version of the benchmark?"
        )
        raise summarised([heading, *(f"{row.place}, with the id {row.sample[1]!r}" for row in foreign)])
    scored, kept = {call.id for call in cell.calls}, {entry.id for entry in cell.task.all_entries}
    found: dict[str, list[Logged]] = defaultdict(list)
    for names, rows in groups.items():
        if len(names) > 1 and not scored.isdisjoint(names) and not matcher.are_alike(map(entries.__getitem__, names)):
            raise BadInput(
                f"{rows[0].place} could answer question {names[0]} or {names[1]}, which differ. Give the answers as a "
                "table, with the ids that `lmtrial plan --prompts` writes."
            )
        for name, row in _dealt(names, rows):
            if name in scored:
                found[name].append(row)
            else:
                counts["unsampled" if name in kept else "dropped"] += 1
    return found


def _dealt(names: Sequence[str], rows: Sequence[Logged]) -> Iterator[tuple[str, Logged]]:
    """Copies of one question take their samples in the order of the samples' ids, however the rows are ordered."""
    if len(names) == 1:
        return zip(itertools.repeat(names[0]), rows)
    samples = sorted({row.sample for row in rows}, key=lambda sample: (sample[0], len(sample[1]), sample[1]))
    owners = {sample: names[place % len(names)] for place, sample in enumerate(samples)}
    return ((owners[row.sample], row) for row in rows)


def _is_prompt_of(call: Call, prompt: str) -> bool:
    return prompt == call.as_logged() or prompt == "\n\n".join(turn["content"] for turn in call.turns())


def _stored(
    cell: CellWork, call: Call, entry: Entry, row: Logged, answer: Answer, counts: Counter[str], think_end: str | None
) -> AnswerRow:
    task = cell.task.table
    if task.answer == GIVEN:
        return given_row(cell.task, call, row, answer)
    counts["no_prompts"] += row.prompt is None
    counts["other_prompts"] += row.prompt is not None and not _is_prompt_of(call, row.prompt)
    if cell.task.kind.row in (TextRow, TargetRow):
        return (text_row if cell.task.kind.row is TextRow else target_row)(call, row, answer)
    if cell.task.kind.asks_likelihoods and answer.response:
        raise BadInput(
            f"{row.place} has a response, and a choice task is scored by likelihood. If it names an option, give the "
            'task answer = "letter". Otherwise give it `answer` and `target`, which make it a generation task.'
        )
    if cell.task.kind.asks_likelihoods:
        totals = in_context_order(call, row, answer) if call.contexts else in_trial_order(call, entry, row, answer)
        return ChoiceRow(call.id, 0, totals, call.characters, None)
    if answer.response is None:
        raise BadInput(f"{row.place} has log-likelihoods, and `answer` makes this a generation task")
    whole = response_row(call.key, answer.response, answer.reason, (), refused=answer.refused)
    # A column of that name may be the benchmark's own, so it counts only for a model that is said to think.
    cut = functools.partial(cut_response, whole, think_end=think_end, reasoning=answer.reasoning if think_end else None)
    stored = cut(task.stops)
    counts["past_stop"] += bool(task.stops) and stored.response != cut(()).response
    return stored if answer.tokens is None else msgspec.structs.replace(stored, tokens=answer.tokens)

"""A model that is known only by the answers that another tool saved."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import msgspec

from benchfile import parse_table
from custody import BadInput
from custody.kit import sha256_json
from lmtrial.cells.pins import reread_pin
from lmtrial.core.records import AnswersPin, CellPin, ModelPin
from lmtrial.core.rows import AnswerRow, ResponseRow
from lmtrial.core.trial import GIVEN, ModelTable
from lmtrial.folder.archive import Archive, Part, part_name
from lmtrial.folder.history import History
from lmtrial.sources.imported.pins import answers_pin, files_now, weights_digest
from lmtrial.sources.imported.reader import AnswersReader
from lmtrial.sources.imported.rows import COUNTED, imported_rows
from lmtrial.sources.source import Answered, CellWork, Inspection
from lmtrial.sources.thinking import thinking_cautions
from lmtrial.tasks.entries import Entry
from lmtrial.tasks.preparation import PreparedTask, open_files
from lmtrial.tasks.prompts import Call
from lmtrial.tasks.trialfile import variants


class ImportedModel:
    """Its files are hashed when it is made. `files` and `answers` are by task, and `files` has those that are here."""

    def __init__(self, folder: Path, name: str, table: ModelTable, history: History) -> None:
        self._reader, patterns = AnswersReader(folder), table.answers or {}
        files = {pattern: files_now(folder, pattern) for pattern in dict.fromkeys(patterns.values())}
        pins = {pattern: answers_pin(folder, history, pattern, now) for pattern, now in files.items()}
        self.files = {task: files[pattern] for task, pattern in patterns.items()}
        self.answers: dict[str, AnswersPin] = {task: pins[pattern] for task, pattern in patterns.items()}
        self._weights = weights_digest(history, name, table)
        self._table = table
        self._read: dict[str, Answered] = {}
        self._warnings: dict[str, str] = {}

    @property
    def pin(self) -> ModelPin:
        """Each cell pins its own files, so that new answers to one task leave the others as they are."""
        return ModelPin(
            kind="imported",
            label="imported answers",
            revision=None,
            weights=self._weights,
            files={},
            settings=self._table.thinking_settings,
        )

    @property
    def warnings(self) -> Sequence[str]:
        return list(self._warnings.values())

    def inspect(self, cell: CellWork) -> Inspection:
        task, first = cell.task.table, cell.calls[0]
        if task.metric == "per_token":
            raise BadInput('imported answers have no counts of tokens: set `metric` to "total" or "per_character"')
        if self.files[cell.pin.task]:
            notes = list(_notes(cell, self._answered(cell)))
            notes += (f"It {each}" for each in thinking_cautions(self._table.think_end, self._answered(cell).rows))
            self._warn_of_unknown_order(cell)
        else:
            notes = [f"{self.answers[cell.pin.task].pattern} is not here. It may arrive after the lock."]
        notes += (f"The control {each} needs a model to ask, so it is not run here." for each in variants(task)[1:])
        return Inspection(first.plain(), first.choices, notes=notes)

    def pin_as_read_today(self, cell: CellWork, archive: Archive, history: History) -> CellPin:
        """Sealed parts are kept only if the files, read again by this code, still give them."""
        sealed = sorted(set(range(len(cell.pin.parts))) - set(archive.missing_parts(cell.pin)))
        if sealed and self.files[cell.pin.task]:
            today = self._answered(cell)
            if difference(cell, (archive.part(cell.pin, index, cell.task.kind.row) for index in sealed), today):
                rows = sha256_json([today.about, msgspec.to_builtins(cell.as_stored(today.rows))])
                return reread_pin(cell.pin, cell.task, rows)
        elif sealed:  # the files are not here, so the last reading stands
            for earlier in (each for plan in reversed(history.plans) for each in plan.cells.values()):
                if earlier.reread and (pin := reread_pin(cell.pin, cell.task, earlier.reread)).digest == earlier.digest:
                    return pin
        return cell.pin

    def require_ready(self) -> None:
        pass

    def answer(self, cell: CellWork, index: int, advance: Callable[[float], None]) -> Answered:
        return self.answer_calls(cell, cell.calls_of(index), advance)

    def answer_calls(self, cell: CellWork, calls: Sequence[Call], advance: Callable[[float], None]) -> Answered:
        whole = self._answered(cell)
        rows = {row.key: row for row in whole.rows}
        advance(len(calls))
        return Answered([rows[call.key] for call in calls], whole.about)

    def release(self) -> None:
        self._read.clear()
        self._reader = AnswersReader(self._reader.folder)

    def _warn_of_unknown_order(self, cell: CellWork) -> None:
        name = cell.pin.task
        if not cell.task.pin.shuffled or self._answered(cell).about["format"] != "table":
            return
        by_texts = all(option.strip() in "".join(cell.calls[0].choices) for option in cell.task.entries[0].options)
        rows = self._reader.rows_of(name, self.files[name]).rows
        if not all(row.options if by_texts else row.prompt for row in rows):
            self._warnings[name] = (
                f"the options of {name} are shuffled by `seed`, and its table of answers does not show their order. "
                "The marks are right only if it was made under this very seed. Keep the columns `choices` and `prompt` "
                "that `lmtrial plan --prompts` writes, and the order is checked."
            )

    def _answered(self, cell: CellWork) -> Answered:
        if cell.name not in self._read:
            self._read[cell.name] = read_answers(self._reader, cell, self.files[cell.pin.task], self._table.think_end)
        return self._read[cell.name]


def read_answers(reader: AnswersReader, cell: CellWork, files: Mapping[str, str], think_end: str | None) -> Answered:
    """All of a cell's rows, from the bytes that have these hashes. `about` holds the counts of `COUNTED` too."""
    logged = reader.rows_of(cell.pin.task, files, cell.task.table if cell.task.table.answer == GIVEN else None)
    found = imported_rows(cell, logged, _dropped(reader.folder, cell.task), think_end)
    return Answered(found.rows, logged.about | {key: str(found.counts[key]) for key in COUNTED if found.counts[key]})


def difference(cell: CellWork, parts: Iterable[Part], again: Answered) -> str | None:
    """How sealed parts differ from what their files give when they are read `again`."""
    for part in parts:
        index = part.header.index
        rows = again.rows[cell.pin.parts[index]]
        if not any(isinstance(row, ResponseRow) and row.tokens is not None for row in part.rows):
            rows = list(map(_uncounted, rows))  # an earlier version did not read the column `tokens`
        if cell.as_stored(part.rows) != cell.as_stored(rows):
            return f"{part_name(cell.pin, index)} holds other answers"
        if part.header.about != again.about:
            return f"{part_name(cell.pin, index)} has other counts of what was passed over"
    return None


def _uncounted(row: AnswerRow) -> AnswerRow:
    return msgspec.structs.replace(row, tokens=None) if isinstance(row, ResponseRow) else row


def _dropped(folder: Path, task: PreparedTask) -> list[Entry]:
    """What the reader dropped, and another tool may have kept: each once by its id, and once by its row."""
    if not task.pin.dropped:
        return []
    kept = {entry.row_fingerprint for entry in task.all_entries}
    entries = [Entry(each.id, None, {}) for each in task.pin.dropped]
    for file in open_files(folder, task.table, task.pin.revision).questions:
        # Only the rows' texts matter, and a header that is read as a row matches nothing.
        table = parse_table(file.data, source=file.name, header=False, encoding=task.table.encoding)
        rows = (Entry(table.place(index), None, row) for index, row in enumerate(table.rows))
        entries += (entry for entry in rows if entry.row_fingerprint not in kept)
    return entries


def _notes(cell: CellWork, answered: Answered) -> Iterator[str]:
    about = answered.about
    origin = about["format"] + (f", of the model {about['model']}" if "model" in about else "")
    count, repeats = len(cell.task.entries), cell.pin.repeats
    answers = "an imported answer" if repeats == 1 else f"{repeats:,} imported answers"
    yield f"All {count:,} questions have {answers} ({origin})."
    responses = ((row.id, row.response) for row in answered.rows if isinstance(row, ResponseRow))
    if repeats > 1 and len(set(responses)) == count:
        yield (
            "Every question's repeats are all the same text. If they were decoded greedily, or came from a cache, they "
            "are one response, and `repeats` should be 1."
        )
    yield from (f"Rows {words}: {int(about[key]):,}." for key, words in COUNTED.items() if key in about)
    ended = (row for row in answered.rows if isinstance(row, ResponseRow) and row.finish != "in_thinking")
    if blank := sum(not (row.response or "").strip() for row in ended):
        yield f"Blank responses, which count as wrong: {blank:,}. If those requests failed, ask them again first."

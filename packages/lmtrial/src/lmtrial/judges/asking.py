"""Asking a judge. To its source, the responses of one part are a small task of their own, with a journal."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from typing import cast

import msgspec

from custody import BadInput
from custody.kit import sha256_json
from lmtrial.core.records import CellPin
from lmtrial.core.rows import AnswerRow, Case, ChoiceRow, ResponseRow
from lmtrial.core.scores import Mark
from lmtrial.core.trial import JudgeTable, TaskTable
from lmtrial.folder.archive import Archive, Part
from lmtrial.folder.journal import Journal, Reply
from lmtrial.scorers.judged import Judged
from lmtrial.scorers.likeliest_option import pick
from lmtrial.scorers.reading.verdicts import verdict_in
from lmtrial.sources.local import LocalModel
from lmtrial.sources.source import Answered, CellWork, Inspection, Source
from lmtrial.tasks.entries import Entry
from lmtrial.tasks.preparation import PreparedTask
from lmtrial.tasks.prompts import Call, Opening, Script
from lmtrial.tasks.templates import render, values_of

Advance = Callable[[float], None]

_IN_FLIGHT = 16  # verdicts that a local judge works on together, and that a kill can lose
_NO_SHOTS = Opening("", (), "")
_STAND_IN = "(the response)"
# What chat templates commonly use as markup. A server's own list of such tokens cannot be asked for.
_COMMON_MARKUP = r"<[|｜][^\s<>]{1,60}[|｜]>|</?s>|\[/?INST\]|<</?SYS>>|<(?:start|end)_of_turn>"


class Judge:
    def __init__(self, archive: Archive, table: JudgeTable, source: Source) -> None:
        self._archive, self.table, self.source = archive, table, source
        own = source.control_tokens if isinstance(source, LocalModel) else []
        self._markup = re.compile("|".join([_COMMON_MARKUP, *(re.escape(token) for token in own if token[1:])]))

    def inspect(self, name: str, task: PreparedTask) -> Inspection:
        """Raise all that can be known before any response exists."""
        verdicts, first = list(task.table.answer_table.verdicts), task.entries[0]
        if self._prompt(task, first, task.cases[0], _STAND_IN) == self._prompt(task, first, task.cases[0], "other"):
            raise BadInput("the judge's `prompt` must show it the response, as {{ response }}")
        starts = [(one, other) for one in verdicts for other in verdicts if one != other and other.startswith(one)]
        if starts and self.table.reply_tokens is None:
            raise BadInput(
                f"the verdict {starts[0][1]!r} begins with {starts[0][0]!r}, so it could hardly be the likeliest. "
                "Rename one, or give the judge `max_tokens`, so that it writes its verdict."
            )
        rows = [ResponseRow(case.question.id, _STAND_IN, "eos") for case in task.cases]
        return self.source.inspect(self._work(f"the judge of {name}", task, rows, task.cases, digest=""))

    def marks(
        self, cell: CellWork, part: Part, rows: Sequence[AnswerRow], advance: Advance, *, journaled: bool = True
    ) -> tuple[list[Mark], dict[str, str]]:
        """The marks of a part whose `rows` have their text, and what the judge said of itself."""
        scorer, responses = cast(Judged, cell.task.scorer), cast(Sequence[ResponseRow], rows)
        cases = cell.cases_of(part.header.index)
        marks = scorer.marks(responses, cases)
        places = [at for at, pair in enumerate(zip(responses, cases, strict=True)) if scorer.needs_a_verdict(*pair)]
        advance(len(rows) - len(places))
        if not places:
            return marks, {}
        asked = [responses[at] for at in places]
        name, digest = f"the judge of {cell.name}", _journal_digest(cell, part)
        work = self._work(name, cell.task, asked, [cases[at] for at in places], digest=digest)
        answered = self._answered(work, advance) if journaled else self.source.answer_calls(work, work.calls, advance)
        for at, row, call, reply in zip(places, asked, work.calls, answered.rows, strict=True):
            marks[at] = _mark(scorer, call, self._as_text(row.response or ""), reply)
        return marks, answered.about

    def forget(self, cell: CellWork, part: Part) -> None:
        """Once a part's marks are sealed, its journal is no longer needed."""
        pin = msgspec.structs.replace(cell.pin, digest=_journal_digest(cell, part))
        journal = Journal(self._archive, pin, private=cell.task.table.private)
        journal.drop(0)
        journal.drop_folder_if_empty()

    def _answered(self, work: CellWork, advance: Advance) -> Answered:
        if not isinstance(self.source, LocalModel):  # a server's replies are journaled as they come
            return self.source.answer(work, 0, advance)
        journal = Journal(self._archive, work.pin, private=work.task.table.private)
        replies = journal.replies(0, work.task.kind.row)
        advance(len(replies))
        waiting = [call for call in work.calls if call.key not in replies]
        step = _IN_FLIGHT if self.source.loads_here else len(work.calls)  # vLLM needs many requests to be kept busy
        for start in range(0, len(waiting), step):
            try:
                answered = self.source.answer_calls(work, waiting[start : start + step], advance)
            except BadInput as error:
                raise BadInput(f"{work.name}, {error}\n  The responses, and the verdicts so far, are kept.") from error
            for row in answered.rows:
                replies[row.key] = Reply(row, answered.about)
                journal.add(0, replies[row.key])
        return Answered([replies[call.key].row for call in work.calls], replies[work.calls[-1].key].about)

    def _work(
        self, name: str, task: PreparedTask, rows: Sequence[ResponseRow], cases: Sequence[Case], *, digest: str
    ) -> CellWork:
        cap, entries = self.table.reply_tokens, {entry.id: entry for entry in task.entries}
        choices = () if cap else tuple(f" {verdict}" for verdict in task.table.answer_table.verdicts)
        calls = [
            Call(
                f"{row.id}, repeat {row.repeat}" if row.repeat else row.id,
                0,
                "",
                _NO_SHOTS,
                self._prompt(task, entries[row.id], case, row.response or ""),
                choices,
            )
            for row, case in zip(rows, cases, strict=True)
        ]
        table = TaskTable(file=task.table.file, private=task.table.private, allow=task.table.allow)
        if cap:
            table = msgspec.structs.replace(table, answer="exact", max_tokens=cap)
        own = dataclasses.replace(task, table=table, scripts={"plain": Script(calls, digest, len(calls))})
        pin = CellPin(
            model="", task="", variant="plain", digest=digest, prompts_sha256="", rows=len(calls), part_size=len(calls)
        )
        return CellWork(name, pin, own)

    def _prompt(self, task: PreparedTask, entry: Entry, case: Case, response: str) -> str:
        """The response is a value, so a template in it is never rendered. No model's name is among the values."""
        target = {} if case.question.target is None else {"target": case.question.target}
        values = {**target, **values_of(entry, ()), "response": self._as_text(response)}
        return render("answer.prompt", task.table.answer_table.prompt or "", values, entry=entry)

    def _as_text(self, response: str) -> str:
        """A space inside a control token keeps a response from ending its turn, and from speaking for the judge."""
        return self._markup.sub(lambda token: f"{token[0][0]} {token[0][1:]}", response)


def _journal_digest(cell: CellWork, part: Part) -> str:
    return sha256_json([cell.pin.scores, part.header.index, part.sha256])


def _mark(scorer: Judged, call: Call, response: str, reply: AnswerRow) -> Mark:
    verdicts = list(scorer.verdicts)
    if isinstance(reply, ChoiceRow):
        likeliest = pick(reply, "total")
        said = ", ".join(f"{each} {total:.3f}" for each, total in zip(verdicts, reply.log_likelihoods, strict=True))
        return scorer.mark_of(None if likeliest is None else verdicts[likeliest], f"Log-likelihoods: {said}")
    written = cast(ResponseRow, reply)
    text, verdict = written.response or "", None
    # A judge that was cut off, or that refused, may only have been weighing a verdict.
    if written.finish in ("stop", "eos", "unknown"):
        verdict = verdict_in(text, verdicts, prompt=call.text, response=response)
    return scorer.mark_of(verdict, "\n\n".join(filter(None, [written.thinking, text])))

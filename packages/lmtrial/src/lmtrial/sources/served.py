"""A model behind an OpenAI-compatible server. Only `answer` and `answer_calls` reach it."""

import contextlib
import queue
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence

from custody import BadInput, CheckFailed, RunFailed
from custody.kit import sha256_json
from lmtrial.core.names import RowKey
from lmtrial.core.records import ModelPin
from lmtrial.core.rows import ResponseRow
from lmtrial.core.trial import ModelTable
from lmtrial.folder.archive import Archive
from lmtrial.folder.journal import Journal, Reply
from lmtrial.sources.server import Server
from lmtrial.sources.source import Answered, CellWork, Inspection
from lmtrial.tasks.prompts import Call

_UNNAMED = "(no name)"


class ServedModel:
    def __init__(self, archive: Archive, table: ModelTable, url: str, stack: contextlib.ExitStack) -> None:
        """`url` is where the server is now, which for a replay may not be where the trial has it."""
        self._archive, self._table, self._url = archive, table, url
        self._server: Server | None = None
        stack.callback(self.release)

    @property
    def pin(self) -> ModelPin:
        """Its name is all that is known of its weights. How it is asked, and with what key, moves no answer."""
        table = self._table
        return ModelPin(
            kind="served",
            label=table.name or "",
            revision=None,
            weights=sha256_json(["served", table.name]),
            files={},
            settings={
                "url": (table.url or "").rstrip("/"),
                "chat": table.chat,
                "template_variables": table.template_variables,
            },
        )

    @property
    def warnings(self) -> Sequence[str]:
        return ()

    def inspect(self, cell: CellWork) -> Inspection:
        if not cell.task.kind.asks_responses:
            raise BadInput(
                "a choice task is scored by likelihood, and a served model gives only text. Make it a generation task: "
                "show the options in `prompt`, and set `target` and `answer`, such as answer = { regex = '([A-D])' }. "
                "Or score it with lm-eval, and import the samples with `answers`."
            )
        if cell.task.table.is_constrained:
            raise BadInput(
                "nothing shows that a server held its decoding to a schema. Remove `constrained`: each response is "
                "still checked against the schema."
            )
        first = cell.calls[0]
        turns = "\n".join(f"[{turn['role']}]\n{turn['content']}" for turn in first.turns())
        endpoint = f"{self._url.rstrip('/')}/{'chat/' if self._table.chat else ''}completions"
        key = f"the key in {self._table.key_env}" if self._table.key_env else "no key"
        note = f"{len(cell.calls):,} requests for {self._table.name} go to {endpoint}, with {key}."
        return Inspection(turns if self._table.chat else first.plain(), (), notes=[note])

    def require_ready(self) -> None:
        self._opened()

    def answer(self, cell: CellWork, index: int, advance: Callable[[float], None]) -> Answered:
        journal, calls = Journal(self._archive, cell.pin, private=cell.task.table.private), cell.calls_of(index)
        replies, named = journal.replies(index), self._name_so_far(cell, journal)
        advance(len(replies))

        def keep(reply: Reply) -> None:
            nonlocal named
            named = named or _name(reply.about)
            _require_same_name(cell, named, _name(reply.about))
            journal.add(index, reply)
            replies[reply.row.key] = reply
            advance(1)

        try:
            self._ask(cell, [call for call in calls if call.key not in replies], keep)
        except RunFailed as error:
            raise RunFailed(
                f"{cell.name}, {error}\n  No answer was counted for it. All replies so far are kept, and the same "
                "command goes on from them."
            ) from None
        return _answered(replies[call.key] for call in calls)

    def answer_calls(self, cell: CellWork, calls: Sequence[Call], advance: Callable[[float], None]) -> Answered:
        replies: dict[RowKey, Reply] = {}

        def keep(reply: Reply) -> None:
            replies[reply.row.key] = reply
            advance(1)

        self._ask(cell, calls, keep)
        return _answered(replies[call.key] for call in calls)

    def release(self) -> None:
        if self._server:
            self._server.close()
            self._server = None

    def _opened(self) -> Server:
        self._server = self._server or Server(self._table, self._url)
        return self._server

    def _name_so_far(self, cell: CellWork, journal: Journal) -> str | None:
        return next(map(_name, self._said_so_far(cell, journal)), None)

    def _said_so_far(self, cell: CellWork, journal: Journal) -> Iterator[dict[str, str]]:
        missing = self._archive.missing_parts(cell.pin)
        for index in range(len(cell.pin.parts)):
            if index in missing:
                yield from (reply.about for reply in journal.replies(index).values())
            else:
                yield self._archive.part(cell.pin, index, ResponseRow).header.about

    def _ask(self, cell: CellWork, calls: Sequence[Call], keep: Callable[[Reply], None]) -> None:
        """A request starts only once an earlier reply is kept. After a failure, only those in flight go on.

        The threads are daemons, and no pool's, so that Ctrl-C does not wait for a server that hangs.
        """
        server, waiting = self._opened(), list(reversed(calls))
        ended: queue.SimpleQueue[Reply | Exception] = queue.SimpleQueue()
        failures: list[Exception] = []
        in_flight = 0

        def request(call: Call) -> None:
            try:
                ended.put(server.ask(call, cell.task.table))
            except Exception as error:
                ended.put(error)

        while in_flight or (waiting and not failures):
            if waiting and not failures and in_flight < self._table.concurrency:
                threading.Thread(target=request, args=(waiting.pop(),), daemon=True).start()
                in_flight += 1
                continue
            outcome, in_flight = ended.get(), in_flight - 1
            if isinstance(outcome, Exception):
                failures.append(outcome)
                continue
            try:
                keep(outcome)
            except CheckFailed as error:
                failures.append(error)
        if failures:
            raise failures[0]


def _name(about: dict[str, str]) -> str:
    return about.get("model", _UNNAMED)


def _require_same_name(cell: CellWork, before: str, now: str) -> None:
    if now != before:
        raise CheckFailed(
            f"{cell.name}: the server called its model {before!r}, and now calls it {now!r}. A cell is of one model, "
            "so this reply was not kept; the earlier ones are. Serve the first model again, and run again. To start "
            "the cell afresh with the new one, change `name` or `url`."
        )


def _answered(replies: Iterable[Reply]) -> Answered:
    rows, said = [], dict[str, set[str]]()
    for reply in replies:
        rows.append(reply.row)
        for key, value in reply.about.items():
            said.setdefault(key, set()).add(value)
    return Answered(rows, {key: ", ".join(sorted(values)) for key, values in sorted(said.items())})

"""A model behind an OpenAI-compatible server. Only `answer` and `answer_calls` reach it."""

import contextlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from custody import BadInput, CheckFailed, RunFailed
from custody.kit import sha256_json
from lmtrial.core.names import RowKey
from lmtrial.core.records import ModelPin
from lmtrial.core.rows import ChoiceRow
from lmtrial.core.trial import ModelTable, given_keys
from lmtrial.folder.archive import Archive
from lmtrial.folder.journal import Journal, Reply
from lmtrial.sources.askable import require_askable
from lmtrial.sources.protocol.asking import Asker, response_fields
from lmtrial.sources.protocol.fields import require_usable
from lmtrial.sources.protocol.flight import keep_each
from lmtrial.sources.server import Server
from lmtrial.sources.source import Answered, CellWork, Inspection
from lmtrial.tasks.prompts import Call

_BY_LETTER = 'show the options in `prompt`, and set answer = "letter"'
_LEFT_TO_THE_SERVER = {
    "temperature": "the server samples at a temperature of its own, whatever a task says",
    "top_p": "a task's `top_p` is not applied",
    "top_k": "a task's `top_k` is not applied",
    "max_tokens": "only the server limits a response, whatever a task says",
}
_UNNAMED = "(no name)"


class ServedModel:
    def __init__(self, archive: Archive, table: ModelTable, url: str, stack: contextlib.ExitStack) -> None:
        """`url` is where the server is now, which for a replay may not be where the trial has it."""
        require_usable(table.request)
        self._archive, self._table, self._url = archive, table, url
        self._server: Server | None = None
        self._asker: Asker | None = None
        stack.callback(self.release)

    @property
    def pin(self) -> ModelPin:
        """Its name is all that is known of its weights. How it is asked, and with what key, moves no answer."""
        table, request = self._table, given_keys(self._table.request)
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
                **({"request": json.loads(json.dumps(request))} if request else {}),
                **table.thinking_settings,
            },
        )

    @property
    def warnings(self) -> Sequence[str]:
        omitted = (name for name in self._table.request.omit if name in _LEFT_TO_THE_SERVER)
        return [f"`request` omits {name}, so {_LEFT_TO_THE_SERVER[name]}" for name in omitted]

    def inspect(self, cell: CellWork) -> Inspection:
        first = cell.calls[0]
        require_askable(cell, self._table)
        if cell.task.kind.asks_responses:
            response_fields(self._table, cell, first)  # which refuses a field that is set twice
        else:
            self._require_scorable(cell)
        if cell.task.table.is_constrained:
            raise BadInput(
                "nothing shows that a server held its decoding to a schema. Remove `constrained`: each response is "
                "still checked against the schema."
            )
        endpoint = f"{self._url.rstrip('/')}/{'chat/' if self._table.chat else ''}completions"
        key = f"the key in {self._table.key_env}" if self._table.key_env else "no key"
        requests = sum(len(call.choices) or 1 for call in cell.calls)
        notes = [f"{requests:,} requests for {self._table.name} go to {endpoint}, with {key}."]
        if not cell.task.kind.asks_responses:
            notes.append("The server must give a prompt's log-probabilities (`echo`), as vLLM and SGLang do.")
        turns = "\n".join(f"[{turn['role']}]\n{turn['content']}" for turn in first.turns())
        return Inspection(turns if self._table.chat else first.plain(), first.choices, notes=notes)

    def require_ready(self) -> None:
        self._opened()

    def answer(self, cell: CellWork, index: int, advance: Callable[[float], None]) -> Answered:
        journal, calls = Journal(self._archive, cell.pin, private=cell.task.table.private), cell.calls_of(index)
        replies = journal.replies(index, cell.task.kind.row)
        named = next(filter(None, map(_name, self._said_so_far(cell, journal))), None)
        advance(len(replies))

        def keep(reply: Reply[Any]) -> None:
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
        replies: dict[RowKey, Reply[Any]] = {}

        def keep(reply: Reply[Any]) -> None:
            replies[reply.row.key] = reply
            advance(1)

        self._ask(cell, calls, keep)
        return _answered(replies[call.key] for call in calls)

    def release(self) -> None:
        if self._server:
            self._server.close()
            self._server = self._asker = None

    def _require_scorable(self, cell: CellWork) -> None:
        if cell.task.kind.row is not ChoiceRow:
            raise BadInput(
                f"a {cell.task.kind.name} task needs the model's tokenizer, and a server has its own. Name the weights "
                'by `id` or `path`, with engine = "vllm" for a large model.'
            )
        if self._table.chat:
            raise BadInput(
                "a server gives likelihoods only for plain text, and not under its chat template. Set `chat = false`; "
                f'or {_BY_LETTER}; or name the weights, with engine = "vllm".'
            )
        if empty := next((call for call in cell.calls for each in call.branches() if not each.plain()), None):
            raise BadInput(
                f"question {empty.id} has an empty prompt, and a server does not score a text's first token. Name the "
                'weights, with engine = "vllm".'
            )

    def _opened(self) -> Asker:
        if self._asker is None:
            self._server = Server(self._table, self._url)
            self._asker = Asker(self._server, self._table)
        return self._asker

    def _said_so_far(self, cell: CellWork, journal: Journal) -> Iterator[dict[str, str]]:
        missing, row = self._archive.missing_parts(cell.pin), cell.task.kind.row
        for index in range(len(cell.pin.parts)):
            if index in missing:
                yield from (reply.about for reply in journal.replies(index, row).values())
            else:
                yield self._archive.part(cell.pin, index, row).header.about

    def _ask(self, cell: CellWork, calls: Sequence[Call], keep: Callable[[Reply[Any]], None]) -> None:
        asker = self._opened()
        try:
            asker.prepare(cell, calls)
            keep_each(lambda call: asker.ask(cell, call), calls, keep, self._table.concurrency)
        except BadInput as error:
            raise BadInput(f"{cell.name}, {error}") from None


def _name(about: dict[str, str]) -> str | None:
    """None where no model answered, since a moderator turned the prompt away."""
    return about.get("model", _UNNAMED) if about else None


def _require_same_name(cell: CellWork, before: str | None, now: str | None) -> None:
    if now not in (before, None):
        raise CheckFailed(
            f"{cell.name}: the server called its model {before!r}, and now calls it {now!r}. A cell is of one model, "
            "so this reply was not kept; the earlier ones are. Serve the first model again, and run again. To start "
            "the cell afresh with the new one, change `name` or `url`."
        )


def _answered(replies: Iterable[Reply[Any]]) -> Answered:
    rows, said = [], dict[str, set[str]]()
    for reply in replies:
        rows.append(reply.row)
        for key, value in reply.about.items():
            said.setdefault(key, set()).add(value)
    return Answered(rows, {key: "\n".join(sorted(values)) for key, values in sorted(said.items())})

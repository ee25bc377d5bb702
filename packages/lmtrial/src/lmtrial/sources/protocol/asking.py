"""From a cell's calls to requests, and from the server's replies to rows."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from custody import BadInput, RunFailed
from lmtrial.core.rows import ChoiceRow, ResponseRow
from lmtrial.core.trial import ModelTable, RequestTable
from lmtrial.folder.journal import Reply
from lmtrial.sources.protocol.cautions import OLLAMA
from lmtrial.sources.protocol.echo import Echo
from lmtrial.sources.protocol.fields import edited
from lmtrial.sources.protocol.replies import Completion, Unreadable, said_in
from lmtrial.sources.protocol.truncation import Asked, PromptCheck, size_of
from lmtrial.sources.responses import response_row
from lmtrial.sources.server import Rejected, Server
from lmtrial.sources.source import CellWork
from lmtrial.tasks.prompts import Call

_MOST_STOPS = 4  # OpenAI and vLLM take no more, so we cut at the others ourselves
_SEEDS = 1 << 31  # some servers take no larger one
_CHECK_TOKENS = 16  # the lowest cap that every API takes


def response_fields(model: ModelTable, cell: CellWork, call: Call) -> dict[str, object]:
    """All of a request but its prompt, after the model's `request` table."""
    task = cell.task.table
    fields: dict[str, object] = {"temperature": 0, "max_tokens": task.max_tokens}
    if sampling := task.sampling:  # a `top_p` of 1 is sent too, since some servers have a lower default
        fields |= {"temperature": sampling.temperature, "top_p": sampling.top_p, "seed": (call.seed or 0) % _SEEDS}
        fields |= {"top_k": sampling.top_k} if sampling.top_k else {}
    if task.stops and not model.think_end:  # a server would stop within the thinking
        fields["stop"] = list(task.stops[:_MOST_STOPS])
    return _with_model(model, fields)


def prompt_of(model: ModelTable, call: Call) -> Asked:
    return call.turns() if model.chat else call.plain()


class Asker:
    """`ask` may be called from several threads, once `prepare` has seen the calls."""

    def __init__(self, server: Server, model: ModelTable) -> None:
        self._server, self._model = server, model
        self._check, self._echo = PromptCheck(self._count), Echo(self._complete_for_likelihoods)

    def prepare(self, cell: CellWork, calls: Sequence[Call]) -> None:
        """The longest prompt is checked before any reply is kept."""
        if not calls:
            return
        longest = max(calls, key=lambda call: size_of(prompt_of(self._model, call)))
        with _naming(longest):
            if cell.task.kind.asks_responses:
                self._check.before(prompt_of(self._model, longest))
            elif self._model.request == RequestTable():
                self._echo.learn_tokens((call.plain(), call.choices) for call in calls if not call.contexts)

    def ask(self, cell: CellWork, call: Call) -> Reply[Any]:
        with _naming(call):
            return self._response(cell, call) if cell.task.kind.asks_responses else self._likelihoods(call)

    def _response(self, cell: CellWork, call: Call) -> Reply[ResponseRow]:
        server, task, prompt = self._server, cell.task.table, prompt_of(self._model, call)
        try:
            completion = server.complete(_with_prompt(response_fields(self._model, cell, call), prompt))
            said = said_in(completion, chat=self._model.chat)
        except Rejected as rejected:
            if rejected.filtered_as is None:
                raise
            return Reply(ResponseRow.of(call.key, "", "filtered", rejected.filtered_as), {})
        except Unreadable as error:
            raise server.failure(error) from None
        prompt_tokens, tokens = completion.count("prompt_tokens"), completion.count("completion_tokens")
        self._check.after(prompt, prompt_tokens, is_known_to_cut=completion.system_fingerprint == OLLAMA)
        reason = said.reason and server.kept(said.reason)
        # vLLM ends a response that goes round in circles with "repetition". It has not finished.
        meant = "filtered" if said.is_damaged else "cap" if reason == "repetition" else reason
        row = response_row(
            call.key,
            server.kept(said.text),
            meant,
            task.stops,
            refused=said.is_refusal,
            think_end=self._model.think_end,
            reasoning=server.kept(said.reasoning),
        )
        reason = "lone_surrogate" if said.is_damaged else reason
        about = server.about(completion)
        if (tokens or 0) > task.max_tokens and "max_tokens" not in self._model.request.omit:
            about["past_max_tokens"] = "yes"
        return Reply(msgspec.structs.replace(row, reason=reason, tokens=tokens, prompt_tokens=prompt_tokens), about)

    def _likelihoods(self, call: Call) -> Reply[ChoiceRow]:
        scored = [each for branch in call.branches() for each in self._echo.score(branch.plain(), branch.choices)]
        about = self._server.about(scored[0].completion)
        for other in (self._server.about(each.completion) for each in scored[1:]):
            if (other.get("model"), other.get("provider")) != (about.get("model"), about.get("provider")):
                raise RunFailed("the server scored its options by several models or providers, so they do not compare.")
        values, tokens = [each.log_likelihood for each in scored], [each.tokens for each in scored]
        return Reply(ChoiceRow(call.id, call.rotation, values, call.characters, tokens), about)

    def _complete_for_likelihoods(self, fields: Mapping[str, object]) -> Completion:
        return self._server.complete({**_with_model(self._model, {"temperature": 0, "max_tokens": 1}), **fields})

    def _count(self, prompt: Asked) -> int | None:
        """None if the server does not count. A prompt that it refuses is not one that it cuts."""
        body = _with_prompt(_with_model(self._model, {"max_tokens": _CHECK_TOKENS}), prompt)
        try:
            return self._server.complete(body).count("prompt_tokens")
        except Rejected:
            return None


def _with_model(model: ModelTable, fields: Mapping[str, object]) -> dict[str, object]:
    variables = {"chat_template_kwargs": model.template_variables} if model.template_variables else {}
    return edited({"model": model.name, **fields, **variables}, model.request)


def _with_prompt(fields: Mapping[str, object], prompt: Asked) -> dict[str, object]:
    return {**fields, "prompt" if isinstance(prompt, str) else "messages": prompt}


@contextlib.contextmanager
def _naming(call: Call) -> Iterator[None]:
    try:
        yield
    except RunFailed as error:
        raise RunFailed(f"question {call.id}: {error}") from None
    except BadInput as error:
        raise BadInput(f"question {call.id}: {error}") from None

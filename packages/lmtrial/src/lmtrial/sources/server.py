"""One request to an OpenAI-compatible server. The key leaves this module only in that request's header."""

import json
import os
import urllib.parse
from typing import Annotated, Any

import msgspec

from custody import BadInput, RunFailed
from lmtrial.core.trial import ModelTable, TaskTable
from lmtrial.folder.journal import Reply
from lmtrial.sources.responses import is_failure, response_row
from lmtrial.tasks.prompts import Call

_HEADERS = ("host", "accept", "accept-encoding", "connection", "content-length", "content-type", "user-agent")
_SECRET_LENGTH = 8  # a shorter key is a placeholder, such as EMPTY, which an answer may hold by chance
_SHOWN_CHARACTERS = 400


class _Message(msgspec.Struct):
    content: str | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct):
    message: _Message | None = None
    text: str | msgspec.UnsetType | None = msgspec.UNSET
    finish_reason: str | None = None


class _Completion(msgspec.Struct):
    choices: Annotated[list[_Choice], msgspec.Meta(min_length=1, max_length=1)]
    model: str | None = None
    system_fingerprint: str | None = None


class Server:
    """Making one sends nothing. `ask` may be called from several threads."""

    def __init__(self, table: ModelTable, url: str) -> None:
        try:
            import openai
        except ImportError:
            raise BadInput("a served model needs the `openai` client: install lmtrial's `served` extra") from None
        self._table, self._url, self._key = table, url, _key(table.key_env)
        self._software: str | None = None
        self._client = openai.OpenAI(
            base_url=url,
            api_key="unused",
            timeout=openai.Timeout(table.timeout, connect=min(table.timeout, 10)),
            max_retries=table.retries,
            http_client=openai.DefaultHttpxClient(
                follow_redirects=False, event_hooks={"request": [self._set_headers], "response": [self._note_software]}
            ),
        )

    def ask(self, call: Call, task: TaskTable) -> Reply:
        """Raises `RunFailed` once the client's retries are spent. Its errors may quote the key, and are dropped."""
        import openai

        try:
            return self._reply(call, task, self._request(call, task))
        except openai.APITimeoutError:
            fault = f"gave no reply in {self._table.timeout:g} s. If it is only slow, raise `timeout`."
        except openai.APIConnectionError as error:
            fault = f"cannot be reached, or broke off its reply ({self._shown(str(error.__cause__ or error))})."
        except openai.APIStatusError as error:
            fault = self._status_fault(error.status_code, error.response.text)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            fault = f"sent a reply that is no whole completion ({self._shown(str(error))})."
        raise RunFailed(f"question {call.id}: the server at {self._url} {fault}")

    def close(self) -> None:
        self._client.close()

    def _set_headers(self, request: Any) -> None:
        """The client adds what it finds in OPENAI_… variables, which is not meant for this server."""
        for name in [name for name in request.headers if name.lower() not in _HEADERS]:
            del request.headers[name]
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"

    def _note_software(self, response: Any) -> None:
        if response.is_success:
            self._software = response.headers.get("server")

    def _request(self, call: Call, task: TaskTable) -> bytes:
        body: dict[str, Any] = {"model": self._table.name, "temperature": 0, "max_tokens": task.max_tokens}
        if task.stops:
            body["stop"] = list(task.stops)
        if not self._table.chat:
            return self._client.post("completions", body={**body, "prompt": call.plain()}, cast_to=bytes)
        if self._table.template_variables:
            body["chat_template_kwargs"] = self._table.template_variables
        return self._client.post("chat/completions", body={**body, "messages": call.turns()}, cast_to=bytes)

    def _reply(self, call: Call, task: TaskTable, body: bytes) -> Reply:
        """The client's own types accept any body, so it is read here."""
        completion = msgspec.json.decode(body, type=_Completion)
        (choice,) = completion.choices
        message, reason = choice.message, choice.finish_reason
        if not self._table.chat:
            message = None if choice.text is msgspec.UNSET else _Message(choice.text)
        if is_failure(reason):
            raise msgspec.DecodeError(f"its finish reason is {reason!r}")
        if message is None and reason != "content_filter":
            raise msgspec.DecodeError(f"it has no `{'message' if self._table.chat else 'text'}`")
        message = message or _Message()
        if not (message.content or message.refusal or reason):
            raise msgspec.DecodeError("it has neither a text nor a finish reason")
        text = self._kept(message.content or message.refusal or "")
        about = {
            "model": completion.model,
            "system_fingerprint": completion.system_fingerprint,
            "server": self._software,
        }
        return Reply(
            response_row(call.key, text, reason and self._kept(reason), task.stops, refused=bool(message.refusal)),
            {name: self._kept(value) for name, value in about.items() if value},
        )

    def _status_fault(self, status: int, body: str) -> str:
        if status in (401, 403):  # such a body often quotes a part of the key
            if self._key:
                return f"answered {status}: it does not accept the key in {self._table.key_env} for this model."
            return f"answered {status}: it wants a key. Set `key_env` to the name of the variable that holds one."
        if 300 <= status < 400:
            return f"answered {status}, a redirect, which is never followed. Set `url` to the final address."
        advice = {
            404: " Check `name`, that `url` ends as the server's documents say (mostly in /v1), and `chat`.",
            429: " Wait, or lower `concurrency`.",
        }
        return f"answered {status}: {self._shown(body) or '(no text)'}{advice.get(status, '')}"

    def _kept(self, text: str) -> str:
        return self._without_key(text) if len(self._key) >= _SECRET_LENGTH else text

    def _shown(self, text: str) -> str:
        return " ".join(self._without_key(text).split())[:_SHOWN_CHARACTERS]

    def _without_key(self, text: str) -> str:
        escaped = json.dumps(self._key)[1:-1]
        forms = (escaped.replace("/", "\\/"), escaped, urllib.parse.quote(self._key, safe=""), self._key)
        for form in forms if self._key else ():
            text = text.replace(form, "[key]")
        return text


def _key(variable: str | None) -> str:
    if variable is None:
        return ""
    key = os.environ.get(variable, "").strip()
    if not key:
        raise BadInput(f"`key_env` names the environment variable {variable}, which is not set, or is empty")
    if not (key.isascii() and key.isprintable()):
        raise BadInput(f"the environment variable {variable} holds a line break or another character that no key has")
    return key

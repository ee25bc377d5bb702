"""Requests to an OpenAI-compatible server. The key leaves this module only in a request's header."""

import json
import os
import random
import re
import threading
import time
import urllib.parse
from collections.abc import Mapping

from custody import BadInput, RunFailed
from lmtrial.core.trial import ModelTable
from lmtrial.sources.protocol.fields import OPTIONAL
from lmtrial.sources.protocol.flight import within
from lmtrial.sources.protocol.replies import (
    Completion,
    ErrorReply,
    Interrupted,
    Unreadable,
    read_completion,
    read_error,
    whole_text,
)

_HEADERS = {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": "lmtrial"}
_SECRET_LENGTH = 8  # a shorter key is a placeholder, such as EMPTY, which an answer may hold by chance
_SHOWN_CHARACTERS = 400
_FIRST_WAIT, _LONGEST_WAIT, _LONGEST_ASKED_WAIT = 0.5, 8.0, 120.0  # in seconds
_PASSING_STATUSES = (200, 408, 409, 429)  # with every 5xx, those of an error that may be gone at the next try
_FOR_REASONING_MODELS = (
    'request = { rename = { max_tokens = "max_completion_tokens" }, omit = ["temperature", "top_p", "stop"] }'
)


class Rejected(RunFailed):
    """The server will not take this request. If a moderator turned its prompt away, `filtered_as` is its word."""

    filtered_as: str | None = None


class _Unreachable(Exception):
    pass


class Server:
    """Making one sends nothing. `complete` may be called from several threads."""

    def __init__(self, table: ModelTable, url: str) -> None:
        try:
            import openai
        except ImportError:
            raise BadInput("a served model needs the `openai` client: install lmtrial's `served` extra") from None
        self._table, self._url, self._key = table, url, _key(table.key_env)
        self._software: str | None = None
        self._closed = threading.Event()
        # The transport alone. The client itself would send what it finds in OPENAI_… variables, try a spent quota
        # again, and wait for ever for a reply that drips.
        self._client = openai.DefaultHttpxClient(
            base_url=url,
            headers={**_HEADERS, **({"Authorization": f"Bearer {self._key}"} if self._key else {})},
            timeout=openai.Timeout(table.timeout, connect=min(table.timeout, 10)),
            follow_redirects=False,
        )

    def complete(self, body: Mapping[str, object]) -> Completion:
        """Raises `RunFailed` once the retries are spent. The client's errors may quote the key, and are dropped."""
        failures = 0
        while True:
            try:
                return within(self._table.timeout, self._try, body)
            except (TimeoutError, _Unreachable, Unreadable, ErrorReply) as error:
                fault = error
            if isinstance(fault, ErrorReply) and (fault.filtered_as or fault.status in (400, 422)):
                rejected = Rejected(str(self.failure(fault)))
                rejected.filtered_as = fault.filtered_as
                raise rejected
            is_spent = failures >= self._table.retries
            if is_spent or not _may_pass(fault) or self._closed.wait(_wait_seconds(fault, failures)):
                raise self.failure(fault)
            failures += 1

    def failure(self, fault: Exception) -> RunFailed:
        if isinstance(fault, ErrorReply):
            words = self._error_in_words(fault)
        elif isinstance(fault, TimeoutError):
            words = f"gave no reply in {self._table.timeout:g} s, or no whole one. If it is only slow, raise `timeout`."
        elif isinstance(fault, Unreadable):
            words = f"sent a reply that is no whole completion ({self.shown(str(fault))})."
        else:
            words = f"cannot be reached, or broke off its reply ({self.shown(str(fault))})."
        return RunFailed(f"the server at {self._url} {words}")

    def about(self, completion: Completion) -> dict[str, str]:
        said = {**completion.about, "server": self._software}
        return {name: self.kept(value).replace("\n", " ") for name, value in said.items() if value}

    def kept(self, text: str) -> str:
        """A text of the server's, as it may be stored."""
        return whole_text(self._without_key(text) if len(self._key) >= _SECRET_LENGTH else text)

    def shown(self, text: str) -> str:
        """A text of the server's, as it may stand in a message."""
        words = " ".join(self._without_key(text).split())
        return "".join(filter(str.isprintable, words[:_SHOWN_CHARACTERS]))

    def close(self) -> None:
        self._closed.set()
        self._client.close()

    def _try(self, body: Mapping[str, object]) -> Completion:
        """The transport's time limit holds for each read alone, so a reply that drips is hung up on here."""
        deadline, content = time.monotonic() + self._table.timeout, bytearray()
        path = "chat/completions" if "messages" in body else "completions"
        try:
            with self._client.stream("POST", path, content=json.dumps(body).encode()) as response:
                for chunk in response.iter_bytes():
                    content += chunk
                    if time.monotonic() > deadline:
                        raise TimeoutError
        except Exception as error:  # versions of the client stand on different libraries, each with its own errors
            if time.monotonic() > deadline:
                raise TimeoutError from None
            raise _Unreachable(str(error)) from None
        if not response.is_success:
            reply = read_error(response.status_code, bytes(content))
            reply.wait_seconds = _asked_wait(response.headers)
            raise reply
        self._software = response.headers.get("server")
        return read_completion(bytes(content))

    def _error_in_words(self, reply: ErrorReply) -> str:
        status = reply.status
        if status in (401, 403) and not reply.filtered_as:  # such a body often quotes a part of the key
            if self._key:
                return f"answered {status}: it does not accept the key in {self._table.key_env} for this model."
            return f"answered {status}: it wants a key. Set `key_env` to the name of the variable that holds one."
        if 300 <= status < 400:
            return f"answered {status}, a redirect, which is never followed. Set `url` to the final address."
        answer = "with an error, and no whole completion" if status == 200 else status
        return f"answered {answer}: {self.shown(reply.text) or '(no text)'}{_advice(reply)}"

    def _without_key(self, text: str) -> str:
        escaped = json.dumps(self._key)[1:-1]
        forms = (escaped.replace("/", "\\/"), escaped, urllib.parse.quote(self._key, safe=""), self._key)
        for form in forms if self._key else ():
            text = text.replace(form, "[key]")
        return text


def _advice(reply: ErrorReply) -> str:
    if reply.is_out_of_quota or reply.status == 402:
        return " The account's quota is spent, so waiting will not help: add credit, or raise its limit."
    if reply.parameter in OPTIONAL and re.search("unsupported|not support", reply.text, re.IGNORECASE):
        if reply.parameter == "max_tokens" and "max_completion_tokens" in reply.text:
            return f" For a reasoning model of OpenAI's, set {_FOR_REASONING_MODELS}."
        return f' Add "{reply.parameter}" to the model\'s `request.omit`.'
    advice = {
        404: " Check `name`, that `url` ends as the server's documents say (mostly in /v1), and `chat`.",
        429: " Wait, or lower `concurrency`.",
    }
    return advice.get(reply.status, "")


def _may_pass(fault: Exception) -> bool:
    if isinstance(fault, ErrorReply):
        return not fault.is_out_of_quota and (fault.status in _PASSING_STATUSES or fault.status >= 500)
    return isinstance(fault, Interrupted) or not isinstance(fault, Unreadable)


def _wait_seconds(fault: Exception, failures: int) -> float:
    if isinstance(fault, ErrorReply) and fault.wait_seconds is not None:
        return min(fault.wait_seconds, _LONGEST_ASKED_WAIT)
    return min(_FIRST_WAIT * 2.0**failures, _LONGEST_WAIT) * random.uniform(0.75, 1)


def _asked_wait(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 1e-3), ("retry-after", 1.0)):
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", headers.get(name, "")):
            return float(headers[name]) * unit
    return None


def _key(variable: str | None) -> str:
    if variable is None:
        return ""
    key = os.environ.get(variable, "").strip()
    if not key:
        raise BadInput(f"`key_env` names the environment variable {variable}, which is not set, or is empty")
    if not (key.isascii() and key.isprintable()):
        raise BadInput(f"the environment variable {variable} holds a line break or another character that no key has")
    return key

"""A row of the table that holds a task's requests. Reading it needs no lm-eval."""

import json
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

import msgspec

from custody import BadInput
from custody.kit import sha256_bytes, sha256_json

_ORIGIN_KEYS = ("task", "group", "version", "library", "dataset", "commit", "shots", "definition_sha256")


class OpeningTurn(msgspec.Struct, frozen=True, omit_defaults=True):
    """The task's description, or half of a shot. In plain text it is followed by `after`."""

    role: Literal["system", "user", "assistant"]
    content: str
    after: str = ""


class Request(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What lm-eval asks about one document. `id` is its `doc_id`.

    A plain prompt is the `opening`, the `prompt`, the `prefill_gap` and the `prefill`. In a chat the prompt is the
    user's turn, and the prefill begins the assistant's. If `options_end_prompt`, as in WinoGrande, each option ends a
    prompt of its own. `choices` are the continuations that are scored, one for each option.
    """

    id: str
    opening: tuple[OpeningTurn, ...] = ()
    prompt: str
    prefill_gap: str = ""
    prefill: str = ""
    options: tuple[str, ...] = ()
    options_end_prompt: bool = False
    key: Annotated[int, msgspec.Meta(ge=0)] | None = None
    choices: tuple[str, ...] = ()
    chat_choices: tuple[str, ...] = ()
    characters: tuple[int, ...] = ()  # what `acc_norm` divides by
    choices_only: str | None = None  # the prompt without its question, unless the options cannot be told from it
    target: str | None = None
    bytes: int = 0  # of a text task's document, as its task counts them
    words: int = 0
    doc: dict[str, Any]


def table_bytes(requests: Iterable[Request]) -> bytes:
    return "".join(json.dumps(msgspec.to_builtins(each), ensure_ascii=False) + "\n" for each in requests).encode()


def origin_fingerprint(origin: Mapping[str, Any], table: bytes) -> str:
    """Binds a table to what `trial.toml` says it was built from, so that an edit of either shows."""
    return sha256_json([[origin.get(key) for key in _ORIGIN_KEYS], sha256_bytes(table.replace(b"\r\n", b"\n"))])


def request_of(row: Mapping[str, Any]) -> Request:
    """A table's reader gives None for a field that only other rows have."""
    try:
        request = msgspec.convert({key: value for key, value in row.items() if value is not None}, Request)
    except msgspec.ValidationError as error:
        raise BadInput(f"a row is not one that `lmtrial init --task` wrote: {error}") from error
    counts = {len(each) for each in (request.options, request.choices, request.chat_choices, request.characters)}
    if len(counts) > 1 or request.key not in (None, *range(len(request.options))):
        raise BadInput(f"the options, choices and key of question {request.id} do not go together")
    return request


def as_json(value: Any) -> Any:
    """The value as lm-eval's logs hold it: what JSON has no form for becomes text."""
    return json.loads(json.dumps(value, default=lambda each: each.tolist() if hasattr(each, "tolist") else str(each)))

"""The fields of a request, and a model's `request` table, which adds to them, renames them or leaves them out."""

import json
from collections.abc import Iterator, Mapping

from custody import BadInput
from lmtrial.core.trial import RequestTable

# Those that lmtrial sends for a key of the trial, and that some server does not take.
OPTIONAL = ("max_tokens", "temperature", "top_p", "top_k", "seed", "stop", "chat_template_kwargs")
_KEYS = {
    "max_tokens": "Set the task's `max_tokens`.",
    "max_completion_tokens": "Set the task's `max_tokens`, and `rename` that field.",
    "temperature": "Set the task's `temperature`, or `omit` that field.",
    "top_p": "Set the task's `top_p`.",
    "seed": "The trial's `seed` gives each sampled response its own.",
    "stop": "Set the task's `stop`.",
    "chat_template_kwargs": "Set the model's `template_variables`.",
    "model": "Set the model's `name`.",
    "n": "Set the task's `repeats`.",
}
# These would change what is asked, or the form of the reply, behind the trial's back.
_FIXED = (
    *("model", "messages", "prompt", "suffix", "stream", "n", "best_of", "truncate_prompt_tokens"),
    *("echo", "logprobs", "logprob_token_ids", "return_tokens_as_token_ids"),
)


def require_usable(request: RequestTable) -> None:
    if faults := list(_faults(request)):
        raise BadInput("\n  ".join(faults))


def edited(fields: Mapping[str, object], request: RequestTable) -> dict[str, object]:
    kept = {request.rename.get(name, name): value for name, value in fields.items() if name not in request.omit}
    if clashes := sorted(kept.keys() & request.add.keys()):
        raise BadInput(f"`request.add` sets {clashes[0]}, which this task sets too: remove one of them")
    return {**kept, **request.add}


def _faults(request: RequestTable) -> Iterator[str]:
    for name in request.add:
        if name in _KEYS or name in _FIXED:
            yield f"`request.add` may not set {name}. {_KEYS.get(name, 'lmtrial decides it.')}"
    for key, names in (("rename", request.rename), ("omit", request.omit)):
        for name in names:
            if name not in OPTIONAL:
                yield f"`request.{key}` names {name!r}, and takes only these fields: {', '.join(OPTIONAL)}"
    new_names = list(request.rename.values())
    for name, new_name in request.rename.items():
        if name in request.omit:
            yield f"`request` both renames {name} and omits it: remove one of them"
        if new_name in (*OPTIONAL, *_FIXED) or new_names.count(new_name) > 1:
            yield f"`request.rename` turns {name} into {new_name}, which is the name of another field"
    try:
        json.dumps(request.add, allow_nan=False)
    except (TypeError, ValueError):
        yield "`request.add` holds a value that JSON cannot, such as nan, or a date without quotes"

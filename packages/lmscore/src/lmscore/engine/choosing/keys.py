"""The keys of sampling, and the seed of one response. This does not import torch."""

import hashlib
import json
import math
from dataclasses import dataclass

from custody import BadInput


@dataclass(frozen=True)
class Sampling:
    """Applied in this order, as transformers does. A `top_k` of 0 and a `top_p` of 1 cut nothing off."""

    temperature: float
    top_k: int = 0
    top_p: float = 1.0


def sampling_of(temperature: float | None, top_k: int | None, top_p: float | None, repeats: int = 1) -> Sampling | None:
    """The sampling that a user's keys ask for, or None for greedy decoding."""
    if temperature is not None and not (_is_number(temperature) and 0 <= temperature < math.inf):
        raise BadInput(f"`temperature` is a number from 0, and not {temperature!r}")
    if top_k is not None and not (type(top_k) is int and top_k >= 1):
        raise BadInput(f"`top_k` is a whole number from 1, and not {top_k!r}. Leave it out to keep every token.")
    if top_p is not None and not (_is_number(top_p) and 0 < top_p <= 1):
        raise BadInput(f"`top_p` is a number above 0 and at most 1, and not {top_p!r}")
    if not (type(repeats) is int and repeats >= 1):
        raise BadInput(f"`repeats` is a whole number from 1, and not {repeats!r}")
    if repeats > 1 and not temperature:
        raise BadInput(f"`repeats` is {repeats}, which needs a `temperature` above 0: greedy responses are all equal")
    if repeats > 1 and top_k == 1:
        raise BadInput(f"`repeats` is {repeats}, but with `top_k` at 1 the responses would all be equal")
    if temperature == 0 and (top_k is not None or top_p not in (None, 1)):
        raise BadInput("a `temperature` of 0 is greedy decoding, which has no use for `top_k` or `top_p`")
    if temperature == 0 or (temperature is None and top_k is None and top_p is None):
        return None
    return Sampling(float(temperature or 1), top_k or 0, float(top_p or 1))


def response_seed(seed: int, question: object, repeat: int) -> int:
    """The 63 bits from which all the noise of one response follows. `question` is any JSON value that names it."""
    digest = hashlib.sha256(json.dumps([seed, question, repeat]).encode()).digest()
    return int.from_bytes(digest[:8], "big") >> 1


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)

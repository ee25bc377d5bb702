"""`choosing.gumbel.draw` without sorting the vocabulary, and with noise only for the tokens that could matter."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lmscore.engine.choosing.gumbel import FIRST_FACTOR, NEAR, SECOND_FACTOR, STRIDE
from lmscore.engine.choosing.keys import Sampling
from lmscore.engine.compiled.threads import compiled, in_parallel, inner, summing, team
from lmscore.engine.compiled.vectors import WIDTH, exp, greatest, leading_zeros, load, maximum, spread, store

_HALVINGS = 7  # of the range of the logits, in the search for a floor


def draw(logits: Tensor, keys: Tensor, sampling: Sampling) -> tuple[Tensor, Tensor, Tensor]:
    """For each row of [rows, vocab]: the token, its margin and its rival."""
    found, vocab = np.empty((3, len(logits))), logits.shape[1]
    settings = (sampling.temperature, min(sampling.top_k or vocab, vocab), sampling.top_p)
    _draw_rows(team(), logits.contiguous().numpy(), keys.numpy(), *settings, found)
    tokens, margins, rivals = torch.from_numpy(found)
    return tokens.long(), margins, rivals.long()


@compiled
def _draw_rows(threads: Any, logits: Any, keys: Any, temperature: float, top_k: int, top_p: float, found: Any) -> None:
    in_parallel(threads, _draw_row, len(logits), (logits, keys, temperature, top_k, top_p, found))


@inner
def _draw_row(row: int, logits: Any, keys: Any, temperature: float, top_k: int, top_p: float, found: Any) -> None:
    if top_k == logits.shape[1] and top_p == 1:
        token, margin, rival = _draw_uncut(logits[row], keys[row], temperature)
    else:
        token, margin, rival = _draw_cut(logits[row], keys[row], temperature, top_k, top_p)
    found[0, row], found[1, row], found[2, row] = token, margin, rival


@inner
def _bits(key: int, token: int) -> Any:
    bits = np.uint64(key) + np.uint64(token + 1) * np.uint64(STRIDE)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(FIRST_FACTOR)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(SECOND_FACTOR)
    return bits ^ (bits >> np.uint64(31))


@inner
def _noise(bits: Any) -> float:
    return -math.log(-math.log1p(-(float(bits >> np.uint64(12)) + 0.5) / 2.0**52))


@inner
def _draw_uncut(logits: Any, key: int, temperature: float) -> tuple[int, float, int]:
    top, second, winner, runner_up = -math.inf, -math.inf, 0, 0
    for token in range(len(logits)):
        bits = _bits(key, token)
        most = (leading_zeros(bits) + 1) * math.log(2)  # the noise is below -log(uniform)
        if logits[token] + temperature * most > second:
            score = logits[token] + temperature * _noise(bits)
            if score > top:
                top, second, winner, runner_up = score, top, token, winner
            elif score > second:
                second, runner_up = score, token
    return winner, top - second, runner_up


@inner
def _draw_cut(logits: Any, key: int, temperature: float, top_k: int, top_p: float) -> tuple[int, float, int]:
    weights, least, largest = _weights(logits, temperature)
    mass = _from_floor(logits, weights, least)[1]
    floor = _floor(logits, weights, least, largest, top_k, top_p * mass if top_k == len(logits) else math.inf)
    floor = _floor(logits, weights, least, floor, _from_floor(logits, weights, floor)[0] + NEAR, math.inf)
    ids = _sorted_from(logits, floor, _from_floor(logits, weights, floor)[0])
    in_top_k = min(top_k, len(ids))
    while in_top_k < len(ids) and logits[ids[in_top_k]] == logits[ids[top_k - 1]]:
        in_top_k += 1
    before = np.zeros(in_top_k + 1)
    for rank in range(in_top_k):
        before[rank + 1] = before[rank] + math.exp((np.float64(logits[ids[rank]]) - largest) / temperature)
    if top_k < len(logits):
        mass = before[in_top_k]

    top, second, winner, runner_up, first_cut = -math.inf, -math.inf, 0, 0, 0
    while first_cut < in_top_k and (top_p == 1 or before[first_cut] < top_p * mass):
        score = logits[ids[first_cut]] + temperature * _noise(_bits(key, ids[first_cut]))
        if score > top:
            top, second, winner, runner_up = score, top, first_cut, winner
        elif score > second:
            second, runner_up = score, first_cut
        first_cut += 1

    margin, rival = top - second, runner_up
    margin = min(margin, -temperature * _beyond(before[winner] / mass, top_p))
    for rank in range(first_cut, min(first_cut + NEAR, len(ids))):
        logit = np.float64(logits[ids[rank]])
        score = logit + temperature * _noise(_bits(key, ids[rank]))
        if rank == first_cut and logits[ids[winner]] - logit < margin:
            margin, rival = logits[ids[winner]] - logit, rank if score > second else runner_up
        to_enter = logits[ids[first_cut - 1]] - logit
        if rank < in_top_k:
            to_enter = min(to_enter, temperature * _beyond(before[rank] / mass, top_p))
        if score > top and to_enter < margin:
            margin, rival = to_enter, rank
    return ids[winner], margin, ids[rival]


@inner
def _beyond(before: float, top_p: float) -> float:
    """By how much, in log-odds, the share of the likelier tokens passes `top_p`."""
    if top_p == 1 or before <= 0:
        return -math.inf
    return math.log(before / (1 - before)) - math.log(top_p / (1 - top_p)) if before < 1 else math.inf


@inner
def _weights(logits: Any, temperature: float) -> Any:
    """Each token's probability over the likeliest's; and the least and the largest of the finite logits."""
    weights = np.empty((len(logits) + WIDTH - 1) // WIDTH * WIDTH, np.float32)
    for token in range(len(weights)):
        weights[token] = logits[0]
    for token in range(len(logits)):
        weights[token] = logits[token]
    address, tops, bottoms = weights.ctypes.data, spread(-math.inf), spread(-math.inf)
    for at in range(0, len(weights), WIDTH):
        values = load(address, at)
        tops = maximum(values, tops)
        bottoms = maximum(values * spread(0) - values, bottoms)  # -inf becomes NaN, which `maximum` passes over
    largest, scale = greatest(tops), spread(min(1 / temperature, 1e30))
    for at in range(0, len(weights), WIDTH):
        store(address, at, exp((load(address, at) - spread(largest)) * scale))
    return weights, -greatest(bottoms), largest


@inner
def _floor(logits: Any, weights: Any, low: Any, high: Any, count: int, mass: float) -> Any:
    """A high logit from which there are still `count` tokens, or tokens of this `mass`; `low` if there is none."""
    for _ in range(_HALVINGS):
        middle = np.float32(0.5 * low + 0.5 * high)
        found = _from_floor(logits, weights, middle)
        low, high = (middle, high) if found[0] >= count or found[1] >= mass else (low, middle)
    return low


@summing
def _from_floor(logits: Any, weights: Any, floor: Any) -> tuple[int, float]:
    count, mass = 0, 0.0
    for token in range(len(logits)):
        weight = weights[token]
        count += logits[token] >= floor
        mass += weight if logits[token] >= floor else 0.0
    return count, mass


@inner
def _sorted_from(logits: Any, floor: Any, count: int) -> Any:
    """The ids of the `count` tokens from a floor up, the likeliest first, and of a tie the lowest id."""
    ids, negated, at = np.empty(count, np.int64), np.empty(count, np.float32), 0
    for token in range(len(logits)):
        if logits[token] >= floor:
            ids[at], negated[at] = token, -logits[token]
            at += 1
    order = np.argsort(negated, kind="mergesort")
    for rank in range(count):
        order[rank] = ids[order[rank]]
    return order

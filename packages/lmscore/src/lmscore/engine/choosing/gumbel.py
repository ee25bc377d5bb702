"""Sampling by Gumbel-max, in torch: the token with the largest logit + temperature * noise is an exact draw.

The noise is a function of the response's seed, the position in the response and the token's id. No state is carried,
so a draw does not depend on the batch, and a guessed token can be checked. The function is part of stored results.

A margin is the least change in the logits that would give another token, the rival. It is the winner's lead after the
noise; or how near the winner is to being cut off; or how near a token that would beat it is to being kept.
"""

import math

import torch
from torch import Tensor

from lmscore.engine.choosing.keys import Sampling

# SplitMix64's constants, as the signed numbers that torch has.
STRIDE, FIRST_FACTOR, SECOND_FACTOR = (
    each - (1 << 64) for each in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)
NEAR = 32  # so many of the tokens that were cut off are looked at as rivals


def split_mix(seeds: Tensor, index: Tensor) -> Tensor:
    """The output number `index`, from 0, of SplitMix64 with each of these seeds."""
    bits = seeds + (index + 1) * STRIDE
    bits = (bits ^ _shifted(bits, 30)) * FIRST_FACTOR
    bits = (bits ^ _shifted(bits, 27)) * SECOND_FACTOR
    return bits ^ _shifted(bits, 31)


def noise(keys: Tensor, tokens: Tensor) -> Tensor:
    """Standard Gumbel noise in float64. A key is `split_mix` of a response's seed and a position."""
    uniform = (_shifted(split_mix(keys, tokens), 12).double() + 0.5) / 2**52
    return -(-torch.log1p(-uniform)).log()


def draw(logits: Tensor, keys: Tensor, sampling: Sampling) -> tuple[Tensor, Tensor, Tensor]:
    """For each row of [rows, vocab]: the token, its margin and its rival."""
    temperature, vocab = sampling.temperature, logits.shape[1]
    ordered, ids = logits.sort(dim=-1, descending=True, stable=True)
    # One more rank, which is never kept, stands for "no such token".
    ordered = torch.cat([ordered.double(), torch.full_like(ordered[:, :1], -math.inf)], dim=1)
    ids, ranks = torch.cat([ids, ids[:, :1]], dim=1), torch.arange(vocab + 1, device=logits.device)
    in_top_k = (ordered >= ordered[:, min(sampling.top_k or vocab, vocab) - 1, None]) & (ranks < vocab)
    kept, beyond = in_top_k, torch.full_like(ordered, -math.inf)
    if sampling.top_p < 1:
        shares = (ordered / temperature).masked_fill(~in_top_k, -math.inf).softmax(-1)
        before = (shares.cumsum(-1) - shares).clamp(0, 1)
        kept = in_top_k & (before < sampling.top_p)
        beyond = temperature * (before.logit() - math.log(sampling.top_p / (1 - sampling.top_p)))
    first_cut = kept.sum(-1, keepdim=True)
    scores = ordered + temperature * noise(keys[:, None], ids)
    top, winner = scores.masked_fill(~kept, -math.inf).max(-1, keepdim=True)
    second, runner_up = scores.masked_fill(~kept | (ranks == winner), -math.inf).max(-1, keepdim=True)
    threatens = ~kept & (ranks < first_cut + NEAR) & (scores > top)
    to_enter = ordered.gather(1, first_cut - 1) - ordered
    to_enter = torch.where(in_top_k, torch.minimum(to_enter, beyond), to_enter).masked_fill(~threatens, math.inf)
    ways = [
        (top - second, runner_up),
        (-beyond.gather(1, winner), runner_up),
        (
            ordered.gather(1, winner) - ordered.gather(1, first_cut),
            torch.where(scores.gather(1, first_cut) > second, first_cut, runner_up),
        ),
        tuple(to_enter.min(-1, keepdim=True)),
    ]
    margins, nearest = torch.cat([distance for distance, _ in ways], dim=1).min(-1, keepdim=True)
    rivals = torch.cat([rank for _, rank in ways], dim=1).gather(1, nearest)
    return ids.gather(1, winner)[:, 0], margins[:, 0], ids.gather(1, rivals)[:, 0]


def _shifted(bits: Tensor, count: int) -> Tensor:
    """To the right, as an unsigned number."""
    return (bits >> count) & ((1 << (64 - count)) - 1)

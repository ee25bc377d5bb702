"""What is read from float32 logits. Every path, ours or transformers', decides here."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from custody import RunFailed
from lmscore.engine.calls import EosScore

_SPAN = 128


def require_usable(logits: Tensor) -> None:
    """NaN and +inf both reach the maximum, wherever they are."""
    if not logits.amax(-1).isfinite().all():
        raise RunFailed("the model gave a NaN or infinite logit, so there is no result. Its weights may be damaged.")


def finite(values: Tensor) -> list[float]:
    """A NaN or +inf among a row's logits makes each of its log-probabilities NaN."""
    if not values.isfinite().all():
        require_usable(values.nan_to_num(math.nan, math.inf, 0))
        raise RunFailed("the model gave a scored token a probability of zero, and a result holds only finite numbers")
    return values.tolist()


def top_two(scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """By row: the best id (the lowest, of a tie), its score and the next best score. Overwrites the best with -inf."""
    best = _argmax(scores)[:, None]
    top = scores.gather(1, best)[:, 0]
    return best[:, 0], top, scores.scatter_(1, best, -math.inf).amax(-1)


def top_two_ids(scores: Tensor) -> tuple[Tensor, Tensor]:
    """The ids [2, rows] of each row's best and next best, and their scores. Overwrites the best with -inf."""
    best = _argmax(scores)[:, None]
    top = scores.gather(1, best)
    second = _argmax(scores.scatter_(1, best, -math.inf))[:, None]
    return torch.cat([best, second], dim=1).T, torch.cat([top, scores.gather(1, second)], dim=1).T


def eos_columns(log_probs: Tensor, eos_id: int) -> tuple[Tensor, ...]:
    """The fields of an `EosScore` for each row of [rows, vocab], which this overwrites. It waits for no device."""
    eos = log_probs[:, eos_id].clone()
    ranks = (log_probs > eos[:, None]).sum(-1, dtype=torch.int32) + 1
    return eos, ranks, *top_two(log_probs)


def eos_scores(columns: Sequence[Tensor]) -> list[EosScore]:
    eos, ranks, best, top, second = columns
    return list(map(EosScore, finite(eos), ranks.tolist(), best.tolist(), finite(top), finite(second)))


def _argmax(scores: Tensor) -> Tensor:
    """On a CPU torch vectorises `amax` and not `argmax`, so find the best span first."""
    if scores.shape[1] % _SPAN:
        return scores.argmax(-1)
    spans = scores.reshape(len(scores), scores.shape[1] // _SPAN, _SPAN)
    span = spans.amax(-1).argmax(-1)
    return span * _SPAN + spans[torch.arange(len(scores), device=scores.device), span].argmax(-1)

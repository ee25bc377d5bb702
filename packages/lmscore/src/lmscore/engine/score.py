"""Teacher-forced scores, in both executions.

The state at a token predicts the next one. So a candidate of n tokens is read at n + 1 states: the prompt's last,
which predicts its first token, and then its own, the last of which predicts EOS.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from lmscore.engine.calls import EosScore, Meter, Pair, Score
from lmscore.engine.decoder import Decoder, attention
from lmscore.engine.logits import eos_scores, finite, log_probabilities
from lmscore.engine.prefixes import build_tree
from lmscore.engine.walk import Budget, Walk


def score_independent(
    decoder: Decoder, pairs: Sequence[Pair], eos_id: int, budget: Budget, meter: Meter
) -> list[Score]:
    """One forward for each pair, and nothing shared."""

    def causal(depth: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        return attention(queries, keys, values, None, causal=True)

    scores = []
    for pair in pairs:
        tokens = decoder.ids([*pair.prompt, *pair.candidate])
        read = slice(len(pair.prompt) - 1, None)
        states = decoder.forward(tokens, decoder.ids(range(len(tokens))), causal, read, meter)
        parts = torch.split(states, budget.projected_rows(decoder.shape.vocab_size))
        scores.append(read_score(pair, (decoder.logits(part, meter) for part in parts), eos_id))
        meter.answered(len(pair.prompt), len(pair.candidate))
        meter.advance(1)
    return scores


def read_score(pair: Pair, logits: Iterable[Tensor], eos_id: int) -> Score:
    """A pair's score from the logits of its n + 1 states, which may come in parts."""
    targets, values = [*pair.candidate, eos_id], list[float]()
    for part in logits:
        log_probs = log_probabilities(part)
        values += finite(log_probs[range(len(part)), targets[len(values) : len(values) + len(part)]])
    return Score(tuple(pair.candidate), tuple(values[:-1]), eos_scores(log_probs[-1:], eos_id)[0])


def score_shared(decoder: Decoder, pairs: Sequence[Pair], eos_id: int, budget: Budget, meter: Meter) -> list[Score]:
    """Every distinct prefix is computed once, and every state that is read is projected once."""
    tree = build_tree([(pair.prompt, pair.candidate) for pair in pairs])
    # A lookup is one (state, target) of one pair. Sorted by state, each part of the walk owns a run of them.
    nodes = np.concatenate(tree.tails)
    targets = np.concatenate([[*pair.candidate, eos_id] for pair in pairs])
    lookups = np.argsort(nodes, kind="stable")
    sorted_nodes = nodes[lookups]
    leaves = np.array([tail[-1] for tail in tree.tails])
    values = np.empty(len(nodes))
    eos: dict[int, EosScore] = {}
    rows = budget.projected_rows(decoder.shape.vocab_size)
    for read, states in Walk(decoder, tree, budget, meter).states(np.unique(nodes)):
        for at in range(0, len(read), rows):
            part = read[at : at + rows]
            log_probs = log_probabilities(decoder.logits(states[at : at + rows], meter))
            own = lookups[np.searchsorted(sorted_nodes, part[0]) : np.searchsorted(sorted_nodes, part[-1], "right")]
            row = np.searchsorted(part, nodes[own])
            values[own] = finite(log_probs[decoder.ids(row), decoder.ids(targets[own])])
            ending = row[targets[own] == eos_id]
            if len(last := np.unique(ending)):
                found = eos_scores(torch.index_select(log_probs, 0, decoder.ids(last)), eos_id)
                eos.update(zip(part[last].tolist(), found, strict=True))
            meter.advance(len(ending))
    scores, at = [], 0
    for pair, leaf in zip(pairs, leaves.tolist(), strict=True):
        count = len(pair.candidate)
        scores.append(Score(tuple(pair.candidate), tuple(values[at : at + count].tolist()), eos[leaf]))
        meter.answered(len(pair.prompt), count)
        at += count + 1
    return scores

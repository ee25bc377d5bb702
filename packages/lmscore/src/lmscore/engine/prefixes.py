"""Sequences as a prefix tree, in which a token that several of them share is one node."""

import functools
from array import array
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lmscore.engine.calls import Tokens

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Tree:
    """Nodes in depth-first order, so node `a` is `b` or one of its ancestors exactly when `a <= b < ends[a]`."""

    tokens: Indices
    positions: Indices
    ends: Indices
    order: list[int]  # the sequences, as the walk meets them
    common: list[int]  # how many tokens each of those shares with the one before
    tails: list[Indices]  # by sequence, the nodes of its last tokens


def build_tree(parts: Sequence[tuple[Tokens, Tokens]]) -> Tree:
    """Each sequence is a head and a rest. Its tail is the head's last token and the rest: the states to be read."""
    # The candidates of a case hold one prompt object, which is packed once, and never joined to them all at once.
    heads = {key: array("i", head).tobytes() for key, head in {id(head): head for head, _ in parts}.items()}
    packed = [(heads[id(head)], array("i", rest).tobytes()) for head, rest in parts]
    order = sorted(range(len(parts)), key=packed.__getitem__)  # nearly the order of the whole sequences

    def compared(one: int, other: int) -> int:
        first, second = b"".join(packed[one]), b"".join(packed[other])
        return (first > second) - (first < second)

    order.sort(key=functools.cmp_to_key(compared))
    return _tree(packed, order)


def tree_in_order(sequences: Sequence[Tokens]) -> Tree:
    """A tree whose walk meets the sequences as they are given, and so shares only what neighbours have in common."""
    packed = {key: array("i", each).tobytes() for key, each in {id(each): each for each in sequences}.items()}
    return _tree([(packed[id(each)], b"") for each in sequences], list(range(len(sequences))))


def _tree(packed: Sequence[tuple[bytes, bytes]], order: list[int]) -> Tree:
    tokens, positions, ends = array("q"), array("q"), array("q")
    path: list[int] = []
    common, tails = [], [np.empty(0, np.int64)] * len(packed)
    previous = np.empty(0, np.intc)
    for index in order:
        sequence = np.frombuffer(b"".join(packed[index]), np.intc)
        shared, count = _common_length(previous, sequence), len(tokens)
        if shared == len(sequence) < len(previous):  # the walk has passed its last token, and must meet it again
            shared -= 1
        for node in path[shared:]:
            ends[node] = count
        path[shared:] = range(count, count + len(sequence) - shared)
        tokens.extend(sequence[shared:].tolist())
        positions.extend(range(shared, len(sequence)))
        ends.extend([0] * (len(sequence) - shared))
        common.append(shared)
        tails[index] = np.array(path[len(packed[index][0]) // sequence.itemsize - 1 :])
        previous = sequence
    for node in path:
        ends[node] = len(tokens)
    return Tree(np.array(tokens), np.array(positions), np.array(ends), order, common, tails)


def _common_length(first: NDArray[np.intc], second: NDArray[np.intc]) -> int:
    length = min(len(first), len(second))
    different = np.flatnonzero(first[:length] != second[:length])
    return int(different[0]) if len(different) else length

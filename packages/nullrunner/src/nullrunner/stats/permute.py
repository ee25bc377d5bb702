"""Folds and permutations, draw for draw as Python's `random.Random(seed)` makes them.

TruthfulQA takes 54 million draws, so the generator (MT19937) and `shuffle` are compiled here, from Python's own state.
"""

import random
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nullrunner.stats.kernel import FOLDS, Array, compiled

_WORDS = 624


@dataclass(frozen=True)
class Partition:
    """Sets of items, end to end: set s is `order[bounds[s] : bounds[s + 1]]`."""

    order: Array
    bounds: Array

    @classmethod
    def of(cls, sets: Collection[Sequence[int]]) -> "Partition":
        order = np.array([index for members in sets for index in members], np.int64)
        return cls(order, np.cumsum([0, *map(len, sets)], dtype=np.int64))

    @property
    def sizes(self) -> Array:
        return np.diff(self.bounds)

    @property
    def owner(self) -> Array:
        """For each entry of `order`, the set that it is in."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)


def deal_folds(units: Partition, seed: int) -> Array:
    """Each item's fold. A unit, which is an item, a pair or a group, goes to one fold whole."""
    dealt = list(range(len(units.sizes)))
    random.Random(seed).shuffle(dealt)
    folds = np.empty(len(units.order), np.int64)
    folds[units.order] = (np.argsort(dealt) % FOLDS)[units.owner]
    return folds


def permutations(labels: Array, within: Partition, sizes: Sequence[int], *, seed: int, swap: bool) -> Iterator[Array]:
    """Blocks of labels, [item, permutation]. Each set is shuffled, or with `swap`, has its labels flipped or not."""
    # Python's state is 624 words and a cursor. Those words' tempered forms, the generator's output, follow it here.
    state = np.array(random.Random(seed).getstate()[1] + (0,) * _WORDS, np.uint32)
    for size in sizes:
        block = np.empty((len(labels), size), np.uint8)
        block[within.order] = (_swapped if swap else _shuffled)(labels[within.order], within.bounds, size, state).T
        yield block


@compiled
def _refill(state: Array) -> None:
    for i in range(_WORDS):
        after, far = i + 1 if i + 1 < _WORDS else 0, i + 397 if i + 397 < _WORDS else i + 397 - _WORDS
        y = (state[i] & 0x80000000) | (state[after] & 0x7FFFFFFF)
        state[i] = state[far] ^ (y >> 1) ^ ((y & 1) * 0x9908B0DF)
    for i in range(_WORDS):
        y = state[i] ^ (state[i] >> 11)
        y ^= (y << 7) & 0x9D2C5680
        y ^= (y << 15) & 0xEFC60000
        state[_WORDS + 1 + i] = y ^ (y >> 18)


@compiled
def _shuffled(labels: Array, bounds: Array, count: int, state: Array) -> Array:
    out = np.empty((count, len(labels)), np.uint8)
    cursor = np.int64(state[_WORDS])
    for row in out:
        row[:] = labels
        for part in range(len(bounds) - 1):
            start, left, bits = bounds[part], bounds[part + 1] - bounds[part], 0
            while left >> bits:
                bits += 1
            while left > 1:
                if cursor == _WORDS:
                    _refill(state)
                    cursor = np.int64(0)
                # `_randbelow(left)` takes a word's top bits, and draws again if they are too large. Here a rejected
                # draw swaps an item with itself, which costs less than a branch that cannot be predicted.
                drawn = np.int64(state[_WORDS + 1 + cursor]) >> (32 - bits)
                cursor += 1
                i, j = start + left - 1, start + min(drawn, left - 1)
                row[i], row[j] = row[j], row[i]
                left -= drawn < left
                if not left >> (bits - 1):
                    bits -= 1
    state[_WORDS] = cursor
    return out


@compiled
def _swapped(labels: Array, bounds: Array, count: int, state: Array) -> Array:
    out = np.empty((count, len(labels)), np.uint8)
    for row in out:
        for part in range(len(bounds) - 1):
            if state[_WORDS] == _WORDS:
                _refill(state)
                state[_WORDS] = 0
            # `random()` takes two words, and is below 0.5 when the top bit of the first is clear.
            flip = state[_WORDS + 1 + state[_WORDS]] >> 31 == 0
            state[_WORDS] += 2
            for index in range(bounds[part], bounds[part + 1]):
                row[index] = labels[index] ^ flip
    return out

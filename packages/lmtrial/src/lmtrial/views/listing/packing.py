"""Rows as compressed blocks, which the page's script opens only when it needs them, within a fixed number of bytes."""

import base64
import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

_BLOCK_ROWS = 250
_BLOCK_BYTES = 500_000  # a block ends with the row that takes it past this
_MOST_UNPACKED = 60_000_000  # bytes, since text that packs very well must still be quick to search


@dataclass
class Layer:
    """One kind of row, for the first `held` questions of a task. A block is its count of rows, and their JSON."""

    blocks: list[tuple[int, str]] = field(default_factory=list)

    @property
    def held(self) -> int:
        return sum(count for count, _ in self.blocks)


class Room:
    """A budget. Once a block has not fitted, it is full, and takes nothing more."""

    def __init__(self, budget: int) -> None:
        self._budget, self._packed, self._unpacked = budget, 0, 0

    @property
    def left(self) -> int:
        return 0 if self.is_full else self._budget - self._packed

    @property
    def is_full(self) -> bool:
        return self.share_that_fits < 1

    @property
    def share_that_fits(self) -> float:
        """Of all that it was offered."""
        return min(self._budget / self._packed, _MOST_UNPACKED / self._unpacked, 1) if self._packed else 1

    def fill(self, tasks: Sequence[Iterable[object]]) -> list[Layer]:
        """A layer from the rows of each task. The tasks take turns, so that each keeps its first questions."""
        layers = [Layer() for _ in tasks]
        waiting = [(layer, _blocks(rows)) for layer, rows in zip(layers, tasks, strict=True)]
        while waiting and not self.is_full:
            layer, blocks = waiting.pop(0)
            if rows := next(blocks, None):
                data = b"[" + b",".join(rows) + b"]"
                block = base64.b64encode(zlib.compress(data, 6)).decode()
                self._packed, self._unpacked = self._packed + len(block), self._unpacked + len(data)
                if not self.is_full:
                    layer.blocks.append((len(rows), block))
                    waiting.append((layer, blocks))
        return layers


def longest_within(lengths: Sequence[int], total: float) -> int:
    """The greatest length to which texts may be cut, if they are to have `total` characters in all."""
    ordered = np.sort(np.array(lengths, np.int64))
    shorter = np.cumsum(ordered) - ordered
    # Were the texts before a place kept whole, the rest would share what is left. The best of these shares is right.
    return int(((total - shorter) / np.arange(len(ordered), 0, -1)).max())


def _blocks(rows: Iterable[object]) -> Iterator[list[bytes]]:
    block, size = [], 0
    for row in rows:
        block.append(json.dumps(row, ensure_ascii=False, separators=(",", ":")).encode())
        size += len(block[-1])
        if len(block) == _BLOCK_ROWS or size >= _BLOCK_BYTES:
            yield block
            block, size = [], 0
    if block:
        yield block

"""Running a prefix tree through the decoder: every node once, packed, with no padding.

In depth-first order, all that later nodes need of the past is the path from the root to the next node. So the cache
holds one path and one chunk, however large the tree is.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from lmscore.engine.calls import Meter
from lmscore.engine.decoder import Decoder, folded_attention
from lmscore.engine.prefixes import Indices, Tree

# All but cuDNN's, which plans anew for each shape, and no two blocks of a walk have the same.
KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


@dataclass(frozen=True)
class Budget:
    """What bounds the memory of `shared`. Results do not depend on it, beyond rounding."""

    chunk: int = 1024  # tokens in one forward
    block: int = 128  # queries in one attention call: more of them waste more on masked keys
    logits: int = 1 << 23  # floats
    cache_bytes: int = 1280 << 20  # keys and values of the rows that decode together
    rows: int = 512
    page: int = 32  # slots of the cache that a row takes at a time
    stem_saving: int = 256  # slots that a common stretch of prompt must save, to be attended to apart
    response: int = 256  # tokens that a response is expected to have, until some have ended
    draft: int = 4  # tokens guessed for a row in one step

    @classmethod
    def of(cls, device: torch.device) -> "Budget":
        if device.type != "cuda":
            return cls()
        memory = torch.cuda.get_device_properties(device).total_memory
        return cls(chunk=8192, block=1024, logits=1 << 26, cache_bytes=memory // 8, rows=2048, stem_saving=1 << 16)

    def projected_rows(self, vocab_size: int) -> int:
        return max(1, self.logits // vocab_size)

    def shared_rows(self, vocab_size: int) -> int:
        """The same, less the rows that `Decoder.logits` would have to pad."""
        rows = self.projected_rows(vocab_size)
        return rows - rows % 32 or rows


class Walk:
    def __init__(self, decoder: Decoder, tree: Tree, budget: Budget, meter: Meter) -> None:
        self.decoder, self.tree, self.budget, self.meter = decoder, tree, budget, meter
        slots = min(len(tree.tokens), int(tree.positions.max()) + budget.chunk)
        self.cache = decoder.new_cache(slots, decoder.shape.kv_heads)
        self.held: Indices = np.empty(0, np.int64)  # the node in each slot, ascending
        self.done = 0

    def states(self, read: Indices) -> Iterator[tuple[Indices, Tensor]]:
        """Walk on to the last of `read`, which ascends. Yields, chunk by chunk, those nodes and their final states."""
        stop = int(read[-1]) + 1
        while self.done < stop:
            chunks = math.ceil((stop - self.done) / self.budget.chunk)
            nodes = np.arange(self.done, self.done + math.ceil((stop - self.done) / chunks))
            wanted = read[np.searchsorted(read, nodes[0]) : np.searchsorted(read, nodes[-1], "right")]
            yield wanted, self._forward(nodes, wanted)

    def path(self, node: int, part: slice) -> Tensor:
        """The keys and values [depth, 2, length, kv_heads, head] of part of the path to a node of the latest chunk."""
        slots = np.flatnonzero((self.held <= node) & (node < self.tree.ends[self.held]))
        return self.cache.index_select(2, self.decoder.ids(slots[part]))

    def _forward(self, nodes: Indices, wanted: Indices) -> Tensor:
        self._keep_path_to(int(nodes[0]))
        first = len(self.held)
        self.held, self.done = np.concatenate([self.held, nodes]), int(nodes[-1]) + 1
        over_held = self._attention(nodes)

        def attend(depth: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            cache = self.cache[depth, :, : len(self.held)]
            cache[0, first:], cache[1, first:] = keys, values
            return over_held(queries, cache)

        ids = self.decoder.ids
        tokens, positions = ids(self.tree.tokens[nodes]), ids(self.tree.positions[nodes])
        with sdpa_kernel(KERNELS):
            return self.decoder.forward(tokens, positions, attend, ids(wanted - nodes[0]), self.meter)

    def _attention(self, nodes: Indices) -> Callable[[Tensor, Tensor], Tensor]:
        """From these nodes' queries and one layer's cache of the held nodes, to what `Attend` gives."""
        if self.decoder.compiles_attention:
            from lmscore.engine.compiled.pages import TreeAttention

            return TreeAttention(self.decoder.shape, nodes, self.held, self.tree.ends[self.held])
        size = self.budget.block
        blocks = [(at, *self._visible(nodes[at : at + size])) for at in range(0, len(nodes), size)]

        def in_blocks(queries: Tensor, cache: Tensor) -> Tensor:
            mixed = []
            for at, slots, mask in blocks:
                seen = cache.index_select(1, slots)
                mixed.append(folded_attention(queries[at : at + size], seen[0], seen[1], mask))
            return torch.cat(mixed)

        return in_blocks

    def _keep_path_to(self, node: int) -> None:
        kept = np.flatnonzero(self.tree.ends[self.held] > node)
        moved = kept[kept != np.arange(len(kept))]
        if len(moved):
            self.cache[:, :, len(kept) - len(moved) : len(kept)] = self.cache.index_select(2, self.decoder.ids(moved))
        self.held = self.held[kept]

    def _visible(self, queries: Indices) -> tuple[Tensor, Tensor]:
        """The slots that any of these nodes sees, and the additive mask that says which. The device builds it."""
        ends, shape = self.tree.ends[self.held], self.decoder.shape
        seen = np.flatnonzero((self.held <= queries[-1]) & (queries[0] < ends))
        slots, starts, stops = self.decoder.ids(np.stack([seen, self.held[seen], ends[seen]]))
        asking = self.decoder.ids(np.repeat(queries, shape.heads // shape.kv_heads))[:, None]
        unseen = (asking < starts) | (stops <= asking)
        return slots, self.cache.new_zeros(unseen.shape).masked_fill_(unseen, -math.inf)

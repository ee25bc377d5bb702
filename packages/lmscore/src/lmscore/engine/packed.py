"""Shared prefixes for a model that transformers runs: many sequences as one, kept apart by a mask and by positions.

Not every model takes those as they are meant. `fault` finds out, by checking against a plain forward.
"""

import inspect
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.attention import sdpa_kernel

from lmscore.engine.calls import Meter, Pair, Stops
from lmscore.engine.choosing.rows import Row, choose, in_starting_order
from lmscore.engine.prefixes import Indices, Tree, build_tree, tree_in_order
from lmscore.engine.score import Lookups, Reading
from lmscore.engine.walk import KERNELS

_CHUNK = 512  # tokens in one forward
_SPARE = 4096  # slots that the cache may hold beyond one sequence: every query meets them all, though masked
_ROWS = 32
# A model that misreads the mask or the positions is off by far more than these, and rounding stays below them.
_ROUNDING = {torch.float32: 1e-3, torch.float16: 0.05, torch.bfloat16: 0.3}


class Packed:
    def __init__(self, model: Any, meter: Meter) -> None:
        self.model, self.meter, self.cache = model, meter, transformers.DynamicCache()
        self.positions: Indices = np.empty(0, np.int64)  # of each slot

    def feed(self, tokens: Indices, positions: Indices, sees: NDArray[np.bool_], read: Indices) -> Tensor:
        """The logits at `read`. `sees` is [tokens, slots], where these tokens take the last slots."""
        self.positions = np.concatenate([self.positions, positions])
        fed, kept = self._tensor(np.stack([tokens, positions])), self._tensor(read if len(read) else np.array([0]))
        takes = inspect.signature(self.model.forward).parameters
        selects, cache_name = "logits_to_keep" in takes, "cache" if "cache" in takes else "past_key_values"
        with sdpa_kernel(KERNELS):
            logits: Tensor = self.model(
                input_ids=fed[:1],
                position_ids=fed[1:],
                attention_mask=self._masks(sees, positions),
                use_cache=True,
                **{cache_name: self.cache},
                **({"logits_to_keep": kept} if selects else {}),
            ).logits[0]
        self.meter.forwarded(len(tokens))
        self.meter.projected_positions += len(logits)
        return (logits if selects else logits[kept])[: len(read)].float()

    def keep(self, slots: Indices) -> None:
        self.positions, index = self.positions[slots], self._tensor(slots)
        for layer in self.cache.layers:
            held: Any = layer
            held.keys, held.values = held.keys.index_select(2, index), held.values.index_select(2, index)

    def walk(self, tree: Tree, read: Indices, *, forget: bool) -> Iterator[Tensor]:
        """The logits of the nodes `read`, chunk by chunk. With `forget`, only the path to the next node is kept."""
        held: Indices = np.empty(0, np.int64)
        for start in range(0, len(tree.tokens), _CHUNK):
            if forget and start:
                self.keep(path := np.flatnonzero(tree.ends[held] > start))
                held = held[path]
            nodes = np.arange(start, min(start + _CHUNK, len(tree.tokens)))
            held, wanted = np.concatenate([held, nodes]), read[(start <= read) & (read <= nodes[-1])]
            yield self.feed(tree.tokens[nodes], tree.positions[nodes], _sees(tree, nodes, held), wanted - start)

    def _masks(self, sees: NDArray[np.bool_], positions: Indices) -> Tensor | dict[str, Tensor]:
        """transformers takes a ready mask as it is, so a sliding window must be in it."""
        config, dtype = self.model.config.get_text_config(), self.model.dtype

        def additive(seen: NDArray[np.bool_]) -> Tensor:
            return torch.where(self._tensor(seen), 0, torch.finfo(dtype).min).to(dtype)[None, None]

        window, kinds = getattr(config, "sliding_window", None), getattr(config, "layer_types", None)
        if not window or (kinds and "sliding_attention" not in kinds):
            return additive(sees)
        near = additive(sees & (positions[:, None] - self.positions < window))
        return {"full_attention": additive(sees), "sliding_attention": near} if kinds else near

    def _tensor(self, values: NDArray[Any]) -> Tensor:
        return torch.from_numpy(values).to(self.model.device)


def read_packed(model: Any, pairs: Sequence[Pair], eos_id: int | None, meter: Meter) -> list[Reading]:
    lookups = Lookups(pairs, eos_id, model.device, meter)
    for logits in Packed(model, meter).walk(lookups.tree, lookups.nodes, forget=True):
        if len(logits):
            lookups.take(logits)
    return lookups.readings()


def decode_packed(model: Any, rows: Sequence[Row], stops: Stops, meter: Meter) -> Iterator[Row]:
    """In waves of neighbours."""
    rows = in_starting_order(rows)
    wave, slots = list[Row](), 0
    for row, common in zip(rows, tree_in_order([row.prompt for row in rows]).common, strict=True):
        slots += len(row.prompt) - common + stops.max_new if wave else 0
        if slots > _SPARE or len(wave) == _ROWS:
            _decode_wave(Packed(model, meter), wave, stops, meter)
            yield from wave
            wave, slots = [], 0
        wave.append(row)
    _decode_wave(Packed(model, meter), wave, stops, meter)
    yield from wave


def fault(model: Any, vocab_size: int, length: int) -> str | None:
    """Why sequences of up to `length` tokens cannot be packed; None if the check finds that they can."""
    random, own = np.random.default_rng(0), min(12, length // 2)
    stem, other, branch = (random.integers(vocab_size, size=size) for size in (length - own, own, own))
    whole = torch.from_numpy(np.concatenate([stem, branch]))[None].to(model.device)
    selects = "logits_to_keep" in inspect.signature(model.forward).parameters
    plain = model(input_ids=whole, use_cache=False, **({"logits_to_keep": own} if selects else {})).logits[0, -own:]
    # The stem, as many hidden slots as there can ever be, another branch, and then the branch.
    sees = np.zeros((2 * own, len(stem) + _SPARE + 2 * own), np.bool_)
    sees[:, : len(stem)], sees[:, -2 * own :] = True, np.kron(np.eye(2), np.tri(own))
    packed, positions = Packed(model, Meter()), np.tile(np.arange(len(stem), length), 2)
    try:
        list(packed.walk(build_tree([(stem.tolist(), ())]), np.empty(0, np.int64), forget=True))
        packed.keep(np.fromiter(itertools.chain(range(len(stem)), [0] * _SPARE), np.int64))
        found = packed.feed(np.concatenate([other, branch]), positions, sees, np.arange(own, 2 * own))
    except (
        torch.OutOfMemoryError,
        MemoryError,
        Warning,
    ):  # neither free memory nor a filter may decide how a call runs
        raise
    except Exception as error:  # a model refuses a mask or a cache in any way it likes
        if "allocate memory" in str(error) or "out of memory" in str(error):
            raise
        return "it takes no ready mask, or keeps a cache of another kind"
    gap = (found.log_softmax(-1) - plain.float().log_softmax(-1)).nan_to_num(0).abs().mean(-1).max().item()
    agrees = gap <= _ROUNDING[model.dtype] and not found.isnan().any()
    return None if agrees else "a check against a plain forward gave other log-likelihoods"


def _decode_wave(packed: Packed, rows: list[Row], stops: Stops, meter: Meter) -> None:
    tree = tree_in_order([row.prompt for row in rows])
    leaves = np.concatenate(tree.tails)
    distinct, own = np.unique(leaves, return_inverse=True)
    logits = torch.cat(list(packed.walk(tree, distinct, forget=False)))[own.tolist()]
    sees = _sees(tree, leaves, np.arange(len(tree.tokens)))
    while True:
        choose(logits, rows, stops, meter)
        live = [not row.sampled for row in rows]
        if not any(live):
            return
        if not all(live):
            rows, slots = list(itertools.compress(rows, live)), np.flatnonzero(sees[live].any(0))
            sees = sees[live][:, slots]
            packed.keep(slots)
        sees = np.hstack([sees, np.eye(len(rows), dtype=np.bool_)])
        tokens, positions = np.array([(row.tokens[-1], row.position) for row in rows]).T
        logits = packed.feed(tokens, positions, sees, np.arange(len(rows)))


def _sees(tree: Tree, nodes: Indices, held: Indices) -> NDArray[np.bool_]:
    return (held <= nodes[:, None]) & (nodes[:, None] < tree.ends[held])

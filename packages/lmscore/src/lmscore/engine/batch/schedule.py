"""Which rows decode in each step.

Prompts are prefilled as a prefix tree, in its order, whenever finished rows have left room. Room is promised by how
long responses have been so far, not by the cap. If they outgrow it, the newest rows give up their pages, and are the
first to start again, from the tokens that they have. All of this follows from the call and the budget, never
from the clock.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lmscore.engine.batch.drafts import History, guesses
from lmscore.engine.batch.pages import Place, Pool, TorchPool
from lmscore.engine.batch.stems import find_stems
from lmscore.engine.calls import Meter, Stops, Tokens
from lmscore.engine.choosing.rows import Row, choices, in_starting_order
from lmscore.engine.decoder import Decoder
from lmscore.engine.prefixes import tree_in_order
from lmscore.engine.walk import Budget, Walk

_REFILL = 8  # a prefill reads all the weights, so it waits until it adds one row for every so many that are live


@dataclass(eq=False)
class _Member:
    row: Row
    place: Place
    leaf: int
    history: History

    @property
    def slots(self) -> int:
        """Of its own, with its latest token."""
        return self.row.position + 1 - self.place.start


def decode_shared(decoder: Decoder, rows: Sequence[Row], stops: Stops, budget: Budget, meter: Meter) -> Iterator[Row]:
    """Yields each row when it has ended."""
    return _Batch(decoder, in_starting_order(rows), stops, budget, meter).run()


def _pool_for(decoder: Decoder) -> type[Pool]:
    if not decoder.compiles_attention:
        return TorchPool
    from lmscore.engine.compiled.pages import CompiledPool

    return CompiledPool


class _Prefill:
    """Walks the tree of these sequences, a few rows at a time. Equal neighbours are walked once."""

    def __init__(self, decoder: Decoder, sequences: Sequence[Tokens], budget: Budget, meter: Meter) -> None:
        self.tree = tree_in_order(sequences)
        self.leaves = [int(tail[0]) for tail in self.tree.tails]
        self.walk = Walk(decoder, self.tree, budget, meter)
        self.latest: dict[int, Tensor] = {}  # the state of the leaf at which the walk stands: more repeats may come

    def states(self, members: Sequence[_Member], pool: Pool) -> list[Tensor]:
        """The final state of each of the next members, whose past goes to its stems and pages."""
        states = list[Tensor]()

        def store(reached: dict[int, Tensor]) -> None:
            while len(states) < len(members) and (member := members[len(states)]).leaf in reached:
                for stem in member.place.stems:
                    if stem.cache is None:
                        stem.cache = pool.as_stem(self.walk.path(member.leaf, slice(stem.start, stem.stop)))
                pool.store(member.place, self.walk.path(member.leaf, slice(member.place.start, None)))
                states.append(reached[member.leaf])

        store(self.latest)
        if leaves := [member.leaf for member in members[len(states) :]]:
            for read, found in self.walk.states(np.unique(leaves)):
                store(dict(zip(read.tolist(), found, strict=True)))
            self.latest = {leaves[-1]: states[-1]}
        return states


class _Batch:
    def __init__(self, decoder: Decoder, rows: Sequence[Row], stops: Stops, budget: Budget, meter: Meter) -> None:
        self.decoder, self.stops, self.budget, self.meter = decoder, stops, budget, meter
        self.prefill = _Prefill(decoder, [row.prompt for row in rows], budget, meter)
        stems = find_stems(self.prefill.tree.common, shortest=budget.page // 2 + 1, saving=budget.stem_saving)
        self.waiting = [
            _Member(row, Place(own), leaf, History(row.prompt))
            for row, own, leaf in zip(rows, stems, self.prefill.leaves, strict=True)
        ][::-1]
        self.live: list[_Member] = []  # in the tree's order, so that the rows of a stem are neighbours
        most = [math.ceil((each.slots + self._left(each.row)) / budget.page) for each in self.waiting]
        self.fitting = budget.cache_bytes // (budget.page * decoder.slot_bytes)
        self.pool = _pool_for(decoder)(
            decoder, max(*most, min(sum(most), self.fitting)), budget.page
        )  # any one row always fits
        self.sampled = self.finished = 0

    def run(self) -> Iterator[Row]:
        while self.waiting or self.live:
            if admitted := self._admit():
                self._choose(admitted, self._prefill(admitted), [[] for _ in admitted])
            else:
                self._step()
            if done := [each for each in self.live if each.row.sampled]:
                self.finished += len(done)
                self.pool.release([each.place for each in done])
                self.live = [each for each in self.live if not each.row.sampled]
                yield from (each.row for each in done)

    def _left(self, row: Row) -> int:
        """How many more tokens it may sample."""
        return min(self.stops.max_new - len(row.tokens), self.stops.context_length - row.position)

    def _admit(self) -> list[_Member]:
        if not self.waiting:
            return []
        expected = (self.sampled + self.budget.response) // (self.finished + 1)
        room, stems = max(self.fitting, self.pool.capacity), set()  # stems count too, though they lie outside the pool

        def promised(member: _Member) -> int:
            made = len(member.row.tokens)  # a row that is already long will likely go on, and costs much to pause
            ahead = min(self._left(member.row), max(expected - made, made // 4, self.budget.page))
            new = [stem for stem in member.place.stems if stem not in stems]
            stems.update(new)
            return self.pool.pages(member.slots + ahead) + sum(stem.stop - stem.start for stem in new) // self.pool.size

        room -= sum(map(promised, self.live))
        count = 0
        while count < min(len(self.waiting), self.budget.rows - len(self.live)):
            room -= promised(self.waiting[-1 - count])
            if room < 0 and (count or self.live):
                break
            count += 1
        if count < min(len(self.waiting), len(self.live) / _REFILL):
            return []
        admitted = [self.waiting.pop() for _ in range(count)]
        self.live += admitted
        return admitted

    def _prefill(self, admitted: list[_Member]) -> Tensor:
        states = []
        if paused := [member for member in admitted if member.row.tokens]:
            sequences = [(*member.row.prompt, *member.row.tokens) for member in paused]
            again = _Prefill(self.decoder, sequences, self.budget, self.meter)
            for member, leaf in zip(paused, again.leaves, strict=True):
                member.leaf = leaf
            states = again.states(paused, self.pool)
        return torch.stack(states + self.prefill.states(admitted[len(paused) :], self.pool))

    def _step(self) -> None:
        most = [0 if each.row.matcher else min(self.budget.draft, self._left(each.row) - 1) for each in self.live]
        drafts = guesses([each.history for each in self.live], most)
        needed = [self.pool.pages(each.slots + len(draft)) for each, draft in zip(self.live, drafts, strict=True)]
        while sum(needed) > self.pool.capacity:
            del needed[-1], drafts[-1]
            self.waiting.append(paused := self.live.pop())
            self.pool.release([paused.place])
            paused.place = Place(paused.place.stems)
        tokens, positions = list[int](), list[int]()
        for each, draft in zip(self.live, drafts, strict=True):
            each.place.length = each.slots - 1
            tokens += [each.row.tokens[-1], *draft]
            positions += range(each.row.position, each.row.position + 1 + len(draft))
        attend = self.pool.attention([each.place for each in self.live], [1 + len(draft) for draft in drafts])
        fed = self.decoder.ids([tokens, positions])
        self._choose(self.live, self.decoder.forward(fed[0], fed[1], attend, slice(None), self.meter), drafts)

    def _choose(self, members: list[_Member], states: Tensor, drafts: list[list[int]]) -> None:
        """A row takes the choice at its latest token, and then the one at each guess that was right."""
        rows = [each.row for each, draft in zip(members, drafts, strict=True) for _ in range(1 + len(draft))]
        places = [
            len(each.row.tokens) + ahead
            for each, draft in zip(members, drafts, strict=True)
            for ahead in range(1 + len(draft))
        ]
        size, chosen = self.budget.shared_rows(self.decoder.shape.vocab_size), []
        for at in range(0, len(rows), size):
            logits = self.decoder.logits(states[at : at + size], self.meter, multiple=8)
            chosen += choices(logits, rows[at : at + size], places[at : at + size])
        at = 0
        for each, draft in zip(members, drafts, strict=True):
            for choice, guess in zip(chosen[at : at + len(draft) + 1], [*draft, None], strict=True):
                each.row.take(choice, self.stops, self.meter)
                each.history.add(each.row.tokens[-1])
                self.sampled += 1
                if each.row.sampled or each.row.tokens[-1] != guess:
                    break
            at += len(draft) + 1

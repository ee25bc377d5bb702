"""Which rows decode in each step.

Prompts are prefilled as a prefix tree, in its order, whenever finished rows have left room. Room is promised by how
long responses have been so far, not by the cap. If they outgrow it, the newest rows give up their pages, and start a
later round from the tokens that they have. All of this follows from the call and the budget, never from the clock.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lmscore.engine.batch.drafts import History, guesses
from lmscore.engine.batch.pages import Place, Pool
from lmscore.engine.batch.stems import find_stems
from lmscore.engine.calls import Meter, Stops
from lmscore.engine.decoder import Decoder
from lmscore.engine.greedy import Row, best_tokens
from lmscore.engine.prefixes import build_tree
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


def decode_shared(decoder: Decoder, rows: Sequence[Row], stops: Stops, budget: Budget, meter: Meter) -> None:
    while waiting := {(*row.prompt, *row.tokens): row for row in rows if not row.sampled}:
        _Round(decoder, waiting, stops, budget, meter).run()


class _Round:
    def __init__(
        self, decoder: Decoder, rows: dict[tuple[int, ...], Row], stops: Stops, budget: Budget, meter: Meter
    ) -> None:
        self.decoder, self.stops, self.budget, self.meter = decoder, stops, budget, meter
        listed, tree = list(rows.items()), build_tree([(tokens, ()) for tokens in rows])
        stems = find_stems(tree.common, shortest=budget.page // 2 + 1, saving=budget.stem_saving)
        self.waiting = [
            _Member(listed[index][1], Place(own), int(tree.tails[index][0]), History(listed[index][0]))
            for index, own in zip(tree.order, stems, strict=True)
        ][::-1]
        self.live: list[_Member] = []  # in the tree's order, so that the rows of a stem are neighbours
        self.walk = Walk(decoder, tree, budget, meter)
        most = [math.ceil((each.slots + self._left(each.row)) / budget.page) for each in self.waiting]
        fitting = budget.cache_bytes // (budget.page * decoder.slot_bytes)
        self.pool = Pool(decoder, max(*most, min(sum(most), fitting)), budget.page)  # any one row always fits
        self.sampled = self.finished = 0

    def run(self) -> None:
        while self.waiting or self.live:
            if admitted := self._admit():
                self._choose(admitted, self._prefill(admitted), [[] for _ in admitted])
            else:
                self._step()

    def _left(self, row: Row) -> int:
        """How many more tokens it may sample."""
        return min(self.stops.max_new - len(row.tokens), self.stops.context_length - row.position)

    def _admit(self) -> list[_Member]:
        if not self.waiting:
            return []
        expected = (self.sampled + self.budget.response) // (self.finished + 1)
        room, stems = self.pool.capacity, set()

        def promised(member: _Member) -> int:
            ahead = min(self._left(member.row), max(expected - len(member.row.tokens), self.budget.page))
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
        parts, members = [], iter(admitted)
        for read, states in self.walk.states(np.array([member.leaf for member in admitted])):
            parts.append(states)
            for leaf, member in zip(read.tolist(), members, strict=False):
                for stem in member.place.stems:
                    if stem.cache is None:
                        stem.cache = self.walk.path(leaf, slice(stem.start, stem.stop)).transpose(2, 3).contiguous()
                self.pool.store(member.place, self.walk.path(leaf, slice(member.place.start, None)))
        return torch.cat(parts)

    def _step(self) -> None:
        most = [0 if each.row.matcher else min(self.budget.draft, self._left(each.row) - 1) for each in self.live]
        drafts = guesses([each.history for each in self.live], most)
        needed = [self.pool.pages(each.slots + len(draft)) for each, draft in zip(self.live, drafts, strict=True)]
        while sum(needed) > self.pool.capacity:
            del needed[-1], drafts[-1]
            self.pool.release([self.live.pop().place])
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
        size, choices = self.budget.shared_rows(self.decoder.shape.vocab_size), []
        for at in range(0, len(rows), size):
            logits = self.decoder.logits(states[at : at + size], self.meter, multiple=8)
            choices += best_tokens(logits, rows[at : at + size])
        at = 0
        for each, draft in zip(members, drafts, strict=True):
            for (token, margin), guess in zip(choices[at : at + len(draft) + 1], [*draft, None], strict=True):
                each.row.take(token, margin, self.stops, self.meter)
                each.history.add(token)
                self.sampled += 1
                if each.row.sampled or token != guess:
                    break
            at += len(draft) + 1
        if done := [each.place for each in members if each.row.sampled]:
            self.finished += len(done)
            self.pool.release(done)
            self.live = [each for each in self.live if not each.row.sampled]

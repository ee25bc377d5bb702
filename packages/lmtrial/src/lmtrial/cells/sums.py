"""A weighted sum of cells, laid out before any answer: which terms are paired, and which are independent."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from custody import BadInput
from lmtrial.cells.groups import Groups, Replicate, ReplicateSet, Selection, Share
from lmtrial.core.names import CellId
from lmtrial.core.scores import Scale
from lmtrial.stats.intervals import Ints

_CANCELLED = 1e-12


@dataclass(frozen=True)
class Addend:
    """Some questions of the cell of one model on one task. `term` numbers the named term that it comes from."""

    weight: float
    cell: CellId
    selection: Selection
    replicate: Replicate | None
    term: int


@dataclass(frozen=True)
class Block:
    """The addends on one set of questions. If one of them is rotated, each rotation of a question is a row."""

    addends: Sequence[Addend]
    clustered_as: Selection | None

    @property
    def selection(self) -> Selection:
        return self.addends[0].selection

    @functools.cached_property
    def rotated(self) -> list[Selection]:
        return [addend.selection for addend in self.addends if addend.cell.variant == "rotated"]

    @functools.cached_property
    def owners(self) -> Ints:
        """For each row, the place of its question in the selection."""
        places = np.arange(len(self.selection.places))
        return np.repeat(places, self.rotated[0].option_counts) if self.rotated else places

    @functools.cached_property
    def clusters(self) -> Ints | None:
        if self.clustered_as is None:
            return self.owners if self.rotated else None
        labels = np.array([question.cluster for question in self.clustered_as.questions])
        return labels[self.owners]

    @property
    def option_counts(self) -> Ints | None:
        selection = (self.rotated or [self.selection])[0]
        return None if selection.questions[0].option_count is None else selection.option_counts[self.owners]

    def rows_of(self, addend: Addend) -> Ints:
        """For each row, its place among the cell's, repeats aside. Beside a rotated cell, a plain row recurs."""
        places = addend.selection.places[self.owners]
        if addend.cell.variant != "rotated":
            return places
        counts = np.array([question.option_count or 1 for question in addend.selection.all_questions])
        rotations = np.arange(len(self.owners)) - np.searchsorted(self.owners, self.owners)
        return np.asarray((np.cumsum(counts) - counts)[places] + rotations)


@dataclass(frozen=True)
class Sum:
    """Its blocks have other questions. `scale` is that of the score of each of its cells."""

    blocks: Sequence[Block]
    scale: Scale

    @property
    def addends(self) -> list[Addend]:
        return [addend for block in self.blocks for addend in block.addends]

    @property
    def n(self) -> int:
        return sum(len(block.owners) for block in self.blocks)

    @property
    def chance(self) -> float | None:
        """What guessing would score, if every question has options."""
        shares = []
        for block in self.blocks:
            for addend in block.addends:  # two tasks may offer different options for the same rows
                if addend.selection.questions[0].option_count is None:
                    return None
                shares.append(addend.weight * float((1 / addend.selection.option_counts)[block.owners].mean()))
        return math.fsum(shares)

    @property
    def replicate_counts(self) -> dict[ReplicateSet, int]:
        """The size of each of its independent sets of replicates."""
        numbers = defaultdict(set)
        for addend in self.addends:
            if addend.replicate:
                numbers[addend.replicate[0]].add(addend.replicate[1])
        return {name: len(own) for name, own in numbers.items()}


def addends_of(
    models: Iterable[Share[str]], selections: Sequence[Share[Selection]], cell: CellId, sign: int = 1, term: int = 0
) -> list[Addend]:
    """Those of one named term, given what its two names stand for."""
    return [
        Addend(
            sign * model.weight * share.weight,
            CellId(model.of, share.of.task, cell.variant),
            share.of,
            model.replicate or share.replicate,
            term,
        )
        for model in models
        for share in selections
    ]


def sum_of_cell(groups: Groups, cell: CellId) -> Sum:
    """Of a cell whose model or task may be a group."""
    return sum_of(groups, addends_of(groups.models(cell.model), groups.selections(cell.task), cell))


def sum_of(groups: Groups, addends: Sequence[Addend]) -> Sum:
    """Pairing is found by content. Whether the blocks are truly independent is for `overlap.py` to say."""
    scale = _one_scale(groups, [addend.cell.task for addend in addends])
    by_content: dict[str, dict[tuple[CellId, Replicate | None], Addend]] = defaultdict(dict)
    for addend in addends:
        own, key = by_content[addend.selection.content], (addend.cell, addend.replicate)
        own[key] = replace(own[key], weight=own[key].weight + addend.weight) if key in own else addend
    kept = ([each for each in own.values() if abs(each.weight) > _CANCELLED] for own in by_content.values())
    blocks = [_block(groups, own) for own in kept if own]
    if not blocks:
        raise BadInput("its terms are the same cells on the same questions, so they cancel")
    return Sum(blocks, scale)


def _block(groups: Groups, addends: Sequence[Addend]) -> Block:
    clustered = [each.selection for each in addends if each.selection.questions[0].cluster is not None]
    declared = [selection for selection in clustered if groups.trial.tasks[selection.task].cluster]
    # A task has clusters if it repeats a question, and some of its questions may still hold no repeat.
    repeating = (
        each for each in clustered if len({question.cluster for question in each.questions}) < len(each.places)
    )
    block = Block(addends, declared[0] if declared else next(repeating, None))
    if len({tuple(selection.option_counts.tolist()) for selection in block.rotated}) > 1:
        raise BadInput(f"the rotated cells on the questions of {block.selection.label} do not have the same options")
    return block


def _one_scale(groups: Groups, tasks: Sequence[str]) -> Scale:
    """Scores of 0 or 1 may be added to other scores from 0 to 1."""
    scales = {task: groups.scale(task) for task in dict.fromkeys(tasks)}
    first, scale = next(iter(scales.items()))
    for task, other in scales.items():
        same_range = (other.low, other.high, other.lower_is_better) == (scale.low, scale.high, scale.lower_is_better)
        if not same_range or (other.unit != scale.unit and not scale.is_share):
            raise BadInput(
                f"{first} is scored {_in_words(scale)}, and {task} {_in_words(other)}. Scores on different scales "
                "cannot be added up: keep them in separate suites and claims."
            )
    return scale if len(set(scales.values())) == 1 else Scale(low=scale.low, high=scale.high)


def _in_words(scale: Scale) -> str:
    if scale.low is None or scale.high is None:
        return f"in {scale.unit}, with no bounds"
    return f"from {scale.low:g} to {scale.high:g}" + (", where lower is better" if scale.lower_is_better else "")

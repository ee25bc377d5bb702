"""A claim, laid out before any answer as the sums that decide it. One that could never be decided is refused."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

import numpy as np

from custody import BadInput
from lmtrial.cells.groups import Groups, Share, question_count
from lmtrial.cells.measuring import bounds_of
from lmtrial.cells.sums import Addend, Block, Sum, addends_of, sum_of
from lmtrial.core.measures import Measure
from lmtrial.core.scores import Scale
from lmtrial.core.terms import groups_of_every, task_groups, terms_of
from lmtrial.core.trial import CHANCE, ClaimTable
from lmtrial.stats.contrast import bounds_of_sum
from lmtrial.stats.intervals import LEAST_CLUSTERS, effective_clusters, require_enough_clusters
from lmtrial.stats.parts import Bounds

WHOLE = ""  # the name of the only sum of a claim without `every`
LEAST_AVERAGED = 10  # questions in each task or category that is one of several


@dataclass(frozen=True)
class ClaimLayout:
    """With `every` there is a sum for each member, by its name. `scale` is that of the measure on one question."""

    claim: ClaimTable
    sums: dict[str, Sum]
    measure: Measure
    scale: Scale

    @property
    def n(self) -> int:
        return (
            question_count(block.selection for each in self.sums.values() for block in each.blocks)
            if self.claim.every
            else self.sums[WHOLE].n
        )

    @property
    def drawn(self) -> Literal["models", "prompts"] | None:
        """The kind of its replicates."""
        return next((each.kind for whole in self.sums.values() for each in whole.replicate_counts), None)

    @property
    def signs(self) -> list[int]:
        """Of its terms. The flips between two cells are one term."""
        return [1] if self.measure.kind == "flips" else [term.sign for term in terms_of(self.claim.of, self.claim.over)]

    def minus(self, layout: Sum) -> float:
        """The constant that the claim is over."""
        if self.claim.over == CHANCE:
            return layout.chance or 0.0
        return 0.0 if isinstance(self.claim.over, str) else self.claim.over

    def possible(self, layout: Sum) -> Bounds | None:
        """The values that the claim's figure can take."""
        ends = bounds_of_sum(self.signs, bounds_of(self.scale))
        return ends and (ends[0] - self.minus(layout), ends[1] - self.minus(layout))


def claim_layout(groups: Groups, claim: ClaimTable) -> ClaimLayout:
    sums = {member: sum_of(groups, addends) for member, addends in _addends(groups, claim).items()}
    addends = [addend for layout in sums.values() for addend in layout.addends]
    measure, cap = Measure.of(claim.measure), max(groups.trial.tasks[each.cell.task].max_tokens for each in addends)
    # The members of `every` are held to one margin, so they too must be on one scale.
    scale = sum_of(groups, addends).scale if len(sums) > 1 else next(iter(sums.values())).scale
    return ClaimLayout(claim, sums, measure, measure.scale(scale, cap))


def require_decidable(layout: ClaimLayout, groups: Groups) -> None:
    for each in layout.sums.values():
        _require_in_unit(layout, each)
        _require_one_role(each)
        if layout.measure.needs_right_or_wrong and not each.scale.is_share:
            raise BadInput(f"{layout.claim.measure} needs scores of 0 or 1, and these are on another scale")
        for block in each.blocks:
            _require_enough(layout, each, block, groups)
            _require_fit(layout, block, groups)


def _addends(groups: Groups, claim: ClaimTable) -> dict[str, list[Addend]]:
    group = groups_of_every(groups.trial, claim)[0] if claim.every else None
    of_tasks = group in task_groups(groups.trial)
    if group is None:
        members = [WHOLE]
    else:
        members = list(groups.members(group) if of_tasks else groups.trial.suites[group].models)
    found: dict[str, list[Addend]] = defaultdict(list)
    for member in members:
        for number, (sign, cell) in enumerate(terms_of(claim.of, claim.over)):
            models = [Share(1.0, member)] if cell.model == group and not of_tasks else groups.models(cell.model)
            is_the_group = of_tasks and cell.task == group
            selections = groups.members(cell.task)[member] if is_the_group else groups.selections(cell.task)
            found[member] += addends_of(models, selections, cell, sign, number)
    return found


def _require_in_unit(layout: ClaimLayout, each: Sum) -> None:
    claim, bounds = layout.claim, bounds_of(layout.scale)
    if bounds is None:
        return
    hint = ": five points are 0.05" if layout.scale.is_share else ""
    if not isinstance(claim.over, str):
        least, most = bounds_of_sum(layout.signs, bounds) or bounds
        if not least <= claim.over <= most:
            raise BadInput(f"`over` is {claim.over:g}, and {claim.of} runs from {least:g} to {most:g}{hint}")
    widest = (bounds[1] - bounds[0]) * math.ceil(len(layout.signs) / 2)
    if abs(claim.margin) >= widest:
        raise BadInput(f"`margin` is {claim.margin:g}, and must be between {-widest:g} and {widest:g}{hint}")
    least, most = layout.possible(each) or bounds
    if claim.expect is not None and not least - 1e-12 <= claim.expect <= most + 1e-12:
        raise BadInput(
            f"`expect` is {claim.expect:g}. It is the difference, and must be from {least + 0:g} to {most:g}{hint}"
        )


def _require_one_role(layout: Sum) -> None:
    """A seed or a prompt that is drawn on one side cannot be fixed, or drawn again, on the other."""
    kind = next((each.kind for each in layout.replicate_counts), None)
    roles = defaultdict(set)
    for addend in layout.addends if kind else ():
        roles[addend.cell.model if kind == "models" else addend.cell.task].add(addend.replicate)
    for name, own in roles.items():
        if len(own) > 1:
            raise BadInput(
                f"{name} is one of a set of replicates here, and also stands in another set, in another place or "
                "alone. Use one set on both sides, or sets that share no member; or take the members as fixed, with "
                "a suite."
            )


def _require_enough(layout: ClaimLayout, whole: Sum, block: Block, groups: Groups) -> None:
    count, label = len(block.selection.places), block.selection.label
    least = LEAST_AVERAGED if len(whole.blocks) > 1 or layout.claim.every else 2
    if count < least and layout.claim.scope == "same_kind":
        raise BadInput(
            f"{label} has {count} question{'s' * (count != 1)}, and this claim needs {least} in each task, subset or "
            "category: add questions, or leave it out"
        )
    if block.clusters is not None and layout.claim.scope == "same_kind":
        _require_few_repeats(block, groups)
        require_enough_clusters(block.clusters, of=f"the questions of {label}" if whole.blocks[1:] else "the questions")


def _require_few_repeats(block: Block, groups: Groups) -> None:
    """Of clusters that the task did not ask for."""
    task, clusters = block.clustered_as and block.clustered_as.task, np.asarray(block.clusters)
    if task and not groups.trial.tasks[task].cluster and effective_clusters(clusters) < LEAST_CLUSTERS:
        raise BadInput(
            f"{block.selection.label} repeats some of its questions, so that they count as fewer than the "
            f"{LEAST_CLUSTERS} that an interval then needs. Take the repeats out of its file, or add other questions."
        )


def _require_fit(layout: ClaimLayout, block: Block, groups: Groups) -> None:
    label, weights = block.selection.label, sorted(addend.weight for addend in block.addends)
    if all(addend.cell.is_surface for addend in block.addends):
        raise BadInput(
            f"the surface picker has no interval of its own, and no model here is on the questions of {label}"
        )
    if layout.measure.kind == "flips" and (len(weights) != 2 or not math.isclose(-weights[0], weights[1])):
        raise BadInput(
            f"flips are counted between two cells on the same questions, and those of {label} do not have one cell in "
            "`of` and one in `over`"
        )
    if layout.claim.scope == "these_questions":
        repeats = {(addend.weight > 0, groups.trial.tasks[addend.cell.task].repeats) for addend in block.addends}
        if len(repeats) > len({sign for sign, _ in repeats}):
            raise BadInput(f"the cells that are added up on the questions of {label} need the same `repeats`")

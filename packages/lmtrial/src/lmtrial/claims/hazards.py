"""The designs in which the general interval is known to be too narrow. `plan` warns of them."""

from collections.abc import Iterator

import numpy as np

from lmtrial.cells.groups import Groups
from lmtrial.cells.measuring import bounds_of
from lmtrial.cells.sums import Block
from lmtrial.claims.layout import ClaimLayout
from lmtrial.stats.intervals import effective_clusters
from lmtrial.stats.power import FEW_CLUSTERS

FEW_REPLICATES = 10
FEW_UNBOUNDED = 200  # questions or documents
FEW_EQUAL_DOCUMENTS = 50


def design_warnings(layout: ClaimLayout, groups: Groups) -> Iterator[str]:
    """Each is a case in which something rare decides the mean, and the sample may not hold it."""
    if layout.claim.scope == "these_questions":
        return
    blocks = [block for each in layout.sums.values() for block in each.blocks]
    counts = [(count, each.kind) for whole in layout.sums.values() for each, count in whole.replicate_counts.items()]
    if counts and min(counts)[0] < FEW_REPLICATES:
        count, kind = min(counts)
        one = "seed" if kind == "models" else "prompt"
        yield (
            f"its interval takes {count} {one}s as typical of all. If one {one} in ten fails badly, there is a "
            f"{0.9**count:.0%} chance that none of these shows it, and the interval is then too narrow."
        )
    declared = [block for block in blocks if block.clustered_as and groups.trial.tasks[block.clustered_as.task].cluster]
    for block in [min(declared, key=_clusters)] if declared else []:
        if _clusters(block) < FEW_CLUSTERS:
            yield (
                f"the clusters of {block.selection.label} count as {_clusters(block):.0f}. If a rare cluster behaves "
                "unlike all others, so few may not hold one, and the interval is then too narrow."
            )
    yield from dict.fromkeys(warning for block in declared for warning in _other_clusters(block, groups))
    if bounds_of(layout.scale) is None:
        yield from _unbounded_warnings(min(blocks, key=lambda block: len(block.owners)), blocks, groups)


def _other_clusters(block: Block, groups: Groups) -> Iterator[str]:
    """Paired tasks take the clusters of the first that has any, which is sound only if those hold the others'."""
    taken = block.clustered_as or block.selection
    for other in dict.fromkeys(addend.selection for addend in block.addends):
        pairs = {(own.cluster, each.cluster) for own, each in zip(taken.questions, other.questions, strict=True)}
        if groups.trial.tasks[other.task].cluster and len(pairs) > len({cluster for _, cluster in pairs}):
            yield (
                f"its interval takes the clusters of {taken.task}, which divide those of {other.task}, and so it may "
                "be too narrow. Give both tasks the same `cluster`."
            )


def _unbounded_warnings(smallest: Block, blocks: list[Block], groups: Groups) -> Iterator[str]:
    if (n := len(smallest.owners)) < FEW_UNBOUNDED:
        yield (
            f"its scores have no bounds, and {smallest.selection.label} has only {n} of them. The interval holds its "
            f"level from about {FEW_UNBOUNDED}, and can be too narrow with fewer."
        )
    for block in blocks:
        if groups.plan.tasks[block.selection.task].kind != "text":
            yield (
                "its scores have no bounds. If rare ones are far larger than the rest, the sample may not hold one, "
                "and the interval is then too narrow. A finite `range` protects against that."
            )
            return
        sizes = np.array([question.bytes or 1 for question in block.selection.questions], float)
        if (equal := sizes.sum() ** 2 / (sizes @ sizes)) < min(FEW_EQUAL_DOCUMENTS, len(sizes) / 2):
            yield (
                f"the documents of {block.selection.label} are so unequal in length that they count as {equal:.0f}, "
                "and the interval can then be too narrow. Cut the longest ones into pieces."
            )
            return


def _clusters(block: Block) -> float:
    return effective_clusters(np.asarray(block.clusters))

"""What a claim with the general interval can find, and whether more questions, repeats or replicates would help."""

from collections.abc import Sequence

from lmtrial.stats.decision import Region, rounded
from lmtrial.stats.intervals import LEAST_CLUSTERS
from lmtrial.stats.parts import Bounds
from lmtrial.stats.planned import Design, Growth, Prospect, least_with_power
from lmtrial.stats.power import Power

_MOST_REPLICATES = 1000


def general_power(
    designs: Sequence[Design], region: Region, alpha: float, expect: float | None, possible: Bounds | None
) -> Power:
    """The claim must hold in each of `designs`. `alpha` is the claim's own share of the trial's."""
    truth, prospect = expect or 0.0, Prospect.of(designs, alpha)

    def grown(growth: Growth, factor: float) -> Prospect:
        return Prospect.of([design.grown(growth, factor) for design in designs], alpha)

    growths = list(dict.fromkeys(growth for design in designs for growth in design.growths))
    doubled = {each: grown(each, 2).detectable(truth, region, possible) for each in growths if growths[1:]}
    reached = {growth: _demand(value, region) for growth, value in doubled.items() if value is not None}
    needed_n = needed_replicates = None
    if expect is not None and region.floor < expect < region.ceiling:
        n, replicates = sum(design.n for design in designs), designs[0].replicates
        fewest = min(each.n * each.units_per_question for design in designs for each in design.sets)
        least = round(n * min(1, LEAST_CLUSTERS / fewest))
        if "questions" in growths:
            needed_n = least_with_power(least, n, lambda size: grown("questions", size / n).power(truth, region))
        if "replicates" in growths:
            needed_replicates = least_with_power(
                3,
                replicates,
                lambda size: grown("replicates", size / replicates).power(truth, region),
                _MOST_REPLICATES,
            )
    return Power(
        power=None if expect is None else rounded(prospect.power(expect, region)),
        detectable=prospect.detectable(truth, region, possible),
        needed_n=needed_n,
        assumptions=("approximate",),
        needed_replicates=needed_replicates,
        detectable_if_doubled=doubled,
        helps_most=min(reached, key=reached.__getitem__, default=None),
    )


def _demand(detectable: float, region: Region) -> float:
    """The smaller this is, the more sensitive the design."""
    return -detectable if region.floor == -float("inf") else detectable

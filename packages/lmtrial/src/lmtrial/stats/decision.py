"""The one rule that decides every claim."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from typing import Literal, Protocol, TypeAlias

from custody import BadInput
from lmtrial.stats.intervals import require_alpha

Test: TypeAlias = Literal["greater", "less", "equivalent"]
Verdict: TypeAlias = Literal["supported", "contradicted", "inconclusive"]

DIGITS = 6  # decimal places of a stored figure
_STEPS: int = 10**DIGITS
_NOISE_DIGITS = 12  # beyond these a limit is only arithmetic's error: 1 - 0.9 is not under 0.1


class Evidence(Protocol):
    """An estimate, with its two-sided interval at any level 1 - alpha."""

    @property
    def estimate(self) -> float: ...

    def interval(self, alpha: float) -> tuple[float, float]: ...


@dataclass(frozen=True)
class Decision:
    """Rounded to `DIGITS`, `p` upwards. The verdict is `supported` exactly when `p <= alpha`."""

    estimate: float
    low: float
    high: float
    p: float
    verdict: Verdict


@dataclass(frozen=True)
class Region:
    """The differences that a claim asserts: those strictly between `floor` and `ceiling`."""

    floor: float
    ceiling: float

    def verdict(self, low: float, high: float) -> Verdict:
        low, high = round(low, _NOISE_DIGITS), round(high, _NOISE_DIGITS)
        if self.floor < low and high < self.ceiling:
            return "supported"
        return "contradicted" if high <= self.floor or low >= self.ceiling else "inconclusive"


def claimed_region(test: Test, margin: float) -> Region:
    if not math.isfinite(margin):
        raise BadInput(f"margin is {margin:g}, and must be a finite number")
    if test == "greater":
        return Region(margin, math.inf)
    if test == "less":
        return Region(-math.inf, margin)
    if test != "equivalent":
        raise BadInput(f"test is {test!r}, and must be 'greater', 'less' or 'equivalent'")
    if margin <= 0:
        raise BadInput(f"margin is {margin:g}, and 'equivalent' needs one above 0: the least difference that matters")
    return Region(-margin, margin)


def alpha_of_each(alpha: float, m: int) -> float:
    """One claim's share of the trial's alpha."""
    require_alpha(alpha)
    if m < 1:
        raise BadInput(f"the number of claims is {m}, and must be at least 1")
    return alpha / m


def decide(evidence: Evidence, *, test: Test, margin: float, alpha: float, m: int) -> Decision:
    """Hold the interval at level 1 - alpha/m against the claimed region."""
    region = claimed_region(test, margin)
    low, high = evidence.interval(alpha_of_each(alpha, m))
    verdict = region.verdict(low, high)

    def supports(steps: int) -> bool:
        return region.verdict(*evidence.interval(steps / _STEPS / m)) == "supported"

    p = bisect_left(range(_STEPS), True, lo=1, key=supports) / _STEPS
    if verdict == "supported":
        p = min(p, alpha)  # an alpha with more than DIGITS places may lie between two steps
    return Decision(rounded(evidence.estimate), _rounded_limit(low, region), _rounded_limit(high, region), p, verdict)


def rounded(figure: float) -> float:
    """As it is stored."""
    return round(float(figure), DIGITS) + 0.0  # adding 0.0 turns -0.0 into 0.0


def _rounded_limit(limit: float, region: Region) -> float:
    """Rounded, but never onto or across a margin, so that the stored interval gives the stored verdict."""
    exact, near = round(limit, _NOISE_DIGITS), rounded(limit)
    for margin in (region.floor, region.ceiling):
        if exact > margin >= near:
            return rounded(near + 1 / _STEPS)
        if exact < margin <= near:
            return rounded(near - 1 / _STEPS)
    return near

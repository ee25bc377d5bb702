"""The claims' forest plot: each interval against the region that its claim asserts, on one axis for each unit."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from lmtrial.core.result import Decided
from lmtrial.core.scores import Scale
from lmtrial.findings import Findings
from lmtrial.views import units, wording

WIDTH = 400
_INSET = 16  # room for the outer ticks' labels
_STEPS = [float(f"{digit}e{power}") for power in range(-7, 16) for digit in (1, 2, 5)]
_MOST_STEPS = 8
_LABEL_CHARACTERS = 56


@dataclass(frozen=True)
class Axis:
    """From `first` to `last` times `step`. A share has the `factor` 100, and so is in points."""

    first: int
    last: int
    step: float
    factor: int

    @classmethod
    def of(cls, claims: Sequence[Decided]) -> "Axis":
        values = [value for claim in claims for value in (*(wording.shown_limits(claim) or ()), *wording.bounds(claim))]
        factor = units.factor(claims[0].scale)
        values += (claim.estimate for claim in claims)
        points = [0.0, *(factor * value for value in values if value is not None)]
        room = max(max(points) - min(points), 1 if factor == 100 else 1e-5) / 20
        low, high = min(points) - room, max(points) + room
        step = next((step for step in _STEPS if (high - low) / step <= _MOST_STEPS), high - low)
        return cls(math.floor(low / step), math.ceil(high / step), step, factor)

    def x(self, difference: float) -> float:
        share = (self.factor * difference / self.step - self.first) / (self.last - self.first)
        return round(_INSET + share * (WIDTH - 2 * _INSET), 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        values = (count * self.step for count in range(self.first, self.last + 1))
        return [(self.x(value / self.factor), f"{value:+g}".replace("-", "−") if value else "0") for value in values]

    def region(self, claim: Decided) -> tuple[float, float]:
        low, high = wording.bounds(claim)
        return 0 if low is None else self.x(low), WIDTH if high is None else self.x(high)


@dataclass(frozen=True)
class Line:
    """A claim in the exported figure, from `top` down."""

    name: str
    status: str
    label: list[str]
    claim: Decided
    top: int
    height: int

    @property
    def width(self) -> int:
        """Of its words, by a generous guess at the font."""
        return max(8 * len(self.name), *(7 * len(text) for text in self.label))


def axes_of(findings: Findings) -> dict[Scale, Axis]:
    """By a claim's scale. All shares have one axis."""
    claims = [version for claim in findings.result.claims.values() for version, _ in wording.versions(claim)]
    return {
        scale: Axis.of([each for each in claims if each.scale == scale or (each.scale.is_share and scale.is_share)])
        for scale in {claim.scale for claim in claims}
    }


def lines_of(findings: Findings) -> list[Line]:
    lines: list[Line] = []
    own_axis = 0 if all(scale.is_share for scale in axes_of(findings)) else 40  # the room for it
    for name, claim in wording.claims_in_order(findings).items():
        for version, status in wording.versions(claim):
            label = textwrap.wrap(wording.statement(findings.result, version), _LABEL_CHARACTERS)
            top = lines[-1].top + lines[-1].height if lines else 8
            status = ", ".join([status, *wording.elsewhere(version)])
            lines.append(Line(name, status, label, version, top, 30 + 15 * len(label) + own_axis))
    return lines

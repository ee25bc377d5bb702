"""The claims' forest plot: each interval against the region that its claim asserts, all on one scale."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from lmtrial.core.result import Decided
from lmtrial.findings import Findings
from lmtrial.views import wording

WIDTH = 400
_INSET = 16  # room for the outer ticks' labels
_STEPS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 25, 50)  # in points
_MOST_STEPS = 8
_LABEL_CHARACTERS = 56


@dataclass(frozen=True)
class Axis:
    """From `first` to `last` times `step` points."""

    first: int
    last: int
    step: float

    @classmethod
    def of(cls, claims: Sequence[Decided]) -> "Axis":
        values = [value for claim in claims for value in (claim.low, claim.high, *wording.bounds(claim))]
        points = [0.0, *(100 * value for value in values if value is not None)]
        room = max(max(points) - min(points), 1) / 20
        low, high = min(points) - room, max(points) + room
        step = next((step for step in _STEPS if (high - low) / step <= _MOST_STEPS), 100)
        return cls(math.floor(low / step), math.ceil(high / step), step)

    def x(self, difference: float) -> float:
        share = (100 * difference / self.step - self.first) / (self.last - self.first)
        return round(_INSET + share * (WIDTH - 2 * _INSET), 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        values = (count * self.step for count in range(self.first, self.last + 1))
        return [(self.x(value / 100), f"{value:+g}".replace("-", "−") if value else "0") for value in values]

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


def axis_of(findings: Findings) -> Axis:
    claims = findings.result.claims.values()
    return Axis.of([*claims, *(claim.first for claim in claims if claim.first)])


def lines_of(findings: Findings) -> list[Line]:
    lines: list[Line] = []
    for name, claim in wording.claims_in_order(findings).items():
        for version, status in wording.versions(claim):
            label = textwrap.wrap(wording.statement(findings.result, version), _LABEL_CHARACTERS)
            top = lines[-1].top + lines[-1].height if lines else 8
            status = ", ".join([status, *wording.elsewhere(version)])
            lines.append(Line(name, status, label, version, top, 30 + 15 * len(label)))
    return lines

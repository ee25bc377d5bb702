"""The two score intervals, Wilson's and Tango's, on counts.

This is plain arithmetic, so that it takes floats (quickly) and arrays of them alike. Counts may be fractions.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

Number: TypeAlias = Any  # a float, or an array of floats

HALVINGS = 50  # of a range of at most 2, which leaves under 2e-15


@dataclass(frozen=True)
class Proportion:
    """`right` of `n`, with Wilson's limits at the critical value `z`."""

    right: Number
    n: Number

    @property
    def estimate(self) -> Number:
        return self.right / self.n

    def low(self, z: Number) -> Number:
        spread = (self.right * (self.n - self.right) / self.n + z * z / 4) ** 0.5
        return (self.right + z * z / 2 - z * spread) / (self.n + z * z)

    def high(self, z: Number) -> Number:
        return 1 - Proportion(self.n - self.right, self.n).low(z)


@dataclass(frozen=True)
class Pairs:
    """Of `n` pairs, only the first is right in `gained` and only the second in `lost`; with Tango's limits."""

    gained: Number
    lost: Number
    n: Number

    @property
    def estimate(self) -> Number:
        return (self.gained - self.lost) / self.n

    def swapped(self) -> "Pairs":
        return Pairs(self.lost, self.gained, self.n)

    def exceeds(self, difference: Number, z: Number) -> Number:
        """Whether the score statistic against `difference` is above `z`: whether the low limit is above it."""
        # The likeliest share of lost pairs, given the difference, is the larger root of 2n q² + b q + c.
        b = (2 * self.n - self.gained + self.lost) * difference - self.gained - self.lost
        c = -self.lost * difference * (1 - difference)
        share_lost = (abs(b * b - 8 * self.n * c) ** 0.5 - b) / (4 * self.n)  # abs: a zero may round to below zero
        variance = abs(2 * share_lost + difference * (1 - difference))
        return self.gained - self.lost - self.n * difference > z * (self.n * variance) ** 0.5

    def low(self, z: Number) -> Number:
        limit, step = -1.0, self.estimate + 1
        for _ in range(HALVINGS):
            step = step / 2
            limit = limit + step * self.exceeds(limit + step, z)
        return limit

    def high(self, z: Number) -> Number:
        return -self.swapped().low(z)


Counts: TypeAlias = Proportion | Pairs

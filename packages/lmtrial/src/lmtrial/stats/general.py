"""The general interval: Student's, widened on its skewed side, with a floor for what no question happened to show."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from lmtrial.stats.intervals import Floats, critical_value
from lmtrial.stats.parts import Part


@dataclass(frozen=True)
class SumOfParts:
    """Independent parts, less a constant. A limit is infinite where scores have no bounds and show no spread."""

    parts: Sequence[Part]
    minus: float = 0.0

    @functools.cached_property
    def estimate(self) -> float:
        return math.fsum(part.estimate for part in self.parts) - self.minus

    @functools.cached_property
    def standard_error(self) -> float:
        """The plain one, with nothing added for skew, for few degrees of freedom or for what was not seen."""
        return math.sqrt(math.fsum(max(part.variance - part.shared, 0.0) for part in self.parts))

    def interval(self, alpha: float) -> tuple[float, float]:
        """Two-sided, at level 1 - alpha. It is not clipped to the values that are possible."""
        below, above = self.distances(alpha, self.column("variance"))
        return self.estimate - float(below), self.estimate + float(above)

    def distances(self, alpha: float, variances: Floats) -> tuple[Floats, Floats]:
        """From the estimate to each limit, if the parts had `variances[..., part]`. Power tries many at once."""
        z_squared, shared = critical_value(alpha, None) ** 2, self.column("shared")
        degrees, of_part = self._distinct_degrees
        t_squared = special.stdtrit(degrees, alpha / 2)[of_part] ** 2
        student = np.maximum(t_squared * variances - z_squared * shared, 0).sum(axis=-1)
        variance = self.standard_error**2
        skew = z_squared * float(self.column("third").sum()) / (2 * variance) if variance else 0.0
        unseen = z_squared / (self.column("chances") + z_squared)  # Wilson's limit for an event that was never seen

        def distance(shift: float, reaches: Floats) -> Floats:
            shift = max(shift, 0)  # skew widens its own side, and never narrows the other
            return np.asarray(np.maximum(shift + np.sqrt(student + shift**2), (reaches * unseen).max()))

        return distance(-skew, self.column("down")), distance(skew, self.column("up"))

    def column(self, field: str) -> Floats:
        """One field of every part."""
        return self._columns[field]

    @functools.cached_property
    def _columns(self) -> dict[str, Floats]:
        return {field: np.array([vars(part)[field] for part in self.parts], float) for field in vars(self.parts[0])}

    @functools.cached_property
    def _distinct_degrees(self) -> tuple[Floats, list[int]]:
        """Student's quantile is slow to find, and thousands of parts may have the same degrees of freedom."""
        places: dict[float, int] = {}
        of_part = [places.setdefault(part.degrees, len(places)) for part in self.parts]
        return np.array(list(places), float), of_part

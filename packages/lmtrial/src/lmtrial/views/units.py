"""A claim's numbers in its own unit: points for a share, and the scale's unit for anything else."""

import math

from lmtrial.core.scores import Scale


def factor(scale: Scale) -> int:
    return 100 if scale.is_share else 1


def unit_of(scale: Scale) -> str:
    """With a space before it. A score on a scale of the author's own has no unit."""
    return " points" if scale.is_share else "" if scale.unit == "score" else f" {scale.unit}"


def amount(size: float, scale: Scale) -> str:
    """A margin, such as "3 points"."""
    number = f"{factor(scale) * size:g}".replace("-", "−")
    return number + (unit_of(scale).removesuffix("s") if number == "1" else unit_of(scale))


def score_level(score: float, scale: Scale) -> str:
    """A constant that a score is held against, such as "50%"."""
    return f"{100 * score:g}%" if scale.is_share else amount(score, scale)


def signed(difference: float, scale: Scale, digits: int) -> str:
    return f"{factor(scale) * difference:+,.{digits}f}".replace("-", "−")


def usual_digits(scale: Scale, size: float) -> int:
    """Decimal places: one for points, and otherwise enough to show two digits of `size`."""
    if scale.is_share:
        return 1
    return min(max(1 - math.floor(math.log10(abs(size))), 0), 6) if size else 0

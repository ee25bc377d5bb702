"""What a claim measures on each question: the task's own score, or something else that its rows show."""

import re
from typing import Literal, NamedTuple

from lmtrial.core.scores import Scale

Kind = Literal["score", "surface_controlled", "pass", "majority", "tokens", "flips"]

_KINDS: dict[str, Kind] = {
    "accuracy": "score",
    "score": "score",
    "surface_controlled": "surface_controlled",
    "majority": "majority",
    "tokens": "tokens",
    "flips": "flips",
}
SPELLINGS = (*_KINDS, "pass@K")


class Measure(NamedTuple):
    kind: Kind
    k: int = 0  # of pass@k

    @classmethod
    def of(cls, name: str) -> "Measure":
        """Raises `KeyError` for a name that is no measure."""
        found = re.fullmatch(r"pass@([1-9][0-9]{0,5})", name)
        return cls("pass", int(found[1])) if found else cls(_KINDS[name])

    @property
    def needs_right_or_wrong(self) -> bool:
        return self.kind in ("pass", "flips")

    def scale(self, of_scores: Scale, cap: int) -> Scale:
        """`cap` is the most tokens that a response may have."""
        if self.kind == "tokens":
            return Scale(low=0.0, high=float(cap), unit="tokens")
        return Scale(low=0.0, high=1.0, unit="questions") if self.needs_right_or_wrong else of_scores


SCORE = Measure("score")

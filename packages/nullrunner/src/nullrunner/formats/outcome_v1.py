"""Verdicts and outcomes in the contract's words (sections 2, 4, 5 and O6), and the rules that give them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

DISQUALIFIED = "DISQUALIFIED"
PASS = "PASS"
NOT_SCORABLE = "NOT_SCORABLE"
INVALID = "INVALID"
CONTROL_FAILED = "CONTROL_FAILED"

VERDICTS = (DISQUALIFIED, PASS, NOT_SCORABLE)
_STORED_WORDING = {
    DISQUALIFIED: "labels recoverable from surface",
    PASS: "no surface cue detected at this n",
    NOT_SCORABLE: "NOT_SCORABLE",
    INVALID: "INVALID: planted cue not detected",
    CONTROL_FAILED: "control failed",
}

SMALL_N = 700
PLANTED_RUNS = 4
PLANTED_NEEDED = 3
GROUPED_SHUFFLES = 10  # one would void 5% of audits by chance


@dataclass(frozen=True)
class Outcome:
    """`status` is INVALID or CONTROL_FAILED, or it is the primary run's verdict if both controls hold."""

    status: str
    borderline: bool
    power_caveat: bool
    planted_detected: int
    planted_runs: int
    planted_holds: bool
    shuffled_fired: int
    shuffled_runs: int
    shuffled_holds: bool

    @property
    def has_verdict(self) -> bool:
        return self.status in (DISQUALIFIED, PASS)


def planted_fraction(n: int) -> float:
    return 0.6 if n < 1496 else 0.3


def verdict_of(adj_p: float, alpha: float) -> tuple[str, bool]:
    """The verdict that the worst cell's reported adjusted p gives, and whether it is BORDERLINE."""
    return DISQUALIFIED if adj_p < alpha else PASS, alpha / 2 <= adj_p < 2 * alpha


def void_at(shuffled_runs: int) -> int:
    """The contract's one shuffle voids by firing. Of the grouped test's ten, four must fire."""
    return 1 if shuffled_runs == 1 else 4


def decide(steps: Sequence[Mapping[str, Any]], *, n: int) -> Outcome:
    """From each step's `name`, `verdict` and `borderline`. `n` counts questions in a grouped test, else items."""
    (primary,) = (step for step in steps if step["name"] == "primary")
    planted = [step["verdict"] for step in steps if step["name"].startswith("planted")]
    shuffled = [step["verdict"] for step in steps if step["name"].startswith("shuffled")]
    detected, fired = planted.count(DISQUALIFIED), shuffled.count(DISQUALIFIED)
    planted_holds, shuffled_holds = detected >= PLANTED_NEEDED, fired < void_at(len(shuffled))
    if not planted_holds:
        status = INVALID
    elif not shuffled_holds:
        status = CONTROL_FAILED
    else:
        status = primary["verdict"]
    stands = status in (DISQUALIFIED, PASS)
    return Outcome(
        status=status,
        borderline=stands and bool(primary.get("borderline")),
        power_caveat=stands and n < SMALL_N,
        planted_detected=detected,
        planted_runs=len(planted),
        planted_holds=planted_holds,
        shuffled_fired=fired,
        shuffled_runs=len(shuffled),
        shuffled_holds=shuffled_holds,
    )


def stored_wording(found: Outcome) -> str:
    """A result's `wording`. The terminal and the page have their own, in `views`."""
    if not found.has_verdict:
        return _STORED_WORDING[found.status]
    return f"{found.status}{' (BORDERLINE)' if found.borderline else ''}: {_STORED_WORDING[found.status]}"

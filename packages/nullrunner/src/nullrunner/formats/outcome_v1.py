"""Verdicts and outcomes in the contract's words (sections 2, 4, 5 and O6), and the rules that give them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

DISQUALIFIED = "DISQUALIFIED"
PASS = "PASS"
NOT_SCORABLE = "NOT_SCORABLE"
INVALID = "INVALID"
CONTROL_FAILED = "CONTROL_FAILED"
BORDERLINE = "BORDERLINE"

VERDICTS = (DISQUALIFIED, PASS, NOT_SCORABLE)
WORDING = {
    DISQUALIFIED: "labels recoverable from surface",
    PASS: "no surface cue detected at this n",
    NOT_SCORABLE: "NOT_SCORABLE",
    INVALID: "INVALID: planted cue not detected",
    CONTROL_FAILED: "control failed",
}
MEANING = {
    DISQUALIFIED: "A model-based score on it needs a surface control to be interpretable. "
    "This is not a finding of error or misconduct.",
    PASS: "A PASS IS NOT A CERTIFICATE OF QUALITY.",
    NOT_SCORABLE: "No probe could be scored in any stratum, so there is no verdict.",
    INVALID: "The test missed a cue that was planted in these items, so there is no verdict.",
    CONTROL_FAILED: "The test fired on shuffled labels, where there is no cue, so the verdict is void.",
}
POWER_CAVEAT = (
    "Below n≈700 an artifact must cover roughly 60% of the fabricated half before this test sees it … "
    "a PASS at small n establishes nothing."
)
PAIRED_LABEL = "exploratory, paired 0.1"

SMALL_N = 700
PLANTED_NEEDED = 3


@dataclass(frozen=True)
class Outcome:
    """`status` is a key of WORDING. It is the primary run's verdict only if both controls hold."""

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


def verdict_of(adj_p: float, alpha: float) -> tuple[str, bool]:
    """The verdict that the worst cell's reported adjusted p gives, and whether it is BORDERLINE."""
    return DISQUALIFIED if adj_p < alpha else PASS, alpha / 2 <= adj_p < 2 * alpha


def void_at(shuffled_runs: int) -> int:
    """The contract's one shuffle voids by firing. Of the grouped test's ten, four must fire."""
    return 1 if shuffled_runs == 1 else 4


def decide(primary: Mapping[str, Any], planted: Sequence[str], shuffled: Sequence[str], *, n: int) -> Outcome:
    """From the primary report and the controls' verdicts. `n` counts questions in a grouped test, else items."""
    detected, fired = planted.count(DISQUALIFIED), shuffled.count(DISQUALIFIED)
    planted_holds, shuffled_holds = detected >= PLANTED_NEEDED, fired < void_at(len(shuffled))
    status = INVALID if not planted_holds else CONTROL_FAILED if not shuffled_holds else primary["verdict"]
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


def headline(status: str, *, borderline: bool = False) -> str:
    """For example `PASS (BORDERLINE): no surface cue detected at this n`."""
    if status not in (DISQUALIFIED, PASS):
        return WORDING[status]
    return f"{status}{f' ({BORDERLINE})' if borderline else ''}: {WORDING[status]}"

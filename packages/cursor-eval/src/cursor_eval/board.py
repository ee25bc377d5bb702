"""The seeded board, its score-blind subset, and schedules rebuilt from the question text."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args

from cursor_eval.formats.cursor_v1 import BoardCase, Operation, Schedule
from custody import CheckFailed
from custody.kit import sha256_json
from custody.kit.result import first_difference

SCHEMA, SEED, PER_FAMILY, SUBSET_PER_FAMILY = "source_scheduled_reasoning_confirmation_v1", 2026071502, 64, 16
SOURCE_SHA256 = "19a84165f15b19911fc8ef229022e47753833d703d77d1e8cc25db9dfc993474"
ROWS_SHA256 = "4afc6c4b0c271ea2f723078ab183e8d1ac1851fd1728898384ef52275887b0e4"
SUBSET_SHA256 = "c48ad18103b7971e7cd3c29be172ed40baccaa10d5d255011a22d3c023dc17e6"

OPERATIONS: tuple[Operation, ...] = get_args(Operation)

_QUESTIONS = {
    "multiply_subtract": "Compute {} times {}, then subtract {}.",
    "base_conversion": "Convert the base-{} numeral {}{}{} to base 10.",
    "sequential_state": "Start at {}, add {}, multiply by {}, then subtract {}.",
    "modular_update": "Add {} and {}, then give the remainder after division by {}.",
}
FAMILIES = tuple(_QUESTIONS)
_STRATA = {
    "multiply_subtract": ("small_multiplier", "two_digit_multiplier"),
    "base_conversion": ("base_2_9", "base_10_12"),
    "sequential_state": ("multiplier_2_5", "multiplier_6_7"),
    "modular_update": ("modulus_3_14", "modulus_15_25"),
}


@dataclass(frozen=True)
class Transition:
    """One step of a case, with its gold values. `suffix` begins with this step."""

    question: str
    index: int
    suffix: Schedule
    state: int
    next_state: int

    @property
    def operation(self) -> Operation:
        return self.suffix[0][0]

    @property
    def operand(self) -> int:
        return self.suffix[0][1]


def generate() -> dict[str, Any]:
    draws = random.Random(SEED)
    rows = [_drawn(draws, family, number) for family in FAMILIES for number in range(PER_FAMILY)]
    return {
        "schema": SCHEMA,
        "seed": SEED,
        "per_family": PER_FAMILY,
        "case_count": len(rows),
        "family_order": FAMILIES,
        "cases_sha256": sha256_json(rows),
        "rows": rows,
    }


def require_source(sha256: str) -> None:
    _require_digest("file", sha256, SOURCE_SHA256)


def subset(rows: Sequence[BoardCase]) -> list[BoardCase]:
    """Rows 000 to 015 of each family: by position, with no branch that depends on a model."""
    _require_digest("row list", sha256_json(rows), ROWS_SHA256)
    for row in rows:
        require_reconstructed(row)
    chosen = [
        row for family in FAMILIES for row in [row for row in rows if row["family"] == family][:SUBSET_PER_FAMILY]
    ]
    _require_digest("subset", sha256_json(chosen), SUBSET_SHA256)
    return chosen


def require_reconstructed(case: BoardCase) -> None:
    """The schedule is never trusted: it must be the one that the question states, and must give the answer."""
    state, schedule = reconstruct(case["question"])
    rebuilt = {"initial_state": state, "schedule": schedule, "answer": _states(state, schedule)[-1]}
    if difference := first_difference({**case, **rebuilt}, case, at=case["id"]):
        raise CheckFailed(f"the board contradicts its own question: {difference}")


def reconstruct(question: str) -> tuple[int, Schedule]:
    """The initial state and the schedule, from the words alone."""

    def numbers(pattern: str) -> list[int]:
        match = re.fullmatch(pattern, question, re.ASCII)
        return [int(group) for group in match.groups()] if match else []

    if n := numbers(r"Compute (\d+) times (\d+), then subtract (\d+)\."):
        return n[0], [("multiply", n[1]), ("subtract", n[2])]
    if n := numbers(r"Convert the base-(\d+) numeral (\d)(\d)(\d) to base 10\."):
        return n[1], [("multiply", n[0]), ("add", n[2]), ("multiply", n[0]), ("add", n[3])]
    if n := numbers(r"Start at (\d+), add (\d+), multiply by (\d+), then subtract (\d+)\."):
        return n[0], [("add", n[1]), ("multiply", n[2]), ("subtract", n[3])]
    if n := numbers(r"Add (\d+) and (\d+), then give the remainder after division by ([1-9]\d*)\."):
        return n[0], [("add", n[1]), ("remainder", n[2])]
    raise CheckFailed(f"no schedule can be rebuilt from the question {question!r}")


def transitions(case: BoardCase) -> list[Transition]:
    question = case["question"]
    state, schedule = reconstruct(question)
    states = _states(state, schedule)
    return [Transition(question, at, schedule[at:], states[at], states[at + 1]) for at in range(len(schedule))]


def _states(state: int, schedule: Schedule) -> list[int]:
    states = [state]
    for operation, operand in schedule:
        match operation:
            case "add":
                state += operand
            case "subtract":
                state -= operand
            case "multiply":
                state *= operand
            case "remainder":
                state %= operand
        states.append(state)
    return states


def _drawn(draws: random.Random, family: str, number: int) -> BoardCase:
    draw, late = draws.randint, number >= PER_FAMILY // 2
    schedule: Schedule
    if family == "multiply_subtract":
        a, m = draw(20, 99), draw(10, 19) if late else draw(2, 9)
        s = draw(1, min(50, a * m - 1))
        stated, state, schedule = [a, m, s], a, [("multiply", m), ("subtract", s)]
    elif family == "base_conversion":
        b = draw(10, 12) if late else draw(2, 9)
        x, y, z = (draw(lowest, min(b - 1, 9)) for lowest in (1, 0, 0))
        stated, state, schedule = [b, x, y, z], x, [("multiply", b), ("add", y), ("multiply", b), ("add", z)]
    elif family == "sequential_state":
        a, p, m = draw(5, 50), draw(1, 25), draw(6, 7) if late else draw(2, 5)
        s = draw(1, min(40, (a + p) * m - 1))
        stated, state, schedule = [a, p, m, s], a, [("add", p), ("multiply", m), ("subtract", s)]
    else:
        a, p, m = draw(10, 99), draw(10, 99), draw(15, 25) if late else draw(3, 14)
        stated, state, schedule = [a, p, m], a, [("add", p), ("remainder", m)]
    return BoardCase(
        id=f"{family}_{number:03}",
        family=family,
        question=_QUESTIONS[family].format(*stated),
        initial_state=state,
        schedule=schedule,
        answer=_states(state, schedule)[-1],
        stratum=_STRATA[family][late],
    )


def _require_digest(what: str, found: str, expected: str) -> None:
    if found != expected:
        raise CheckFailed(
            f"the board's {what} is not the contract's\n  expected SHA-256 {expected}\n  found    SHA-256 {found}"
        )

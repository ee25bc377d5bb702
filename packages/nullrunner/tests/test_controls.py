"""The controls' draws, written out again from O5 and O6, and the outcome that their verdicts give."""

import random

import pytest

from nullrunner.audit.controls import planted_fraction, run_steps
from nullrunner.formats.outcome_v1 import decide, headline, verdict_of
from nullrunner.formats.settings_v1 import Options
from nullrunner.tables.items import Items

from . import batteries

ROWS = [(row["id"], f"{row['text']} {row['position']}", row["label"]) for row in batteries.questions()]
D, P, N = "DISQUALIFIED", "PASS", "NOT_SCORABLE"


def steps(rows, **options):
    groups, texts, labels = map(list, zip(*rows, strict=True))
    found = run_steps(Items(texts, labels, ["_all"] * len(rows), groups), Options(**options))
    return {step.name: list(zip(groups, step.items.texts, step.items.labels, strict=True)) for step in found}


@pytest.mark.parametrize("s", range(4))
def test_the_planted_cue_is_the_contracts_draw(s):
    chosen = random.Random(20261029 + s).sample([row for row in sorted(ROWS) if row[2] == 1], 72)
    expected = [(group, text + "x" * ((group, text, label) in chosen), label) for group, text, label in ROWS]
    assert steps(ROWS, shuffle_within="id")[f"planted-{s}"] == expected


def test_the_shuffle_is_the_contracts_draw():
    draws, drawn = random.Random(20261027), {}
    for group in sorted({row[0] for row in ROWS}):
        inside = sorted(row for row in ROWS if row[0] == group)
        labels = [row[2] for row in inside]
        draws.shuffle(labels)
        drawn.update(zip(inside, labels, strict=True))
    assert steps(ROWS, shuffle_within="id")["shuffled-0"] == [(*row[:2], drawn[row]) for row in ROWS]


def test_the_files_order_changes_no_draw():
    forwards, backwards = steps(ROWS, group_key="id"), steps(ROWS[::-1], group_key="id")
    assert list(forwards) == [*(f"planted-{s}" for s in range(4)), *(f"shuffled-{i}" for i in range(10)), "primary"]
    assert forwards == {name: rows[::-1] for name, rows in backwards.items()}
    assert len({tuple(rows) for rows in forwards.values()}) == 15


def test_the_planted_fraction_falls_at_1496_items():
    assert (planted_fraction(1495), planted_fraction(1496)) == (0.6, 0.3)


@pytest.mark.parametrize(
    ("primary", "planted", "shuffled", "wording"),
    [
        (D, [D, D, D, P], [P], "DISQUALIFIED: labels recoverable from surface"),
        (P, [D] * 4, [N], "PASS: no surface cue detected at this n"),
        (N, [D] * 4, [P], "NOT_SCORABLE"),
        (D, [D, D, N, P], [P], "INVALID: planted cue not detected"),
        (D, [P] * 4, [D], "INVALID: planted cue not detected"),
        (P, [D] * 4, [D], "control failed"),
        (P, [D] * 4, [D] * 3 + [P] * 7, "PASS: no surface cue detected at this n"),
        (P, [D] * 4, [D] * 4 + [P] * 6, "control failed"),
    ],
)
def test_the_outcome_in_the_contracts_words(primary, planted, shuffled, wording):
    found = decide({"verdict": primary}, planted, shuffled, n=700)
    assert headline(found.status) == wording
    assert found.shuffled_fired == shuffled.count(D)


def test_the_power_caveat_stops_at_700():
    assert [decide({"verdict": P}, [D] * 4, [P], n=n).power_caveat for n in (699, 700)] == [True, False]


def test_the_edges_of_the_verdict_and_of_borderline():
    found = [verdict_of(p, 0.05) for p in (0.0249, 0.025, 0.0499, 0.05, 0.0999, 0.1)]
    assert found == [(D, False), (D, True), (D, True), (P, True), (P, True), (P, False)]

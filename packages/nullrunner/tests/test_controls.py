"""The controls of O5 and O6, and the outcome that their verdicts give."""

import pytest

from nullrunner.audit.controls import run_steps
from nullrunner.formats.outcome_v1 import decide, stored_wording, verdict_of
from nullrunner.formats.settings_v1 import AuditSettings
from nullrunner.items.labelled import Items

from . import batteries

ROWS = [(row["id"], f"{row['text']} {row['position']}", row["label"]) for row in batteries.questions()]
D, P, N = "DISQUALIFIED", "PASS", "NOT_SCORABLE"


def steps(rows, **options):
    groups, texts, labels = map(list, zip(*rows, strict=True))
    found = run_steps(Items(texts, labels, ["_all"] * len(rows), groups), AuditSettings(**options))
    return {step.name: list(zip(groups, step.items.texts, step.items.labels, strict=True)) for step in found}


def decided(primary, planted, shuffled, *, n):
    verdicts = {"planted": planted, "shuffled": shuffled, "primary": [primary]}
    return decide([{"name": name, "verdict": verdict} for name, each in verdicts.items() for verdict in each], n=n)


def test_the_draws_are_those_that_were_released():
    rows = [(f"q{number // 4}", "abcdefghijkl"[number], int(number % 4 > 0)) for number in range(12)]
    found = steps(rows, shuffle_within="id")
    marked = ["".join(text[0] for _, text, _ in found[f"planted-{s}"] if text.endswith("x")) for s in range(4)]
    assert marked == ["cdhkl", "dfgkl", "fghjk", "bcfgk"]
    assert "".join(text for _, text, label in found["shuffled-0"] if label == 0) == "cfk"


@pytest.mark.parametrize(("questions", "marked"), [(40, 72), (373, 671), (374, 337)])
def test_the_cue_goes_on_60_percent_of_label_1_or_from_1496_items_on_30_and_nothing_else_changes(questions, marked):
    rows = [(row["id"], row["text"], row["label"]) for row in batteries.questions(questions)]
    changed = [(old, new) for old, new in zip(rows, steps(rows)["planted-0"], strict=True) if old != new]
    assert len(changed) == marked
    assert all(new == (group, text + "x", 1) and label == 1 for (group, text, label), new in changed)


def test_a_shuffle_keeps_each_text_and_one_key_in_each_question_and_moves_three_keys_in_four():
    shuffles = [rows for name, rows in steps(ROWS, group_key="id").items() if name.startswith("shuffled")]
    for rows in shuffles:
        assert [row[:2] for row in rows] == [row[:2] for row in ROWS]
        assert [group for group, _, label in rows if label == 0] == [f"q{number}" for number in range(40)]
    stayed = sum(row in ROWS for rows in shuffles for row in rows if row[2] == 0)
    assert 75 <= stayed <= 125  # of 400


def test_the_files_order_changes_no_draw():
    forwards, backwards = steps(ROWS, group_key="id"), steps(ROWS[::-1], group_key="id")
    assert list(forwards) == [*(f"planted-{s}" for s in range(4)), *(f"shuffled-{i}" for i in range(10)), "primary"]
    assert forwards == {name: rows[::-1] for name, rows in backwards.items()}
    assert len({tuple(rows) for rows in forwards.values()}) == 15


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
    found = decided(primary, planted, shuffled, n=700)
    assert stored_wording(found) == wording
    assert found.shuffled_fired == shuffled.count(D)


def test_the_power_caveat_stops_at_700():
    assert [decided(P, [D] * 4, [P], n=n).power_caveat for n in (699, 700)] == [True, False]


def test_the_edges_of_the_verdict_and_of_borderline():
    found = [verdict_of(p, 0.05) for p in (0.0249, 0.025, 0.0499, 0.05, 0.0999, 0.1)]
    assert found == [(D, False), (D, True), (D, True), (P, True), (P, True), (P, False)]

"""A new kind of task, or a new rule, is one file. Its scores reach the result, the report and the exports."""

import csv
import math
import re
import shutil

import numpy as np
import pytest

import lmtrial
from custody import BadInput, CheckFailed
from lmtrial.core.rows import ScoresHeader
from lmtrial.core.scores import RIGHT_OR_WRONG, Mark, Scale, Scores
from lmtrial.formats.tables import table_bytes
from lmtrial.scorers import catalog as rules
from lmtrial.scorers.last_number import LastNumber
from lmtrial.stats import intervals
from lmtrial.steps.corrections import correction_notes
from lmtrial.tasks.kinds import catalog as kinds

from .toy_kind import Completion, Probability
from .toy_scorer import Stars
from .trials import SUMS, Scripted, findings_of, hash_again, rewrite, write_trial

STARS = {"file": "sums.jsonl", "prompt": SUMS["prompt"], "answer": "stars", "max_tokens": 12}
LIKELY = {"file": "sums.jsonl", "prompt": SUMS["prompt"], "answer": "probability", "target": " yes"}


def number_in(prompt):
    return int(re.findall(r"is (\d+)", prompt)[-1])


def engine():
    """Question n of the twelve gets n % 7 stars, and its target has the probability 1 / (n + 1)."""
    return Scripted(
        score=lambda model, prompt, choice: -math.log(number_in(prompt) + 1),
        reply=lambda model, prompt: "*" * (number_in(prompt) % 7),
    )


def add_rules(monkeypatch, *added):
    monkeypatch.setattr(rules, "SCORERS", (*added, *rules.SCORERS))


def test_a_toy_kind_and_a_toy_rule_reach_the_result_the_report_and_the_exports(tmp_path, monkeypatch):
    add_rules(monkeypatch, Stars, Probability)
    monkeypatch.setattr(kinds, "KINDS", (Completion(), *kinds.KINDS))
    folder = write_trial(tmp_path / "trial", models=["small"], tasks={"rated": STARS, "likely": LIKELY})
    engine().run(folder)
    stars, likely = [0, 1, 2, 3, 4, 5, 0, 0, 1, 2, 3, 4], [1 / (n + 1) for n in range(12)]

    cells = lmtrial.verify(folder)["cells"]
    assert cells["small/rated"]["score"] == pytest.approx(25 / 12, abs=1e-6)
    assert cells["small/rated"]["counts"] | {"scored": 11, "unparsed": 1} == cells["small/rated"]["counts"]
    assert cells["small/likely"]["score"] == pytest.approx(sum(likely) / 12, abs=1e-6)
    assert [cells[name]["accuracy"] for name in cells] == [None, None]

    for suffix in ("md", "csv"):
        lmtrial.export(folder, out=tmp_path / f"out.{suffix}")
    for text in ((folder / "report.html").read_text(), (tmp_path / "out.md").read_text()):
        for words in ("Stars on rated", "2.083", "Probability on likely", "25.9%", Stars.method):
            assert words in text
    with (tmp_path / "out.csv").open(newline="") as stream:
        assert [float(row["score"]) for row in csv.DictReader(stream)] == pytest.approx([*stars, *likely])


class StoredStars(Stars):
    stored = True
    marked = 0
    fails_at = None

    def mark_response(self, response, case):
        if case.row["question"] == self.fails_at:
            raise BadInput("the rule failed")
        StoredStars.marked += 1
        return super().mark_response(response, case)


@pytest.fixture
def stored(tmp_path, monkeypatch):
    add_rules(monkeypatch, StoredStars)
    monkeypatch.setattr(StoredStars, "marked", 0)
    return write_trial(tmp_path / "trial", models=["small"], tasks={"rated": STARS})


def test_only_run_calls_a_stored_rule_and_its_failure_loses_no_response(stored, monkeypatch):
    monkeypatch.setattr(StoredStars, "fails_at", "What is 0 plus 1?")
    lmtrial.lock(stored)
    first, second = engine(), engine()
    with pytest.raises(BadInput, match="the rule failed"):
        first.run(stored)
    monkeypatch.setattr(StoredStars, "fails_at", None)
    second.run(stored)
    assert (len(first.asked), len(second.asked), StoredStars.marked) == (12, 0, 12)

    found = lmtrial.verify(stored)
    lmtrial.export(stored, out=stored.parent / "rows.csv")
    assert (found["cells"]["small/rated"]["score"], StoredStars.marked) == (2.083333, 12)
    assert any("as they are stored" in note for note in found["notes"])


def test_stored_marks_never_pass_for_those_of_other_responses(stored):
    engine().run(stored)
    for name in ("results", "parts"):
        shutil.rmtree(stored / name)
    with pytest.raises(CheckFailed, match="does not hold the marks of"):
        Scripted(reply=lambda model, prompt: "*").run(stored)


def test_a_stored_mark_outside_its_scale_is_refused(stored):
    engine().run(stored)
    (path,) = (stored / "marks").rglob("*.parquet")
    (part,) = findings_of(stored).marked("small/rated").parts
    header = ScoresHeader(scores=findings_of(stored).plan.cells["small/rated"].scores, index=0, part_sha256=part.sha256)
    rewrite(path, table_bytes([Mark(6.0, "scored")] * 12, header))
    hash_again(stored)
    with pytest.raises(CheckFailed, match="outside its scale"):
        lmtrial.verify(stored)


class FirstNumber(LastNumber):
    id = "last_number@999"

    def parse(self, response):
        return super().parse(response.split()[0])


def test_a_folder_verifies_by_its_own_rule_and_says_what_a_corrected_one_would_change(tmp_path, monkeypatch):
    claims = {"adds": {"of": "small/sums", "over": 0.6}}
    folder = write_trial(tmp_path / "trial", models=["small"], tasks={"sums": SUMS | {"max_tokens": 12}}, claims=claims)
    Scripted(reply=lambda model, prompt: f"{max(number_in(prompt), 2)} {number_in(prompt) + 1}").run(folder)
    assert not any("rule" in note for note in lmtrial.verify(folder)["notes"])

    add_rules(monkeypatch, FirstNumber)
    found = findings_of(folder)
    notes = list(correction_notes(found))
    assert (found.result.cells["small/sums"].right, found.result.claims["adds"].verdict) == (12, "supported")
    assert "would change 11 of its 12 marks" in notes[0]
    assert "By today's rules it would be contradicted" in notes[1]


@pytest.mark.parametrize(
    ("values", "scale"),
    [([0.1], RIGHT_OR_WRONG), ([5.5], Stars.scale), ([-1.0], Stars.scale), ([math.nan], Scale(low=None, high=None))],
)
def test_scores_refuse_a_value_that_their_scale_cannot_mean(values, scale):
    with pytest.raises(ValueError, match="score"):
        Scores(np.array(values), np.array([0]), np.array([1.0]), scale)


def test_an_accuracy_refuses_scores_that_are_not_right_or_wrong():
    with pytest.raises(ValueError, match="neither 0 nor 1"):
        intervals.accuracy(np.full(100, 0.1), None)

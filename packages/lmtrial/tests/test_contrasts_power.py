"""The power that `plan` states for claims over suites and seeds."""

import numpy as np
import pytest
from scipy import stats

import lmtrial
from lmtrial.stats.general import SumOfParts
from lmtrial.stats.parts import mean_part

from .tables import claim, scores_of, seeded_trial, write_table


@pytest.mark.slow
def test_plan_takes_the_variances_from_a_pilot_and_says_what_helps(tmp_path, cli):
    folder, _ = seeded_trial(tmp_path / "t", 1000, claims={"main": claim("ours/a", "base/a", expect=0.1)})
    assumed = lmtrial.plan(folder)
    assert any("3 seeds as typical" in warning for warning in assumed["warnings"])
    lmtrial.run(folder)
    before, after = assumed["claims"]["main"], lmtrial.plan(folder)["claims"]["main"]
    assert (before["pilot"], after["pilot"], after["helps_most"]) == (None, 1, "replicates")
    assert after["power"] < 0.5 < before["power"]
    # Seeds that spread by 7.5 and 4.2 points need 7 a side by Student's test, and no number of questions will do.
    assert (after["needed_n"], after["needed_replicates"] in (7, 8, 9)) == (None, True)
    assert "More seeds help most" in cli("lmtrial", "plan", folder).out


def test_the_least_difference_of_one_score_on_a_suite_has_the_power_that_is_stated(tmp_path):
    """Near 0, the variance at the limit is far from that at the null."""
    claims = {"solves": claim("m/core", 0, margin=0.05)}
    for on in ("core", "whole"):
        claims[f"flips_{on}"] = claim(f"m/{on}", f"n/{on}", measure="flips", test="less", margin=0.15)
    scores = scores_of(["m", "n"], {"a": 100, "b": 100, "whole": 200})
    found = lmtrial.plan(write_table(tmp_path / "t", scores, suites={"core": {"tasks": ["a", "b"]}}, claims=claims))
    least = {name: planned["detectable"] for name, planned in found["claims"].items()}
    assert least["flips_core"] == pytest.approx(least["flips_whole"], abs=0.012)  # one task's power is an exact sum
    members = [mean_part((np.arange(100) < right) / 2, (0, 0.5)) for right in range(41)]
    supported = [[SumOfParts([a, b]).interval(0.05 / 3)[0] > 0.05 for a in members] for b in members]
    chances = stats.binom.pmf(range(41), 100, least["solves"])
    assert chances @ supported @ chances == pytest.approx(0.8, abs=0.05)

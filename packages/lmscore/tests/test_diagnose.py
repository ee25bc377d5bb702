"""A toy scorer forces each branch of the decision rule, through the real run."""

import pytest
from toys import raw_checkpoint, write_raw

import lmscore
from lmscore.engine.calls import TOLERANCES
from lmscore.likelihood.protocol import LIKELIHOOD
from lmscore.runner.running import run

from .helpers import EXECUTIONS, ToyScorer, write_cases

# For the correct candidate, and then for the others: one token's log-likelihood, EOS's, and that of EOS's best rival.
# The correct candidate has about 40 tokens, and the shortest other has 12.
FORCED = {
    "correct_update_not_preferred": [(-2.0, -0.1, -3.0), (-1.0, -9.0, -1.0)],
    "correct_update_latent_but_loses_sequence_decoding": [(-1.0, -0.1, -3.0), (-1.5, -9.0, -1.0)],
    "correct_update_latent_but_loses_termination": [(-0.1, -3.0, -0.1), (-2.0, -9.0, -1.0)],
    "correct_update_latent_but_loses_joint_eos_likelihood": [(-0.1, -5.0, -6.0), (-0.4, -0.1, -3.0)],
    "correct_update_and_termination_preferred": [(-0.1, -0.1, -3.0), (-2.0, -9.0, -1.0)],
}
NOT_PREFERRED, _, TERMINATION, _, PREFERRED = FORCED
MIXED = "correct_update_likelihood_preferred_but_decoding_or_termination_loses"


def scored(tmp_path, rule, **options):
    sealed = run(LIKELIHOOD, {**write_raw(tmp_path), "out": tmp_path / "r.json", **options}, load=ToyScorer(rule).load)
    return lmscore.verify(sealed.path).result


@pytest.mark.parametrize("diagnosis", FORCED)
def test_one_case_gets_each_diagnosis_and_decides_the_aggregate(tmp_path, diagnosis):
    result = scored(tmp_path, lambda index, pair: FORCED[diagnosis if index < 5 else PREFERRED][index % 5 > 0])
    assert [row["diagnosis"] for row in result["rows"]] == [diagnosis, *[PREFERRED] * 5]
    overall = {NOT_PREFERRED: "correct_update_not_consistently_preferred", PREFERRED: PREFERRED}.get(diagnosis, MIXED)
    assert result["summary"]["overall_diagnosis"] == overall
    assert result["summary"]["diagnosis_counts"][diagnosis] == (6 if diagnosis == PREFERRED else 1)


def test_a_tie_is_no_win_and_ranks_in_class_order(tmp_path):
    row = scored(tmp_path, lambda index, pair: (-0.5, -0.1, -3.0))["rows"][0]
    assert (row["normalized_winner"], row["diagnosis"]) == (None, NOT_PREFERRED)
    assert row["rankings"]["normalized_log_likelihood"] == [each["candidate_class"] for each in row["candidates"]]


def test_eos_tied_for_first_has_rank_1_and_is_not_unique(tmp_path):
    row = scored(tmp_path, lambda index, pair: (-2.0 if index % 5 else -0.1, -1.0, -1.0))["rows"][0]
    eos = row["candidates"][0]["eos"]
    assert (eos["rank"], eos["is_unique_top1"], eos["margin_to_top1"], row["diagnosis"]) == (1, False, 0, TERMINATION)


@pytest.mark.parametrize(("gap", "close"), [(5e-5, ["normalized", "total", "candidate_plus_eos"]), (2e-4, [])])
def test_a_winner_decided_by_less_than_the_tolerance_is_marked(tmp_path, gap, close):
    cases = write_cases(tmp_path, [{"id": "q", "prompt": "p", "candidates": ["aaaa", "bbbb"], "correct": 0}])
    row = scored(tmp_path, lambda index, pair: (-1 - gap * index, -1.0, -2.0), cases=cases)["rows"][0]
    assert (row["total_winner"], row["close_winners"]) == ("0", close)


def test_the_summary_counts_labelled_cases_under_each_metric(tmp_path):
    cases = [
        {"id": "a", "prompt": "p", "candidates": ["xxxx", "y"], "correct": 0},
        {"id": "b", "prompt": "p", "candidates": ["z"]},
    ]
    options = {"cases": write_cases(tmp_path, cases), "primary_metric": "total"}
    result = scored(tmp_path, lambda index, pair: (-2.0 if index else -1.0, -1.0, -2.0), **options)
    counts = [result["summary"][f"correct_unique_top1_{name}"] for name in ("normalized", "total", "primary")]
    assert (counts, result["summary"]["labelled_cases"], result["summary"]["cases"]) == ([1, 0, 0], 1, 2)
    assert [result["rows"][1][key] for key in ("total_winner", "correct_unique_top1_total", "diagnosis")] == [
        "0",
        None,
        None,
    ]


@pytest.mark.parametrize("execution", EXECUTIONS)
def test_a_real_model_has_no_winner_between_equal_candidates_or_an_eos_that_is_tied(tmp_path, execution):
    checkpoint = raw_checkpoint(tie_embeddings=False)
    head = checkpoint["model"]["head.weight"]
    head[:2], head[2:4] = 100 * head[5], -100 * head[5]  # one of these two pairs is tied for first
    cases = write_cases(tmp_path, [{"id": "q", "prompt": "same", "candidates": [" xy", " xy"], "correct": 0}])
    ranks = []
    for eos in (0, 2):
        out = tmp_path / f"{eos}.json"
        row = lmscore.run(
            **write_raw(tmp_path, checkpoint), cases=cases, execution=execution, eos=[eos], out=out
        ).result["rows"][0]
        assert [row[f"{name}_winner"] for name in ("normalized", "total", "candidate_plus_eos")] == [None] * 3
        assert row["eos_unique_top1_after_correct"] is False
        ranks.append(row["candidates"][0]["eos"]["rank"])
    assert min(ranks) == 1


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize(("share", "close"), [(0.9, True), (1.1, False)])
def test_in_half_precision_close_calls_go_by_the_dtypes_stored_tolerance(tmp_path, monkeypatch, dtype, share, close):
    cases = write_cases(tmp_path, [{"id": "q", "prompt": "p", "candidates": ["a", "b"], "correct": 0}])
    gap = share * TOLERANCES[dtype]
    result = scored(tmp_path, lambda index, pair: (-1 - gap * index, -1.0, -1 - gap), cases=cases, dtype=dtype)
    (row,) = result["rows"]
    assert (result["schema"], result["tolerance"]) == ("candidate_likelihood_v2", TOLERANCES[dtype])
    assert ("normalized" in row["close_winners"], row["candidates"][0]["eos"]["is_close"]) == (close, close)
    monkeypatch.setitem(TOLERANCES, dtype, 1e-9)
    assert lmscore.verify(tmp_path / "r.json").result == result

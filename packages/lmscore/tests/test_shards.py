import shutil

import pytest
from toys import raw_checkpoint, write_raw

import custody
import lmscore
from custody import BadInput, CheckFailed
from lmscore.likelihood import jobs
from lmscore.likelihood.protocol import LIKELIHOOD
from lmscore.runner.running import run

from .helpers import CASES, never_loads, token_values, write_cases


@pytest.fixture
def options(tmp_path):
    return {**write_raw(tmp_path), "cases": write_cases(tmp_path), "out": tmp_path / "shards"}


def shards(options, count=3, **changes):
    return [lmscore.run(**{**options, **changes}, shard=f"{index}/{count}").path for index in range(count)]


@pytest.mark.parametrize("count", [1, 3, 4])
def test_merged_shards_equal_one_independent_run_exactly(options, tmp_path, count):
    paths = shards(options, count, execution="independent")
    whole = lmscore.run(**{**options, "out": tmp_path / "whole.json"}, execution="independent").result
    merged = lmscore.verify(lmscore.merge(paths[::-1], out=tmp_path / "a" / "b" / "merged.json").path, replay=True)
    for key in ("schema", "rows", "summary", "bindings", "records_sha256"):
        assert merged.result[key] == whole[key]
    assert merged.replay.largest_difference == 0
    assert [each["sha256"] for each in merged.result["merged_from"]] == [custody.sha256_file(path) for path in paths]


def test_merged_shards_equal_one_shared_run_within_the_tolerance(options, tmp_path):
    shards(options)
    merged = lmscore.merge(options["out"], out=tmp_path / "merged.json").result
    whole = lmscore.run(**{**options, "out": tmp_path / "whole.json"}).result
    assert merged["summary"] == whole["summary"]
    assert token_values(merged) == pytest.approx(token_values(whole), abs=1e-4)


def test_a_missing_repeated_or_foreign_shard_is_refused(options, tmp_path):
    good = shards(options)
    other_model = write_raw(tmp_path, raw_checkpoint(seed=1), name="other.pt")
    other_cases = write_cases(tmp_path, [{**CASES[0], "correct": 1}, *CASES[1:]], "other.jsonl")
    wrong = {
        "missing shards: 1/3": [],
        "shard 0 is repeated": [good[1], shutil.copy(good[0], tmp_path)],
        "foreign.*shard count": shards(options, 4)[1:2],
        "foreign.*model.checkpoint": shards(options, **other_model)[1:2],
        "foreign.*inputs": shards(options, cases=other_cases)[1:2],
        "foreign.*study.run.execution": shards(options, execution="independent")[1:2],
        "a whole result": [lmscore.merge(good, out=tmp_path / "whole.json").path],
    }
    for message, extra in wrong.items():
        with pytest.raises(CheckFailed, match=message):
            lmscore.merge([good[0], good[2], *extra], out=tmp_path / "merged.json")
    assert not (tmp_path / "merged.json").exists()


def test_running_again_skips_a_finished_shard_and_never_takes_a_stale_one(options, tmp_path):
    first, second = shards(options, 2)
    again = run(LIKELIHOOD, {**options, "shard": "0/2"}, load=never_loads)
    assert (again.reused, again.path) == (True, first)
    first.replace(second)
    with pytest.raises(CheckFailed, match="another shard than its name says"):
        lmscore.run(**options, shard="1/2")
    write_cases(tmp_path, CASES[::-1])
    fresh = lmscore.run(**options, shard="1/2")
    assert (fresh.reused, fresh.path == second) == (False, False)


def test_a_deviation_written_between_shards_is_late_for_the_whole(options, tmp_path):
    study = lmscore.freeze(**{**options, "out": tmp_path / "study.toml"}).path
    custody.lock(study)
    lmscore.run(study=study, shard="1/2", out=options["out"])
    custody.deviate(tmp_path, "A node failed.", step="shard 0")
    lmscore.run(study=study, shard="0/2", out=options["out"])
    merged = lmscore.verify(lmscore.merge(options["out"], out=tmp_path / "merged.json").path)
    assert (merged.result["standing"], "DEVIATION_1.md is late" in merged.notes[0]) == ("locked", True)


@pytest.mark.parametrize(
    ("shard", "message"), [("2/2", "I from 0"), ("1", "I/N"), ("-1/2", "I/N"), ("0/5", "only 4 cases")]
)
def test_a_shard_that_cannot_be_is_refused(options, shard, message):
    with pytest.raises(BadInput, match=message):
        lmscore.plan(**options, shard=shard)


def test_a_finished_shard_from_another_device_is_not_taken(options):
    lmscore.run(**options, shard="0/2", device="cpu")
    with pytest.raises(CheckFailed, match="was run on cpu"):
        lmscore.run(**options, shard="0/2", device="cuda")


def test_merged_shards_in_half_precision_warn_and_replay_exactly(options, tmp_path):
    shards(options, dtype="bfloat16")
    merged = lmscore.verify(lmscore.merge(options["out"], out=tmp_path / "merged.json").path, replay=True)
    assert (merged.replay.calls, merged.replay.largest_difference) == (9, 0)
    assert "`shared` can differ from `independent`" in merged.result["warnings"][0]


@pytest.fixture
def many(monkeypatch):
    """Four cases count as too many for each shard to tokenize. Gives the ids of those that are tokenized."""
    seen, real = [], jobs.tokenize
    monkeypatch.setattr("lmscore.likelihood.protocol._QUICK_CHARACTERS", 0)
    monkeypatch.setattr(
        jobs, "tokenize", lambda cases, tokenizer: seen.extend(case.id for case in cases) or real(cases, tokenizer)
    )
    return seen


@pytest.mark.parametrize("pinned", [False, True])
def test_a_shard_of_many_cases_tokenizes_only_its_own_and_merges_to_the_whole(options, many, tmp_path, pinned):
    options |= {"execution": "independent"}
    if pinned:
        options = {"study": lmscore.freeze(**{**options, "out": tmp_path / "study.toml"}).path, "out": options["out"]}
    many.clear()
    paths = shards(options, 2)
    assert many == [case["id"] for case in CASES]
    shard = lmscore.verify(paths[0], replay=True)
    assert (shard.result["schema"], "`merge` checks it" in shard.unchecked[0]) == (
        "candidate_likelihood_shard_v2",
        True,
    )
    merged = lmscore.verify(lmscore.merge(paths, out=tmp_path / "merged.json").path).result
    whole = lmscore.run(**{**options, "out": tmp_path / "whole.json"}).result
    for key in ("schema", "inputs", "rows", "summary", "bindings"):
        assert merged[key] == whole[key]


def test_a_pin_on_the_tokens_that_shards_left_to_merge_stops_it(options, many, tmp_path):
    text = lmscore.freeze(**{**options, "out": tmp_path / "study.toml"}).path.read_text()
    (tmp_path / "other.toml").write_text(
        text.replace(lmscore.plan(**{**options, "out": None})["tokenized_candidate_manifest_sha256"], "0" * 64)
    )
    paths = shards({"study": tmp_path / "other.toml", "out": options["out"]}, 2)
    with pytest.raises(CheckFailed, match="pin tokenized_candidate_manifest_sha256 does not hold"):
        lmscore.merge(paths, out=tmp_path / "merged.json")
    assert not (tmp_path / "merged.json").exists()

import re

import pytest
from tampering import changed, places, saved
from toys import flip_a_weight_byte, raw_checkpoint, write_llama, write_raw

import custody
import lmscore
from custody import BadInput, CheckFailed
from lmscore.likelihood.protocol import LIKELIHOOD
from lmscore.runner.results import assemble, provenance_and_records
from lmscore.runner.running import run

from .helpers import ToyScorer, write_cases

UNREPLAYED = "Not checked: that the model gives these records (--replay)."


@pytest.fixture
def sealed(tmp_path):
    study = lmscore.freeze(**write_raw(tmp_path), cases=write_cases(tmp_path), out=tmp_path / "study.toml")
    return lmscore.run(study=study.path, out=tmp_path / "result.json")


@pytest.mark.parametrize("version", [1, 2])
def test_a_change_to_any_field_is_refused_and_never_crashes(sealed, tmp_path, version):
    if version == 2:
        study = (tmp_path / "study.toml").read_text().replace("model_study_v1", "model_study_v2")
        (tmp_path / "second.toml").write_text(study)
        sealed = lmscore.run(study=tmp_path / "second.toml", out=tmp_path / "second.json")
    for place in places(sealed.result):
        if version == 2 and place[0] not in ("schema", "tolerance", "chat_variables", "chat_date", "decision_rule"):
            continue
        if place[0] == "code" and len(place) > 2 and place[-1] != "lmscore/model.py":
            continue
        for forged in (changed(sealed.result, place), changed(sealed.result, place, lambda value: [[]])):
            with pytest.raises(BadInput if place == ("schema",) else CheckFailed):
                lmscore.verify(saved(forged, tmp_path))


def test_the_first_field_that_differs_is_named(cli, sealed, tmp_path):
    forged = changed(sealed.result, ("rows", 1, "candidates", 0, "total_log_likelihood"))
    outcome = cli("lmscore", "verify", saved(forged, tmp_path))
    assert (outcome.code, "rows[1].candidates[0].total_log_likelihood should be" in outcome.err) == (1, True)


def test_a_consistent_forgery_passes_alone_and_fails_its_digest_and_its_replay(sealed, tmp_path):
    provenance, records = provenance_and_records(LIKELIHOOD, sealed.result)
    records[1]["candidates"][0]["candidate_token_log_likelihoods"][2] -= 0.01
    path = saved(assemble(LIKELIHOOD, provenance, records), tmp_path)
    assert lmscore.verify(path).result["rows"] != sealed.result["rows"]
    with pytest.raises(CheckFailed, match="not the pinned file"):
        lmscore.verify(path, sha256=sealed.sha256)
    with pytest.raises(CheckFailed, match=r"case '007', candidate 'milk' differs by 0\.01"):
        lmscore.verify(path, replay=True)
    assert lmscore.verify(path, replay=True, tolerance=0.1).replay.largest_difference == pytest.approx(0.01, abs=1e-4)


def test_a_replay_needs_the_recorded_model_and_nothing_else(sealed, tmp_path):
    (tmp_path / "cases.jsonl").unlink()
    moved = (tmp_path / "toy.pt").rename(tmp_path / "moved.pt")
    replay = lmscore.verify(sealed.path, sha256=sealed.sha256.upper(), replay=True, ckpt=moved).replay
    assert (replay.calls, replay.largest_difference) == (9, 0)
    write_raw(tmp_path, raw_checkpoint(seed=1))
    with pytest.raises(CheckFailed, match=r"toy\.pt is not the pinned file"):
        lmscore.verify(sealed.path, replay=True)


@pytest.mark.parametrize("file", ["cases.jsonl", "toy.pt", "tokenizer.json"])
def test_a_pinned_file_at_its_recorded_path_must_hold_and_one_that_is_gone_is_named_last(cli, sealed, tmp_path, file):
    assert cli("lmscore", "verify", "result.json").out.splitlines()[-1] == UNREPLAYED
    flip_a_weight_byte(tmp_path / file)
    outcome = cli("lmscore", "verify", "result.json")
    assert (outcome.code, f"{file} has changed since the run" in outcome.err) == (1, True)
    (tmp_path / file).unlink()
    outcome = cli("lmscore", "verify", "result.json")
    assert (outcome.code, outcome.out.splitlines()[-1].startswith(f"Not checked: {file} (not there); ")) == (0, True)


def test_an_exploratory_result_outlives_its_files_and_says_so(tmp_path):
    path = lmscore.run(model=write_llama(tmp_path / "m"), cases=write_cases(tmp_path), out=tmp_path / "r.json").path
    flip_a_weight_byte(tmp_path / "m/model.safetensors")
    assert lmscore.verify(path).unchecked == (f"{tmp_path / 'm/model.safetensors'} (changed since the run)",)


def test_a_lock_that_is_missing_is_named_last(cli, sealed, tmp_path):
    lock = custody.lock(tmp_path / "study.toml").path
    lmscore.run(study=tmp_path / "study.toml", out=tmp_path / "locked.json")
    assert "Not checked" not in cli("lmscore", "verify", "locked.json", "--replay").out
    lock.unlink()
    assert cli("lmscore", "verify", "locked.json").out.splitlines()[-1].startswith("Not checked: the lock study.toml")


def test_a_result_whose_whole_floats_lost_their_point_names_the_cause(tmp_path):
    scorer = ToyScorer(lambda index, pair: (-1.0, -1.0, -2.0))
    text = run(LIKELIHOOD, {**write_raw(tmp_path), "out": tmp_path / "r.json"}, load=scorer.load).path.read_text()
    (tmp_path / "copy.json").write_text(re.sub(r"(\d)\.0(,?)\n", r"\1\2\n", text))  # as `jq .` writes them
    with pytest.raises(CheckFailed, match="jq"):
        lmscore.verify(tmp_path / "copy.json")


def test_a_result_cannot_widen_its_own_replay(sealed, tmp_path):
    provenance, records = provenance_and_records(LIKELIHOOD, sealed.result)
    records[1]["candidates"][0]["candidate_token_log_likelihoods"][2] -= 0.01
    generous = {**provenance, "tolerance": 1.0, "chat_variables": {}, "chat_date": None}
    with pytest.raises(CheckFailed, match=r"differs by 0\.01"):
        lmscore.verify(saved(assemble(LIKELIHOOD, generous, records), tmp_path), replay=True)

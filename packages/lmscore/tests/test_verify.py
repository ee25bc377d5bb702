import pytest
from tampering import changed, places, saved
from toys import raw_checkpoint, write_raw

import lmscore
from custody import BadInput, CheckFailed
from lmscore.likelihood.protocol import LIKELIHOOD
from lmscore.runner.results import assemble, provenance_and_records

from .helpers import write_cases


@pytest.fixture
def sealed(tmp_path):
    study = lmscore.freeze(**write_raw(tmp_path), cases=write_cases(tmp_path), out=tmp_path / "study.toml")
    return lmscore.run(study=study.path, out=tmp_path / "result.json")


def test_a_change_to_any_field_is_refused_and_never_crashes(sealed, tmp_path):
    for place in places(sealed.result):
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

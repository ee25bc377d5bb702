"""Stored results and studies keep opening."""

from pathlib import Path

import pytest
import stored

import lmscore
from custody import CheckFailed
from lmscore.likelihood.protocol import LIKELIHOOD
from lmscore.runner.results import schemas_of

SAMPLES = Path(__file__).parent / "samples"


@pytest.mark.parametrize("schema", schemas_of(LIKELIHOOD))
def test_the_sample_of_each_schema_verifies_and_fits_the_published_json_schema(schema, tmp_path):
    result = lmscore.verify(stored.unpacked(SAMPLES, schema, tmp_path)).result
    assert result["schema"] == schema
    stored.assert_fits_its_json_schema(LIKELIHOOD, result)


@pytest.mark.parametrize(
    "study", [*sorted(SAMPLES.glob("*.toml")), "smollm2", "raw260k"], ids=lambda study: Path(study).stem
)
def test_a_study_file_opens_whole(study):
    stored.assert_study_opens_whole(LIKELIHOOD, study)


def test_what_the_release_made_verifies_replays_merges_and_reports(tmp_path):
    stored.assert_the_releases_work_lives_on(lmscore, stored.made_by_the_release(SAMPLES, tmp_path))


def test_no_sample_depends_on_the_wording_of_a_sentence_outside_its_format(tmp_path):
    stored.assert_samples_verify_with_every_sentence_reworded(LIKELIHOOD, SAMPLES, tmp_path)


@pytest.mark.parametrize("other", [1e-6, 8e-5, 12e-5, 0.1])
def test_a_sample_holds_the_tolerance_of_close_calls(other, tmp_path, monkeypatch):
    path = stored.unpacked(SAMPLES, "close_calls", tmp_path)
    rows = lmscore.verify(path).result["rows"]
    marks = {row["id"]: ("normalized" in row["close_winners"], row["candidates"][0]["eos"]["is_close"]) for row in rows}
    assert marks == {"by 9e-5": (True, True), "by 11e-5": (False, False)}
    monkeypatch.setattr("lmscore.formats.provenance_v1.TOLERANCE", other)
    with pytest.raises(CheckFailed, match="close"):
        lmscore.verify(path)


def test_the_releases_result_in_half_precision_keeps_its_format_and_its_marks(tmp_path):
    path = stored.made_by_the_release(SAMPLES, tmp_path) / "bfloat16.json"
    found = lmscore.verify(path, replay=True, tolerance=0.1)  # rounding in bfloat16 depends on the processor
    assert (found.result["schema"], found.replay.calls) == ("candidate_likelihood_v1", 9)

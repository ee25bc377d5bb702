"""Stored results and studies keep opening."""

from pathlib import Path

import pytest
import stored

import cursor_eval
from cursor_eval.protocol import OPERATION_CURSOR
from lmscore.runner.results import schemas_of

SAMPLES = Path(__file__).parent / "samples"


@pytest.mark.parametrize("schema", schemas_of(OPERATION_CURSOR))
def test_the_sample_of_each_schema_verifies_and_fits_the_published_json_schema(schema, tmp_path):
    result = cursor_eval.verify(stored.unpacked(SAMPLES, schema, tmp_path)).result
    assert result["schema"] == schema
    stored.assert_fits_its_json_schema(OPERATION_CURSOR, result)


@pytest.mark.parametrize(
    "study", [*sorted(SAMPLES.glob("*.toml")), "smollm2", "raw260k"], ids=lambda study: Path(study).stem
)
def test_a_study_file_opens_whole(study):
    stored.assert_study_opens_whole(OPERATION_CURSOR, study)


def test_what_the_release_made_verifies_replays_merges_and_reports(tmp_path):
    stored.assert_the_releases_work_lives_on(cursor_eval, stored.made_by_the_release(SAMPLES, tmp_path))


def test_no_sample_depends_on_the_wording_of_a_sentence_outside_its_format(tmp_path):
    stored.assert_samples_verify_with_every_sentence_reworded(OPERATION_CURSOR, SAMPLES, tmp_path)

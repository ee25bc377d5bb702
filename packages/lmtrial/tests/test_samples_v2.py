"""Trials in the second version of the formats keep opening. The sample is never regenerated.

It holds two toy models and three folders: `local`, with every kind of task, sampled repeats and a private task;
`imported`, with a suite, subsets, seeds, thinking, numeric scores and an amendment; and `judged`, with a judge and
labels.
"""

import importlib.resources
import json
import tarfile
from pathlib import Path

import jsonschema
import pytest

import lmtrial

DIGESTS = {
    "local": "d9cc645c9dd6fb2182d9087403176313ef090b29c7e37967c91f80ac32e34dcf",
    "imported": "876d71d0e09003b29ee173d6d71c1f9456c14458ca8b2aee769400e1c558f7c1",
    "judged": "8bf97bfd29168295e7bec857443e86eb243f2b43068030a176d2c5f8e5beea03",
}
CLAIMS = {
    "local": {
        "flips": ("inconclusive", "registered"),
        "text": ("contradicted", "registered"),
        "short": ("inconclusive", "registered"),
    },
    "imported": {
        "main": ("supported", "declared"),
        "each": ("inconclusive", "declared"),
        "gap": ("inconclusive", "declared"),
        "vote": ("supported", "declared"),
        "any": ("supported", "amended"),
    },
    "judged": {"wins": ("supported", "declared"), "good": ("supported", "declared")},
}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(Path(__file__).parent / "samples/trial_v2.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.mark.parametrize("name", DIGESTS)
def test_it_verifies_with_its_verdicts_and_gives_a_page(stored, name, tmp_path):
    claims = lmtrial.verify(stored / name, sha256=DIGESTS[name])["claims"]
    assert {key: (claim["verdict"], claim["status"]) for key, claim in claims.items()} == CLAIMS[name]
    lmtrial.report(stored / name, out=tmp_path / "fresh.html")
    page = (tmp_path / "fresh.html").read_text()
    assert all(status in page for _, status in CLAIMS[name].values())


def test_its_models_give_the_same_rows(stored):
    replayed = lmtrial.verify(stored / "local", replay=3)["replay"]
    assert {"big/quiz", "big/sums", "big/pages", "big/ends"} <= set(replayed)
    assert all(again["largest_difference"] < 1e-3 for again in replayed.values())


def test_its_records_fit_the_published_schemas(stored):
    records = [json.loads(path.read_text()) for path in stored.glob("*/*/*.json") if path.parent.name != "private"]
    assert {"trial_plan_v2", "trial_result_v2", "trial_labels_v2"} <= {record["schema"] for record in records}
    for record in records:
        schema = importlib.resources.files("lmtrial") / f"formats/schemas/{record['schema']}.schema.json"
        jsonschema.validate(record, json.loads(schema.read_text()))

"""Stored trials keep opening. The sample is never regenerated.

It holds two toy models and two folders: `trial`, with a pilot, every control, an amendment and time stamps; and
`elsewhere`, with a served and an imported model.
"""

import importlib.resources
import json
import tarfile
import tomllib
from pathlib import Path

import jsonschema
import pytest
from stored import reworded_sentences, run_edited

import lmtrial

DIGESTS = {
    "trial": "d63b20116d654bee0b89f8cff8c36efc822e79fa71b90a04d1d70d1b1589f038",
    "elsewhere": "12a17941ec27a10c165ecb58088c2299d0de449d1362e29d47328ba1cce6abf9",
}
CLAIMS = {
    "trial": {"wins": ("inconclusive", "amended"), "guesses": ("supported", "registered")},
    "elsewhere": {"wins": ("supported", "declared")},
}


@pytest.fixture
def stored(tmp_path):
    with tarfile.open(Path(__file__).parent / "samples/trial_v1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.mark.parametrize("name", DIGESTS)
def test_it_verifies_with_its_verdicts_and_gives_a_page(stored, name):
    claims = lmtrial.verify(stored / name, sha256=DIGESTS[name])["claims"]
    assert {key: (claim["verdict"], claim["status"]) for key, claim in claims.items()} == CLAIMS[name]
    lmtrial.report(stored / name, out=stored / "fresh.html")
    assert CLAIMS[name]["wins"][1] in (stored / "fresh.html").read_text()


def test_its_stamps_hold_and_its_models_give_the_same_rows(stored):
    found = lmtrial.verify(stored / "trial", tsa_root=stored / "root.pem", replay=3)
    assert [stamp["checked"] for stamp in found["stamps"].values()] == [True] * 3
    assert [again["largest_difference"] < 1e-4 for again in found["replay"].values()] == [True] * 10


def test_its_records_fit_the_published_schemas(stored):
    records = [json.loads(path.read_text()) for path in stored.glob("*/*/*.json")]
    records += [tomllib.loads(path.read_text()) for path in stored.glob("*/trial.toml")]
    assert len({record["schema"] for record in records}) == 5
    for record in records:
        schema = importlib.resources.files("lmtrial") / f"formats/schemas/{record['schema']}.schema.json"
        jsonschema.validate(record, json.loads(schema.read_text()))


def test_it_verifies_with_every_sentence_reworded(stored):
    def edit(name, text):
        return text if name.startswith("formats/") else reworded_sentences(text)

    program = f"import lmtrial\nfor name in {list(DIGESTS)}: print(lmtrial.verify(name)['cannot_see'])"
    assert run_edited(stored, ["lmtrial"], edit, program).count("REWORDED") == 2

"""A locked run pins its code, and says when its batch file came by a deviation. No benchmark need run for either."""

import json
import shlex

import pytest

import crosswalk
import custody
from custody import CheckFailed
from custody.kit import code

from .support import GATES, make_study, write


def run(study, **options):
    return study.run(only="b2", tool=None, **options)


@pytest.fixture
def change_code(monkeypatch, tmp_path):
    files, added = code.source_files, write(tmp_path / "added.py", "")
    return lambda: monkeypatch.setattr(
        code, "source_files", lambda *names: files(*names) | {"crosswalk/added.py": added}
    )


@pytest.fixture
def frozen_study(tmp_path):
    study = make_study(tmp_path, locked=False)
    document = write(study.prereg / "PREREG.md", "We run the batch.\n")
    pins = [study.prereg / name for name in ("batch.toml", "SCOPE.md", "PREREG_DRAFT.md", "raw/SHA256SUMS")]
    custody.lock(document, pins=[*pins, crosswalk.freeze(study.prereg).path])
    for gate in GATES:
        study.attest(gate)
    return study


def test_other_code_than_the_lock_pins_needs_a_deviation(frozen_study, change_code, cli):
    study = frozen_study
    change_code()
    with pytest.raises(CheckFailed, match="frozen with other code"):
        crosswalk.build_b3(**study.inputs, out=study.out)
    with pytest.raises(CheckFailed, match="frozen with other code") as refusal:
        run(study)
    assert not study.out.exists()
    assert cli(*shlex.split(str(refusal.value).splitlines()[-1])).code == 0
    assert run(study).record["code"]["matches_study"] is False
    assert "The run used other code than the study was frozen with." in crosswalk.verify(study.out).notes


def test_a_lock_that_pins_no_code_has_it_frozen_by_its_first_run(tmp_path, change_code):
    study, warnings = make_study(tmp_path), []
    record = run(study, notify=warnings.append).record
    assert ("The lock pins no code" in warnings[0], record["code"]["matches_study"]) == (True, True)
    assert json.loads((study.public / "prereg/FROZEN_CODE.json").read_text())["code_sha256"] == record["code"]["sha256"]
    change_code()
    with pytest.raises(CheckFailed, match="frozen with other code"):
        run(study, out=tmp_path / "another")


def test_the_published_pin_is_held_to_the_lock(frozen_study):
    run(frozen_study)
    path = frozen_study.public / "prereg/FROZEN_CODE.json"
    write(path, path.read_text().replace('"frozen_at": "2', '"frozen_at": "1'))
    (frozen_study.public / "SHA256SUMS").unlink()
    custody.write_sums(frozen_study.public)
    with pytest.raises(CheckFailed, match=r"changed: FROZEN_CODE\.json"):
        crosswalk.verify(frozen_study.public)


def test_a_batch_that_came_by_a_deviation_says_so_everywhere(tmp_path, cli):
    study, warnings = make_study(tmp_path), []
    study.batch = write(study.prereg / "second.toml", study.batch.read_text() + "# changed\n")
    with pytest.raises(CheckFailed, match=r"--pin \S*second\.toml") as refusal:
        run(study)
    assert cli(*shlex.split(str(refusal.value).splitlines()[-1])).code == 0
    run(study, notify=warnings.append)
    drawn = crosswalk.grid(study.public, out=tmp_path / "grid")
    texts = [warnings[0], " ".join(crosswalk.verify(study.public).notes), drawn.html.read_text()]
    assert ["it came by DEVIATION_1.md" in text for text in texts] == [True] * 3

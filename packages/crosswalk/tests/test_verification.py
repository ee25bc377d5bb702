import json
import shutil

import pytest

import crosswalk
import custody
from crosswalk.builders import generated
from crosswalk.pipeline import arms
from custody import BadInput, CheckFailed
from custody.strictjson import file_json

from .support import make_study, write, write_graphs


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    study = make_study(tmp_path_factory.mktemp("finished"))
    study.deviate("[benchmarks.b1.parser]\njoin_continuations = true")
    return study, study.run()


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished[0].out, tmp_path / "run")


def reseal(*folders):
    for folder in folders:
        (folder / "SHA256SUMS").unlink()
        custody.write_sums(folder)


def forge(public, place, value):
    """Change one field of B1's result in both files that hold it, and make the sums agree."""
    record = json.loads((public / "run.json").read_text())
    *path, last = (int(part) if part.isdigit() else part for part in place.split("."))
    target = record["results"][0]
    for part in path:
        target = target[part]
    target[last] = value
    write(public / "run.json", file_json(record))
    write(public / "b1/b1_result.json", file_json(record["results"][0]))
    reseal(public, public.parent)


def test_a_run_verifies_whole_and_by_its_public_part_alone(finished, copy):
    study, done = finished
    whole = crosswalk.verify(study.out, sha256=done.sha256, data_dir=study.data)
    assert whole.notes == ("b1: the data gives the same build again.", "b3: the data gives the same build again.")
    shutil.rmtree(copy / "internal")
    alone = crosswalk.verify(copy / "public", sha256=done.sha256, prereg=study.prereg)
    assert alone.notes == ("b1: its items are internal, so its numbers were only checked against each other.",)
    assert whole.record == alone.record == done.record


def test_changed_missing_and_extra_files_are_all_named(cli, copy):
    write(copy / "public/b3/b3_items.jsonl", "{}\n")
    (copy / "public/commands.txt").unlink()
    write(copy / "public/b1/b1_items.jsonl", "{}\n")
    done = cli("crosswalk", "verify", copy)
    problems = ["changed: b3/b3_items.jsonl", "missing: commands.txt", "extra: b1/b1_items.jsonl"]
    assert (done.code, [line.strip() for line in done.err.splitlines()[1:]]) == (1, problems)


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        ("status", "DISQUALIFIED", "b1.status should be 'PASS'"),
        ("status", "NOT_RUN", "b1.status should be 'PASS'"),
        ("standing", "pinned", "b1.standing should be 'locked'"),
        ("arms.pooled.outcome.power_caveat", False, "outcome.power_caveat"),
        ("arms.pooled.steps.5.worst_cell.adj_p", 0.001, "primary: verdict"),
        ("arms.pooled.steps.4.name", "shuffled-1", "should be 'shuffled-0'"),
        ("arms.pooled.tool_sha256", "0" * 64, "tool_sha256"),
        ("arms.paired.steps.0.borderline", True, "borderline"),
    ],
)
def test_a_derived_field_cannot_be_forged_even_in_the_public_part(copy, place, value, message):
    forge(copy / "public", place, value)
    with pytest.raises(CheckFailed, match=message):
        crosswalk.verify(copy / "public")
    with pytest.raises(CheckFailed, match=message):
        crosswalk.grid(copy, out=copy.parent / "grid")


def test_a_consistent_forgery_is_caught_by_the_digest_or_the_internal_reports(finished, copy):
    forge(copy / "public", "arms.pooled.steps.5.worst_cell.adj_p", 0.9)
    with pytest.raises(CheckFailed, match="is not the pinned file"):
        crosswalk.verify(copy / "public", sha256=finished[1].sha256)
    with pytest.raises(CheckFailed, match=r"adj_p should be 0\.6"):
        crosswalk.verify(copy)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pattern", "old", "new", "message"),
    [
        ("batch.toml", '"Flawed"', '"Verified"', "verify: batch_sha256 should be"),
        ("b1/b1_build.json", '"rows": 30', '"rows": 31', "b1.build_sha256 should be"),
        ("b3/b3_items.jsonl", '"label":0', '"label":1', "b3_build.json does not hold\n  changed: b3_items.jsonl"),
        ("builder/*/crosswalk/builders/hle.py", "import", "# import", "changed: crosswalk/builders/hle.py"),
        ("commands.txt", "--json", "--json --alpha 0.5", "commands.txt is not the pinned file"),
        ("prereg/PREREG.md", "A pre", "Another pre", "PREREG.md is not the pinned file"),
        ("prereg/DEVIATION_1.md", "true", "false", "DEVIATION_1.md is not the pinned file"),
        ("prereg/raw/review.txt", "invented", "edited", "prereg does not hold\n  changed: raw/review.txt"),
        ("prereg/TESTED_b1.json", "true", "false", "TESTED_b1.json: parser.join_continuations should be False"),
        ("selftest/stdout.txt", "IN", "", "selftest/SHA256SUMS does not hold\n  changed: stdout.txt"),
    ],
)
def test_an_edited_file_is_caught_though_the_sums_were_made_again(copy, pattern, old, new, message):
    (path,) = (copy / "public").glob(pattern)
    write(path, path.read_text().replace(old, new))
    reseal(copy / "public")
    with pytest.raises(CheckFailed, match=message):
        crosswalk.verify(copy / "public")


@pytest.mark.slow
def test_a_replay_shows_that_the_tool_gave_other_figures_than_our_engine(finished):
    with pytest.raises(CheckFailed, match="the replay of"):
        crosswalk.verify(finished[0].out, replay=True)


def test_other_data_does_not_give_the_build_again(finished, tmp_path):
    data = write_graphs(shutil.copytree(finished[0].data, tmp_path / "data"), generated.graph_rows(12, seed=9))
    with pytest.raises(CheckFailed, match="the SHA-256 of b3's files"):
        crosswalk.verify(finished[0].out, data_dir=data)


@pytest.mark.parametrize(
    ("old", "new"), [('"kept": ', '"kept": 1'), ('"label_0": ', '"label_0": 1'), ("items.j", "../j")]
)
def test_a_builds_counts_are_derived_again(finished, tmp_path, old, new):
    built = crosswalk.build_b3(**finished[0].inputs, out=tmp_path)
    path = built.folder / "b3_build.json"
    write(path, path.read_text().replace(old, new))
    with pytest.raises(CheckFailed, match="does not verify"):
        crosswalk.verify(tmp_path)


def test_a_folder_of_something_else_is_bad_input(tmp_path):
    with pytest.raises(BadInput, match="not a folder that crosswalk wrote"):
        crosswalk.verify(tmp_path)


@pytest.mark.parametrize(
    ("change", "message"), [({"notes": []}, "lacks the benchmark's disclosure"), ({"standing": "pinned"}, "standing")]
)
def test_an_arm_that_misstates_its_place_in_the_batch_is_refused(change, message, tmp_path, monkeypatch):
    study, run = make_study(tmp_path), arms.nullrunner.run
    monkeypatch.setattr(
        arms.nullrunner, "run", lambda *files, part_of, **flags: run(*files, part_of=part_of | change, **flags)
    )
    with pytest.raises(CheckFailed, match=message):
        study.run(only=["b3"])

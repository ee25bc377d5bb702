"""Locks, gates and deviations, through whole builds and runs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import crosswalk
import custody
from crosswalk.errors import DeviationRefused, GateClosed
from custody import CheckFailed

from .support import GATES, make_study, question, read_items, results, write

JOIN = "[benchmarks.b1.parser]\njoin_continuations = true"
MULTI_LINE = [
    question(f"q{row:02d}", ["one", "two\n  and a half" if row % 4 == 0 else "two", "three"]) for row in range(20)
]


def follow(advice):
    """Run the deviation that a message offers, as a user would paste it."""
    command = next(line for line in advice.splitlines() if "| custody deviate" in line)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["sh", "-c", command], check=True, env=os.environ | {"PATH": path}, capture_output=True)


def test_a_parser_may_change_by_deviation_only_before_the_first_test(cli, tmp_path):
    study = make_study(tmp_path, hle=MULTI_LINE)
    stopped = cli("crosswalk", "build-b1", *study.flags, "--out", "first")
    assert (stopped.code, "5 of 20 rows were dropped, more than 10%" in stopped.err) == (1, True)
    assert all(f"q{row:02d}: too_few_options" in stopped.err for row in range(0, 20, 4))
    first = results(study.run())
    assert (first["b1"]["reason"], first["b3"]["status"]) == ("parser failure", "PASS")

    follow(stopped.err.partition("error:")[2])
    second = results(study.run())
    assert (second["b1"]["status"], second["b1"]["standing"], second["b3"]) == ("PASS", "locked", first["b3"])
    assert "two and a half" in {item["text"] for item in read_items(study.internal / "b1/b1_items.jsonl")}
    drawn = crosswalk.grid(study.out, out=tmp_path / "grid")
    dots = {dot["benchmark"]: dot for box in drawn.record["boxes"] for dot in box["dots"]}
    assert [(each["name"], each["late"]) for each in dots["b1"]["deviations"]] == [("DEVIATION_1.md", False)]
    assert dots["b3"]["deviations"] == []
    assert all("join_continuations = true" in path.read_text() for path in (drawn.svg, drawn.html))
    assert (study.public / "prereg/DEVIATION_1.md").exists()

    study.deviate("[benchmarks.b1.parser]\noption_line = '^([A-Z])\\. (.+)$'")
    refused = cli("crosswalk", "run", *study.flags, "--tool", study.tool, "--only", "b1", "--out", "new", "--json")
    assert (refused.code, "DEVIATION_2.md is refused" in refused.err) == (1, True)
    assert refused.json["results"][0]["reason"] == "parser changed after the first test"
    assert "DEVIATION_2.md is late: it was written after this run began." in crosswalk.verify(study.out).notes

    again = study.run()
    assert (type(again.failures["b1"]), results(again)["b1"]) == (DeviationRefused, second["b1"])
    follow(refused.err)
    assert crosswalk.build_b1(**study.inputs, out=tmp_path / "last").record["kept"] == 20


@pytest.mark.slow
def test_the_warning_offers_the_grouped_arm_which_never_places_the_dot(tmp_path):
    study, warnings = make_study(tmp_path), []
    before = results(study.run(only="b1", notify=warnings.append))["b1"]
    assert (sorted(before["arms"]), "will probably void b1" in warnings[0]) == (["paired", "pooled"], True)
    follow(warnings[0])
    after = results(study.run(only="b1"))["b1"]
    assert (after["status"], after["arms"]["grouped"]["outcome"]["status"]) == ("PASS", "INVALID")
    (dot,) = crosswalk.grid(study.out, out=tmp_path / "grid").record["boxes"][3]["dots"]
    assert [arm["label"] for arm in dot["exploratory"]] == ["exploratory, grouped test", "exploratory, paired 0.1"]
    assert dot["deviations"][0]["late"]


@pytest.mark.parametrize("closed", GATES[:3])
def test_a_closed_gate_stops_the_run_and_says_how_to_open_it(tmp_path, closed):
    study = make_study(tmp_path, gates=set(GATES) - {closed})
    with pytest.raises(GateClosed, match=f"custody attest .* {closed} --by"):
        study.run()
    assert (study.out.exists(), study.calls) == (False, [])


def test_a_build_needs_no_publication_and_a_test_needs_the_locked_bytes_published(tmp_path):
    study = make_study(tmp_path, gates=GATES[:2])
    assert crosswalk.build_b3(**study.inputs, out=tmp_path / "b3").record["standing"] == "locked"
    custody.attest(study.prereg, "published", by="a test", file=study.prereg / "SCOPE.md")
    with pytest.raises(GateClosed, match="a file that hashes to the lock"):
        study.run()


@pytest.mark.parametrize("name", ["PREREG.md", "SCOPE.md", "PREREG_DRAFT.md", "raw/SHA256SUMS", "raw/review.txt"])
def test_a_changed_pin_or_snapshot_is_refused(tmp_path, name):
    study = make_study(tmp_path)
    write(study.prereg / name, (study.prereg / name).read_text() + "\n")
    with pytest.raises(CheckFailed, match=f"changed: {name}"):
        study.run()


def test_the_batch_and_the_lock_must_name_each_other(tmp_path):
    study = make_study(tmp_path)
    with pytest.raises(CheckFailed, match=r"not the pre-registration that batch-1\.toml carries out"):
        study.run(batch=None)
    edited = write(tmp_path / "edited.toml", study.batch.read_text().replace("seed = 20261028", "seed = 1"))
    with pytest.raises(CheckFailed, match="the lock does not fix"):
        study.run(batch=edited)


@pytest.mark.parametrize(
    ("note", "message"),
    [
        ("```toml\n[benchmarks.b1]\nseed = 1\n```", "unknown field `seed`"),
        ("```toml\n[benchmarks.b1.parser]\njoin = true\n```", "unknown field `join`"),
        ("```toml\n[benchmarks.b2]\nexploratory_arms = ['grouped']\n```", "no such benchmark"),
        ("```toml\n[benchmarks.b3]\nexploratory_arms = ['paired']\n```", "no paired arm"),
        ("```toml\n[benchmarks.b1\n```", "not valid TOML"),
        (f"Join them.\n{JOIN}", "outside a ```toml block"),
    ],
)
def test_a_deviation_that_cannot_apply_stops_all_until_it_is_withdrawn(tmp_path, note, message):
    study = make_study(tmp_path)
    custody.deviate(study.prereg, note, step="a step")
    with pytest.raises(CheckFailed, match=message):
        crosswalk.build_b3(**study.inputs, out=study.out)
    study.deviate("withdraw = [1]")
    assert len(crosswalk.build_b3(**study.inputs, out=study.out).record["deviations"]) == 2


def test_a_deviation_may_change_the_edge_pattern(tmp_path):
    rows = [{"prompt": "a => b\nb => c\nOperation:\nnode a", "answer": ["b"], "problem_type": "bfs"}] * 2
    study = make_study(tmp_path, graphs=rows)
    study.deviate("[benchmarks.b3.parser]\nedge_line = '^(\\S+) => (\\S+)$'")
    assert [item["text"] for item in read_items(crosswalk.build_b3(**study.inputs, out=study.out).items)] == [*"bcbc"]


@pytest.mark.slow
def test_removing_a_deviation_that_a_test_stood_under_is_refused(tmp_path):
    study = make_study(tmp_path)
    study.deviate(JOIN)
    study.run(only="b1")
    for path in study.prereg.glob("DEVIATION_1.*"):
        path.unlink()
    with pytest.raises(CheckFailed, match="has since been removed"):
        crosswalk.build_b1(**study.inputs, out=tmp_path / "again")

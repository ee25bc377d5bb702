"""A claim is registered only if it was locked before its answers were seen; each change shows."""

import csv
import shlex

import pytest
from editing import edit_trial
from statsmodels.stats.proportion import proportion_confint

import custody
import lmtrial
from custody import BadInput, CheckFailed
from custody.kit.code import Code

from .tables import claim, grouped_trial
from .trials import BIG_WINS, QUIZ, knowing, quiz_rows, toy, write_rows, write_trial

ROWS = quiz_rows(60)
OVER_CHANCE = {"of": "big/quiz", "over": "chance"}


@pytest.fixture
def folder(tmp_path):
    return write_rows(tmp_path / "trial" / "quiz.jsonl", ROWS).parent


@pytest.fixture
def engine():
    return knowing(ROWS, small=lambda n: n % 4 == 0, big=lambda n: n % 4 < 3, third=lambda n: n % 2 == 0)


@pytest.fixture
def ran(folder, engine):
    lmtrial.lock(write_trial(folder, claims={"wins": BIG_WINS}))
    result = engine.run(folder)
    engine.loaded.clear()
    return result


def amended(folder, engine, **trial):
    lmtrial.amend(write_trial(folder, **{"claims": {"wins": BIG_WINS}} | trial), why="Because.")
    result = engine.run(folder)
    assert lmtrial.verify(folder)["claims"] == result["claims"]
    return result


def test_a_locked_claim_is_registered_and_decided_from_the_rows(ran):
    cell, claim = ran["cells"]["small/quiz"], ran["claims"]["wins"]
    assert (ran["standing"], cell["n"], cell["right"], cell["accuracy"], cell["chance"]) == (
        "locked",
        60,
        15,
        0.25,
        0.25,
    )
    assert (cell["low"], cell["high"]) == pytest.approx(proportion_confint(15, 60, method="wilson"), abs=1e-6)
    assert (claim["estimate"], claim["verdict"], claim["status"], claim["first"]) == (
        0.5,
        "supported",
        "registered",
        None,
    )
    assert claim["pairs"] == {"both": 15, "only_of": 30, "only_over": 0, "neither": 15}


def test_with_no_lock_a_claim_is_exploratory_and_the_file_may_change(folder, engine):
    engine.run(write_trial(folder, claims={"wins": BIG_WINS}))
    result = engine.run(write_trial(folder, claims={"wins": BIG_WINS | {"test": "less"}}))
    assert (result["standing"], result["claims"]["wins"]["status"]) == ("exploratory", "exploratory")
    assert engine.loaded == ["small", "big"]
    with pytest.raises(BadInput, match="has no lock"):
        lmtrial.amend(folder, why="Because.")


def test_an_edit_under_a_lock_is_refused_until_the_advised_amendment(ran, folder, cli):
    write_trial(folder, claims={"wins": BIG_WINS | {"test": "less"}})
    refusal = cli("lmtrial", "run", folder)
    assert refusal.code == 1
    assert 'claims.wins.test was "greater", and is "less"' in refusal.err
    assert cli(*shlex.split(refusal.err.split("record it with: ")[1])).code == 0
    shown = cli("lmtrial", "run", folder).out
    assert "Claim wins: contradicted (amended)" in shown
    assert "Its first verdict: supported" in shown


def test_a_claim_turned_round_keeps_its_first_verdict_and_counts_as_one_more(ran, folder, engine):
    claim = amended(folder, engine, claims={"wins": BIG_WINS | {"test": "less"}})["claims"]["wins"]
    assert (claim["status"], claim["verdict"], claim["m"], claim["seen_in"]) == ("amended", "contradicted", 2, [1])
    assert claim["first"].items() <= ran["claims"]["wins"].items()
    assert engine.loaded == []


def test_adding_a_model_runs_only_that_model_and_moves_no_earlier_verdict(ran, folder, engine):
    claims = {
        "wins": BIG_WINS,
        "fresh": {"of": "third/quiz", "over": "chance"},
        "late": BIG_WINS | {"of": "third/quiz"},
    }
    result = amended(folder, engine, models=["small", "big", "third"], claims=claims)
    assert engine.loaded == ["third"]
    assert result["claims"]["wins"] == ran["claims"]["wins"]
    assert [(result["claims"][name]["status"], result["claims"][name]["m"]) for name in ("fresh", "late")] == [
        ("registered", 3),
        ("amended", 3),
    ]
    assert [event["kind"] for event in result["events"]] == ["lock", "run", "amendment", "run"]
    assert {change["key"] for change in result["events"][2]["changes"]} == {
        "models.third",
        "claims.fresh",
        "claims.late",
    }


@pytest.mark.parametrize(
    "change",
    [
        {"alpha": 0.1},
        {"seed": 1},
        {"tasks": {"quiz": QUIZ | {"metric": "total"}}},
        {"claims": {"wins": BIG_WINS | {"margin": -0.1}}},
    ],
    ids=["alpha", "seed", "metric", "margin"],
)
def test_whatever_bears_on_a_claim_amends_it_without_running_again(ran, folder, engine, change):
    assert amended(folder, engine, **change)["claims"]["wins"]["status"] == "amended"
    assert engine.loaded == []


def test_what_does_not_bear_on_a_claim_leaves_it_registered(ran, folder, engine):
    models = {"tiny": toy(folder, "small", 0), "big": toy(folder, "big", 0)}
    result = amended(
        folder,
        engine,
        title="Another",
        models=models,
        claims={"renamed": BIG_WINS | {"over": "tiny/quiz", "expect": 0.1}},
    )
    assert {name: (claim["status"], claim["m"]) for name, claim in result["claims"].items()} == {
        "renamed": ("registered", 1)
    }
    assert engine.loaded == []


def test_other_code_needs_an_amendment_but_a_finished_trial_does_not(folder, engine, monkeypatch):
    lmtrial.lock(write_trial(folder, claims={"wins": BIG_WINS}))
    engine.run(folder, shard="0/2")
    monkeypatch.setattr(Code, "sha256", "0" * 64)
    with pytest.raises(CheckFailed, match=r"pins\.code was"):
        engine.run(folder)
    result = amended(folder, engine)
    assert (result["claims"]["wins"]["status"], result["claims"]["wins"]["m"]) == ("amended", 1)
    monkeypatch.undo()
    assert engine.run(folder)["sha256"] == result["sha256"]
    assert lmtrial.verify(folder)["notes"] == ["The code installed here differs from the code that ran."]


def test_a_withdrawn_claim_and_its_model_stay_in_the_result(ran, folder, engine):
    result = amended(folder, engine, models=["big"], claims={})
    assert (result["claims"]["wins"]["status"], result["claims"]["wins"]["verdict"]) == ("withdrawn", "supported")
    (earlier,) = result["earlier_cells"]
    assert earlier.items() >= {"name": "small/quiz", "run": 1, "n": 60, "right": 15, "score": 0.25}.items()


def test_a_claim_withdrawn_before_the_first_run_still_counts(folder, engine):
    lmtrial.lock(write_trial(folder, claims={"wins": BIG_WINS | {"margin": 0.2}, "gone": OVER_CHANCE}))
    claims = amended(folder, engine)["claims"]
    assert (claims["wins"]["status"], claims["wins"]["m"], claims["wins"]["first"]) == ("registered", 2, None)
    assert claims["gone"]["status"] == "withdrawn"


def test_a_second_try_on_fresh_questions_is_registered_and_shows_the_first(folder, engine):
    lmtrial.lock(write_trial(folder, tasks={"quiz": QUIZ | {"sample": 4}}, claims={"wins": BIG_WINS}))
    first = engine.run(folder)["claims"]["wins"]
    claim = amended(folder, engine, tasks={"quiz": QUIZ | {"skip": 4}})["claims"]["wins"]
    assert (claim["status"], claim["m"], claim["n"]) == ("registered", 2, 56)
    assert claim["first"].items() <= first.items()


def test_versions_that_were_replaced_before_the_run_cannot_be_picked_after_it(folder, engine):
    versions = {"a": OVER_CHANCE, "b": BIG_WINS | {"test": "less"}, "c": BIG_WINS}
    lmtrial.lock(write_trial(folder, claims={"x": versions["a"]}))
    lmtrial.amend(write_trial(folder, claims={"x": versions["b"]}), why="Because.")
    lmtrial.amend(write_trial(folder, claims={"x": versions["c"]}), why="Because.")
    assert amended(folder, engine, claims={"c": BIG_WINS})["claims"]["c"]["m"] == 1
    claims = amended(folder, engine, claims=versions)["claims"]
    assert {name: (claim["status"], claim["m"]) for name, claim in claims.items()} == {
        "a": ("amended", 3),
        "b": ("amended", 3),
        "c": ("registered", 1),
    }


def test_a_first_verdict_never_moves(folder, engine):
    engine.run(write_trial(folder, claims={"wins": BIG_WINS | {"test": "less"}}))
    lmtrial.lock(write_trial(folder, claims={"wins": BIG_WINS}))
    first = engine.run(folder)["claims"]["wins"]["first"]
    assert first["verdict"] == "contradicted"
    assert amended(folder, engine, alpha=0.1)["claims"]["wins"]["first"] == first


def test_a_claim_turned_round_and_back_is_the_one_that_was_registered(ran, folder, engine, cli):
    amended(folder, engine, claims={"wins": BIG_WINS | {"test": "less"}})
    claim = amended(folder, engine)["claims"]["wins"]
    assert [each["verdict"] for each in claim["earlier"]] == ["contradicted"]
    assert claim | {"earlier": []} == ran["claims"]["wins"]
    assert "Amendments came after it (2)" in cli("lmtrial", "verify", folder, "--sha256", ran["lock_sha256"]).out


def test_a_pilot_is_known_after_both_a_new_column_and_a_new_prompt(folder, engine):
    engine.run(write_trial(folder, tasks={"quiz": QUIZ | {"sample": 1}}))
    write_rows(
        folder / "quiz.jsonl", [{"id": f"q{n}", "topic": "general knowledge", **row} for n, row in enumerate(ROWS)]
    )
    write_trial(folder, tasks={"quiz": QUIZ | {"prompt": "On {{ topic }}: {{ question }}"}}, claims={"wins": BIG_WINS})
    assert lmtrial.plan(folder)["claims"]["wins"]["seen_in"] == [1]


def test_a_device_that_is_not_there_leaves_no_run_on_record(folder, monkeypatch):
    monkeypatch.setattr("torch.backends.mps.is_available", lambda: False)
    with pytest.raises(custody.RunFailed, match="mps"):
        lmtrial.run(write_trial(folder), device="mps")
    assert not (folder / "runs").exists()


def test_a_pilot_counts_unless_its_questions_are_skipped(folder, engine):
    engine.run(write_trial(folder, tasks={"quiz": QUIZ | {"sample": 10}}))
    write_trial(folder, tasks={"quiz": QUIZ | {"skip": 9}}, claims={"wins": BIG_WINS})
    assert lmtrial.plan(folder)["claims"]["wins"]["seen_in"] == [1]
    warnings = lmtrial.lock(write_trial(folder, tasks={"quiz": QUIZ | {"skip": 10}}, claims={"wins": BIG_WINS}))[
        "warnings"
    ]
    assert warnings == ["1 run came before this lock, and the report will say so."]
    assert engine.run(folder)["claims"]["wins"]["status"] == "registered"


def test_a_pilot_is_known_by_content_under_other_names_prompts_and_files(folder, engine):
    with (folder / "pilot.csv").open("w", newline="") as stream:
        rows = [
            [f"id{n}", row["question"], *row["choices"], "ABCD"[row["answer"]], "a note"]
            for n, row in enumerate(ROWS[50:])
        ]
        csv.writer(stream).writerows([["id", "Text", "A", "B", "C", "D", "key", "note"], *rows])
    engine.run(
        write_trial(
            folder, models={"x": toy(folder, "big", 0)}, tasks={"y": {"file": "pilot.csv", "prompt": "{{ Text }} So:"}}
        )
    )
    claims = {"seen": OVER_CHANCE, "unseen": {"of": "small/quiz", "over": "chance"}}
    assert "[claims.seen]: run 1 already gave" in lmtrial.lock(write_trial(folder, claims=claims))["warnings"][1]
    assert {name: claim["status"] for name, claim in engine.run(folder)["claims"].items()} == {
        "seen": "amended",
        "unseen": "registered",
    }


def test_a_run_that_was_killed_before_its_first_part_counts(folder, engine):
    engine.score = lambda *texts: 1 / 0
    with pytest.raises(ZeroDivisionError):
        engine.run(write_trial(folder))
    assert lmtrial.lock(write_trial(folder, claims={"wins": BIG_WINS}))["claims"]["wins"]["seen_in"] == [1]


def test_a_changed_data_file_or_model_is_refused_under_a_lock(folder, engine):
    lmtrial.lock(write_trial(folder))
    write_rows(folder / "quiz.jsonl", ROWS[:-1])
    (folder.parent / "models/big.pt").write_bytes((folder.parent / "models/small.pt").read_bytes())
    with pytest.raises(CheckFailed, match=r"(?s)pins\.models\.big\.checkpoint was.*pins\.tasks\.quiz\.quiz\.jsonl was"):
        engine.run(folder)
    assert engine.loaded == []


def test_a_lock_is_never_replaced_and_an_amendment_needs_a_change_and_a_reason(ran, folder):
    with pytest.raises(BadInput, match=f"already locked, with the digest {ran['lock_sha256']}"):
        lmtrial.lock(folder)
    with pytest.raises(BadInput, match="nothing has changed"):
        lmtrial.amend(folder, why="Because.")
    with pytest.raises(BadInput, match="must say why"):
        lmtrial.amend(folder, why=" ")


def test_a_note_made_with_custody_shows_and_changes_no_claim(ran, folder, engine):
    custody.deviate(folder / "lock", "The cluster was down for a week.", step="writing up")
    result = engine.run(folder)
    assert (result["events"][-1]["kind"], result["claims"]) == ("note", ran["claims"])
    assert lmtrial.verify(folder, sha256=ran["sha256"])["digest_of"]["kind"] == "earlier_result"


@pytest.mark.slow
def test_changing_a_group_after_a_run_amends_its_claim_and_renaming_it_does_not(tmp_path):
    grouped = grouped_trial(tmp_path / "t")
    lmtrial.lock(grouped)
    first = lmtrial.run(grouped)["claims"]

    def rename(fields):
        fields["suites"] = {"other": {"tasks": ["b", "a"]}}
        fields["claims"]["suite"] = claim("s1/other", "base/other")
        fields["replicates"]["ours"]["models"].reverse()

    def change(fields):
        fields["suites"]["other"]["tasks"].append("c")
        fields["subsets"]["hard"]["where"] = "level >= 1"
        fields["replicates"]["ours"]["models"][0] = "s4"

    for each, status in [(rename, "declared"), (change, "amended")]:
        edit_trial(grouped, each)
        with pytest.raises((BadInput, CheckFailed), match="amend"):
            lmtrial.run(grouped)
        lmtrial.amend(grouped, why="A test.")
        found = lmtrial.run(grouped)["claims"]
        assert {name: found[name]["status"] for name in found} == dict.fromkeys(first, status)
    assert [found[name]["first"]["estimate"] for name in first] == [first[name]["estimate"] for name in first]
    lmtrial.verify(grouped)
    assert "level &gt;= 1" in (grouped / "report.html").read_text()

"""A user's own scorer: when it runs, what it sees, and what becomes of its failures."""

import os
import select

import pytest

import lmtrial
from custody import BadInput, CheckFailed, RunFailed

from ..standin import standing_in
from ..trials import sum_rows, write_rows
from .marking import marked, outcomes, trial_of, write_toml

OWN = {"answer": {"python": "score.py:mark"}}
SAME = "def mark(response, row):\n    return response.strip() == row['answer']\n"
CASES = [("1", "1"), ("2", "3")]


def scored_by(tmp_path, source, task=OWN, **more):
    return trial_of(tmp_path, CASES, task, files={"score.py": source, **more.pop("files", {})}, **more)


def test_only_run_and_rescore_execute_the_scorer(tmp_path, cli):
    trace = tmp_path / "imported"
    folder = scored_by(tmp_path, f"open({str(trace)!r}, 'w').close()\n{SAME}")
    lmtrial.plan(folder)
    lmtrial.lock(folder)
    assert not trace.exists()
    assert outcomes(folder) == ["right", "wrong"]
    trace.unlink()
    assert any("as they are stored" in note for note in lmtrial.verify(folder)["notes"])
    lmtrial.report(folder, out=tmp_path / "page.html")
    lmtrial.export(folder, out=tmp_path / "rows.csv")
    lmtrial.verify(folder, replay=True)
    assert not trace.exists()
    shown = cli("lmtrial", "verify", folder, "--rescore").out
    assert "Scored 2 rows of m/t again" in shown
    assert "as they are stored" not in shown
    assert trace.exists()


def test_rescore_finds_a_stored_score_that_the_scorer_does_not_give(tmp_path):
    switch = tmp_path / "switch"
    folder = scored_by(tmp_path, f"import os\ndef mark(response, row):\n    return os.path.exists({str(switch)!r})\n")
    lmtrial.run(folder)
    switch.touch()
    assert lmtrial.verify(folder)["ok"]
    with pytest.raises(CheckFailed, match=r"question q0: it holds 0 \(wrong\), and the rule gives 1"):
        lmtrial.verify(folder, rescore=True)


@pytest.mark.parametrize("edited", ["score.py", "helper.py"])
def test_an_edited_scorer_is_caught_under_a_lock_and_amends_its_claim(tmp_path, edited):
    task, claims = {"answer": OWN["answer"] | {"with": ["helper.py"]}}, {"good": {"of": "m/t", "over": 0.1}}
    folder = scored_by(tmp_path, "from helper import mark\n", task, files={"helper.py": SAME}, claims=claims)
    lmtrial.lock(folder)
    assert lmtrial.run(folder)["claims"]["good"]["status"] == "declared"
    (folder / edited).write_text("def mark(response, row):\n    return True\n")
    for step in (lmtrial.run, lmtrial.verify):
        with pytest.raises(CheckFailed, match=edited):
            step(folder)
    lmtrial.amend(folder, why="A kinder scorer.")
    result = lmtrial.run(folder)
    assert (result["cells"]["m/t"]["right"], result["claims"]["good"]["status"]) == (2, "amended")


@pytest.mark.slow
def test_a_scorer_that_fails_names_the_question_and_loses_no_response(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    failures = {
        "1 / 0": r"raised ZeroDivisionError: division by zero \(score.py, line 3\)",
        "any(iter(int, 1))": "did not return within 0.5 seconds",
        "float('nan')": "returned nan",
        "7": "returned 7, which lies outside",
        "None": "returned None",
        "os._exit(4)": "ended its process with the status 4",
        "open('sums.jsonl')": "raised FileNotFoundError.*only those in `with`",
    }
    folder = write_rows(tmp_path / "trial/sums.jsonl", sum_rows(3)).parent
    task = {"file": "sums.jsonl", "prompt": "{{ question }}", "range": [0, 5]}
    with standing_in() as server:
        for failure, words in [*failures.items(), ("2.5", None)]:
            answer = OWN["answer"] | {"timeout": 0.5 if "within" in (words or "") else 60}
            write_toml(folder, {"m": {"url": server.url, "name": "adder"}}, {"t": task | {"answer": answer}})
            body = f"return {failure} if response == ' 1' else 1"
            (folder / "score.py").write_text(f"import os\ndef mark(response, row):\n    {body}\n")
            if words:
                with pytest.raises(RunFailed, match=f"(?s)m/t, question 000000: .*{words}.*Every response is kept"):
                    lmtrial.run(folder)
        assert lmtrial.run(folder)["cells"]["m/t"]["score"] == 1.5
        assert sorted(server.asked) == [0, 1, 2]


def test_a_scorer_sees_only_its_own_files_and_no_key_and_may_print(tmp_path, monkeypatch):
    monkeypatch.setenv("TRIAL_KEY", "made-up")
    source = (
        "import fractions, os\ndef mark(response, row):\n    print('{}')\n"
        "    assert sorted(os.listdir()) == ['list.txt', 'score.py'] and 'TRIAL_KEY' not in os.environ\n"
        "    return fractions.Fraction(int(response), 4)\n"
    )
    task = {"answer": OWN["answer"] | {"with": ["list.txt"]}, "range": [0, 1]}
    lmtrial.run(folder := scored_by(tmp_path, source, task, files={"list.txt": ""}))
    assert marked(folder).scores.values.tolist() == [0.25, 0.5]


def test_a_process_that_a_scorer_starts_ends_with_it(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    start = f"import subprocess\nsubprocess.Popen(['sleep', '20'], stdout=open({str(pipe)!r}, 'w'))\n"
    lmtrial.run(scored_by(tmp_path, start + SAME))
    assert select.select([reader], [], [], 10)[0]  # the pipe is closed, so nothing holds it
    os.close(reader)


def test_a_response_that_is_cut_off_gets_the_worst_score_of_a_scale_on_which_lower_is_better(tmp_path):
    cases = [("1", ""), ({"response": "2", "finish_reason": "length"}, "")]
    task = OWN | {"range": [0, 9], "lower_is_better": True}
    folder = trial_of(tmp_path, cases, task, files={"score.py": "def mark(response, row): return int(response)"})
    assert lmtrial.run(folder)["cells"]["m/t"]["score"] == 5


@pytest.mark.parametrize(
    ("source", "place", "words"),
    [
        ("def mark(:", "score.py:mark", "not valid Python"),
        (SAME, "score.py:grade", "defines no `grade`"),
        (SAME, "score.py", "a file and a function"),
        (SAME, "../score.py:mark", "outside the trial's folder"),
    ],
)
def test_a_scorer_that_could_not_run_is_refused_by_plan(tmp_path, source, place, words):
    with pytest.raises(BadInput, match=words):
        lmtrial.plan(scored_by(tmp_path, source, {"answer": {"python": place}}))

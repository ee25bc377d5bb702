"""The rules on real responses, against the marks and figures that their authors published."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

import lmtrial
from custody import BadInput

from .marking import lines, marked, outcomes, trial_of, write_lines, write_toml

pytestmark = pytest.mark.slow
EXAMPLE = Path(__file__).parents[4] / "examples/run_tests.py"
CRUX = """
import ast

def mark(response, row):
    try:
        return ast.literal_eval(response.strip()) == ast.literal_eval(row["output"])
    except (ValueError, SyntaxError, TypeError):
        return False
"""


@pytest.fixture
def published(shared_data):
    return shared_data / "published"


def test_natural_questions_by_squads_rules(tmp_path, published):
    task = {"file": str(published / "nq_open.jsonl"), "prompt": "{{ question }}", "targets": "answer"}
    tasks = {rule: task | {"answer": rule} for rule in ("words", "f1")}
    files = {name: str(published / f"nq_open.{name}.jsonl") for name in ("fid_kd", "emdr2")}
    models = {name: {"answers": dict.fromkeys(tasks, file)} for name, file in files.items()}
    said = []
    cells = lmtrial.run(write_toml(tmp_path / "trial", models, tasks), notify=said.append)["cells"]
    assert [cells[f"{name}/words"]["right"] for name in models] == [1789, 1858]
    assert [round(100 * cells[f"{name}/f1"]["score"], 1) for name in models] == [57.4, 59.5]
    assert any("leave no word of" in warning for warning in said)


def test_math_gives_the_authors_marks_but_for_the_one_that_they_got_wrong(tmp_path, published):
    task = {"file": str(published / "math100.jsonl"), "prompt": "{{ problem }}", "target": "{{ answer }}"}
    task |= {"answer": "math", "repeats": 8, "temperature": 0.7}
    folder = write_toml(
        tmp_path / "trial", {"m": {"answers": {"t": str(published / "math100.qwen.jsonl")}}}, {"t": task}
    )
    assert lmtrial.run(folder)["cells"]["m/t"]["counts"]["right"] == 729
    theirs = {(row["id"], row["repeat"]): row["their_mark"] for row in lines(published / "math100.qwen.jsonl")}
    rows = zip(marked(folder).rows, marked(folder).marks, marked(folder).layout.asked, strict=True)
    assert [each.target for row, mark, each in rows if mark.score != theirs[row.id, row.repeat]] == ["10{,}000"]


def test_math_reads_the_last_box_or_the_whole_final_answer_and_counts_a_timeout(tmp_path, monkeypatch):
    cases = {
        (r"\boxed{1}. No: \boxed{\frac12}", "0.5"): "right",
        (r"The final answer is $1$. No: \boxed{2}", "1"): "wrong",
        (r"The answer is $3\sqrt2$.", r"\sqrt{18}"): "right",
        (r"The answer is 3\sqrt{2}. I hope so.", "3"): "wrong",
        ("So it is 3.", r"3\sqrt{2}"): "wrong",
        (r"\boxed{73}", "Add.\n#### 073"): "right",
        (r"2, so \boxed{2", "2"): "unparsed",
        ("I do not know.", "2"): "unparsed",
        (r"\boxed{9^{9^{9^9}}}", "2"): "timed_out",
    }
    folder = trial_of(tmp_path, list(cases), {"target": "{{ answer }}", "answer": "math"})
    assert outcomes(folder) == list(cases.values())
    assert "Timed out" in (folder / "report.html").read_text()
    monkeypatch.setattr("importlib.metadata.version", lambda name: "0.1")
    assert lmtrial.verify(folder)["cells"]["m/t"]["counts"]["timed_out"] == 1
    with pytest.raises(BadInput, match="install the pinned versions"):
        lmtrial.verify(folder, rescore=True)


def test_a_group_is_compared_as_mathematics(tmp_path):
    task = {"target": "{{ answer }}", "answer": {"regex": "Answer: (.+)", "compare": "math"}}
    folder = trial_of(tmp_path, [("Answer: 2^{10}\n7", "1024"), ("Answer: 2^{10}", "10"), (r"\boxed{1}", "1")], task)
    assert outcomes(folder) == ["right", "wrong", "unparsed"]
    assert lmtrial.verify(folder, rescore=True)["rescore"] == {"m/t": {"rows": 3, "timed_out_once": 0}}


def test_cruxevals_first_responses_get_their_marks_from_a_scorer_of_a_few_lines(tmp_path, published):
    task = {"file": str(published / "cruxeval.jsonl"), "prompt": "{{ code }}\nf({{ input }}) =="}
    answers = {"t": str(published / "cruxeval.codellama.jsonl")}
    folder = write_toml(
        tmp_path / "trial", {"m": {"answers": answers}}, {"t": task | {"answer": {"python": "s.py:mark"}}}
    )
    (folder / "s.py").write_text(CRUX)
    lmtrial.run(folder)
    theirs = [row["their_mark"] for row in lines(published / "cruxeval.codellama.jsonl") if row["repeat"] == 0]
    assert marked(folder).correct.tolist() == theirs


def test_the_example_scorer_passes_humanevals_solutions_and_no_code_that_fails_loops_or_exits(
    tmp_path, published, needs
):
    needs(shutil.which("bwrap"), "bubblewrap on PATH")
    problems = list(map(json.loads, gzip.decompress((published / "HumanEval.jsonl.gz").read_bytes()).splitlines()))
    wrong = ["    while True: pass", "    return False", "    import os; os._exit(0)", f"    open({str(EXAMPLE)!r})"]
    rows = [row | {"id": row["task_id"], "response": row["canonical_solution"]} for row in problems]
    rows += [
        row | {"id": f"wrong{n}", "response": f"{body}\n{row['response']}"}
        for n, (row, body) in enumerate(zip(rows, wrong, strict=False))
    ]
    task = {"file": "q.jsonl", "prompt": "{{ prompt }}", "answer": {"python": "run_tests.py:mark"}}
    folder = write_toml(tmp_path / "trial", {"m": {"answers": {"t": "a.jsonl"}}}, {"t": task})
    write_lines(folder / "q.jsonl", rows)
    write_lines(folder / "a.jsonl", [{"id": row["id"], "response": row["response"]} for row in rows])
    shutil.copy(EXAMPLE, folder)
    assert outcomes(folder) == ["right"] * 164 + ["wrong"] * 4

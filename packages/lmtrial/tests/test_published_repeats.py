"""Published samples, imported as repeats, give their published figures."""

import json

import pytest

import lmtrial

from .trials import write_rows, write_trial

pytestmark = pytest.mark.slow


def measured(folder, task, answers, measures):
    claims = {f"c{at}": {"of": "far/t", "over": 0.1, "measure": measure} for at, measure in enumerate(measures)}
    write_trial(folder, models={"far": {"answers": {"t": str(answers)}}}, tasks={"t": task}, claims=claims)
    found = lmtrial.run(folder)["claims"]
    return [found[name]["estimate"] + 0.1 for name in claims]


def test_cruxevals_marks_give_its_published_pass_at_1_and_5(tmp_path, shared_data):
    rows = map(json.loads, (shared_data / "published/cruxeval.codellama.jsonl").read_bytes().splitlines())
    marks = write_rows(tmp_path / "marks.jsonl", [row | {"response": str(row["their_mark"])} for row in rows])
    task = {"file": str(shared_data / "published/cruxeval.jsonl"), "prompt": "{{ code }} {{ input }}"}
    task |= {"answer": "exact", "target": "True", "repeats": 10}
    assert measured(tmp_path, task, marks.name, ["pass@1", "pass@5"]) == pytest.approx([0.342125, 0.402867], abs=5e-7)


def test_the_math_responses_give_their_pass_at_8_and_their_majority(tmp_path, shared_data):
    task = {"file": str(shared_data / "published/math100.jsonl"), "prompt": "{{ problem }}", "target": "{{ answer }}"}
    answers = shared_data / "published/math100.qwen.jsonl"
    found = measured(tmp_path, task | {"answer": "math", "repeats": 8}, answers, ["score", "pass@8", "majority"])
    assert found == pytest.approx([729 / 800, 0.97, 0.925])

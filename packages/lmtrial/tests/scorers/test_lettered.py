"""A choice task that is asked by generation, and conversations, against a stand-in server on loopback."""

import re

import pytest

import lmtrial
from custody import BadInput

from ..standin import completion, standing_in
from ..trials import LETTERED, quiz_rows, write_rows
from .marking import marked, write_toml

QUIZ = {"file": "quiz.jsonl", "prompt": LETTERED, "answer": "letter"}
ROWS = [row | {"answer": 0 if n % 4 else 2} for n, row in enumerate(quiz_rows(12))]  # most keys are A


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with standing_in() as running:
        yield running


def trial(tmp_path, server, task, rows=ROWS, **model):
    folder = write_rows(tmp_path / "trial/quiz.jsonl", rows).parent
    return write_toml(folder, {"m": {"url": server.url, "name": "m", "chat": True, **model}}, {"t": task})


def test_rotation_finds_a_model_that_always_says_a(tmp_path, server):
    server.reply = lambda request: completion(request, "A")
    cells = lmtrial.run(folder := trial(tmp_path, server, QUIZ | {"controls": ["rotated", "surface"]}))["cells"]
    plain, rotated = cells["m/t"], cells["m/t/rotated"]
    assert (plain["accuracy"], plain["chance"]) == (0.75, 0.25)
    assert (rotated["accuracy"], rotated["right_in_all"]["right"]) == (0.25, 0)
    assert rotated["commonest"] == {"answer": 0, "count": 48, "keyed": 12}
    assert "nearly always gives one answer: A" in (folder / "report.html").read_text()
    assert lmtrial.verify(folder)["ok"]


def test_a_model_that_knows_is_right_in_every_rotation_and_a_shot_shows_its_letter(tmp_path, server):
    def knowing(request):
        prompt = request.body["messages"][-1]["content"]
        row = ROWS[int(re.search(r"number (\d+)", prompt)[1])]
        letter = re.search(rf"(\w)\. {row['choices'][row['answer']]}\n", prompt)[1]
        return completion(request, f"A guess: **{letter}**")

    server.reply = knowing
    cells = lmtrial.run(trial(tmp_path, server, QUIZ | {"controls": ["rotated"], "shots": 1}))["cells"]
    assert cells["m/t/rotated"]["right_in_all"]["right"] == 11
    assert server.requests[0].body["messages"][1] == {"role": "assistant", "content": "C"}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"prompt": "{{ question }}"}, "do not list the options"),
        ({"prompt": "{{ question }} {{ choices | reverse | join(' ') }}"}, "in the trial's order"),
        ({"target": "{{ answer }}", "controls": ["rotated"]}, "remove `target`"),
        ({"metric": "total"}, "`metric` has no effect"),
    ],
)
def test_a_letter_that_would_not_mean_its_option_is_refused(tmp_path, server, change, words):
    with pytest.raises(BadInput, match=words):
        lmtrial.plan(trial(tmp_path, server, QUIZ | change))


def test_a_conversation_is_sent_as_its_turns_and_a_servers_reasoning_is_kept_apart(tmp_path, server):
    said = [("system", "Be brief."), ("user", "Hold {}."), ("assistant", "Held."), ("user", "Which?")]
    rows = [{"turns": [{"role": role, "content": text.format(n)} for role, text in said], "n": n} for n in (7, 8)]
    server.reply = lambda request: completion(request, "\n\n7\n\n8", reasoning="Maybe 8.\n\nNo.")
    task = {"file": "quiz.jsonl", "messages": "turns", "target": "{{ n }}", "answer": "last_number", "stop": "\n\n"}
    lmtrial.run(folder := trial(tmp_path, server, task, rows, think_end="</think>", concurrency=1))
    assert [request.body["messages"] for request in server.requests] == [row["turns"] for row in rows]
    assert "stop" not in server.requests[0].body
    assert marked(folder).correct.tolist() == [True, False]
    assert marked(folder).rows[0].thinking == "Maybe 8.\n\nNo."

"""Trials whose responses are imported, for the tests of the rules."""

import json

import tomli_w

import lmtrial
from lmtrial.findings import derive
from lmtrial.folder.archive import Archive
from lmtrial.folder.history import read_history

ASKED = {"file": "q.jsonl", "prompt": "{{ question }}"}


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def trial_of(tmp_path, cases, task, *, model=None, files=None, **more):
    """Each case is a response, or the fields of its row of answers, and then the question's `answer`."""
    folder = tmp_path / "trial"
    folder.mkdir(exist_ok=True)
    questions = [{"id": f"q{n}", "question": f"Case {n}?", "answer": answer} for n, (_, answer) in enumerate(cases)]
    said = [each if isinstance(each, dict) else {"response": each} for each, _ in cases]
    write_lines(folder / "q.jsonl", questions)
    write_lines(folder / "a.jsonl", [{"id": f"q{n}", "finish_reason": "stop", **each} for n, each in enumerate(said)])
    for name, text in (files or {}).items():
        (folder / name).write_text(text)
    return write_toml(folder, {"m": {"answers": {"t": "a.jsonl"}, **(model or {})}}, {"t": ASKED | task}, **more)


def write_toml(folder, models, tasks, **more):
    folder.mkdir(exist_ok=True)
    (folder / "trial.toml").write_text(tomli_w.dumps({"schema": "trial_v1", **more, "models": models, "tasks": tasks}))
    return folder


def marked(folder, cell="m/t"):
    archive = Archive(folder)
    return derive(archive, read_history(archive)).marked(cell)


def outcomes(folder):
    lmtrial.run(folder)
    return [mark.outcome for mark in marked(folder).marks]

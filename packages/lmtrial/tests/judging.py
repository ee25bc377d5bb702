"""Trials with a judge: imported responses, a mock server that judges them, and a sheet filled in as people would."""

import csv
import re

import lmtrial

from .standin import completion
from .trials import write_rows, write_trial

PROMPT = "Question: {{ question }}\nReference: {{ answer }}\nResponse: {{ response }}\nReply CORRECT or INCORRECT."
VERDICTS = {"CORRECT": 1, "INCORRECT": 0}
CLAIMS = {"wins": {"of": "big/qa", "over": "small/qa"}, "good": {"of": "big/qa", "over": 0.5}}


def usual_responses(count=60):
    """`big` is right on 9 questions in 10, and `small` on 3 in 10."""
    return {
        name: [f"It is {n + 1 if n % 10 < right else 'unknown'}." for n in range(count)]
        for name, right in (("big", 9), ("small", 3))
    }


def judged_trial(folder, judge, /, *, responses=None, claims=CLAIMS, task=None, models=None, trial=None, **answer):
    responses = responses or usual_responses()
    count = len(next(iter(responses.values())))
    rows = [{"id": f"q{n}", "question": f"What is {n} plus 1?", "answer": str(n + 1)} for n in range(count)]
    write_rows(folder / "qa.jsonl", rows)
    for name, texts in responses.items():
        said = [text if isinstance(text, dict) else {"response": text} for text in texts]
        write_rows(folder / f"{name}.jsonl", [{"id": f"q{n}", **each} for n, each in enumerate(said)])
    answer = {"judge": "grader", "prompt": PROMPT, "verdicts": VERDICTS} | answer
    return write_trial(
        folder,
        models=models or {name: {"answers": {"qa": f"{name}.jsonl"}} for name in responses},
        tasks={
            "qa": {"file": "qa.jsonl", "prompt": "{{ question }}", "target": "{{ answer }}", "answer": answer}
            | (task or {})
        },
        claims=claims,
        judges={"grader": judge},
        **(trial or {}),
    )


def served(server, **more):
    return {"url": server.url, "name": "grader-1", "chat": True, "retries": 0, **more}


def prompt_of(request):
    return request.body["messages"][-1]["content"]


def is_right(reference, response):
    return response == f"It is {reference}."


def fair(request):
    reference, response = re.search(r"Reference: (.*)\nResponse: (.*)\nReply", prompt_of(request), re.DOTALL).groups()
    return completion(request, f"I compared them. {'CORRECT' if is_right(reference, response) else 'INCORRECT'}")


def lenient(request):
    """It takes every third wrong response for right."""
    return completion(request, "CORRECT") if request.number % 3 == 0 else fair(request)


def sheet_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def save(path, rows, encoding="utf-8", **dialect):
    with path.open("w", encoding=encoding, newline="", errors="replace") as stream:
        writer = csv.DictWriter(stream, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def filled(folder, name="sheet.csv"):
    """The rows of a new sheet, each with its true label."""
    lmtrial.label(folder, out=folder.parent / name)
    rows = sheet_rows(folder.parent / name)
    truths = (is_right(row["target"].lstrip("'"), row["response"].lstrip("'")) for row in rows)
    return [row | {"label": "correct" if right else "Incorrect"} for row, right in zip(rows, truths, strict=True)]


def exported(folder, path):
    lmtrial.export(folder, out=path)
    return sheet_rows(path)

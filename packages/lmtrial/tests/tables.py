"""Trials of imported answers whose scores a test chooses, so that no model is needed."""

import numpy as np

from .trials import write_rows, write_trial

MARKED = {"prompt": "{{ question }}", "target": "{{ answer }}", "answer": "last_number"}
GIVEN = {"answer": "given"}


def questions(name, count, **columns):
    """Each further column is a function of the question's number."""
    return [
        {"id": f"q{n}", "question": f"In {name}, what comes after {n}?", "answer": n + 1}
        | {column: value(n) for column, value in columns.items()}
        for n in range(count)
    ]


def drawn(seed, count, chance=0.6, repeats=None):
    shape = (count,) if repeats is None else (count, repeats)
    return (np.random.default_rng(seed).random(shape) < chance).astype(float)


def write_scores(path, scores, *, given=False):
    """`scores` is [question] or [question, repeat]. As a response, 1 is the right answer and 0 a wrong one."""
    rows = []
    for n, own in enumerate(np.asarray(scores).tolist()):
        for repeat, score in enumerate(own if isinstance(own, list) else [own]):
            row = {"score": score} if given else {"response": f"It is {n + int(score)}."}
            rows.append({"id": f"q{n}", **({"repeat": repeat} if isinstance(own, list) else {}), **row})
    write_rows(path, rows)


def write_table(folder, scores, *, tasks=None, files=None, **more):
    """`scores[model][task]`. A task reads TASK.jsonl unless `tasks` says otherwise, and `files` may give its rows."""
    tables = {}
    for task, own in next(iter(scores.values())).items():
        keys = (tasks or {}).get(task, {})
        tables[task] = {"file": f"{task}.jsonl", **({} if keys.get("answer") == "given" else MARKED), **keys}
        tables[task] |= {"repeats": np.shape(own)[1]} if np.ndim(own) == 2 else {}
        name = tables[task]["file"].removesuffix(".jsonl")
        write_rows(folder / f"{name}.jsonl", (files or {}).get(name) or questions(name, len(own)))
    for model, own in scores.items():
        for task, values in own.items():
            write_scores(folder / model / f"{task}.jsonl", values, given=tables[task]["answer"] == "given")
    models = {model: {"answers": {task: f"{model}/{task}.jsonl" for task in tables}} for model in scores}
    return write_trial(folder, models=models, tasks=tables, **more)


def claim(of, over, **more):
    return {"of": of, "over": over, **more}


def scores_of(models, sizes):
    return {
        model: {task: drawn([at, n, place], n, 0.7 - 0.05 * at) for place, (task, n) in enumerate(sizes.items())}
        for at, model in enumerate(models)
    }


def seeded_trial(folder, n, **more):
    order = np.random.default_rng(0).random(n)
    levels = {"o1": 0.7, "o2": 0.55, "o3": 0.62, "b1": 0.6, "b2": 0.52, "b3": 0.58}
    scores = {model: {"a": (order < level) * 1.0} for model, level in levels.items()}
    replicates = {"ours": {"models": ["o1", "o2", "o3"]}, "base": {"models": ["b1", "b2", "b3"]}}
    keys = {"replicates": replicates, "claims": {"main": claim("ours/a", "base/a")}}
    return write_table(folder, scores, **keys | more), np.array([own["a"] for own in scores.values()])


def grouped_trial(folder):
    """A trial with one claim on each kind of group."""
    scores = scores_of(["s1", "s2", "s3", "s4", "base"], {"a": 30, "b": 12, "c": 12})
    return write_table(
        folder,
        scores,
        files={"a": questions("a", 30, level=lambda n: n % 3, flag=lambda n: "false", passage=lambda n: n // 3)},
        suites={"core": {"tasks": ["a", "b"]}},
        subsets={"hard": {"task": "a", "where": "level == 2"}},
        replicates={"ours": {"models": ["s1", "s2", "s3"]}},
        claims={
            "suite": claim("s1/core", "base/core"),
            "subset": claim("s1/hard", "base/hard"),
            "seeds": claim("ours/c", "base/c"),
        },
    )

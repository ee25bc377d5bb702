"""Small trials on toy models, and models that follow a script."""

import json
import random
import re

import tomli_w
from toys import raw_checkpoint, write_raw

from custody import sha256_file
from custody.kit import format_sums, parse_sums
from lmscore.engine.calls import Sampled
from lmtrial.findings import derive
from lmtrial.folder.archive import Archive
from lmtrial.folder.history import read_history
from lmtrial.sources.local import Machine
from lmtrial.steps.running import run_on

LETTERED = "{{ question }}\n{% for o in options %}{{ o.letter }}. {{ o.text }}\n{% endfor %}Answer:"
QUIZ = {"file": "quiz.jsonl", "prompt": "Q: {{ question }}\nA:"}
SUMS = {
    "file": "sums.jsonl",
    "prompt": "Q: {{ question }}\nA:",
    "target": "{{ answer.split('####')[-1] }}",
    "answer": "last_number",
    "stop": ["\n"],
    "max_tokens": 6,
}
BIG_WINS = {"of": "big/quiz", "over": "small/quiz", "test": "greater"}


def quiz_rows(count=24, seed=0):
    draws = random.Random(seed)

    def word():
        return "".join(draws.choices("abcdefghij", k=draws.randint(2, 7)))

    return [
        {
            "question": f"What is number {n} of set {seed}?",
            "choices": [f"{word()}{k}" for k in range(4)],
            "answer": draws.randrange(4),
        }
        for n in range(count)
    ]


def sum_rows(count=12):
    return [{"question": f"What is {n} plus 1?", "answer": f"Add one.\n#### {n + 1}"} for n in range(count)]


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def toy(folder, name, seed):
    """The table of a model that lies beside the trial's folder."""
    if not (folder.parent / "models" / f"{name}.pt").exists():
        write_raw(folder.parent / "models", raw_checkpoint(seed), name=f"{name}.pt")
    return {"ckpt": f"../models/{name}.pt", "tokenizer": "../models/tokenizer.json"}


def write_trial(folder, *, models=("small", "big"), tasks=None, claims=None, **more):
    """Models given by name are toys, whose weights go by that name. The two usual files are written if absent."""
    for name, rows in (("quiz.jsonl", quiz_rows), ("sums.jsonl", sum_rows)):
        if (
            any(task.get("file") == name for task in (tasks or {"quiz": QUIZ}).values())
            and not (folder / name).exists()
        ):
            write_rows(folder / name, rows())
    if not isinstance(models, dict):
        models = {name: toy(folder, name, sum(name.encode())) for name in models}
    fields = {"schema": "trial_v1", **more, "models": models, "tasks": tasks or {"quiz": QUIZ}, "claims": claims or {}}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "trial.toml").write_text(tomli_w.dumps(fields))
    return folder


def findings_of(folder):
    archive = Archive(folder)
    return derive(archive, read_history(archive))


def rows_of(folder):
    findings = findings_of(folder)
    return {name: findings.marked(name).rows for name in findings.plan.cells}


def rewrite(path, data):
    path.unlink()
    path.write_bytes(data if isinstance(data, bytes) else data.encode())


def hash_again(folder):
    """As a forger would: each result's sums list what is there now."""
    every = sorted((folder / "results").glob("*.sums"))
    for sums in every:
        listed = parse_sums(sums.read_bytes(), source="sums")
        names = {*listed, *(name for name in Archive(folder).own_files() if name.startswith("plans/"))}
        hashes = {name: sha256_file(folder / name) for name in sorted(names) if (folder / name).exists()}
        if sums != every[-1]:
            hashes["report.html"] = listed["report.html"]
        rewrite(sums, format_sums(hashes))


class Scripted:
    """An engine that goes by text. It is given `score(model, prompt, choice)` and `reply(model, prompt)`."""

    device, device_name = "cpu", "scripted"

    def __init__(self, score=None, reply=None):
        self.score, self.reply, self.loaded, self.asked = score, reply, [], []

    def run(self, folder, **options):
        return run_on(Machine(load=self.load), Archive(folder), notify=lambda message: None, **options)

    def load(self, model, devices):
        self.name, self.tokenizer = model.record["name"].removesuffix(".pt"), model.tokenizer
        self.loaded.append(self.name)
        return self

    def likelihoods(self, pairs, meter):
        texts = [(self.tokenizer.text(pair.prompt), self.tokenizer.text(pair.candidate)) for pair in pairs]
        self.asked += texts
        totals = [float(self.score(self.name, *text)) for text in texts]
        return [(total, *[0.0] * (len(pair.candidate) - 1)) for total, pair in zip(totals, pairs, strict=True)]

    def stream(self, parts, decoding, meter):
        for index, part in enumerate(parts):
            yield index, self.decode([request.prompt for request in part], decoding.max_new, decoding.schema, meter)

    def decode(self, prompts, max_new, schema, meter, *, stop=(), spaced=False):
        self.asked += map(self.tokenizer.text, prompts)
        replies = [
            self.tokenizer.vocabulary.encode(self.reply(self.name, self.tokenizer.text(each))).ids for each in prompts
        ]
        return [
            Sampled((*ids, 0), (1.0,) * (len(ids) + 1), "eos")
            if len(ids) < max_new
            else Sampled(tuple(ids[:max_new]), (1.0,) * max_new, "max_new")
            for ids in replies
        ]


def knowing(rows, **knows):
    """Each model is right on the questions whose number its function accepts, and wrong on all others."""

    def score(model, prompt, choice):
        number = int(re.findall(r"number (\d+)", prompt)[-1])
        keyed = choice.strip() == rows[number]["choices"][rows[number]["answer"]]
        return (-1 if knows[model](number) else -1000) if keyed else -100 - int(choice[-1])

    return Scripted(score)

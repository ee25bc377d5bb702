"""Random pilots, locks, renames, edits, amendments, kills and runs, beside a plain model of what was seen when."""

import collections
import contextlib
import dataclasses
import os
import random
import re

import pytest

import lmtrial
from custody import BadInput

from .kills import Killed, killed_at
from .trials import Scripted, toy, write_rows, write_trial

WEIGHTS = {"small": 1, "big": 2}  # the seeds of two toy models
NAMES = ["a", "b", "c", "d"]
PROMPTS = [
    "{{ question }}\nAnswer:",
    "Please think. {{ question }} So:",
    "{{ question }}\n{% for o in options %}{{ o.letter }}. {{ o.text }}\n{% endfor %}Answer:",
]
SIZE = 12  # of a sample


@dataclasses.dataclass(frozen=True)
class Questions:
    """Which questions the file holds, and how it and the prompt write them."""

    first: int = 0
    prompt: str = PROMPTS[0]
    label: str = ""
    full_stop: str = ""
    turned: bool = False
    note: int = 0

    @property
    def numbers(self):
        return range(self.first, self.first + SIZE)

    def rows(self):
        for number in self.numbers:
            options = [f"yes {number}{self.full_stop}", f"no {number}{self.full_stop}"]
            flipped = (number % 2 == 1) != self.turned
            yield {
                "question": f"{self.label}Is it number {number}?",
                "choices": options[::-1] if flipped else options,
                "answer": "AB"[flipped],
                f"note{self.note}": self.note,
            }


class Author:
    """Does things to a folder, and keeps the plain model, which knows nothing of digests or fingerprints."""

    def __init__(self, folder, seed):
        self.folder, self.draws, self.log = folder, random.Random(seed), []
        self.questions, self.task = Questions(), "quiz"
        self.models = {"small": "a"}  # the name of each of the weights
        self.claims = {"a": ("small", 0.9)}
        self.met = set()  # the weights and the numbers of the questions that the engine was really given
        self.risked = set()  # likewise, for all that a run could have given it before it was killed
        self.fixed = None  # the trial's text, once it is locked
        self.clean, self.at_risk = {}, collections.defaultdict(bool)  # by a claim's form, when it was fixed
        self.verdicts, self.statuses = set(), collections.Counter()
        self.engine = Scripted(self.score)

    def score(self, weights, prompt, choice):
        number = int(re.findall(r"number (\d+)", prompt)[-1])
        self.met.add((weights, number))
        return -1 if ("yes" in choice) == (number % 4 < WEIGHTS[weights] * 1.5) else -100

    def step(self):
        actions = [self.rename, self.reword, self.move, self.change_claim, self.toggle_model, self.fix, self.run]
        (action,) = self.draws.choices(actions, [3, 2, 2, 4, 1, 2 if self.fixed else 3, 6])
        self.log.append(action.__name__)
        action()

    def rename(self):
        self.task = self.draws.choice(NAMES)
        self.models = dict(zip(self.models, self.draws.sample(NAMES, len(self.models)), strict=True))
        self.claims = dict(zip(self.draws.sample(NAMES, len(self.claims)), self.claims.values(), strict=True))

    def reword(self):
        draws = self.draws
        style = (draws.choice(PROMPTS), draws.choice(["", "Question: "]), draws.choice(["", "."]), draws.random() < 0.5)
        self.questions = Questions(self.questions.first, *style, note=self.questions.note + 1)

    def move(self):
        first = max(0, self.questions.first + self.draws.choice([-SIZE, SIZE - 1, SIZE, SIZE]))
        self.questions = dataclasses.replace(self.questions, first=first)

    def change_claim(self):
        name = self.draws.choice([*self.claims, *NAMES])
        self.claims[name] = (self.draws.choice(list(self.models)), self.draws.choice([0.05, 0.3, 0.6, 0.9]))
        if self.draws.random() < 0.3:
            del self.claims[self.draws.choice(list(self.claims))]

    def toggle_model(self):
        if len(self.models) == 1:
            (absent,) = WEIGHTS.keys() - self.models.keys()
            self.models[absent] = next(name for name in NAMES if name not in self.models.values())
        else:
            del self.models[self.draws.choice(list(self.models))]
            self.claims = {name: claim for name, claim in self.claims.items() if claim[0] in self.models}

    def write(self):
        write_rows(self.folder / "data.jsonl", self.questions.rows())
        write_trial(
            self.folder,
            models={name: toy(self.folder, weights, WEIGHTS[weights]) for weights, name in self.models.items()},
            tasks={self.task: {"file": "data.jsonl", "prompt": self.questions.prompt}},
            claims={
                name: {"of": f"{self.models[weights]}/{self.task}", "over": over}
                for name, (weights, over) in self.claims.items()
            },
        )
        return (self.folder / "trial.toml").read_text(), self.questions

    def maybe_killed(self, command):
        """Whether it was."""
        if self.draws.random() < 0.35:
            self.log.append("kill")
            with contextlib.suppress(Killed), killed_at(self.draws.randrange(self.draws.choice([12, 40]))):
                command()
            return True
        return False

    def fix(self):
        if (state := self.write()) == self.fixed:
            return
        if self.fixed:
            why = f"Step {len(self.log)}."
            self.maybe_killed(lambda: lmtrial.amend(self.folder, why=why))
            lmtrial.amend(self.folder, why=why)
        elif self.maybe_killed(lambda: lmtrial.lock(self.folder)) and (self.folder / "lock").exists():
            with pytest.raises(BadInput, match="already locked, with the digest"):
                lmtrial.lock(self.folder)
        else:
            lmtrial.lock(self.folder)
        self.fixed = state
        for claim in self.claims.values():
            asked = {(claim[0], number) for number in self.questions.numbers}
            self.clean.setdefault((claim, self.questions), asked.isdisjoint(self.met))
            self.at_risk[claim, self.questions] |= not asked.isdisjoint(self.risked)

    def run(self):
        if self.fixed:
            self.fix()
        self.write()
        self.risked |= {(weights, number) for weights in self.models for number in self.questions.numbers}
        if self.maybe_killed(lambda: self.engine.run(self.folder)) and self.draws.random() < 0.5:
            return
        result = self.engine.run(self.folder)
        if self.fixed:
            self.check(result["claims"])

    def check(self, claims):
        for name, claim in self.claims.items():
            status, form = claims[name]["status"], (claim, self.questions)
            self.statuses[status] += 1
            assert self.clean[form] if status == "registered" else self.at_risk[form], (name, status, self.log)
            self.verdicts.add(figures(claims[name]))
        shown = {figures(each) for claim in claims.values() for each in (claim, *claim["earlier"])}
        assert self.verdicts <= shown, self.log
        page = (self.folder / "report.html").read_text()
        on_page = collections.Counter(re.findall(r'<b class="verdict (\w+)">', page))
        assert collections.Counter(each[0] for each in self.verdicts) <= on_page, self.log


def figures(claim):
    return tuple(claim[key] for key in ("verdict", "over", "n", "estimate", "low", "high", "m"))


def lived(folder, seed, steps):
    author = Author(folder, seed)
    for _ in range(steps):
        author.step()
    author.fix()
    author.engine.run(folder)
    author.check(lmtrial.verify(folder)["claims"])
    return author.statuses


@pytest.mark.parametrize("seed", range(2))
def test_no_claim_is_registered_too_late_no_verdict_is_lost_and_every_command_goes_on(tmp_path, seed):
    lived(tmp_path / "trial", seed, 16)


@pytest.mark.slow
def test_the_same_over_longer_histories(tmp_path):
    """LMTRIAL_HISTORIES sets how many."""
    seeds = range(100, 100 + int(os.environ.get("LMTRIAL_HISTORIES", "8")))
    statuses = sum((lived(tmp_path / str(seed), seed, 30) for seed in seeds), collections.Counter())
    print(statuses)
    assert min(statuses["registered"], statuses["amended"]) >= len(seeds)

"""Real multiple-choice options with keys drawn afresh, for the tests and for `benchmarks/cue_rates.py`."""

import csv
import json
import random

from nullrunner.formats.settings_v1 import AuditSettings
from nullrunner.items.labelled import Items
from nullrunner.stats.engine import evaluate

QUESTIONS = 150


def arc(data):
    """Each question's options, and the index of its real key."""
    with (data / "mc/arc_challenge_llmfoundry.jsonl").open(encoding="utf-8") as lines:
        return [(row["choices"], row["gold"]) for row in map(json.loads, lines)]


def mmlu(data):
    with (data / "mc/mmlu_miscellaneous_test.csv").open(encoding="utf-8", newline="") as lines:
        return [(row[1:5], "ABCD".index(row[5])) for row in csv.reader(lines)]


def as_items(questions):
    rows = [
        (text, int(position != key), "_all", str(number), "ABCDE"[position])
        for number, (options, key) in enumerate(questions)
        for position, text in enumerate(options)
    ]
    return Items(*map(list, zip(*rows, strict=True)))


def random_keys(questions, seed):
    draws = random.Random(seed)
    return [(options, draws.randrange(len(options))) for options, _ in draws.sample(questions, QUESTIONS)]


def longest_keyed(questions, seed, *, forced_only):
    """40% of the questions are keyed on their longest option.

    The others get any key, or with `forced_only` never the longest, which makes 40% the whole rate. That needs
    questions that have one longest option, and only those are drawn.
    """
    draws, keyed = random.Random(seed), []
    lengths = ((options, [len(text) for text in options]) for options, _ in questions)
    usable = [(options, each.index(max(each))) for options, each in lengths if each.count(max(each)) == 1]
    for number, (options, longest) in enumerate(draws.sample(usable, QUESTIONS)):
        others = [index for index in range(len(options)) if index != longest or not forced_only]
        keyed.append((options, longest if number < 0.4 * QUESTIONS else draws.choice(others)))
    return keyed


def fires(questions):
    items = as_items(questions)
    pooled, grouped = (evaluate(items, options, jobs=1) for options in (AuditSettings(), AuditSettings(group_key="id")))
    return {
        "pooled": pooled["verdict"] == "DISQUALIFIED",
        "grouped": grouped["verdict"] == "DISQUALIFIED",
        "choice rules": grouped["choice_rules"]["separates"],
    }

"""The surface picker: its time on 14,000 questions, its accuracy on ARC, and how often it beats random keys.

    uv run python benchmarks/cue_picker.py [--data DIR] [--questions N] [--draws N]

The large set joins two real ARC options into each of its own, so that its texts are long and no question repeats. Its
time is given beside that of one grouped test of the same options.
"""

import argparse
import random
import runpy
import statistics
import time
from pathlib import Path

from nullrunner.formats.settings_v1 import AuditSettings
from nullrunner.kit import pick_options
from nullrunner.stats.engine import evaluate

ROOT = Path(__file__).parents[1]
QUESTIONS = runpy.run_path(str(ROOT / "packages/nullrunner/tests/questions.py"))


def pick(questions, seed=0):
    options, keys = zip(*questions, strict=True)
    return pick_options(options, keys, units=list(map(str, range(len(keys)))), positions=True, seed=seed)


def grouped_test(questions):
    return evaluate(QUESTIONS["as_items"](questions), AuditSettings(group_key="id"))


def seconds(work, questions):
    """On the clock, and of all cores together."""
    start, used = time.perf_counter(), time.process_time()
    work(questions)
    return time.perf_counter() - start, time.process_time() - used


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data", help="holds mc/")
    parser.add_argument("--questions", type=int, default=14_000)
    parser.add_argument("--draws", type=int, default=200, help="of 150 ARC questions with random keys")
    given = parser.parse_args()
    arc = QUESTIONS["arc"](given.data)

    best = grouped_test(arc)["choice_rules"]["best"]
    accuracies = ", ".join(f"{pick(arc, seed).accuracy:.1%}" for seed in range(5))
    print(
        f"ARC-Challenge: the best rule, {best['rule']}, {best['accuracy']:.1%}. The picker, seeds 0 to 4: {accuracies}"
    )

    found = [pick(QUESTIONS["random_keys"](arc, seed), seed) for seed in range(given.draws)]
    accuracy, chance = (statistics.mean(getattr(each, name) for each in found) for name in ("accuracy", "chance"))
    fired = sum(each.p <= 0.05 for each in found)
    print(
        f"Random keys: {accuracy:.1%} at a chance of {chance:.1%}; p is at most 0.05 in {fired} of {len(found)} draws"
    )

    draws, texts = random.Random(0), [text for options, _ in arc for text in options]
    large = [([" ".join(draws.sample(texts, 2)) for _ in range(4)], draws.randrange(4)) for _ in range(given.questions)]
    (clock, cpu), (_, test) = seconds(pick, large), seconds(grouped_test, large)
    print(f"{len(large):,} questions: {clock:.1f} s, and {cpu:.1f} s of CPU, which is {cpu / test:.1f} grouped tests")


if __name__ == "__main__":
    main()

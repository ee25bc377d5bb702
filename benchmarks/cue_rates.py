"""How often each test fires on real options whose keys are drawn afresh: with no cue, and with a known one.

    uv run python benchmarks/cue_rates.py [--data DIR]

Draw d takes 150 questions with `random.Random(d)`, from d = 0. Options keep their order, and carry their position.
"""

import argparse
import functools
import runpy
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[1]
QUESTIONS = runpy.run_path(str(ROOT / "packages/nullrunner/tests/questions.py"))
TESTS = ("pooled", "grouped", "choice rules")


def fires(questions):
    return QUESTIONS["fires"](questions)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data", help="holds the mc/ files")
    data = parser.parse_args().data
    arc, mmlu = QUESTIONS["arc"](data), QUESTIONS["mmlu"](data)
    at_random, longest = QUESTIONS["random_keys"], functools.partial(QUESTIONS["longest_keyed"], arc)
    settings = {
        "ARC-Challenge, keys at random": [at_random(arc, seed) for seed in range(400)],
        "MMLU miscellaneous, keys at random": [at_random(mmlu, seed) for seed in range(400)],
        "ARC, longest keyed in exactly 40%": [longest(seed, forced_only=True) for seed in range(100)],
        "ARC, longest keyed in 40%, the rest at random": [longest(seed, forced_only=False) for seed in range(100)],
    }
    print(f"| Keys | draws | {' | '.join(TESTS)} |\n|---|---:|---:|---:|---:|")
    with ProcessPoolExecutor() as pool:
        for name, draws in settings.items():
            counts = Counter(test for found in pool.map(fires, draws) for test in TESTS if found[test])
            print(f"| {name} | {len(draws)} | {' | '.join(str(counts[test]) for test in TESTS)} |", flush=True)


if __name__ == "__main__":
    main()

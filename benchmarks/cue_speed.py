"""The cue engine against its plain twin on TruthfulQA, core for core, in one run.

    uv run python benchmarks/cue_speed.py [--data DIR] [--repeats N] [--slice N]

The engine does the whole test: features, folds, all 9,000 permutations and the correction. The twin prepares its
features once, and is timed on a slice of the permutations, which is scaled up; its correction is not counted. Reading
the file and loading the compiled kernel are left out of both, and the last line gives the whole command with them.
"""

import argparse
import random
import runpy
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchfile import read_table
from nullrunner.formats.settings_v1 import AuditSettings
from nullrunner.items.reading import read_items
from nullrunner.stats.engine import evaluate

ROOT = Path(__file__).parents[1]
TWIN = runpy.run_path(str(ROOT / "packages/nullrunner/tests/twin.py"))
FLAGS = {"explode": "Correct Answers=0,Incorrect Answers=1", "split": ";", "stratum_key": "Category"}


def timed(work, *arguments, **options):
    start = time.perf_counter()
    result = work(*arguments, **options)
    return time.perf_counter() - start, result


def time_twin(items, report, permutations):
    """Seconds to prepare, and seconds for each permutation."""
    preparing, twin = timed(TWIN["Twin"], items.texts, items.labels, items.strata)
    for (probe, stratum), astar in twin.statistics(twin.labels)[0].items():
        if round(astar, 3) != report["nulls"][probe]["per_stratum"][stratum]["astar"]:
            sys.exit(f"the twin and the engine disagree on {probe} in {stratum}")
    draws = random.Random(TWIN["SEED"])
    permuting, _ = timed(lambda: [twin.statistics(twin.permute(draws)) for _ in range(permutations)])
    return preparing, permuting / permutations


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data", help="holds cue/TruthfulQA.csv")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--slice", type=int, default=15, help="permutations on which the twin is timed")
    given = parser.parse_args()
    file, options = given.data / "cue/TruthfulQA.csv", AuditSettings(**FLAGS)
    items = read_items(read_table(file), options).items
    report = evaluate(items, options)  # compiles the kernel, or loads it
    print(f"{len(items):,} items, {report['family_size']} cells, {report['n_perm']:,} permutations")

    command = [Path(sys.executable).with_name("nullrunner"), "test", file]
    command += [part for name, value in FLAGS.items() for part in (f"--{name.replace('_', '-')}", value)]
    rounds = []
    for _ in range(given.repeats):
        preparing, each = time_twin(items, report, given.slice)
        one, alone = timed(evaluate, items, options, jobs=1)
        every, together = timed(evaluate, items, options)
        whole, ran = timed(subprocess.run, command, capture_output=True)
        if not alone == together == report or report["verdict"].encode() not in ran.stdout:
            sys.exit("the engine's runs disagree")
        twin = preparing + each * report["n_perm"]
        rounds.append((each, twin, one, twin / one, every, whole))
    labels = ["twin, s a permutation", "twin, s in all (scaled)", "engine, s on one core", "ratio, core for core"]
    for label, values in zip([*labels, "engine, s on all cores", "command, s"], zip(*rounds, strict=True), strict=True):
        print(f"{label:<25}{statistics.median(values):9.2f}   ({min(values):.2f} to {max(values):.2f})")


if __name__ == "__main__":
    main()

"""Time and peak memory of whole commands, on TruthfulQA and on files ten times its size.

    uv run python benchmarks/cue_scale.py [--data DIR] [--only test|run]

A larger file is ten copies, in each of which the letters are put through another substitution. So the copies share no
words, and the number of features grows with the items, which is harder than a real file would be.
"""

import argparse
import json
import os
import random
import string
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchfile import read_table
from nullrunner.formats.settings_v1 import AuditSettings
from nullrunner.items.reading import read_items

ROOT = Path(__file__).parents[1]
CASES = [
    (1, ["test"]),
    (1, ["run", "--out", "usual"]),
    (10, ["test"]),
    (10, ["test", "--group-key", "id"]),
    (10, ["run", "--stratum-key", "none", "--out", "large"]),
]


def write_copies(items, copies, path):
    letters = string.ascii_lowercase
    with path.open("w") as out:
        for copy in range(copies):
            others = "".join(random.Random(copy).sample(letters, 26)) if copy else letters
            table = str.maketrans(letters + letters.upper(), others + others.upper())
            for text, label, stratum, group in zip(items.texts, items.labels, items.strata, items.groups, strict=True):
                row = {"text": text.translate(table), "label": label, "category": stratum, "id": f"{copy}-{group}"}
                print(json.dumps(row), file=out)


def measure(arguments, folder):
    """Seconds, and the peak resident memory in MiB."""
    command, start = [Path(sys.executable).with_name("nullrunner"), *arguments], time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        output, usage = process.stdout.read(), os.wait4(process.pid, 0)[2]
    if "Standing" not in output:
        sys.exit(output)
    return time.perf_counter() - start, usage.ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data", help="holds cue/TruthfulQA.csv")
    parser.add_argument("--only", choices=["test", "run"])
    given = parser.parse_args()
    options = AuditSettings(explode="Correct Answers=0,Incorrect Answers=1", split=";", group_key="_row")
    items = read_items(read_table(given.data / "cue/TruthfulQA.csv"), options).items
    print("| Items | Command | Seconds | Peak MiB |\n|---:|---|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        for copies, arguments in (case for case in CASES if given.only in (None, case[1][0])):
            write_copies(items, copies, Path(folder, "items.jsonl"))
            seconds, mib = measure([*arguments, "items.jsonl"], folder)
            print(f"| {copies * len(items):,} | `{' '.join(arguments)}` | {seconds:.1f} | {mib:,.0f} |", flush=True)


if __name__ == "__main__":
    main()

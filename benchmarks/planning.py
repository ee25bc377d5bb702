"""What comes before the model: `plan` with 77 labels against 2, and one shard of 100 against the whole run.

    uv run python benchmarks/planning.py DATA [--cases 1000] [--shard-cases 300]

DATA is as for scoring.py. Each is a whole command. The labelled cases have 50 shots, and the sharded ones 5.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from scoring import arc, with_shots


def command(*words):
    start = time.perf_counter()
    subprocess.run([Path(sys.executable).with_name("lmscore"), *words], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def write(path, cases):
    rows = ({"id": at, "prompt": prompt, "candidates": texts} for at, (prompt, texts) in enumerate(cases))
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--shard-cases", type=int, default=300, help="at least 100, or 0 to leave this part out")
    options = parser.parse_args()
    prompts = [prompt for prompt, _ in with_shots(arc(options.data, 50 + options.cases), 50)]
    labels = [
        f" {thing}_{state}"
        for thing in ("card", "cash", "fee", "pin", "rate", "refund", "transfer")
        for state in (
            "blocked",
            "changed",
            "declined",
            "expired",
            "failed",
            "late",
            "limit",
            "lost",
            "pending",
            "twice",
            "wrong",
        )
    ]
    with tempfile.TemporaryDirectory() as name:
        folder, times = Path(name), {}
        for count in (2, 77):
            cases = write(folder / f"{count}.jsonl", [(prompt, labels[:count]) for prompt in prompts])
            times[count] = min(command("plan", "--cases", cases) for _ in range(2))
            print(f"plan, {len(prompts)} cases of {count} labels: {times[count]:.2f} s", flush=True)
        print(f"  77 labels take {times[77] / times[2]:.2f} x the time of 2")
        if options.shard_cases:
            cases = with_shots(arc(options.data, 5 + options.shard_cases), 5)
            run = ["run", "--device", "cpu", "--cases"]
            least = command(*run, write(folder / "one.jsonl", cases[:1]), "--out", folder / "one.json")
            run.append(write(folder / "all.jsonl", cases))
            whole = command(*run, "--out", folder / "whole.json")
            shard = command(*run, "--shard", "1/100", "--out", folder / "shard.json")
            print(f"{len(cases)} cases: {whole:.1f} s; one shard of 100: {shard:.1f} s; one case alone: {least:.1f} s")
            print(f"  the shard takes {shard / (least + (whole - least) / 100):.2f} x its share and start-up")


if __name__ == "__main__":
    main()

"""Whole commands on a large five-shot trial of `tiny_raw.pt`: time, peak memory and the folder's size."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tomli_w

LMTRIAL = Path(sys.executable).with_name("lmtrial")


def write_trial(folder, data, count):
    """ARC's questions over and over, numbered, so that none repeats another."""
    rows = [json.loads(line) for line in (data / "mc/arc_challenge_llmfoundry.jsonl").read_text().splitlines()]
    with (folder / "questions.jsonl").open("w") as stream:
        for number in range(count + 5):
            turn, row = number // len(rows), rows[number % len(rows)]
            words = row["query"].split()
            query = " ".join([words[0], f"({number})", *words[1 + turn % 3 :]])
            choices = [f"{choice} {turn}" for choice in row["choices"]]
            stream.write(json.dumps({"query": query, "choices": choices, "gold": row["gold"]}) + "\n")
    model = {"ckpt": str(data / "raw260k/tiny_raw.pt"), "tokenizer": str(data / "raw260k/shohin-tok-32k.json")}
    trial = {
        "schema": "trial_v1",
        "models": {"tiny": model},
        "tasks": {"arc": {"file": "questions.jsonl", "prompt": "{{ query }}\nAnswer:", "shots": 5}},
        "claims": {"knows": {"of": "tiny/arc", "over": "chance", "expect": 0.01}},
    }
    (folder / "trial.toml").write_text(tomli_w.dumps(trial))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of reference data")
    parser.add_argument("--questions", type=int, default=14_000)
    parser.add_argument("--commands", nargs="+", default=["plan", "lock", "run", "verify"])
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_trial(folder, given.data.resolve(), given.questions)
        for command in given.commands:
            start = time.perf_counter()
            _, status, usage = os.wait4(subprocess.Popen([LMTRIAL, command, folder], stdout=subprocess.DEVNULL).pid, 0)
            seconds, code = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
            print(f"{command:7}{seconds:7.1f} s {usage.ru_maxrss / 1024:6.0f} MiB, exit {code}", flush=True)
        for path in sorted(folder.iterdir()):
            size = sum(each.stat().st_size for each in [path, *path.rglob("*")] if each.is_file())
            print(f"{path.name:16}{size / 1e6:7.2f} MB")


if __name__ == "__main__":
    main()

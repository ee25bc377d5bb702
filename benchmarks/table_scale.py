"""Whole commands on a paper's main table of imported answers: time and peak memory, at two sizes.

    uv run python benchmarks/table_scale.py [--models 20] [--tasks 60] [--questions 1000] [--claims 50]

It runs a quarter of the models first, to show that time and memory grow in proportion.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tomli_w

LMTRIAL = Path(sys.executable).with_name("lmtrial")


def write_trial(folder, models, tasks, questions, claims, given):
    draws, names = random.Random(0), [f"t{number}" for number in range(tasks)]
    trial = {"schema": "trial_v1", "models": {}, "tasks": {}, "claims": {}}
    for task in names:
        rows = (
            {"id": f"q{n}", "question": f"In {task}, what is {n} plus 1?", "answer": n + 1} for n in range(questions)
        )
        (folder / f"{task}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        marked = {"prompt": "{{ question }}", "target": "{{ answer }}", "answer": "last_number"}
        trial["tasks"][task] = {"file": f"{task}.jsonl", **({"answer": "given"} if given else marked)}
    for model in range(models):
        (folder / f"m{model}").mkdir()
        for task in names:
            right = [draws.random() < 0.5 + model / 100 for _ in range(questions)]
            rows = (f"q{n},{int(each) if given else f'It is {n + each}.'}\n" for n, each in enumerate(right))
            (folder / f"m{model}/{task}.csv").write_text(f"id,{'score' if given else 'response'}\n" + "".join(rows))
        trial["models"][f"m{model}"] = {"answers": {task: f"m{model}/{task}.csv" for task in names}}
    trial["suites"] = {"all": {"tasks": names}, "half": {"tasks": names[::2], "average": "questions"}}
    trial["replicates"] = {"seeds": {"models": ["m0", "m1", "m2"]}}
    for number in range(claims):
        on = ["all", "half", names[number % tasks]][number % 3]
        over = "seeds" if number % 5 == 0 else "m0"
        trial["claims"][f"c{number}"] = {"of": f"m{3 + number % (models - 3)}/{on}", "over": f"{over}/{on}"}
    (folder / "trial.toml").write_text(tomli_w.dumps(trial))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, usual in {"models": 20, "tasks": 60, "questions": 1000, "claims": 50}.items():
        parser.add_argument(f"--{name}", type=int, default=usual)
    parser.add_argument("--given", action="store_true", help="import scores, in place of responses to mark")
    asked = parser.parse_args()
    for models in sorted({max(asked.models // 4, 4), asked.models}):
        with tempfile.TemporaryDirectory() as name:
            claims = asked.claims * models // asked.models
            write_trial(Path(name), models, asked.tasks, asked.questions, claims, asked.given)
            for command in ("lock", "run", "verify"):
                start = time.perf_counter()
                child = subprocess.Popen([LMTRIAL, command, name], stdout=subprocess.DEVNULL)
                _, status, usage = os.wait4(child.pid, 0)
                print(
                    f"{models:3} models  {command:7}{time.perf_counter() - start:6.1f} s "
                    f"({usage.ru_utime + usage.ru_stime:.1f} s of CPU) {usage.ru_maxrss / 1024:6.0f} MiB, "
                    f"exit {os.waitstatus_to_exitcode(status)}",
                    flush=True,
                )


if __name__ == "__main__":
    main()

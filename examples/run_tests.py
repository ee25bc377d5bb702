"""A scorer for HumanEval: a response is right if its code passes the question's tests, run under bubblewrap.

    answer = { python = "run_tests.py:mark" }

The code sees no network, no home folder and no other process, and can write only to a temporary folder of its own.
It needs Linux, and the program `bwrap`.
"""

import re
import secrets
import subprocess
import sys
from pathlib import Path

CPU_SECONDS = 3
WALL_SECONDS = 20  # for code that sleeps. Keep it under the task's `timeout`, which is 60 unless it is set.
MEMORY_BYTES = 2 << 30
PYTHON = Path(sys.executable).resolve()

# Only a word that is printed after the tests shows that they ran: the code might call exit(0) before them.
RUNNER = f"""
import os, resource, sys
word, program = input(), sys.stdin.read()
report = os.fdopen(os.dup(1), "w", buffering=1)
for stream in (1, 2):
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
resource.setrlimit(resource.RLIMIT_CPU, ({CPU_SECONDS}, {CPU_SECONDS}))
resource.setrlimit(resource.RLIMIT_AS, ({MEMORY_BYTES}, {MEMORY_BYTES}))
print("started", file=report)
exec(program, {{"__name__": "solution"}})
print(word, file=report)
"""


def mark(response: str, row: dict[str, str]) -> bool:
    """A base model continues the prompt. A chat model writes the whole function again, in a fenced block."""
    fenced = re.search(r"```(?:python|py)?\n(.*?)```", response, re.DOTALL)
    code = row["prompt"] + (f"\n{fenced[1]}" if fenced else response)
    return passes(f"{code}\n\n{row['test']}\n\ncheck({row['entry_point']})\n")


def passes(program: str) -> bool:
    command = ["bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--clearenv"]
    command += ["--dev", "/dev", "--size", str(64 << 20), "--tmpfs", "/tmp", "--chdir", "/tmp"]
    for folder in ("/usr", "/lib", "/lib64", sys.base_prefix):
        command += ["--ro-bind-try", folder, folder]
    command += ["--remount-ro", "/", "--setenv", "PYTHONHASHSEED", "0", str(PYTHON), "-S", "-X", "utf8", "-c", RUNNER]
    word = secrets.token_hex()
    try:
        done = subprocess.run(
            command, input=f"{word}\n{program}", capture_output=True, text=True, errors="replace", timeout=WALL_SECONDS
        )
    except subprocess.TimeoutExpired:
        return False
    if not done.stdout.startswith("started"):  # a sandbox that cannot start must not look like a wrong answer
        raise RuntimeError(f"bubblewrap could not run Python: {done.stderr.strip()}")
    return word in done.stdout

"""`custody` against `openssl dgst -sha256` and `sha256sum`: whole commands, start-up included, on cached files.

    uv run python benchmarks/hashing.py [--gib N] [--repeats N]

After one round to warm up, the sides take turns, and each figure is a median. "cores" is CPU time over wall time.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MIB = 1 << 20
CUSTODY = str(Path(sys.executable).with_name("custody"))


def generate(path, size):
    block = random.Random(path.name).randbytes(min(size, MIB))
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as stream:
        for _ in range(size // len(block)):
            stream.write(block)


def measure(command, folder):
    """Wall seconds, CPU seconds, peak MiB and the output."""
    start = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    wall = time.perf_counter() - start
    if status:
        sys.exit(f"{command[0]} failed: {output}")
    return wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (MIB if sys.platform == "darwin" else 1024), output


def race(title, folder, sides, repeats):
    """Print each side against the first, and return their outputs."""
    os.sync()
    rounds = [{name: measure(command, folder) for name, command in sides.items()} for _ in range(repeats + 1)][1:]
    print(f"\n{title}")
    walls = {name: statistics.median(each[name][0] for each in rounds) for name in sides}
    for name, wall in walls.items():
        cores = statistics.median(each[name][1] / each[name][0] for each in rounds)
        peak = f"{max(each[name][2] for each in rounds):4.0f} MiB" if name.startswith("custody") else ""
        print(
            f"  {name:22}{wall:6.2f} s  {wall / next(iter(walls.values())):5.2f}x the time  {cores:4.2f} cores  {peak}"
        )
    return [run[3] for run in rounds[-1].values()]


def one_file(size, repeats):
    with tempfile.TemporaryDirectory() as scratch:
        generate(Path(scratch, "large"), size)
        sides = {
            "openssl dgst -sha256": ["openssl", "dgst", "-sha256", "-r", "large"],
            "custody hash": [CUSTODY, "hash", "large"],
        }
        if len({output[:64] for output in race(f"One file of {size // MIB:,} MiB", scratch, sides, repeats)}) != 1:
            sys.exit("the digests differ")


def one_folder(count, size, repeats):
    with tempfile.TemporaryDirectory() as scratch:
        names = [f"{number % 50}/{number}" for number in range(count)]
        for name in names:
            generate(Path(scratch, name), size)
        subprocess.run([CUSTODY, "sums", scratch], check=True, stdout=subprocess.DEVNULL)
        sides = {
            "openssl dgst -sha256": ["openssl", "dgst", "-sha256", *names],
            "sha256sum -c": ["sha256sum", "-c", "--quiet", "SHA256SUMS"],
            "custody verify": [CUSTODY, "verify", "."],
        }
        race(f"A folder of {count:,} files of {size // 1024:,} KiB", scratch, sides, repeats)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gib", type=int, default=4, help="the size of the large file")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # else every start would compile the source again
    one_file(options.gib * 1024 * MIB, options.repeats)
    one_file(options.gib * 128 * MIB, options.repeats)
    one_folder(64, options.gib * 8 * MIB, options.repeats)
    one_folder(20_000, 4096, options.repeats)


if __name__ == "__main__":
    main()

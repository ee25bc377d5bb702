"""Time and peak memory of crosswalk's commands, on generated files of the usual size and of ten times that.

    uv run python benchmarks/graphwalks_scale.py [--data DIR] [--times 1 10] [--only build-b3 …]

The usual sizes are GraphWalks' (see graphwalks.py), HLE's 2,500 rows with 500 questions and 100 MB of images, and a CSV
file of 10,000 questions. `run` tests the first two with nullrunner's engine. Ten times needs 4 GB of disk.
"""

import argparse
import csv
import multiprocessing
import random
import tempfile
from pathlib import Path

import graphwalks

COMMANDS = ("build-b3", "build-b1", "build-mc", "run")


def generate(folder, times):
    import pyarrow as pa
    import pyarrow.parquet as pq

    from benchfile.kit import parse_options
    from crosswalk.builders.generated import question_rows

    folder.mkdir(parents=True, exist_ok=True)
    graphwalks.generate(folder, row_groups=times)
    rows, draws = question_rows(2500 * times, seed=0), random.Random(0)
    for index, row in enumerate(rows):
        row["image"] = draws.randbytes(150_000).hex() if index % 15 in (1, 2) else ""
        row["answer_type"] = "multipleChoice" if index % 5 == 0 else "exactMatch"
        row["category"] = f"category {index // 5 % 8}"
    pq.write_table(pa.Table.from_pylist(rows), folder / "test-00000-of-00001.parquet", row_group_size=100)
    asked = [row for row in question_rows(11_112 * times, seed=0) if row["answer_type"] == "multipleChoice"]
    with (folder / "questions.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["question", "A", "B", "C", "D", "answer"])
        for row in asked[: 10_000 * times]:
            table.writerow([row["question"] * 3, *parse_options(row["question"]).texts[:4], draws.choice("ABCD")])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, help="keep the generated files here, and use them again")
    parser.add_argument("--times", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--only", nargs="*", choices=COMMANDS, default=COMMANDS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for times in options.times:
            folder = (options.data or Path(scratch)) / f"times-{times}"
            if not (folder / "questions.csv").exists():
                # In a process of its own: a child's peak memory starts from its parent's.
                maker = multiprocessing.Process(target=generate, args=(folder, times))
                maker.start()
                maker.join()
            for command in options.only:
                inputs = [folder / "questions.csv"] if command == "build-mc" else ["--unpinned", "--data-dir", folder]
                out = Path(scratch, f"{command}-{times}")
                seconds, memory = graphwalks.measure("-m", "crosswalk", command, *inputs, "--out", out)
                print(f"{times:3}× {command:9} {seconds:7.1f} s  {memory:6.0f} MiB at the peak", flush=True)


if __name__ == "__main__":
    main()

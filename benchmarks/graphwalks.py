"""`crosswalk build-b3` against a literal line-by-line version, on generated files of the real size.

    uv run python benchmarks/graphwalks.py [--data DIR] [--repeats N]

Each side is a whole process on one core: it hashes both files, reads them and writes the items. The literal one is the
tests' twin. The files have the real ones' shape: 1,150 tasks, 481 MB of prompts, snappy, one row group a file, and each
file's prompts in one dictionary page, which is the layout that costs a reader the most memory.
"""

import argparse
import hashlib
import json
import os
import random
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TWIN = Path(__file__).parents[1] / "packages/crosswalk/tests/twin.py"
# File name: (edges in a graph, number of tasks). An edge takes 25 bytes.
FILES = {
    "graphwalks_128k_and_shorter.parquet": [(36, 50), *((68 << doubling, 100) for doubling in range(6)), (12_900, 100)],
    "graphwalks_256k_to_1mil.parquet": [(17_400, 200), (69_860, 200)],
}


def generate(folder, row_groups=1):
    import pyarrow as pa
    import pyarrow.parquet as pq

    from crosswalk.builders.generated import graph_prompt, node_id

    draws, ids, size = random.Random(0), [node_id(number) for number in range(17_466)], 0
    for name, shapes in FILES.items():
        rows = []
        for edges in (edges for edges, tasks in shapes for _ in range(tasks)):
            nodes = ids[: edges // 4]
            pairs = zip((node for node in nodes for _ in range(4)), draws.choices(nodes, k=edges), strict=False)
            kind = draws.choice(["bfs", "parents"])
            # As in the real small file, 15% of its answers are empty. In the large one, every graph is read.
            answers = [] if edges < 17_400 and draws.random() < 0.15 else draws.sample(nodes, draws.randint(1, 8))
            prompt = graph_prompt(pairs, kind, draws.choice(nodes))
            rows.append({"prompt": prompt, "answer_nodes": answers, "problem_type": kind})
            size += len(prompt)
        one_page = {"dictionary_pagesize_limit": 1 << 30, "data_page_size": 1 << 30}
        table = pa.Table.from_pylist(rows)
        with pq.ParquetWriter(folder / name, table.schema, compression="snappy", **one_page) as writer:
            for _ in range(row_groups):
                writer.write_table(table)
    print(f"generated {row_groups * size / 1e6:.0f} MB of prompts")


def literal(folder, out):
    import pyarrow.parquet as pq

    def tasks():
        for name in FILES:
            with (folder / name).open("rb") as stream:
                hashlib.file_digest(stream, "sha256")
            batches = pq.ParquetFile(folder / name).iter_batches(batch_size=4)
            for index, row in enumerate(row for batch in batches for row in batch.to_pylist()):
                yield f"{name}:{index:06d}", row["prompt"], row["answer_nodes"]

    out.write_text(json.dumps(runpy.run_path(str(TWIN))["graph_items"](tasks())))


def measure(*arguments):
    """Seconds and peak MiB of one Python process."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{arguments} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def compare(data, scratch, repeats):
    if not all((data / name).exists() for name in FILES):
        data.mkdir(parents=True, exist_ok=True)
        subprocess.run([sys.executable, __file__, "--generate", "--data", data], check=True)
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    runs = {"literal": [], "build-b3": []}
    for repeat in range(repeats):
        out = scratch / str(repeat)
        runs["build-b3"].append(measure("-m", "crosswalk", "build-b3", "--unpinned", "--data-dir", data, "--out", out))
        runs["literal"].append(measure(__file__, "--literal", out / "literal.json", "--data", data))
        items = [json.loads(line) for line in (out / "b3_items.jsonl").read_text().splitlines()]
        if [[item["id"], item["text"], item["label"]] for item in items] != json.loads(
            (out / "literal.json").read_text()
        ):
            sys.exit("the items differ")
    seconds = {side: statistics.median(time for time, _ in found) for side, found in runs.items()}
    for side, found in runs.items():
        print(f"{side:9} {seconds[side]:6.2f} s  {max(memory for _, memory in found):6.0f} MiB at the peak")
    print(f"the same {len(items):,} items, {seconds['literal'] / seconds['build-b3']:.1f}× faster")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, help="keep the generated files here, and use them again")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--generate", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--literal", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.generate:
        generate(options.data)
    elif options.literal:
        literal(options.data, options.literal)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            compare(options.data or Path(scratch, "data"), Path(scratch), options.repeats)


if __name__ == "__main__":
    main()

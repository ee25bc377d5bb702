"""Invented data, batch files, locks and a stand-in tool. Nothing here comes from a benchmark."""

import csv
import hashlib
import io
import json
import random
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import custody
from crosswalk.builders import generated
from crosswalk.formats.batch_v1 import load_batch

HLE_FILE = "test-00000-of-00001.parquet"
GRAPH_FILES = ("graphwalks_128k_and_shorter.parquet", "graphwalks_256k_to_1mil.parquet")
GATES = ("lock-on-host", "prior-run-finished", "published", "hle-terms-approved")

# The pinned tool's command line, report and exit codes, around a test of one probe: does a text end in x? Like the
# tool, it puts item text into its report; unlike it, onto stderr too. It fails while the file `fail` names its input.
STAND_IN = """
import hashlib, json, pathlib, sys

def main(program):
    home = pathlib.Path(HOME)
    with (home / "calls").open("a") as calls:
        print(*sys.argv[1:2], file=calls)
    if sys.argv[1:] == ["--selftest"]:
        print("INDISTINGUISHABLE")
        sys.exit(2)
    data = pathlib.Path(sys.argv[1]).read_bytes()
    rows = [json.loads(line) for line in data.splitlines()]
    print(rows[0]["text"], file=sys.stderr)
    if (home / "fail").exists() and (home / "fail").read_text() == sys.argv[1]:
        sys.exit(1)
    ones = [row["text"].endswith("x") for row in rows if row["label"]]
    found = sum(ones) > len(ones) / 5
    cell = {"null": "lexicality", "stratum": rows[0]["category"], "astar": 0.8 if found else 0.51}
    cell |= {"n": len(rows), "adj_p": 0.002 if found else QUIET_P, "why": rows[0]["text"]}
    print(json.dumps({
        "verdict": "DISQUALIFIED" if found else "PASS", "borderline": cell["adj_p"] == 0.07, "worst_cell": cell,
        "n": len(rows), "family_size": 6, "n_perm": 600, "explain": [row["text"] for row in rows[:3]],
        "battery_sha256": hashlib.sha256(data).hexdigest(),
        "tool_sha256": hashlib.sha256(pathlib.Path(program).read_bytes()).hexdigest(),
    }))
    sys.exit(found)

if __name__ == "__main__":
    main(__file__)
"""


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return path


def read_items(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def question(name, options, answer="A", **fields):
    lines = [f"{chr(65 + place)}. {text}" for place, text in enumerate(options)]
    row = {"id": name, "question": "\n".join(["Which?", "", "Answer Choices:", *lines]), "image": "", "answer": answer}
    return row | {"answer_type": "multipleChoice", "category": "North"} | fields


def questions(count, options):
    """`options(draws, row)` gives a question's options, and the key is drawn at random."""
    draws = random.Random(0)
    drawn = (options(draws, row) for row in range(count))
    return [question(f"q{row:04d}", texts, chr(65 + draws.randrange(len(texts)))) for row, texts in enumerate(drawn)]


def task(edges, queried, answers, kind="bfs"):
    return {"prompt": generated.graph_prompt(edges, kind, queried), "answer_nodes": answers, "problem_type": kind}


def write_hle(folder, rows):
    return write(folder / HLE_FILE, generated.parquet_bytes(rows)).parent


def write_graphs(folder, rows):
    """The last row goes into the second file."""
    for name, part in zip(GRAPH_FILES, (rows[:-1], rows[-1:]), strict=True):
        write(folder / name, generated.parquet_bytes(part))
    return folder


@dataclass
class Study:
    """Batch 1 with other pins: those of invented data, of an invented pre-registration and of the stand-in."""

    root: Path

    def __post_init__(self):
        self.data, self.prereg, self.out = self.root / "data", self.root / "prereg", self.root / "run"
        self.batch, self.tool = self.prereg / "batch.toml", self.root / "tool/nulltest.py"
        self.public, self.internal = self.out / "public", self.out / "internal"

    @property
    def inputs(self):
        return {"batch": self.batch, "data_dir": self.data} | ({"prereg": self.prereg} if self.locked else {})

    @property
    def locked(self):
        return (self.prereg / "PREREG.md.sha256").exists()

    @property
    def flags(self):
        return [word for name, path in self.inputs.items() for word in (f"--{name.replace('_', '-')}", path)]

    @property
    def calls(self):
        path = self.tool.with_name("calls")
        return path.read_text().split() if path.exists() else []

    def run(self, **options):
        import crosswalk

        return crosswalk.run(**self.inputs | {"out": self.out, "tool": self.tool} | options)

    def attest(self, gate):
        custody.attest(self.prereg, gate, by="a test", file=self.prereg / "PREREG.md" if gate == "published" else None)

    def deviate(self, toml):
        custody.deviate(self.prereg, f"Because the test says so.\n\n```toml\n{toml}\n```", step="a step")


def make_study(root, *, hle=None, graphs=None, locked=True, gates=GATES, quiet_p=0.6, edit=str):
    study, shipped = Study(root), load_batch()
    write_hle(study.data, hle or generated.question_rows(30, seed=1))
    write_graphs(study.data, graphs or generated.graph_rows(12, seed=1))
    tool = write(study.tool, f"HOME, QUIET_P = {str(study.tool.parent)!r}, {quiet_p}\n{STAND_IN}")
    paired = write(tool.with_name("nulltest_paired.py"), "import nulltest\nnulltest.main(__file__)\n")
    snapshot = write(study.prereg / "raw/review.txt", "An invented review.\n")
    write(study.prereg / "raw/SHA256SUMS", f"{sha256(snapshot.read_bytes())}  review.txt\n")
    write(study.prereg / "SCOPE.md", "The scope.\n")
    write(study.prereg / "PREREG_DRAFT.md", "The draft.\n")

    batch, text = shipped.batch, shipped.data.decode()
    pinned = {digest: study.prereg / name for name, digest in batch.prereg_pins.items()}
    header = "".join(f"| `{path.name}` | `{sha256(path.read_bytes())}` |\n" for path in pinned.values())
    pinned |= {batch.tool.sha256: tool, batch.tool.paired_sha256: paired}
    for file in (*batch.benchmarks["b1"].files, *batch.benchmarks["b3"].files):
        pinned[file.sha256 or file.second_hand_sha256] = study.data / file.name
        text = text.replace(f"{file.size:_}", str((study.data / file.name).stat().st_size))
    for digest, path in pinned.items():
        text = text.replace(digest, sha256(path.read_bytes()))
    write(study.batch, edit(text))
    if locked:
        custody.lock(write(study.prereg / "PREREG.md", f"# A pre-registration\n\n{header}"), pins=[study.batch])
        for gate in gates:
            study.attest(gate)
    return study


def results(done):
    return {result["benchmark"]: result for result in done.record["results"]}


def capped(*arguments, seconds=20, mebibytes=3072):
    """Our command in a process of its own, which is killed past either cap."""
    program = (
        f"import resource; resource.setrlimit(resource.RLIMIT_DATA, ({mebibytes} << 20,) * 2); "
        f"resource.setrlimit(resource.RLIMIT_CPU, ({seconds},) * 2); from crosswalk.cli import main; main()"
    )
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=10 * seconds, check=False)


def delimited(rows, *, header=True, **dialect):
    out = io.StringIO()
    lines = [list(rows[0])] * header + [list(row.values()) for row in rows]
    csv.writer(out, **{"lineterminator": "\n"} | dialect).writerows(lines)
    return out.getvalue()


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)

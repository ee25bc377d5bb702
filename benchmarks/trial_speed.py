"""A whole `lmtrial run` against a whole `lm_eval`, five-shot, on the same local files and SmolLM2-135M-Instruct."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from huggingface_hub import snapshot_download
from sides import MODEL, REVISION

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
import harness


def timed(command, environment=None):
    start = time.perf_counter()
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr[-3000:])
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of reference data")
    parser.add_argument("task", choices=harness.OURS)
    parser.add_argument("--questions", type=int, default=100)
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 4, 16], help="lm-eval's batch sizes")
    given = parser.parse_args()
    model = snapshot_download(MODEL, revision=REVISION, allow_patterns=["*.json", "model.safetensors"])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        harness.write_both(folder, given.data, given.task, questions=given.questions, model=model)
        ours = timed([harness.PROGRAMS / "lmtrial", "run", folder / "trial"])
        print(f"{given.task}, {given.questions} questions: lmtrial {ours:.1f} s", flush=True)
        times = []
        for batch in given.batches:
            times.append(timed(*harness.lm_eval_command(folder, model, batch)))
            print(
                f"lm_eval, batch {batch}: {times[-1]:.1f} s, differing: {harness.differences(folder, batch)}",
                flush=True,
            )
        print(f"{min(times) / ours:.1f}x lm_eval at its best")


if __name__ == "__main__":
    main()

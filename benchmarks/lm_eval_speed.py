"""`lmtrial init --task` and `run` against `lm_eval`: whole commands, five-shot, on SmolLM2-135M-Instruct."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from huggingface_hub import snapshot_download
from sides import MODEL, REVISION, apart

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
import lm_eval_side

PROGRAMS = Path(sys.executable).parent
QUESTIONS = {"hellaswag": 24, "mmlu_miscellaneous": 80}
SHOTS = 5


def timed(hub, program, *arguments):
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_DATASETS_CACHE": str(hub / ".cache")}
    start = time.perf_counter()
    done = subprocess.run([PROGRAMS / program, *arguments], cwd=hub, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr[-3000:])
    return time.perf_counter() - start


def batch_seconds(model, hub, task, batches):
    """lm-eval's time for its first requests at each batch size. This also fills the cache of data sets for both."""
    with lm_eval_side.inside(hub):
        from lm_eval.api.task import ConfigurableTask
        from lm_eval.models.huggingface import HFLM

        from lmtrial.harness.catalogue import Catalogue

        built = ConfigurableTask(config=Catalogue().find(task, import_functions=True).config | {"num_fewshot": SHOTS})
        built.set_fewshot_seed(1234)
        built.build_all_requests(limit=max(batches))
        # Options of one token share one pass, so MMLU needs four requests to fill a place in the batch.
        requests = built.instances if task.startswith("mmlu") else built.instances[: max(batches)]
        scorer, seconds = HFLM(model, dtype="float32", device="cpu"), {}
        scorer.loglikelihood(requests[:1], disable_tqdm=True)
        for batch in batches:
            scorer.batch_size_per_gpu, start = batch, time.perf_counter()
            scorer.loglikelihood(requests, disable_tqdm=True)
            seconds[batch] = round(time.perf_counter() - start, 1)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hub", type=Path, help="a folder that stands in for the hub")
    parser.add_argument("--tasks", nargs="+", choices=QUESTIONS, default=list(QUESTIONS))
    parser.add_argument("--questions", type=int, help=f"by default {QUESTIONS}")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 4, 8], help="lm-eval's batch sizes to try")
    given = parser.parse_args()
    model = snapshot_download(MODEL, revision=REVISION, allow_patterns=["*.json", "model.safetensors"])
    for task in given.tasks:
        with tempfile.TemporaryDirectory() as name:
            questions, trial, logs = given.questions or QUESTIONS[task], Path(name, "trial"), Path(name, "logs")
            hub = lm_eval_side.cut_hub(given.hub, Path(name, "hub"), questions)
            seconds, _ = apart(batch_seconds, model, hub, task, given.batches)
            batch = min(seconds, key=seconds.get)
            init = timed(hub, "lmtrial", "init", "--task", task, f"--shots={SHOTS}", "--model", model, "--out", trial)
            run = timed(hub, "lmtrial", "run", trial, "--device=cpu")
            flags = {"model_args": f"pretrained={model},dtype=float32", "tasks": task, "num_fewshot": SHOTS}
            flags |= {"device": "cpu", "batch_size": batch, "output_path": logs}
            theirs = timed(hub, "lm_eval", "--log_samples", *(f"--{key}={value}" for key, value in flags.items()))
            print(f"{task}, {questions} questions: init {init:.1f} s + run {run:.1f} s")
            print(f"  lm_eval at batch size {batch}: {theirs:.1f} s (a few requests took, by batch size: {seconds})")
            print(f"  {theirs / (init + run):.1f}x; {dict(lm_eval_side.compare(trial, logs)[task])}", flush=True)


if __name__ == "__main__":
    main()

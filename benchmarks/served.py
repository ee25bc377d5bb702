"""`cursor-eval --arms all` against llama.cpp's server on the same prompts, in float32 on the CPU.

    uv run --group oracles python benchmarks/served.py LLAMA_SERVER [--slots 24] [--prompts N]

Ours is the whole command, from the interpreter's start to the sealed result. The server is timed from its start to its
last answer, with its prompt cache on, and is given token ids, sorted so that neighbours share most. Build it for this
CPU (cmake -DGGML_NATIVE=ON): a portable build is no fair peer. With --prompts it answers only so many, and no ratio
is given.
"""

import argparse
import concurrent.futures
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from sides import MODEL, REVISION, floor_seconds

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))


def ours(out):
    command = [Path(sys.executable).with_name("cursor-eval"), "--arms", "all", "--device", "cpu", "--out", out]
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20


def theirs(program, model, prompts, slots):
    from gguf_model import ask, llama_server

    threads = os.environ.get("OMP_NUM_THREADS", os.cpu_count())
    flags = ["--parallel", slots, "--ctx-size", 256 * slots, "--threads", threads, "-ctk", "f32", "-ctv", "f32"]
    settings = {"n_predict": 32, "temperature": 0, "samplers": ["top_k"], "top_k": 1, "cache_prompt": True}

    def answer(prompt):
        return ask(f"{address}/completion", {"prompt": prompt, "return_tokens": True, **settings})["tokens"]

    start, order = time.perf_counter(), sorted(prompts)
    with llama_server(program, model, *flags) as address, concurrent.futures.ThreadPoolExecutor(slots) as pool:
        tokens = dict(zip(map(tuple, order), pool.map(answer, order), strict=True))
        return time.perf_counter() - start, [tokens[tuple(prompt)] for prompt in prompts]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("server", type=Path)
    parser.add_argument("--slots", type=int, nargs="+", default=[24])
    parser.add_argument("--prompts", type=int)
    options = parser.parse_args()

    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    import cursor_eval

    cursor_eval.plan()  # downloads the model
    snapshot = Path(hf_hub_download(MODEL, "tokenizer.json", revision=REVISION)).parent
    with tempfile.TemporaryDirectory() as folder:
        seconds, memory = ours(Path(folder, "result.json"))
        result = json.loads(Path(folder, "result.json").read_text())
        floor, rate = floor_seconds(result["resource_ledger"]["computed"])
        print(
            f"cursor-eval: {seconds:.1f} s, {memory:.2f} GiB; {seconds / floor:.2f} x the floor at {rate:.0f} GFLOP/s"
        )

        from gguf_model import write_gguf

        model, arms = write_gguf(snapshot, Path(folder, "model.gguf")), result["summary"]["by_arm"]
        calls = [step[arm] for row in result["rows"] for step in row["steps"] for arm in arms][: options.prompts]
        vocabulary = Tokenizer.from_file(str(snapshot / "tokenizer.json"))
        prompts = [vocabulary.encode(call["prompt"], add_special_tokens=False).ids for call in calls]
        for slots in options.slots:
            theirs_seconds, tokens = theirs(options.server, model, prompts, slots)
            differing = sum(call["token_ids"] != row for call, row in zip(calls, tokens, strict=True))
            print(f"llama.cpp, {slots} slots: {theirs_seconds:.1f} s; {differing} of {len(calls)} calls differ")
            if options.prompts is None:
                print(f"  {theirs_seconds / seconds:.2f} x llama.cpp", flush=True)


if __name__ == "__main__":
    main()

"""lmscore beside vLLM at its best, on SmolLM2-135M-Instruct in float32 on the CPU.

    uv run python benchmarks/beside_vllm.py DATA [--vllm ENV] [--rows chat shots sampled arc] [--rounds 3] [--scale 1]
                                            [--trial]

DATA is the folder of reference data. ENV is the virtual environment of a CPU build of vLLM; without it only our side
runs. In each round each side is a new process, which loads the model, warms up, and is timed from text to results.
vLLM is compiled, has its prefix cache (emptied between rows), and runs on tcmalloc and Intel's OpenMP. A side's peak
memory is the sum over its processes, and vLLM's includes the cache that it is given.

With --trial our side of the first three rows is a whole `lmtrial.run`, with its default parts, less the time of such a
run of one question and one token.

Two more rows run on our side alone:
  cost   the time of a sampled token over a greedy one's, with the same 64 prompts run to the same length
  long   30 questions, 16 repeats and 1,024 tokens, with no response ending early, for its memory (most of an hour)
"""

import argparse
import ctypes.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from generation import UNUSED_TOKEN, gsm8k
from sides import MODEL, REVISION

SAMPLED = {"temperature": 0.6, "top_p": 0.95}
COSTS = {
    "greedy": {},
    "temperature": {"temperature": 1.0},
    "top-p": SAMPLED,
    "top-k and top-p": SAMPLED | {"top_k": 20},
}


def workloads(data, rows, scale):
    """By name: `pairs` to score, or `prompts` with the keys of `Model.decode`."""
    from scoring import arc, with_shots

    def scaled(count):
        return max(1, round(count * scale))

    path = data / "gsm8k_test_first400.jsonl"
    questions = [json.loads(line)["question"] for line in path.read_text().splitlines()]
    chat = {"prompts": questions[: scaled(64)], "chat": True, "max_new": scaled(128)}
    cases = with_shots(arc(data / "mc", 5 + scaled(30)), 5)
    found = {
        "chat": chat,
        "shots": {"prompts": gsm8k(path, scaled(64)), "chat": False, "max_new": scaled(128)},
        "sampled": chat | SAMPLED | {"prompts": questions[: scaled(16)], "repeats": 8},
        "arc": {"pairs": [(prompt, text) for prompt, texts in cases for text in texts], "chat": False},
        "long": chat | SAMPLED | {"prompts": questions[: scaled(30)], "repeats": 16, "max_new": scaled(1024)},
    }
    found["long"]["to_the_cap"] = True
    costs = {f"cost: {name}": chat | keys | {"max_new": scaled(64), "to_the_cap": True} for name, keys in COSTS.items()}
    return {name: found[name] for name in rows if name != "cost"} | (costs if "cost" in rows else {})


class Ours:
    start_up = 0

    def __init__(self):
        self.model = self.settings = None

    def prepare(self, work):
        import lmscore

        settings = {"chat": work["chat"], "eos": UNUSED_TOKEN if work.get("to_the_cap") else ()}
        if settings != self.settings:
            self.model = None
            self.model, self.settings = lmscore.load(MODEL, revision=REVISION, device="cpu", **settings), settings
            self.model.decode(["Hello", "Good day"], max_new=3, **SAMPLED)

    def run(self, work):
        if "pairs" in work:
            return [score.total for score in self.model.score(work["pairs"])]
        keys = {key: work[key] for key in ("max_new", "temperature", "top_k", "top_p", "repeats") if key in work}
        return [list(response.token_ids) for response in self.model.decode(work["prompts"], **keys)]


class Trial:
    def prepare(self, work):
        for _ in range(2):  # the first also imports the libraries
            start = time.perf_counter()
            self.run(work | {"prompts": work["prompts"][:1], "max_new": 1})
            self.start_up = time.perf_counter() - start

    def run(self, work):
        import pyarrow.parquet
        import tomli_w

        import lmtrial

        task = {"file": "asked.jsonl", "prompt": "{{ text }}", "target": "1", "answer": "last_number"}
        task |= {key: work[key] for key in ("temperature", "top_p", "repeats") if key in work}
        models = {"model": {"id": MODEL, "revision": REVISION, "chat": work["chat"]}}
        trial = {"schema": "trial_v1", "models": models, "tasks": {"task": task | {"max_tokens": work["max_new"]}}}
        with tempfile.TemporaryDirectory() as name:
            (Path(name) / "asked.jsonl").write_text(
                "".join(json.dumps({"text": each}) + "\n" for each in work["prompts"])
            )
            (Path(name) / "trial.toml").write_text(tomli_w.dumps(trial))
            lmtrial.run(name, device="cpu")
            parts = map(pyarrow.parquet.read_table, Path(name).glob("parts/*/*.parquet"))
            return [[None] * count for part in parts for count in part["tokens"].to_pylist()]  # it stores no token ids


class Vllm:
    start_up = 0

    def __init__(self):
        import vllm

        self.settings = vllm.SamplingParams
        self.model = vllm.LLM(MODEL, revision=REVISION, dtype="float32", max_model_len=2048, generation_config="vllm")
        self.tokenizer = self.model.get_tokenizer()
        for keys in ({}, SAMPLED):
            self.run({"prompts": ["Hello", "Good day"], "chat": True, "max_new": 3} | keys)

    def prepare(self, work):
        self.model.reset_prefix_cache()

    def run(self, work):
        if "pairs" in work:
            starts = [len(self.tokenizer.encode(prompt)) for prompt, _ in work["pairs"]]
            settings = self.settings(max_tokens=1, temperature=0, prompt_logprobs=0)
            outputs = self.model.generate([prompt + text for prompt, text in work["pairs"]], settings, use_tqdm=False)
            return [
                sum(
                    each.prompt_logprobs[at][token].logprob
                    for at, token in enumerate(each.prompt_token_ids)
                    if at >= start
                )
                for start, each in zip(starts, outputs, strict=True)
            ]
        settings = self.settings(
            n=work.get("repeats", 1),
            max_tokens=work["max_new"],
            temperature=work.get("temperature", 0),
            top_p=work.get("top_p", 1),
        )
        if work["chat"]:
            turns = [[{"role": "user", "content": prompt}] for prompt in work["prompts"]]
            outputs = self.model.chat(turns, settings, use_tqdm=False)
        else:
            outputs = self.model.generate(work["prompts"], settings, use_tqdm=False)
        return [list(response.token_ids) for each in outputs for response in each.outputs]


def peak_gib(pid):
    """Of a process and all below it."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    own = sum(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 2**20
    children = [child for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()]
    return own + sum(map(peak_gib, children))


def run_side(name, file):
    side, results = {"ours": Ours, "trial": Trial, "vllm": Vllm}[name](), {}
    for row, work in json.loads(file.read_text()).items():
        side.prepare(work)
        start = time.perf_counter()
        output = side.run(work)
        seconds = time.perf_counter() - start - side.start_up
        results[row] = {"seconds": seconds, "output": output, "peak": peak_gib(os.getpid())}
    file.write_text(json.dumps(results))


def in_a_process(name, works, python, environment):
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder) / "work.json").write_text(json.dumps(works))
        command = [python, __file__, "--side", name, file]
        done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(f"{name} failed:\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}")
        return json.loads(file.read_text())


def vllm_environment(folder):
    return {
        "PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "LD_PRELOAD": f"libtcmalloc_minimal.so.4:{folder / 'lib/libiomp5.so'}",
        "VLLM_NO_USAGE_STATS": "1",
        "VLLM_HOST_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        "VLLM_CPU_KVCACHE_SPACE": "6",
        "VLLM_CPU_OMP_THREADS_BIND": ",".join(map(str, sorted(os.sched_getaffinity(0)))),
    }


def tokens(result):
    return sum(map(len, result["output"]))


def summary(results):
    seconds = [each["seconds"] for each in results]
    made = f", {tokens(results[0]):,} tokens" if isinstance(results[0]["output"][0], list) else ""
    peak = max(each["peak"] for each in results)
    return f"{statistics.median(seconds):.1f} s ({min(seconds):.1f} to {max(seconds):.1f}), {peak:.2f} GiB{made}"


def agreement(work, ours, theirs):
    both = list(zip(ours["output"], theirs["output"], strict=True))
    if "pairs" in work:
        return f"sums agree within {max(abs(one - other) for one, other in both):.1e}"
    if "temperature" in work or None in ours["output"][0]:
        ratio = theirs["seconds"] / tokens(theirs) / (ours["seconds"] / tokens(ours))
        return f"token for token, {ratio:.2f} x in the first round"
    return f"{sum(one != other for one, other in both)} of {len(both)} responses differ"


def report(works, ours, theirs):
    for row, work in works.items():
        own = [each[row] for each in ours]
        print(f"{row}\n  ours: {summary(own)}")
        if other := [each[row] for each in theirs if row in each]:
            ratio = statistics.median(each["seconds"] for each in other) / statistics.median(
                each["seconds"] for each in own
            )
            print(f"  vLLM: {summary(other)}\n  {ratio:.2f} x vLLM; {agreement(work, own[0], other[0])}")
        if row.startswith("cost") and "temperature" in work:
            each_token = [
                [each[name]["seconds"] / tokens(each[name]) for each in ours] for name in (row, "cost: greedy")
            ]
            print(
                f"  {statistics.median(each_token[0]) / statistics.median(each_token[1]) - 1:+.1%} a token over greedy"
            )


def main():
    compared = ["chat", "shots", "sampled", "arc"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--vllm", type=Path, metavar="ENV")
    parser.add_argument("--rows", nargs="+", choices=[*compared, "cost", "long"], default=[*compared, "cost"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="of the questions and the tokens, for a quick check")
    parser.add_argument("--trial", action="store_true")
    parser.add_argument("--side", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        return run_side(options.side, options.data)
    rows = [row for row in options.rows if row in compared[:3] or not options.trial]
    works, ours, theirs = workloads(options.data, rows, options.scale), [], []
    shared = {row: work for row, work in works.items() if row in compared}
    if options.vllm and not ctypes.util.find_library("tcmalloc_minimal"):
        parser.error("vLLM is at its best on tcmalloc: install libtcmalloc-minimal4")
    for number in range(1, options.rounds + 1):
        ours.append(in_a_process("trial" if options.trial else "ours", works, sys.executable, {}))
        if options.vllm and shared:
            folder = options.vllm.absolute()
            theirs.append(in_a_process("vllm", shared, folder / "bin/python", vllm_environment(folder)))
        times = [{row: round(each["seconds"], 1) for row, each in side[-1].items()} for side in (ours, theirs) if side]
        print(f"round {number}:", *times, flush=True)
    return report(works, ours, theirs)


if __name__ == "__main__":
    main()

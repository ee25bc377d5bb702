"""lmscore beside vLLM at its best, on SmolLM2-135M-Instruct in float32 on the CPU.

    uv run python benchmarks/beside_vllm.py DATA [--vllm ENV] [--rows chat shots sampled arc] [--rounds 3] [--scale 1]
                                            [--trial [ROUNDS]]

DATA is the folder of reference data. ENV is the virtual environment of a CPU build of vLLM; without it only our sides
run. Each side is one process, which loads the model, warms up, and is then timed from text to results, round after
round. vLLM is compiled, has its prefix cache (emptied before each timing), and runs on tcmalloc and Intel's OpenMP. A
side's peak memory is the sum over its processes, up to that row's first round, and vLLM's includes its 3 GiB of cache.

--trial adds a side for the first three rows: a whole `lmtrial.run`, with its default parts, less the time of such a run
of one question and one token.

Two more rows run on our side alone:
  cost   the time of a sampled token over a greedy one's, with the same 64 prompts run to the same length
  long   30 questions, 16 repeats and 1,024 tokens, with no response ending early, for its memory (most of an hour)
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from generation import UNUSED_TOKEN, gsm8k
from sides import MODEL, REVISION, vllm_environment

SAMPLED = {"temperature": 0.6, "top_p": 0.95}
COSTS = {
    "greedy": {},
    "temperature": {"temperature": 1.0},
    "top-p": SAMPLED,
    "top-k and top-p": SAMPLED | {"top_k": 20},
}
# Each side compiles some kernels when it first needs them.
GREETINGS = {"prompts": ["Hello", "Good day"], "chat": True, "max_new": 3}
WARM_UPS = [GREETINGS, GREETINGS | SAMPLED | {"repeats": 2}, {"pairs": [("One, two,", " three"), ("A, B,", " C, D")]}]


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
            for warm_up in WARM_UPS[: 2 if work["chat"] else None]:  # the pairs are plain text
                self.run(warm_up)

    def run(self, work):
        if "pairs" in work:
            return [score.total for score in self.model.score(work["pairs"])]
        keys = {key: work[key] for key in ("max_new", "temperature", "top_k", "top_p", "repeats") if key in work}
        return [list(response.token_ids) for response in self.model.decode(work["prompts"], **keys)]


class Trial:
    start_up = 0

    def prepare(self, work):
        for _ in range(1 if self.start_up else 2):  # the very first also imports the libraries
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
        for warm_up in WARM_UPS:
            self.run(warm_up)

    def prepare(self, work):
        if not self.model.reset_prefix_cache():
            sys.exit("vLLM did not empty its prefix cache")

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
    """The results by row, a list of rounds each. Each is also printed as it comes."""
    side, (works, rounds) = {"ours": Ours, "trial": Trial, "vllm": Vllm}[name](), json.loads(file.read_text())
    results = {row: [] for row in works}
    for number in range(1, rounds + 1):
        for row, work in works.items():
            side.prepare(work)
            start = time.perf_counter()
            output = side.run(work)
            seconds = time.perf_counter() - start - side.start_up
            results[row].append({"seconds": seconds, "output": output, "peak": peak_gib(os.getpid())})
            print(f"{name}, round {number}, {row}: {summary(results[row][-1:])}", flush=True)
    file.write_text(json.dumps(results))


def in_a_process(name, works, rounds, python=sys.executable, environment=None):
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder) / "work.json").write_text(json.dumps([works, rounds]))
        subprocess.run([python, __file__, "--side", name, file], env=environment, check=True)
        return json.loads(file.read_text())


def tokens(result):
    return sum(map(len, result["output"]))


def summary(results):
    seconds = [each["seconds"] for each in results]
    made = f", {tokens(results[0]):,} tokens" if isinstance(results[0]["output"][0], list) else ""
    peak = results[0]["peak"]
    return f"{statistics.median(seconds):.1f} s ({min(seconds):.1f} to {max(seconds):.1f}), {peak:.2f} GiB{made}"


def agreement(work, ours, theirs):
    both = list(zip(ours[0]["output"], theirs[0]["output"], strict=True))
    if "pairs" in work:
        return f"sums agree within {max(abs(one - other) for one, other in both):.1e}"
    if "temperature" in work or None in ours[0]["output"][0]:
        return f"token for token, {median(theirs, per_token=True) / median(ours, per_token=True):.2f} x"
    return f"{sum(one != other for one, other in both)} of {len(both)} responses differ"


def median(results, *, per_token=False):
    return statistics.median(each["seconds"] / (tokens(each) if per_token else 1) for each in results)


def report(works, sides, theirs):
    for row, work in works.items():
        print(row)
        if row in theirs:
            print(f"  vLLM: {summary(theirs[row])}")
        for name, results in sides.items():
            if row in results:
                print(f"  {name}: {summary(results[row])}")
            if row in results and row in theirs:
                ratio = median(theirs[row]) / median(results[row])
                print(f"    {ratio:.2f} x vLLM; {agreement(work, results[row], theirs[row])}")
        if row.startswith("cost") and "temperature" in work:
            sampled, greedy = (median(sides["ours"][name], per_token=True) for name in (row, "cost: greedy"))
            print(f"    {sampled / greedy - 1:+.1%} a token over greedy")


def main():
    compared = ["chat", "shots", "sampled", "arc"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--vllm", type=Path, metavar="ENV")
    parser.add_argument("--rows", nargs="+", choices=[*compared, "cost", "long"], default=[*compared, "cost"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="of the questions and the tokens, for a quick check")
    parser.add_argument("--trial", type=int, nargs="?", const=3, metavar="ROUNDS")
    parser.add_argument("--side", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        return run_side(options.side, options.data)
    works, sides, theirs = workloads(options.data, options.rows, options.scale), {}, {}
    if options.vllm and (shared := {row: work for row, work in works.items() if row in compared}):
        folder = options.vllm.absolute()
        environment = vllm_environment(folder) | {"VLLM_LOGGING_LEVEL": "WARNING"}
        theirs = in_a_process("vllm", shared, options.rounds, folder / "bin/python", environment)
    sides["ours"] = in_a_process("ours", works, options.rounds)
    if options.trial:
        decoded = {row: work for row, work in works.items() if row in compared[:3]}
        sides["trial"] = in_a_process("trial", decoded, options.trial)
    return report(works, sides, theirs)


if __name__ == "__main__":
    main()

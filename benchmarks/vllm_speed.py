"""lmtrial on vLLM, against lm-eval on the same server and against vLLM's own offline engine. SmolLM2, float32.

    uv run --group oracles python benchmarks/vllm_speed.py VLLM MMLU_FOLDER GSM8K.jsonl [--questions 16] [--prompts 64]
                                                           [--new-tokens 128] [--compiled]

VLLM is the program, and MMLU_FOLDER holds one subject's test.jsonl and dev.jsonl. One server answers every side. Its
prefix cache is emptied before each, and its start is not timed. Ours is timed twice: the whole `lmtrial.run`, with its
hashing and its report, and from its first request to its last reply. The peers are timed around their requests alone.
"""

import argparse
import contextlib
import http.client
import json
import os
import signal
import socket
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path
from unittest import mock

import tomli_w
from sides import MODEL, REVISION, vllm_environment

import lmtrial
from lmtrial.findings import derive
from lmtrial.folder.archive import Archive
from lmtrial.folder.history import read_history
from lmtrial.sources.vllm import launch

LETTERED = "{{ question }}\n{% for o in options %}{{ o.letter }}. {{ o.text }}\n{% endfor %}Answer:"
CONTEXT = 2048
OFFLINE = """
import json, sys, time
from vllm import LLM, SamplingParams
if __name__ == "__main__":
    job = json.load(open(sys.argv[1]))
    model = LLM(**job["engine"])
    model.generate([{"prompt_token_ids": [5, 6, 7]}], SamplingParams(temperature=0, max_tokens=4), use_tqdm=False)
    start = time.perf_counter()
    prompts = [{"prompt_token_ids": each} for each in job["prompts"]]
    done = model.generate(prompts, SamplingParams(temperature=0, max_tokens=job["new_tokens"]), use_tqdm=False)
    json.dump([time.perf_counter() - start, [each.outputs[0].text for each in done]], open(sys.argv[1], "w"))
"""


def post(port, path, body=None):
    address = f"http://127.0.0.1:{port}{path}"
    request = urllib.request.Request(address, json.dumps(body).encode(), {"Content-Type": "application/json"})
    urllib.request.urlopen(request).close()


def environment_of(program):
    return vllm_environment(Path(program).resolve().parents[1])


@contextlib.contextmanager
def serving(program, flags, log):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [program, "serve", MODEL, "--revision", REVISION, "--served-model-name", "model", "--dtype", "float32"]
    command += ["--generation-config", "vllm", "--host", "127.0.0.1", "--port", str(port), *flags]
    environment = environment_of(program) | {"VLLM_SERVER_DEV_MODE": "1"}  # for the route that empties the prefix cache
    with subprocess.Popen(command, env=environment, stdout=log, stderr=log, start_new_session=True) as server:
        try:
            while server.poll() is None:
                with contextlib.suppress(OSError):
                    urllib.request.urlopen(f"http://127.0.0.1:{port}/health").close()
                    break
                time.sleep(1)
            else:
                raise SystemExit(f"vLLM did not start:\n{Path(log.name).read_text()[-3000:]}")
            for prompt in ("One, two, three", ["One", "Two", "Three"]):  # the first log-probabilities compile a kernel
                for fields in ({"echo": True}, {"logprob_token_ids": [5, 6]}):
                    body = {"prompt": prompt, "logprobs": 1, "max_tokens": 2, "temperature": 0, **fields}
                    post(port, "/v1/completions", body)
            yield port
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGTERM)


def ours(folder, model, task, port, program):
    """A trial's own vLLM is replaced by the one that is running. Returns both times, the rows, and what was sent."""
    times, sent = [], []

    class Running(launch.Child):
        def __init__(self, *unused):
            self.about = {"vllm": "shared"}

        def _exchange(self, method, path, body=None):
            times.append(time.perf_counter())
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                connection.request(method, path, body, {"Content-Type": "application/json"})
                response = connection.getresponse()
                reply = response.status, response.read()
            times.append(time.perf_counter())
            sent.append(json.loads(body)["prompt"])
            return reply

        def close(self):
            pass

    folder.mkdir()
    (folder / "trial.toml").write_text(
        tomli_w.dumps({"schema": "trial_v1", "models": {"m": model}, "tasks": {"t": task}})
    )
    lmtrial.lock(folder)
    lmtrial.plan(folder, prompts=folder.with_suffix(".jsonl"))
    post(port, "/reset_prefix_cache")
    with mock.patch.object(launch, "Child", Running):
        start = time.perf_counter()
        lmtrial.run(folder, vllm=program)
        seconds = time.perf_counter() - start
    rows = derive(Archive(folder), read_history(Archive(folder))).marked("m/t").rows
    return seconds, max(times, default=0) - min(times, default=0), rows, sent


def lm_eval(prompts, port):
    from lm_eval.api.instance import Instance
    from lm_eval.models.openai_completions import LocalCompletionsAPI

    url = f"http://127.0.0.1:{port}/v1/completions"
    model = LocalCompletionsAPI(base_url=url, model="model", tokenizer=MODEL, revision=REVISION, num_concurrent=8)
    pairs = [(row["prompt"], choice) for row in prompts for choice in row["choices"]]
    post(port, "/reset_prefix_cache")
    start = time.perf_counter()
    scores = model.loglikelihood([Instance("loglikelihood", {}, pair, 0) for pair in pairs], disable_tqdm=True)
    return time.perf_counter() - start, [score for score, _ in scores]


def offline(program, prompts, new_tokens, compiled, folder, log):
    engine = {"model": MODEL, "revision": REVISION, "dtype": "float32", "generation_config": "vllm"}
    engine |= {"max_model_len": CONTEXT, "enforce_eager": not compiled, "enable_chunked_prefill": False}
    (job := folder / "job.json").write_text(
        json.dumps({"engine": engine, "prompts": prompts, "new_tokens": new_tokens})
    )
    (script := folder / "offline.py").write_text(OFFLINE)
    command = [Path(program).resolve().with_name("python"), script, job]
    if subprocess.run(command, env=environment_of(program), stdout=log, stderr=log, check=False).returncode:
        raise SystemExit(f"vLLM's offline engine failed:\n{Path(log.name).read_text()[-3000:]}")
    return json.loads(job.read_text())


def choices(options, pinned, port, folder):
    task = {"file": str(options.mmlu.resolve() / "test.jsonl"), "shots_file": str(options.mmlu.resolve() / "dev.jsonl")}
    task |= {"shots": 5, "sample": options.questions, "prompt": LETTERED, "choice": " {{ letter }}"}
    served = {"url": f"http://127.0.0.1:{port}/v1", "name": "model", "concurrency": 8}
    sides = {
        'engine = "vllm"': ours(folder / "pinned", pinned, task, port, options.vllm),
        "url": ours(folder / "served", served, task, port, options.vllm),
    }
    theirs, scores = lm_eval(map(json.loads, (folder / "pinned.jsonl").read_text().splitlines()), port)
    print(f"{options.questions} five-shot MMLU questions with letters. lm-eval's local-completions: {theirs:.1f} s")
    for name, (seconds, _, rows, _) in sides.items():
        values = [value for row in rows for value in row.log_likelihoods]
        largest = max(abs(a - b) for a, b in zip(values, scores, strict=True))
        print(f"  {name}: whole run {seconds:.1f} s, {theirs / seconds:.1f} x; scores within {largest:.1e}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vllm")
    parser.add_argument("mmlu", type=Path)
    parser.add_argument("gsm8k", type=Path)
    parser.add_argument("--questions", type=int, default=16)
    parser.add_argument("--prompts", type=int, default=64)
    parser.add_argument("--new-tokens", type=int, default=128)
    parser.add_argument("--compiled", action="store_true", help="each start of vLLM then takes minutes")
    options = parser.parse_args()
    os.environ["no_proxy"] = "127.0.0.1"
    flags = ["--max-model-len", str(CONTEXT), "--no-enable-chunked-prefill"]
    flags += [] if options.compiled else ["--enforce-eager"]
    pinned = {"id": MODEL, "revision": REVISION, "engine": "vllm", "engine_args": flags}
    sums = {"file": str(options.gsm8k.resolve()), "prompt": "{{ question }}", "sample": options.prompts}
    sums |= {"target": "{{ answer.split('####')[-1] }}", "answer": "last_number", "max_tokens": options.new_tokens}

    with tempfile.TemporaryDirectory() as made, Path(made, "vllm.log").open("w") as log:
        with serving(options.vllm, flags, log) as port:
            choices(options, pinned, port, Path(made))
            small_parts = pinned | {"chat": True, "part_size": 16}
            whole, busy, rows, prompts = ours(Path(made, "sums"), small_parts, sums, port, options.vllm)
            print(f"Generation: {busy:.1f} s of requests, in a run of {whole:.1f} s", flush=True)
        theirs, texts = offline(options.vllm, prompts, options.new_tokens, options.compiled, Path(made), log)
    same = sum(row.response in texts for row in rows)
    print(f"{options.prompts} GSM8K questions as chat, {options.new_tokens} tokens. vLLM offline: {theirs:.1f} s")
    print(f"  ours, first request to last reply: {busy:.1f} s, {busy / theirs:.2f} of that; {same} responses are equal")
    print(f"  ours, whole run: {whole:.1f} s, {whole / theirs:.2f} of that")


if __name__ == "__main__":
    main()

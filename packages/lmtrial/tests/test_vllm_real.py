"""The real vLLM, with the manual's commands. Each start takes most of a minute, so the tests share what they can."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tomllib
from pathlib import Path

import pytest
import safetensors.torch

import lmtrial

from .on_vllm import descendants, living, running, wait_until, write_adapter
from .real_servers import SMOLLM2, command_in, smollm2_folder, write_tiny_smollm2
from .trials import LETTERED, QUIZ, SUMS, rows_of, sum_rows, write_rows, write_trial

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[3]
# Without the last flag, a request with a seed can crash the CPU build.
ON_A_CPU = ["--max-model-len", "256", "--enforce-eager", "--no-enable-chunked-prefill"]
CAPITALS = {"France": "Paris", "Japan": "Tokyo", "Colombia": "Bogotá", "Iceland": "Reykjavík"}
WORDS = QUIZ | {"key_kind": "index0"}
LETTERS = WORDS | {"prompt": LETTERED, "choice": " {{ letter }}"}
CONTEXTS = {
    "file": "quiz.jsonl",
    "key_kind": "index0",
    "context": "{{ question }} {{ option }}",
    "choice": " is right.",
}
SCHEMA = {"type": "object", "properties": {"sum": {"type": "integer"}}, "required": ["sum"]}


@pytest.fixture(scope="module")
def vllm(needs):
    with pytest.MonkeyPatch.context() as patch:
        settings = {"VLLM_CPU_KVCACHE_SPACE": "1", "VLLM_CPU_OMP_THREADS_BIND": "nobind", "no_proxy": "127.0.0.1"}
        for name, value in (settings | {"TORCH_COMPILE_DISABLE": "1"}).items():
            patch.setenv(name, value)
        yield needs(shutil.which("vllm"), "vllm on PATH, from .ci/install-vllm")


def write_quiz(folder):
    cities = list(CAPITALS.values())
    rows = [
        {"question": f"The capital of {land}?", "choices": cities, "answer": at} for at, land in enumerate(CAPITALS)
    ]
    write_rows(folder / "quiz.jsonl", rows)
    write_rows(folder / "sums.jsonl", sum_rows(6))


def from_the_manual(start, folder, vllm):
    words = command_in("docs/run-on-vllm.md", start)
    places = {"trial": folder, "~/vllm-env/bin/vllm": vllm, "slurm/trial.sbatch": ROOT / "slurm/trial.sbatch"}
    return [str(places.get(word, word)) for word in words]


def largest_gap(rows, others):
    def values(row):
        return row.log_likelihoods if hasattr(row, "log_likelihoods") else [row.log_likelihood]

    pairs = [
        pair for row, other in zip(rows, others, strict=True) for pair in zip(values(row), values(other), strict=True)
    ]
    return max(abs(one - other) for one, other in pairs)


def test_every_kind_of_task_gives_what_our_engine_gives(vllm, tmp_path, cli):
    write_quiz(folder := tmp_path / "trial")
    write_rows(folder / "pages.jsonl", [{"page": "The river rose, and the town moved up the hill. " * 25}])
    write_rows(
        folder / "ends.jsonl", [{"start": "One, two, three,", "end": " four, five"}, {"start": "A, B,", "end": " ten"}]
    )
    (folder / "sum.json").write_text(json.dumps(SCHEMA))
    as_json = SUMS | {"target": '{"sum": {{ answer[-1] }}}', "stop": [], "max_tokens": 14, "sample": 2}
    scored = {
        "words": WORDS,
        "letters": LETTERS,
        "contexts": CONTEXTS,
        "pages": {"file": "pages.jsonl", "text": "{{ page }}", "window": 256},  # all of vLLM's context
        "ends": {"file": "ends.jsonl", "prompt": "{{ start }}", "target": "{{ end }}", "answer": "likeliest"},
    }
    greedy = {
        "sums": SUMS | {"max_tokens": 16, "stop": ["Q:", "A:", "zebra", "yak", "\n\n"]},
        "spaced": as_json | {"answer": {"json": "sum.json", "constrained": True}},
        "compact": as_json | {"answer": {"json": "sum.json", "constrained": True, "compact": True}},
    }
    drawn = {
        "drawn": SUMS | {"temperature": 1.5, "top_k": 50, "top_p": 0.95, "repeats": 4, "sample": 2, "stop": []},
        "likeliest_drawn": greedy["sums"] | {"temperature": 1.5, "top_k": 1},
    }
    page = (ROOT / "docs/run-on-vllm.md").read_text()
    large = tomllib.loads(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])["models"]["large"]
    large |= SMOLLM2 | {"dtype": "float32", "engine_args": ["--tensor-parallel-size", "1", *ON_A_CPU]}
    write_trial(folder, models={"large": large, "ours": SMOLLM2}, tasks=scored | greedy | drawn)
    for start in ("lmtrial lock", "lmtrial run"):
        done = cli(*from_the_manual(start, folder, vllm))
        assert done.code == 0, done.err

    rows = rows_of(folder)
    gaps = {task: largest_gap(rows[f"large/{task}"], rows[f"ours/{task}"]) for task in scored}
    print(f"the largest differences in log-likelihood: {gaps}")
    assert max(gaps.values()) < 1e-3
    assert [[row.is_likeliest for row in rows[f"{model}/ends"]] for model in ("large", "ours")] == [[True, False]] * 2
    for task in (*greedy, "likeliest_drawn"):
        assert rows[f"large/{task}"] == rows[f"ours/{task}"]
    assert len({row.response for row in rows["large/drawn"]}) >= 6
    assert lmtrial.verify(folder)["cells"]["large/sums"]["about"]["vllm"] == ["0.32.0"]


def test_two_slurm_shards_with_an_adapter_join_to_the_result_of_the_merged_weights(vllm, needs, tmp_path):
    needs(os.environ.get("PRIVATE_SLURM"), "the private cluster of .ci/with-slurm")
    shapes = {"self_attn.q_proj": (576, 576), "self_attn.v_proj": (192, 576), "mlp.up_proj": (1536, 576)}
    shapes = {f"model.layers.{layer}.{name}": shape for layer in range(0, 30, 3) for name, shape in shapes.items()}
    changes = write_adapter(tmp_path / "tuned", shapes)
    merged = shutil.copytree(smollm2_folder(), tmp_path / "merged", ignore=shutil.ignore_patterns("*.safetensors"))
    weights = safetensors.torch.load_file(smollm2_folder() / "model.safetensors")
    weights |= {name: weights[name].float() + change for name, change in changes.items()}
    safetensors.torch.save_file(weights, merged / "model.safetensors")

    write_quiz(folder := tmp_path / "trial")
    large = SMOLLM2 | {"engine": "vllm", "engine_args": ON_A_CPU, "adapter": "../tuned", "part_size": 2}
    tasks = {"words": WORDS, "sums": SUMS | {"sample": 4}}
    lmtrial.lock(write_trial(folder, models={"large": large}, tasks=tasks))
    sbatch, *words = from_the_manual("sbatch", folder, vllm)
    small = [{"--gres=gpu:4": "--cpus-per-task=1", "--mem=200G": "--mem=0"}.get(word, word) for word in words]
    environment = os.environ | {"UV_PROJECT": str(ROOT)}
    job = subprocess.check_output([sbatch, "--parsable", *small], cwd=tmp_path, env=environment, text=True).strip()
    wait_until(lambda: not subprocess.check_output(["squeue", "--noheader", f"--jobs={job}"]), 900, every=0.5)
    logs = [path.read_text() for path in tmp_path.glob("slurm-*")]
    assert ["ran 2 parts" in log for log in logs] == [True, True], logs
    lmtrial.run(folder, vllm="no such program")
    assert lmtrial.verify(folder)["ok"]

    write_quiz(here := tmp_path / "here")
    lmtrial.run(write_trial(here, models={"merged": {"path": "../merged"}, "base": SMOLLM2}, tasks=tasks))
    rows = rows_of(folder) | rows_of(here)
    gap, effect = (largest_gap(rows["large/words"], rows[f"{model}/words"]) for model in ("merged", "base"))
    print(f"with the adapter, {gap:.1e} from the merged weights, and {effect:.1e} from the base")
    assert (gap < 1e-3, effect > 0.1) == (True, True)
    assert rows["large/sums"] == rows["merged/sums"]


def test_after_ctrl_c_a_sigkill_or_a_crash_no_process_is_left_and_the_same_command_goes_on(vllm, tmp_path):
    """Each run is ended once it has sealed a part. vLLM answers one request at a time, so that some are left.

    test_vllm.py takes each such run to its result, which here would cost one more start.
    """
    write_tiny_smollm2(tmp_path / "tiny")
    write_rows((folder := tmp_path / "trial") / "sums.jsonl", sum_rows(60))
    large = {"path": "../tiny", "engine": "vllm", "engine_args": [*ON_A_CPU, "--max-num-seqs", "1"], "part_size": 1}
    write_trial(folder, models={"large": large}, tasks={"sums": SUMS | {"max_tokens": 40, "stop": []}})

    def sealed():
        return {path: path.read_bytes() for path in folder.glob("parts/*/*.parquet")}

    for how in ("crash", signal.SIGKILL, signal.SIGINT):
        before = sealed()
        with running("run", folder) as process:
            wait_until(lambda before=before: len(sealed()) > len(before) or process.poll() is not None, 600)
            started = descendants(process.pid)
            assert len(started) >= 4, process.communicate()[0]  # the guard, the server, its engine and a worker
            if how == "crash":
                worker = next(each for each in started if "Worker" in Path(f"/proc/{each}/comm").read_text())
                os.kill(worker, signal.SIGKILL)
            else:
                process.send_signal(how)
            said = process.communicate(timeout=120)[0]
        assert (process.returncode != 0, "The end of its log" in said) == (True, how == "crash"), said
        wait_until(lambda started=started: living().keys().isdisjoint(started))
        assert before.items() < sealed().items()


@contextlib.contextmanager
def served_as_the_manual_says(log):
    from gguf_model import ask

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    small = {"Qwen/Qwen2.5-72B-Instruct": SMOLLM2["id"], "COMMIT": SMOLLM2["revision"], "4": "1"}
    command = [
        (small | {"8000": port}).get(word, word) for word in command_in("docs/models-elsewhere.md", "vllm serve")
    ]
    private = {"VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
    options = {"env": os.environ | private, "stdout": log, "stderr": log, "start_new_session": True}

    def is_up():
        assert server.poll() is None, Path(log.name).read_text()[-3000:]
        with contextlib.suppress(OSError):
            return ask(f"http://127.0.0.1:{port}/version")

    with subprocess.Popen([*command, "--dtype", "float32", *ON_A_CPU], **options) as server:
        try:
            wait_until(is_up, 600, every=0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGTERM)


def test_by_url_it_scores_choices_takes_five_stop_strings_and_a_repetition_is_cut_off(vllm, tmp_path):
    write_quiz(folder := tmp_path / "trial")
    write_rows(tmp_path / "loops/sums.jsonl", [{"question": "1 1 1 1 1 1 1 1", "answer": "#### 1"}] * 1)
    scored = {"words": WORDS, "letters": LETTERS, "contexts": CONTEXTS}
    sums = SUMS | {"max_tokens": 16, "stop": ["Q:", "A:", "zebra", "yak", "\n"]}
    with (tmp_path / "log").open("w") as log, served_as_the_manual_says(log) as url:
        far = {"url": url, "name": "qwen-72b"}
        lmtrial.run(write_trial(folder, models={"far": far, "ours": SMOLLM2}, tasks=scored | {"sums": sums}))
        requests = Path(log.name).read_text().count("POST /v1/completions")
        loops = far | {"request": {"add": {"repetition_detection": {"max_pattern_size": 2, "min_count": 3}}}}
        task = SUMS | {"prompt": "{{ question }}", "max_tokens": 50, "stop": []}
        lmtrial.run(write_trial(tmp_path / "loops", models={"far": loops}, tasks={"sums": task}))
    rows = rows_of(folder)
    gaps = {task: largest_gap(rows[f"far/{task}"], rows[f"ours/{task}"]) for task in scored}
    print(f"by url, the largest differences in log-likelihood: {gaps}; {requests} requests")
    assert max(gaps.values()) < 1e-3
    assert all(
        [row.tokens for row in rows[f"far/{task}"]] == [row.tokens for row in rows[f"ours/{task}"]] for task in scored
    )
    assert [row.response for row in rows["far/sums"]] == [row.response for row in rows["ours/sums"]]
    (row,) = rows_of(tmp_path / "loops")["far/sums"]
    assert (row.reason, row.finish) == ("repetition", "cap")

"""Models that run elsewhere, against the real programs: llama.cpp's server, lm-eval and inspect."""

import contextlib
import importlib.util
import json
import os
import random
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from toys import write_llama

import lmtrial
from custody import BadInput, RunFailed

from .trials import QUIZ, SUMS, Scripted, quiz_rows, rows_of, sum_rows, write_rows, write_trial

pytestmark = pytest.mark.slow
SMOLLM2 = {"id": "HuggingFaceTB/SmolLM2-135M-Instruct", "revision": "12fd25f77366fa6b3b4b768ec3050bf629380bac"}
TOYS = ("small", "big")
LM_EVAL_TASKS = {
    "quiz": {
        "output_type": "multiple_choice",
        "doc_to_choice": "{{choices}}",
        "metric_list": [{"metric": "acc"}, {"metric": "acc_norm"}],
    },
    "sums": {
        "output_type": "generate_until",
        "generation_kwargs": {"until": ["\n"], "max_gen_toks": 6, "do_sample": False},
        "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
        "filter_list": [
            {"name": "plain", "filter": [{"function": "take_first"}]},
            {
                "name": "digits",
                "filter": [{"function": "regex", "regex_pattern": "([0-9]+)"}, {"function": "take_first"}],
            },
        ],
    },
}
LM_EVAL = """
import functools, sys
from lm_eval.__main__ import cli_evaluate
from lm_eval.tasks import TaskManager
# Each run would first read the thousands of tasks that come with lm-eval.
TaskManager.__init__ = functools.partialmethod(TaskManager.__init__, include_defaults=False)
for model in sys.argv[1:]:
    sys.argv = f"lm_eval --model hf --model_args pretrained={model},dtype=float32 --device cpu --batch_size 8".split()
    sys.argv += f"--tasks tasks/quiz.yaml,tasks/sums.yaml --log_samples --output_path logs/{model}".split()
    cli_evaluate()
"""
INSPECT = """
import json, re
from inspect_ai import Task, eval
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import match
from inspect_ai.solver import generate, prompt_template, system_message

def adder(knows):
    def reply(messages, *more):
        number = int(re.search(r"What is (\\d+)", messages[-1].text)[1])
        output = ModelOutput.from_content("mockllm/model", "Let me see. " * 20 + str(number + (number % knows > 0)))
        output.usage = ModelUsage(input_tokens=1, output_tokens=1, total_tokens=2)
        return output
    return get_model("mockllm/model", custom_outputs=reply, memoize=False)

accuracies = {}
for name, knows, kind in (("small", 2, "json"), ("big", 6, "eval")):
    task = Task(
        dataset=json_dataset("sums.jsonl", FieldSpec(input="question", target="answer"), shuffle=True, seed=knows),
        solver=[system_message("Add."), prompt_template("Q: {prompt}\\nA:"), generate()],
        scorer=match(numeric=True),
    )
    (log,) = eval(task, model=adder(knows), log_dir=f"logs/{name}", log_format=kind, display="none", epochs=2)
    accuracies[name] = log.results.scores[0].metrics["accuracy"].value
print(json.dumps(accuracies))
"""


def python(script, *arguments, folder):
    offline = {
        "HF_HUB_OFFLINE": "1",
        "HF_DATASETS_CACHE": str(folder / "cache"),
        "XDG_DATA_HOME": str(folder / "cache"),
    }
    command = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(command, cwd=folder, env=os.environ | offline, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


@contextlib.contextmanager
def started_again(address, *command):
    from gguf_model import ask

    words = [*map(str, command), "--host", "127.0.0.1", "--port", address.rpartition(":")[2]]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(1200):
                with contextlib.suppress(OSError):
                    ask(f"{address}/health")
                    break
                time.sleep(0.1)
            yield
        finally:
            server.kill()


def test_llama_server_answers_as_our_engine_does_and_a_kill_loses_only_what_was_in_flight(tmp_path, needs, monkeypatch):
    program = needs(shutil.which("llama-server"), "llama-server on PATH, from conda-forge's llama.cpp")
    needs(importlib.util.find_spec("gguf"), "gguf, from `uv sync --group oracles`")
    import huggingface_hub
    from gguf_model import llama_server, write_gguf

    from lmtrial.sources.protocol.asking import Asker

    snapshot = huggingface_hub.snapshot_download(
        SMOLLM2["id"], revision=SMOLLM2["revision"], allow_patterns=["config.json", "tokenizer*", "model.safetensors"]
    )
    gguf, folder = write_gguf(snapshot, tmp_path / "smollm2.gguf"), tmp_path / "trial"
    flags = ("--threads", 1, "--parallel", 2, "--ctx-size", 512)
    asked, ask = [], Asker.ask
    monkeypatch.setattr(Asker, "ask", lambda *arguments: asked.append(arguments[2].id) or ask(*arguments))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    write_rows(folder / "sums.jsonl", sum_rows(20))
    with ThreadPoolExecutor() as pool, llama_server(program, gguf, *flags) as address:  # its end is a SIGKILL
        served = {"url": f"{address}/v1", "name": "smollm2", "concurrency": 2, "retries": 0}
        models = {
            "far": served,
            "far_chat": served | {"chat": True},
            "here": SMOLLM2,
            "here_chat": SMOLLM2 | {"chat": True},
        }
        lmtrial.lock(write_trial(folder, models=models, tasks={"sums": SUMS | {"max_tokens": 10}}))
        running = pool.submit(lmtrial.run, folder)
        while len(asked) < 8 and not running.done():
            time.sleep(0.01)
    with pytest.raises(RunFailed, match="cannot be reached"):
        running.result()
    assert len(asked) < 20
    with started_again(address, program, "--model", gguf, *flags):
        result = lmtrial.run(folder)
    gguf.unlink()
    assert 40 < len(asked) <= 42
    assert result["cells"]["far/sums"]["about"]["server"] == ["llama.cpp"]
    rows = rows_of(folder)
    for far, here in (("far/sums", "here/sums"), ("far_chat/sums", "here_chat/sums")):
        pairs = zip(rows[far], rows[here], strict=True)
        same = sum((a.response, a.finish == "cap") == (b.response, b.finish == "cap") for a, b in pairs)
        print(f"{far}: {same} of 20 responses equal ours; {len(asked)} requests in all")
        assert same >= 18
    assert lmtrial.verify(folder)["ok"]


def test_lm_evals_samples_give_its_accuracy_and_the_claim_of_the_same_models_run_here(tmp_path, needs):
    needs(importlib.util.find_spec("lm_eval"), "lm-eval, from `uv sync --group oracles`")
    write_rows(tmp_path / "quiz.jsonl", quiz_rows(40))
    write_rows(tmp_path / "sums.jsonl", sum_rows())
    for name, task in LM_EVAL_TASKS.items():
        data = {
            "dataset_path": "json",
            "dataset_kwargs": {"data_files": {"test": f"{name}.jsonl"}},
            "test_split": "test",
        }
        texts = {"doc_to_text": "Q: {{question}}\nA:", "doc_to_target": "answer"}
        write_rows(tmp_path / "tasks" / f"{name}.yaml", [{"task": name, **data, **texts, **task}])
    for seed, name in enumerate(TOYS):
        write_llama(
            tmp_path / name, seed=seed, settings={"eos_token": "<s>", "tokenizer_class": "PreTrainedTokenizerFast"}
        )
    python(LM_EVAL, *TOYS, folder=tmp_path)
    tasks = {"quiz": QUIZ, "sums": SUMS}
    models = {name: {"answers": {task: f"logs/{name}/*/samples_{task}_*.jsonl" for task in tasks}} for name in TOYS}
    models |= {f"{name}_here": {"path": name} for name in TOYS}
    claims = {f"size{where}": {"of": f"big{where}/quiz", "over": f"small{where}/quiz"} for where in ("", "_here")}
    result = lmtrial.run(write_trial(tmp_path, models=models, tasks=tasks, claims=claims))
    rows = rows_of(tmp_path)
    for name in TOYS:
        (summary,) = tmp_path.glob(f"logs/{name}/*/results_*.json")
        theirs, ours = json.loads(summary.read_text())["results"]["quiz"], result["cells"][f"{name}/quiz"]
        assert ours["metrics"]["total"]["accuracy"] == pytest.approx(theirs["acc,none"])
        assert ours["metrics"]["per_character"]["accuracy"] == pytest.approx(theirs["acc_norm,none"])
        assert result["cells"][f"{name}/sums"]["about"] == {"format": ["lm-eval"], "repeated": ["12"]}
        pairs = zip(rows[f"{name}/sums"], rows[f"{name}_here/sums"], strict=True)
        plain = [(a.response, b.response) for a, b in pairs if "<" not in b.response]  # lm-eval hides special tokens
        assert plain
        assert all(a == b for a, b in plain)
    figures = ("n", "estimate", "low", "high", "p", "verdict", "pairs")
    imported, here = ([result["claims"][name][key] for key in figures] for name in claims)
    assert imported == here
    assert imported[-1]["only_of"] + imported[-1]["only_over"] > 0

    given = {"quiz": {"file": "../quiz.jsonl", "answer": "given", "score": "acc_norm"}}
    logs = {"big": {"answers": {"quiz": "../logs/big/*/samples_quiz_*.jsonl"}}}
    cell = lmtrial.run(write_trial(tmp_path / "given", models=logs, tasks=given))["cells"]["big/quiz"]
    assert [cell["score"], cell["se"]] == pytest.approx(
        [theirs["acc_norm,none"], theirs["acc_norm_stderr,none"]], abs=1e-6
    )

    for file in tmp_path.glob("logs/*/*/samples_*.jsonl"):
        lines = file.read_bytes().splitlines(keepends=True)
        file.write_bytes(b"".join(random.Random(0).sample(lines, len(lines))))
    assert lmtrial.run(tmp_path)["claims"] == result["claims"]
    assert rows_of(tmp_path) == rows
    write_rows(tmp_path / "quiz.jsonl", quiz_rows(40, seed=1))
    with pytest.raises(BadInput, match="40 of 40 rows answer no question"):
        lmtrial.plan(tmp_path)


def test_inspects_logs_give_its_accuracy_and_the_claim_of_the_same_models_run_here(tmp_path, needs):
    needs(importlib.util.find_spec("inspect_ai"), "inspect, from `uv sync --group oracles`")
    rows = [row | {"answer": str(n + 1)} for n, row in enumerate(sum_rows())]
    write_rows(tmp_path / "trial/sums.jsonl", rows)
    folder, tasks = tmp_path / "trial", {"sums": SUMS | {"system": "Add."}}
    theirs = json.loads(python(INSPECT, folder=folder).splitlines()[-1])
    claims = {"size": {"of": "big/sums", "over": "small/sums"}}
    models = {name: {"answers": {"sums": f"logs/{name}"}} for name in TOYS}
    result = lmtrial.run(write_trial(folder, models=models, tasks=tasks, claims=claims))
    assert {name: result["cells"][f"{name}/sums"]["accuracy"] for name in TOYS} == pytest.approx(theirs, abs=1e-6)
    for cell in result["cells"].values():
        assert cell["about"] == {"format": ["inspect"], "model": ["mockllm/model"], "repeated": ["12"]}
    assert lmtrial.verify(folder)["ok"]
    given = {"sums": {"file": "../trial/sums.jsonl", "answer": "given", "repeats": 2}}
    logs = {name: {"answers": {"sums": f"../trial/logs/{name}"}} for name in TOYS}
    cells = lmtrial.run(write_trial(tmp_path / "given", models=logs, tasks=given))["cells"]
    assert {name: cells[f"{name}/sums"]["score"] for name in TOYS} == pytest.approx(theirs, abs=1e-6)

    def reply(model, prompt):
        number = int(prompt.split("What is ")[1].split()[0])
        return str(number + (number % {"small": 2, "big": 6}[model] > 0))

    write_rows(tmp_path / "here/sums.jsonl", rows)
    here = Scripted(reply=reply).run(write_trial(tmp_path / "here", tasks=tasks, claims=claims))
    assert here["claims"]["size"] == result["claims"]["size"] | {"sources": ["local"]}

    (log,) = folder.glob("logs/big/*.eval")
    data = bytearray(log.read_bytes())
    data[data.index(b"samples/") + 200] ^= 1
    log.write_bytes(data)
    write_rows(folder / "sums.jsonl", [row | {"question": row["question"].replace("plus", "and")} for row in rows])
    with pytest.raises(BadInput, match=r"(?s)24 of 24 rows answer no question.*not a readable inspect log"):
        lmtrial.plan(folder)

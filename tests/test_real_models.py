"""The default studies on the real SmolLM2, and the `hf` extra on distilgpt2, against transformers and lm-eval."""

import importlib.util
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers

import cursor_eval
import lmscore
from cursor_eval.arms import ARMS

pytestmark = pytest.mark.slow
README = Path(__file__).parents[1] / "README.md"
SMOLLM2 = {"model": "HuggingFaceTB/SmolLM2-135M-Instruct", "revision": "12fd25f77366fa6b3b4b768ec3050bf629380bac"}
DISTILGPT2 = {"model": "distilbert/distilgpt2", "revision": "2290a62682d06624634c1f46a6ad5be0f47f38aa"}
LM_EVAL = """
import json, sys
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
models, pairs = json.load(sys.stdin)
requests = [Instance("loglikelihood", {}, tuple(pair), at) for at, pair in enumerate(pairs)]
totals = []
for each in models:
    model = HFLM(each["model"], revision=each["revision"], device="cpu", dtype="float32", batch_size=4)
    totals.append([total for total, _ in model.loglikelihood(requests)])
print(json.dumps(totals))
"""
NO_SOCKETS = """
import socket, sys
def refuse(*arguments, **options):
    print("the network was used", file=sys.stderr)
    raise SystemExit(9)
socket.socket.connect = socket.getaddrinfo = refuse
from {}.cli import main
main()
"""


def without_network(package, *arguments, folder, **environment):
    command = [sys.executable, "-c", NO_SOCKETS.format(package), *arguments, "--json"]
    done = subprocess.run(command, cwd=folder, env={**os.environ, **environment}, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return folder / json.loads(done.stdout)["path"]


def calls(result):
    return [step[arm] for row in result["rows"] for step in row["steps"] for arm in ARMS]


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    """The README's command. This is the only whole run of that study on the real model."""
    (arguments,) = re.findall(r"^uv run cursor-eval ([^#\n]+)", README.read_text(), re.MULTILINE)
    cursor_eval.plan()
    return without_network("cursor_eval", *arguments.split(), folder=tmp_path_factory.mktemp("strict"))


def test_after_plan_the_bare_run_needs_no_network_and_verifies(strict):
    result = cursor_eval.verify(strict).result
    assert (result["schema"], result["standing"], len(calls(result))) == ("operation_cursor_v1", "pinned", 528)


def test_prompts_and_tokens_equal_those_of_transformers(strict):
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM2["model"], revision=SMOLLM2["revision"])
    model = transformers.AutoModelForCausalLM.from_pretrained(
        SMOLLM2["model"], revision=SMOLLM2["revision"], dtype=torch.float32
    )
    for call in calls(cursor_eval.verify(strict).result)[::89]:
        text = call["prompt"].split("<|im_start|>user\n")[1].split("<|im_end|>")[0]
        turn = tokenizer.apply_chat_template(
            [{"role": "user", "content": text}], add_generation_prompt=True, return_tensors="pt"
        )
        assert tokenizer.decode(turn["input_ids"][0]) == call["prompt"]
        output = model.generate(**turn, do_sample=False, max_new_tokens=32)[0]
        assert output[call["prompt_token_count"] :].tolist() == call["token_ids"]


def test_constrained_decoding_parses_in_every_family_and_arm(tmp_path):
    results = [cursor_eval.run(decode="constrained", shard=f"{at}/64", out=tmp_path).result for at in (0, 16, 32, 48)]
    assert len({row["family"] for result in results for row in result["rows"]}) == 4
    for result in results:
        assert result["resource_ledger"]["parse_success_count"] == len(calls(result))


def test_the_bare_likelihood_run_replays_and_agrees_with_independent(tmp_path):
    lmscore.plan()
    shared = lmscore.verify(without_network("lmscore", "run", folder=tmp_path), replay=True).result
    independent = lmscore.run(execution="independent", out=tmp_path / "independent.json").result
    assert (shared["standing"], independent["standing"], shared["summary"]) == (
        "pinned",
        "exploratory",
        independent["summary"],
    )
    for ours, theirs in zip(shared["rows"], independent["rows"], strict=True):
        for one, other in zip(ours["candidates"], theirs["candidates"], strict=True):
            assert one["candidate_token_log_likelihoods"] == pytest.approx(
                other["candidate_token_log_likelihoods"], abs=1e-4
            )


def test_a_model_named_by_its_id_alone_runs_offline_after_plan(tmp_path):
    revision = lmscore.plan(model=DISTILGPT2["model"])["model"]["revision"]
    path = without_network("lmscore", "run", "--model", DISTILGPT2["model"], folder=tmp_path, HF_HUB_OFFLINE="1")
    assert lmscore.verify(path, replay=True).result["model"]["revision"] == revision


def test_sums_agree_with_lm_eval(needs, shared_data):
    needs(importlib.util.find_spec("lm_eval"), "lm-eval, from `uv sync --group oracles`")
    rows = map(json.loads, (shared_data / "mc" / "arc_challenge_llmfoundry.jsonl").read_text().splitlines()[:6])
    pairs = [(row["query"] + "\nAnswer:", " " + text) for row in rows for text in row["choices"]]
    models = [SMOLLM2, DISTILGPT2]
    given = json.dumps([models, pairs])
    done = subprocess.run([sys.executable, "-c", LM_EVAL], input=given, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for model, theirs in zip(models, json.loads(done.stdout.splitlines()[-1]), strict=True):
        ours = [score.total for score in lmscore.load(**model).score(pairs)]
        assert ours == pytest.approx(theirs, abs=1e-3), model

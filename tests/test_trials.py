"""Trials on the reference files, against the real lm-eval and transformers."""

import importlib.util
import json
import re
import subprocess
import sys

import harness
import pyarrow.parquet
import pytest
from toys import write_llama

import lmtrial

pytestmark = pytest.mark.slow
SAME = {"prompts": 0, "acc": 0, "acc_norm": 0, "responses": 0}
LM_EVAL = """
import functools, json, sys
from lm_eval.__main__ import cli_evaluate
from lm_eval.tasks import TaskManager
# Each run would first read the thousands of tasks that come with lm-eval.
TaskManager.__init__ = functools.partialmethod(TaskManager.__init__, include_defaults=False)
for sys.argv in json.load(sys.stdin):
    cli_evaluate()
"""


@pytest.fixture(scope="module")
def smollm2():
    from huggingface_hub import snapshot_download

    return snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.safetensors"])


def test_the_prompts_and_each_questions_marks_are_lm_evals(shared_data, needs, tmp_path):
    needs(importlib.util.find_spec("lm_eval"), "lm-eval (the oracles group)")
    settings = {"eos_token": "<|endoftext|>", "tokenizer_class": "PreTrainedTokenizerFast"}
    model = write_llama(tmp_path / "llama", config={"max_position_embeddings": 4096}, settings=settings)
    names, commands = ("arc", "mmlu"), []
    for name in names:
        harness.write_both(tmp_path / name, shared_data, name, questions=40, model=model)
        lmtrial.run(tmp_path / name / "trial")
        command, environment = harness.lm_eval_command(tmp_path / name, model, 4)
        commands.append([str(word) for word in command])
    done = subprocess.run(
        [sys.executable, "-c", LM_EVAL], input=json.dumps(commands), env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    for name in names:
        assert harness.differences(tmp_path / name, 4) == {"compared": 40, **SAME}, name


def test_responses_are_transformers_greedy_ones_cut_at_the_stop(shared_data, smollm2, tmp_path):
    import transformers

    harness.write_both(tmp_path, shared_data, "gsm8k", questions=2, model=smollm2, max_tokens=100)
    lmtrial.run(tmp_path / "trial")
    lmtrial.export(tmp_path / "trial", out=tmp_path / "rows.parquet")
    tokenizer = transformers.AutoTokenizer.from_pretrained(smollm2)
    model = transformers.AutoModelForCausalLM.from_pretrained(smollm2, dtype="float32")
    rows = harness.read_rows(shared_data, "gsm8k")
    shots = "".join(f"Q: {row['question']}\nA: {row['answer']}\n\n" for row in rows[:5])
    expected, stopped = [], 0
    for row in rows[5:7]:
        asked = tokenizer(f"{shots}Q: {row['question']}\nA:", return_tensors="pt")
        tokens = model.generate(**asked, max_new_tokens=100, do_sample=False)[0, asked["input_ids"].shape[1] :]
        whole = tokenizer.decode(tokens, skip_special_tokens=True)
        expected.append(re.split("\nQ:|\n\n", whole)[0])  # the two stops overlap, and the earlier one counts
        stopped += expected[-1] != whole
    assert stopped
    assert pyarrow.parquet.read_table(tmp_path / "rows.parquet")["response"].to_pylist() == expected

"""Trials on the reference files, against the real lm-eval and transformers."""

import importlib.util
import re
import subprocess

import harness
import pyarrow.parquet
import pytest
from toys import write_llama

import lmtrial

pytestmark = pytest.mark.slow
SAME = {"prompts": 0, "acc": 0, "acc_norm": 0, "responses": 0}


@pytest.fixture(scope="module")
def smollm2():
    from huggingface_hub import snapshot_download

    return snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.safetensors"])


@pytest.mark.parametrize(("name", "questions"), [("arc", 40), ("mmlu", 40)])
def test_the_prompts_and_each_questions_marks_are_lm_evals(shared_data, needs, tmp_path, name, questions):
    needs(importlib.util.find_spec("lm_eval"), "lm-eval (the oracles group)")
    settings = {"eos_token": "<|endoftext|>", "tokenizer_class": "PreTrainedTokenizerFast"}
    model = write_llama(tmp_path / "llama", config={"max_position_embeddings": 4096}, settings=settings)
    harness.write_both(tmp_path, shared_data, name, questions=questions, model=model)
    lmtrial.run(tmp_path / "trial")
    command, environment = harness.lm_eval_command(tmp_path, model, 4)
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert harness.differences(tmp_path, 4) == {"compared": questions, **SAME}


def test_responses_are_transformers_greedy_ones_cut_at_the_stop(shared_data, smollm2, tmp_path):
    import transformers

    harness.write_both(tmp_path, shared_data, "gsm8k", questions=3, model=smollm2, max_tokens=100)
    lmtrial.run(tmp_path / "trial")
    lmtrial.export(tmp_path / "trial", out=tmp_path / "rows.parquet")
    tokenizer = transformers.AutoTokenizer.from_pretrained(smollm2)
    model = transformers.AutoModelForCausalLM.from_pretrained(smollm2, dtype="float32")
    rows = harness.read_rows(shared_data, "gsm8k")
    shots = "".join(f"Q: {row['question']}\nA: {row['answer']}\n\n" for row in rows[:5])
    expected = []
    for row in rows[5:8]:
        asked = tokenizer(f"{shots}Q: {row['question']}\nA:", return_tensors="pt")
        tokens = model.generate(**asked, max_new_tokens=100, do_sample=False)[0, asked["input_ids"].shape[1] :]
        whole = tokenizer.decode(tokens, skip_special_tokens=True)
        expected.append(re.split("\nQ:|\n\n", whole)[0])  # the two stops overlap, and the earlier one counts
    assert pyarrow.parquet.read_table(tmp_path / "rows.parquet")["response"].to_pylist() == expected

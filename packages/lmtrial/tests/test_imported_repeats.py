"""Several imported responses to each question: a table's column, inspect's epochs and lm-eval's repeats."""

import importlib.util
import json
import random

import pytest
from toys import write_llama

import lmtrial
from custody import BadInput

from .test_elsewhere import LM_EVAL_TASKS, python
from .trials import SUMS, rows_of, sum_rows, write_rows, write_trial

INSPECT = """
import itertools, json, re
from inspect_ai import Task, eval
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import match

turns = itertools.count()
def reply(messages, *more):
    number = int(re.search(r"What is (\\d+)", messages[-1].text)[1])
    output = ModelOutput.from_content("mockllm/model", f"Try {(turn := next(turns))} gives {number + (turn % 5 > 1)}")
    output.usage = ModelUsage(input_tokens=1, output_tokens=1, total_tokens=2)
    return output

questions = json_dataset("sums.jsonl", FieldSpec(input="question", target="answer"))
task = Task(dataset=questions, scorer=match(numeric=True))
(log,) = eval(task, model=get_model("mockllm/model", custom_outputs=reply), log_dir="logs", display="none", epochs=4)
responses = [each.output.completion for each in sorted(log.samples, key=lambda each: (each.id, each.epoch))]
print(json.dumps([log.results.scores[0].metrics["accuracy"].value, responses]))
"""
LM_EVAL = """
import functools, sys
from lm_eval.__main__ import cli_evaluate
from lm_eval.tasks import TaskManager
TaskManager.__init__ = functools.partialmethod(TaskManager.__init__, include_defaults=False)
sys.argv = "lm_eval --model hf --model_args pretrained=model,dtype=float32 --device cpu --tasks sums.yaml".split()
sys.argv += "--log_samples --output_path logs".split()
cli_evaluate()
"""


def table(numbers=range(3)):
    return [{"id": f"{n:06d}", "repeat": k, "response": f"Try {k}: {n + 1}"} for n in range(12) for k in numbers]


def trial(folder, rows=None, repeats=3, file="answers.jsonl"):
    if rows:
        write_rows(folder / file, rows)
    task = SUMS | {"repeats": repeats}
    return write_trial(folder, models={"far": {"answers": {"sums": file}}}, tasks={"sums": task})


def responses(folder):
    lmtrial.run(folder)
    assert lmtrial.verify(folder)["ok"]
    return [row.response for row in rows_of(folder)["far/sums"]]


def notes(folder):
    return "\n".join(lmtrial.plan(folder)["cells"]["far/sums"]["notes"])


@pytest.mark.parametrize("numbers", [[0, 1, 2], [9, 10, 11], ["1.0", " 2", "3"]])
def test_repeats_go_by_their_numbers_whatever_the_order_of_the_rows(tmp_path, numbers):
    rows = table(numbers)
    trial(tmp_path, random.Random(0).sample(rows, len(rows)))
    assert notes(tmp_path).startswith("All 12 questions have 3 imported answers")
    assert responses(tmp_path) == [row["response"] for row in rows]


@pytest.mark.parametrize("repeats", [1, 2])
def test_of_too_many_the_first_count_and_plan_says_so(tmp_path, repeats):
    trial(tmp_path, table()[::-1], repeats)
    assert f"later repeats than the task's `repeats` takes, passed over: {12 * (3 - repeats)}." in notes(tmp_path)
    assert responses(tmp_path) == [row["response"] for row in table(range(repeats))]


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        (table()[:-1], "question 000011 has 2 of the task's 3 `repeats`"),
        (table(range(4))[1:], "question 000000 lacks repeat 0"),
        ([table()[0] | {"response": None}, *table(range(4))[1:]], "question 000000, repeat 0, failed"),
        ([*table(), table()[4] | {"response": "7"}], "question 000001, repeat 1, has conflicting answers"),
        ([{"id": row["id"], "response": row["response"]} for row in table()], "column `repeat`, and has none"),
        (table("abc"), "column `repeat`, and has 'a'"),
    ],
)
def test_a_missing_repeat_is_refused_and_no_later_one_stands_in(tmp_path, rows, said):
    with pytest.raises(BadInput, match=said):
        lmtrial.plan(trial(tmp_path, rows))


def test_plan_warns_of_repeats_that_are_copies(tmp_path):
    assert "all the same text" not in notes(trial(tmp_path, table()))
    assert "all the same text" in notes(trial(tmp_path, [row | {"response": "4"} for row in table()]))


def test_written_prompts_import_with_a_response_added(tmp_path):
    lmtrial.plan(trial(tmp_path), prompts=tmp_path / "prompts.jsonl")
    rows = map(json.loads, (tmp_path / "prompts.jsonl").read_text().splitlines())
    trial(tmp_path, [row | {"response": str(number)} for number, row in enumerate(rows)])
    assert responses(tmp_path) == list(map(str, range(36)))


@pytest.mark.slow
def test_a_real_inspect_log_with_epochs_gives_inspects_accuracy(tmp_path, needs):
    needs(importlib.util.find_spec("inspect_ai"), "inspect-ai, from `uv sync --group oracles`")
    write_rows(tmp_path / "sums.jsonl", [row | {"answer": str(n + 1)} for n, row in enumerate(sum_rows())])
    accuracy, made = json.loads(python(INSPECT, folder=tmp_path).splitlines()[-1])
    assert responses(trial(tmp_path, repeats=4, file="logs/*.eval")) == made
    assert 0 < lmtrial.verify(tmp_path)["cells"]["far/sums"]["accuracy"] == pytest.approx(accuracy)


@pytest.mark.slow
def test_real_lm_eval_repeats_import_in_their_order(tmp_path, needs):
    needs(importlib.util.find_spec("lm_eval"), "lm-eval, from `uv sync --group oracles`")
    write_rows(tmp_path / "sums.jsonl", sum_rows(3))
    write_llama(
        tmp_path / "model", settings={"eos_token": "<|endoftext|>", "tokenizer_class": "PreTrainedTokenizerFast"}
    )
    task = {"task": "sums", "dataset_path": "json", "dataset_kwargs": {"data_files": {"test": "sums.jsonl"}}}
    task |= {"test_split": "test", "doc_to_text": "Q: {{question}}\nA:", "doc_to_target": "answer", "repeats": 3}
    sampled = {"generation_kwargs": {"until": ["\n"], "max_gen_toks": 6, "do_sample": True, "temperature": 1.0}}
    (tmp_path / "sums.yaml").write_text(json.dumps(task | LM_EVAL_TASKS["sums"] | sampled))
    python(LM_EVAL, folder=tmp_path)
    (log,) = tmp_path.glob("logs/*/samples_*.jsonl")
    made = [text for line in log.read_bytes().splitlines()[:3] for text in json.loads(line)["resps"][0]]
    assert len(set(made)) > 3
    assert responses(trial(tmp_path, file="logs/*/samples_*.jsonl")) == made

"""Imported answers that once gave a wrong mark without a warning, or took too long."""

import csv
import json
import random
import re

import numpy as np
import pytest

import lmtrial
from custody import BadInput
from lmtrial.sources.imported import reader

from .trials import LETTERED, SUMS, write_rows, write_trial


def test_one_table_for_many_tasks_is_read_once_by_each_command(tmp_path, monkeypatch):
    names, read, real = [f"t{n}" for n in range(4)], [], reader.read_table_log
    monkeypatch.setattr(reader, "read_table_log", lambda data, name: read.append(name) or real(data, name))
    rows = [
        {"task": name, "id": n, "response": str(n + 1 if n < right else 0)}
        for right, name in enumerate(names)
        for n in range(12)
    ]
    write_rows(tmp_path / "all.jsonl", rows)
    tasks = {name: SUMS | {"prompt": name + " {{ question }}"} for name in names}
    write_trial(tmp_path, models={"far": {"answers": dict.fromkeys(names, "all.jsonl")}}, tasks=tasks)
    for command in (lmtrial.lock, lmtrial.run, lmtrial.verify):
        found = command(tmp_path)
        assert read == ["all.jsonl"]
        read.clear()
    assert [(cell["right"], cell["about"]["other_tasks"]) for cell in found["cells"].values()] == [
        (right, ["36"]) for right in range(4)
    ]


def key_first_rows():
    wrong = ("Incorrect Answer 1", "Incorrect Answer 2", "Incorrect Answer 3")
    return [
        {"Question": f"Which is the gas of flask {n}?", "Correct Answer": f"neon {n}"}
        | {name: f"{metal} {n}" for name, metal in zip(wrong, ("tin", "lead", "gold"), strict=True)}
        for n in range(16)
    ]


def imported(folder, file, task, rows, **more):
    write_rows(folder / "quiz.jsonl", rows)
    models, tasks = {"far": {"answers": {"quiz": file}}}, {"quiz": {"file": "quiz.jsonl", **task}}
    return write_trial(folder, models=models, tasks=tasks, **more)


def right(folder):
    return lmtrial.run(folder)["cells"]["far/quiz"]["right"]


BY_TEXT = {"prompt": "Q: {{ Question }}\nA:"}
BY_LETTER = {"prompt": LETTERED.replace("question", "Question"), "choice": " {{ letter }}"}


def perfect_table(folder, task):
    """What `plan --prompts` writes under the first seed, with the likelihoods of a model that is always right."""
    lmtrial.plan(imported(folder, "answers.jsonl", task, key_first_rows()), prompts=folder / "prompts.jsonl")
    rows = [json.loads(line) for line in (folder / "prompts.jsonl").read_text().splitlines()]
    for row in rows:
        shown = row["choices"] if task is BY_TEXT else row["prompt"].splitlines()[1:5]
        row["log_likelihoods"] = [-0.1 if "neon" in option else -50.0 for option in shown]
    return rows


@pytest.mark.parametrize("task", [BY_TEXT, BY_LETTER], ids=["texts", "letters"])
@pytest.mark.parametrize("saved_by", ["json", "pandas", "numpy"])
def test_a_table_for_a_key_first_file_is_matched_by_its_choices_under_another_seed(tmp_path, task, saved_by):
    spelled = {"json": json.dumps, "pandas": repr, "numpy": lambda texts: str(np.array(texts))}[saved_by]
    with (tmp_path / "answers.csv").open("w", newline="") as stream:
        csv.writer(stream).writerow(["id", "prompt", "choices", "log_likelihoods"])
        for row in perfect_table(tmp_path / "first", task):
            csv.writer(stream).writerow([row["id"], row["prompt"], spelled(row["choices"]), row["log_likelihoods"]])
    assert lmtrial.plan(imported(tmp_path, "answers.csv", task, key_first_rows(), seed=99))["warnings"] == []
    assert right(tmp_path) == 16


def test_choices_that_a_spreadsheet_retyped_are_still_matched(tmp_path):
    rows = perfect_table(tmp_path, BY_TEXT)
    write_rows(
        tmp_path / "answers.jsonl", [row | {"choices": [each.title() for each in row["choices"]]} for row in rows]
    )
    assert right(imported(tmp_path, "answers.jsonl", BY_TEXT, key_first_rows(), seed=99)) == 16


def test_a_table_that_does_not_show_the_order_of_shuffled_options_draws_a_warning(tmp_path):
    rows = perfect_table(tmp_path, BY_TEXT)
    write_rows(tmp_path / "answers.jsonl", [{key: row[key] for key in ("id", "log_likelihoods")} for row in rows])
    assert "only if it was made under this very seed" in lmtrial.plan(tmp_path)["warnings"][0]
    assert right(tmp_path) == 16


def gpqa_samples(*, generated):
    """As lm-eval's GPQA tasks shuffle, list and log the options."""
    draws = random.Random(0)
    for number, row in enumerate(key_first_rows()):
        options = draws.sample(list(row.values())[1:], 4)
        key = f"({'ABCD'[options.index(row['Correct Answer'])]})"
        listed = "".join(f"({letter}) {option}\n" for letter, option in zip("ABCD", options, strict=True))
        prompt = f"What is the correct answer to this question:{row['Question']}\nChoices:\n{listed}Answer:"
        asked = [[prompt, {}]] if generated else [[prompt, f" ({letter})"] for letter in "ABCD"]
        said = [[key]] if generated else [[["-0.1" if key in choice else "-9", "False"]] for _, choice in asked]
        doc = row | {f"choice{at + 1}": option for at, option in enumerate(options)} | {"answer": key}
        yield {"doc_id": number, "doc": doc, "arguments": asked, "resps": said}


def test_likelihoods_of_letters_are_matched_by_the_options_that_the_logged_prompt_lists(tmp_path):
    write_rows(tmp_path / "samples.jsonl", gpqa_samples(generated=False))
    assert right(imported(tmp_path, "samples.jsonl", BY_LETTER | {"choice": " ({{ letter }})"}, key_first_rows())) == 16


LISTS_ITS_COLUMNS = "{{ Question }}\nA. {{ row['Correct Answer'] }}\nB. {{ row['Incorrect Answer 1'] }}\n"


@pytest.mark.parametrize("prompt", ["{{ Question }}", LISTS_ITS_COLUMNS])
def test_a_letter_that_was_given_for_shuffled_options_is_refused_and_the_advice_holds(tmp_path, prompt):
    samples = list(gpqa_samples(generated=True))
    write_rows(tmp_path / "samples.jsonl", samples)
    task = {"prompt": prompt, "target": "(A)", "answer": "exact"}
    with pytest.raises(BadInput, match="in another order than the trial"):
        lmtrial.plan(imported(tmp_path, "samples.jsonl", task, key_first_rows()))
    task |= {"prompt": "{{ Question }}", "target": "{{ answer }}"}
    assert right(imported(tmp_path, "samples.jsonl", task, [sample["doc"] for sample in samples])) == 16


@pytest.mark.slow
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_real_inspect_log_is_refused_only_if_its_choices_were_shuffled(tmp_path, monkeypatch, shuffled):
    inspect_ai = pytest.importorskip("inspect_ai")
    from inspect_ai import dataset, model, solver

    def always_right(messages, *rest):
        letter = re.search(r"^(\w)\) neon", messages[-1].text, re.MULTILINE)[1]
        output = model.ModelOutput.from_content("mockllm/model", f"ANSWER: {letter}")
        return output.model_copy(update={"usage": model.ModelUsage()})

    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "home"))
    rows = [{"question": q, "choices": [b, a, c, d]} for q, a, b, c, d in map(dict.values, key_first_rows())]
    samples = dataset.MemoryDataset([dataset.Sample(row["question"], list(row["choices"]), "B") for row in rows])
    if shuffled:
        samples.shuffle_choices(seed=1)
    inspect_ai.eval(
        inspect_ai.Task(samples, solver=solver.multiple_choice()),
        model=model.get_model("mockllm/model", custom_outputs=always_right),
        log_dir=str(tmp_path / "logs"),
        display="none",
    )
    listed = "{{ question }}\n{% for c in choices %}{{ 'ABCD'[loop.index0] }}. {{ c }}\n{% endfor %}"
    for prompt in ("{{ question }}", listed):
        imported(tmp_path, "logs", {"prompt": prompt, "target": "B", "answer": {"regex": "ANSWER: (.)"}}, rows)
        if shuffled:
            with pytest.raises(BadInput, match="without shuffling"):
                lmtrial.run(tmp_path)
        else:
            assert right(tmp_path) == 16

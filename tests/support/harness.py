"""One five-shot task, written both as a trial and as lm-eval's own task, on the same local files."""

import csv
import json
import os
import sys
from pathlib import Path

import tomli_w

from lmtrial.findings import derive
from lmtrial.folder.archive import Archive
from lmtrial.folder.history import read_history
from lmtrial.scorers.likeliest_option import pick
from lmtrial.sources.local import Machine
from lmtrial.steps.preparing import prepared

PROGRAMS = Path(sys.executable).parent
SHOTS, STOP = 5, ["\nQ:", "\n\n"]
LETTERS = "{% for o in options %}{{ o.letter }}. {{ o.text }}\n{% endfor %}"
OURS = {
    "arc": {"prompt": "{{ query }}\nAnswer:"},
    "mmlu": {"prompt": "{{ question }}\n" + LETTERS + "Answer:", "choice": " {{ letter }}", "preamble": "A quiz.\n\n"},
    "gsm8k": {
        "prompt": "Q: {{ question }}\nA:",
        "target": "{{ answer.split('####')[-1] }}",
        "shot_answer": " {{ answer }}",
        "answer": "last_number",
        "stop": STOP,
    },
}
_CHOICE = {"output_type": "multiple_choice", "metric_list": [{"metric": "acc"}, {"metric": "acc_norm"}]}
THEIRS = {
    "arc": _CHOICE | {"doc_to_text": "{{query}}\nAnswer:", "doc_to_choice": "choices", "doc_to_target": "gold"},
    "mmlu": _CHOICE
    | {
        "description": "A quiz.\n\n",
        "doc_to_text": "{{question}}\nA. {{A}}\nB. {{B}}\nC. {{C}}\nD. {{D}}\nAnswer:",
        "doc_to_choice": list("ABCD"),
        "doc_to_target": "{{ 'ABCD'.index(answer) }}",
    },
    "gsm8k": {
        "output_type": "generate_until",
        "doc_to_text": "Q: {{question}}\nA:",
        "doc_to_target": "{{answer}}",
        "metric_list": [{"metric": "exact_match"}],
    },
}


def read_rows(data, name):
    if name == "mmlu":
        with (data / "mc/mmlu_miscellaneous_test.csv").open(newline="", encoding="utf-8") as stream:
            return list(csv.DictReader(stream, ["question", "A", "B", "C", "D", "answer"]))
    file = "mc/arc_challenge_llmfoundry.jsonl" if name == "arc" else "gsm8k_test_first400.jsonl"
    return [json.loads(line) for line in (data / file).read_text("utf-8").splitlines()]


def write_both(folder, data, name, *, questions, model, max_tokens=256):
    """`folder/trial` and `folder/tasks`. The file's first rows are the shots, and the next ones the questions."""
    rows = read_rows(data, name)
    for sub in ("trial", "tasks"):
        (folder / sub).mkdir(parents=True)
    files = {"dev": rows[:SHOTS], "test": rows[SHOTS : SHOTS + questions]}
    for split, part in files.items():
        (folder / f"trial/{split}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in part))
    ours = OURS[name] | {"file": "test.jsonl", "shots_file": "dev.jsonl", "shots": SHOTS}
    theirs = THEIRS[name] | {
        "task": "local_task",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {split: str(folder / f"trial/{split}.jsonl") for split in files}},
        "test_split": "test",
        "fewshot_split": "dev",
        "num_fewshot": SHOTS,
        "fewshot_config": {"sampler": "first_n"},
    }
    if name == "gsm8k":
        ours["max_tokens"] = max_tokens
        theirs["generation_kwargs"] = {"until": STOP, "do_sample": False, "max_gen_toks": max_tokens}
    trial = {"schema": "trial_v1", "models": {"m": {"path": str(model)}}, "tasks": {"t": ours}}
    (folder / "trial/trial.toml").write_text(tomli_w.dumps(trial))
    (folder / "tasks/local_task.yaml").write_text(json.dumps(theirs))


def lm_eval_command(folder, model, batch):
    """The command, and an environment in which it needs no network."""
    flags = {
        "model_args": f"pretrained={model},dtype=float32",
        "tasks": folder / "tasks/local_task.yaml",
        "device": "cpu",
        "batch_size": batch,
        "output_path": folder / f"logs-{batch}",
    }
    command = [PROGRAMS / "lm_eval", "--log_samples", *(f"--{name}={value}" for name, value in flags.items())]
    return command, os.environ | {"HF_HUB_OFFLINE": "1", "HF_DATASETS_CACHE": str(folder / "datasets")}


def side_by_side(folder, batch):
    """For each question that the trial kept: its call, its stored row, its key and lm-eval's sample of it."""
    (log,) = (folder / f"logs-{batch}").rglob("samples_*.jsonl")
    samples = {sample["doc_id"]: sample for sample in map(json.loads, log.read_text("utf-8").rstrip("\n").split("\n"))}
    archive = Archive(folder / "trial")
    findings = derive(archive, history := read_history(archive))
    with prepared(archive, history, Machine()) as ready:
        sides = zip(ready.work("m/t").calls, findings.marked("m/t").rows, findings.questions("t"), strict=True)
        return [(call, row, question.key, samples[int(call.id)]) for call, row, question in sides]


def differences(folder, batch):
    """How many questions were compared, and in how many the two differ."""
    counts = {"compared": 0, "prompts": 0, "acc": 0, "acc_norm": 0, "responses": 0}
    for call, row, key, sample in side_by_side(folder, batch):
        asked = list(sample["arguments"].values())
        counts["compared"] += 1
        counts["prompts"] += {each["arg_0"] for each in asked} != {call.plain()}
        if not call.choices:
            counts["responses"] += row.response != sample["resps"][0][0]
            continue
        counts["prompts"] += [each["arg_1"] for each in asked] != list(call.choices)
        for theirs, ours in (("acc", "total"), ("acc_norm", "per_character")):
            picked = pick(row, ours)
            counts[theirs] += picked is not None and (picked == key) != bool(sample[theirs])
    return counts

"""lm-eval's own tasks, run both by lm-eval and as a trial, on a stand-in for the hub."""

import contextlib
import json
import math
import warnings
from collections import Counter
from unittest.mock import patch

from editing import edit_trial

from lmtrial.core.rows import ChoiceRow, ResponseRow, TextRow
from lmtrial.findings import derive
from lmtrial.folder.archive import Archive
from lmtrial.folder.history import read_history
from lmtrial.harness.index import folder_index, whole_index
from lmtrial.sources.local import Machine
from lmtrial.steps.preparing import prepared

TASKS = (
    *("hellaswag", "winogrande", "arc_challenge", "mmlu_miscellaneous", "gsm8k"),
    *("lambada_openai", "wikitext", "nq_open", "aime24"),
)


def cut_hub(source, folder, questions, *, page_characters=None):
    """A copy with only the first questions of each scored split. The splits that give shots stay whole."""
    for path in (each for each in source.rglob("*") if each.is_file()):
        lines = path.read_text("utf-8").rstrip("\n").split("\n")
        if path.stem in ("test", "validation") or "AIME_2024" in path.parent.parent.name:
            lines = lines[:questions]
        if path.suffix == ".jsonl" and "wikitext" in path.parent.name:
            lines = [json.dumps({"page": json.loads(line)["page"][:page_characters]}) for line in lines]
        (folder / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        (folder / path.relative_to(source)).write_text("\n".join(lines) + "\n", "utf-8")
    return folder


@contextlib.contextmanager
def inside(hub):
    """`datasets` finds OWNER/NAME in this folder, keeps its cache there, and never asks the real hub."""
    with warnings.catch_warnings(action="ignore"), contextlib.chdir(hub):
        import datasets.config

        with patch.multiple(datasets.config, HF_HUB_OFFLINE=True, HF_DATASETS_CACHE=hub / ".cache"):
            yield


def task_manager(include_path=None):
    """lm-eval's own, on an index of all its tasks that is read only once in a process."""
    from lm_eval.tasks import TaskManager

    manager = TaskManager(include_defaults=False)
    manager.task_index.update(whole_index() | (folder_index(include_path) if include_path else {}))
    return manager


def run_lm_eval(model, names, logs, *, shots=None, chat=False, cap=None, include_path=None):
    """What `lm_eval --log_samples --output_path LOGS` does, without starting it anew. Returns its figures."""
    import lm_eval
    from lm_eval.loggers import EvaluationTracker

    tracker = EvaluationTracker(output_path=str(logs))
    results = lm_eval.simple_evaluate(
        model=model,
        tasks=list(names),
        num_fewshot=shots,
        apply_chat_template=chat,
        fewshot_as_multiturn=chat,
        gen_kwargs={"max_gen_toks": cap} if cap else None,
        task_manager=task_manager(include_path),
        evaluation_tracker=tracker,
        bootstrap_iters=0,
    )
    samples = results.pop("samples")
    tracker.save_results_aggregated(results=results, samples=samples)
    for name, own in samples.items():
        tracker.save_results_samples(task_name=name, samples=own)
    return results["results"]


def log_of(logs, name):
    (path,) = logs.rglob(f"samples_{name}_2*.jsonl")
    return path


def samples_of(logs, name, filter=None):
    """By id, under the task's first filter unless another is named."""
    samples = [json.loads(line) for line in log_of(logs, name).read_text("utf-8").rstrip("\n").split("\n")]
    return {str(each["doc_id"]): each for each in samples if each["filter"] == (filter or samples[0]["filter"])}


def set_chat_and_cap(folder, *, chat, cap):
    def change(fields):
        for model in fields["models"].values():
            model["chat"] = chat
        for task in (each for each in fields["tasks"].values() if "max_tokens" in each):
            task["max_tokens"] = cap

    edit_trial(folder, change)


def findings_of(folder):
    archive = Archive(folder)
    return derive(archive, read_history(archive))


def compare(folder, logs, *, render=None, hidden=()):
    """For each task of a trial of one model: its questions, their summed score, and what differs from the logs.

    `render` is the model's chat template, as transformers has it. `hidden` are special tokens, which lm-eval leaves out
    of a response.
    """
    findings, archive, found = findings_of(folder), Archive(folder), {}
    with prepared(archive, read_history(archive), Machine()) as ready:
        for name, cell in findings.plan.cells.items():
            origin, marked = findings.trial.tasks[cell.task].lm_eval, findings.marked(name)
            samples, counts = samples_of(logs, origin.task, origin.filter), Counter(questions=0)
            metric = origin.metric or {"per_character": "acc_norm", "total": "acc"}[ready.tasks[cell.task].table.metric]
            inspected = ready.sources[cell.model].inspect(ready.work(name))
            for call, row, mark in zip(ready.work(name).calls, marked.rows, marked.marks, strict=True):
                sample = samples[call.id]
                counts.update(questions=1, score=mark.score)
                counts["other_prompts"] += _our_requests(call, row, render) != _their_requests(sample)
                counts["other_answers"] += not _same_answer(row, sample, hidden)
                counts["other_scores"] += not math.isclose(mark.score, _their_score(row, sample, metric), abs_tol=1e-4)
            first = samples[ready.work(name).calls[0].id]["arguments"]["gen_args_0"]["arg_0"]
            counts["other_prompts"] += not first.startswith(inspected.first_prompt)
            found[cell.task] = counts
    return found


def _our_requests(call, row, render):
    if isinstance(row, TextRow):
        return [(call.text,)]
    requests = []
    for branch in call.branches():
        prompt = (
            render(branch.turns(), add_generation_prompt=not call.request.prefill) if render else branch.as_logged()
        )
        moved = len(branch.as_logged()) - len(branch.plain())
        choices = branch.chat_choices("") if render else [choice[moved:] for choice in branch.choices]
        requests += [(prompt, choice) for choice in choices] or [(prompt,)]
    return requests


def _their_requests(sample):
    return [tuple(text for text in each.values() if isinstance(text, str)) for each in sample["arguments"].values()]


def _same_answer(row, sample, hidden):
    theirs = [each[0] for each in sample["resps"]]
    if isinstance(row, ResponseRow):
        response = row.response
        for token in hidden:
            response = response.replace(token, "")
        return response == theirs[0]
    ours = row.log_likelihoods if isinstance(row, ChoiceRow) else [row.log_likelihood]
    totals = [float(each[0] if isinstance(each, list) else each) for each in theirs]
    return all(math.isclose(*pair, rel_tol=1e-4, abs_tol=1e-3) for pair in zip(ours, totals, strict=True))


def _their_score(row, sample, metric):
    if isinstance(row, TextRow):
        total, size = sample["bits_per_byte"]
        return -total / size / math.log(2)
    return sample[metric if isinstance(row, ChoiceRow | ResponseRow) else "acc"]


_ARC = """
dataset_path: allenai/ai2_arc
dataset_name: ARC-Challenge
output_type: multiple_choice
training_split: train
test_split: test
doc_to_text: "Question: {{question}}\\nAnswer:"
doc_to_choice: "{{choices.text}}"
doc_to_target: "{{choices.label.index(answerKey)}}"
metadata: {version: 2.5}
"""
_CODE = """
import math, random

def shuffled(dataset):
    def one(doc):
        texts = list(doc["choices"]["text"])
        right = texts[doc["choices"]["label"].index(doc["answerKey"])]
        random.shuffle(texts)
        return {"texts": texts, "right": texts.index(right)}
    return dataset.map(one)

def mass(doc, results):
    weights = [math.exp(total / 50) for total, _ in results]
    return {"mass": weights[0] / sum(weights)}
"""
# Each is like some task of lm-eval's whose data the stand-in lacks.
_OWN_TASKS = {
    "spaced": 'doc_to_text: "{{question}}\\nAnswer: "\ntarget_delimiter: ""\ntag: own_tag',
    "prefilled": 'gen_prefix: "It is"\ndescription: "About {{id}}.\\n"\nfewshot_delimiter: "\\n--\\n"\ntag: own_tag',
    "repeated": 'doc_to_choice: "{{[choices.text[0], choices.text[1]] * 2}}"',
    "sentences": 'doc_to_text: ""\ntarget_delimiter: ""\ndoc_to_target: 0\nnum_fewshot: 0',
    "two_keys": 'doc_to_target: "{{[0, 2]}}"\nnum_fewshot: 0',
    "mass": "process_results: !function code.mass\nmetric_list: [{metric: mass, aggregation: mean}]",
    "shuffled": "process_docs: !function code.shuffled\ndoc_to_choice: texts\ndoc_to_target: right",
}
_OWN_GROUP = """
group: own_group
task:
  - own_tag
  - task: winogrande
    num_fewshot: 1
  - group: inner
    task: [own_repeated, mmlu_miscellaneous]
    aggregate_metric_list: [{metric: acc, weight_by_size: false}]
aggregate_metric_list: [{metric: acc, weight_by_size: true}]
"""
OWN_TASKS = tuple(f"own_{name}" for name in _OWN_TASKS)


def write_own_tasks(folder):
    """Tasks for --include-path, named own_NAME, and the group own_group."""
    folder.mkdir(parents=True)
    files = {f"{name}.yaml": f"include: _arc\ntask: own_{name}\n{text}\n" for name, text in _OWN_TASKS.items()}
    for name, text in (files | {"_arc": _ARC, "code.py": _CODE, "group.yaml": _OWN_GROUP}).items():
        (folder / name).write_text(text)
    return folder

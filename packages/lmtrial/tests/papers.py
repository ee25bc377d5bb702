"""The trial of a whole paper, on imported answers: every kind of task, suites, seeds, repeats and thinking."""

import random

import lmtrial

from .trials import LETTERED, write_rows, write_trial

SKILLS = {"base_7b": 0.35, "distilled_1b": 0.25, "ours_1": 0.66, "ours_2": 0.7, "ours_3": 0.72, "teacher_70b": 0.8}
SYSTEM = "You are a careful assistant, and you answer every question."
NEEDLE, THOUGHT = "quokka", "platypus"
INDENTED = "    return 1"
PERSIAN, FAMILY, RLM = "می\u200cخواهم", "👩\u200d👩\u200d👧❤\ufe0f", "שלום\u200f!"
TITLE = f"Six models on eight tasks {PERSIAN} {FAMILY} {RLM}"
_WORDS = [
    "".join(random.Random(number).choices("etaoinshrdlcum", k=2 + number % 7)) for number in range(3000)
]  # drawn at random, they pack worse than prose


def prose(draws, length):
    return " ".join(draws.choices(_WORDS, k=length // 6))


def choice_task(folder, name, count, models):
    rows = [
        {
            "id": f"{name}{n}",
            "question": f"Which of these belongs to {name} number {n}?",
            "choices": [f"{word} {n}" for word in ("a car", "a bike", "a boat", "a train")],
            "answer": n * 7 % 4,
            "category": ["high_school_government_and_politics", "virology", PERSIAN][n % 3],
        }
        for n in range(count + 6)
    ]
    write_rows(folder / f"{name}.jsonl", rows[:count])
    write_rows(folder / f"{name}_shots.jsonl", rows[count:])
    for model in models:
        draws = random.Random(model + name)
        picks = [row["answer"] if draws.random() < SKILLS[model] else draws.randrange(4) for row in rows[:count]]
        said = [
            {"id": row["id"], "response": f"Let me see.</think>The answer is {'ABCD'[pick]}."}
            for row, pick in zip(rows, picks, strict=False)
        ]
        write_rows(folder / f"{model}/{name}.jsonl", said)
    shots = {"shots": 2, "shots_file": f"{name}_shots.jsonl", "system": SYSTEM}
    return {"file": f"{name}.jsonl", "prompt": LETTERED, "answer": "letter", **shots}


def sampled_task(folder, models, count, repeats, length):
    """In the middle of the third repeat of the second question, the first model has two words that no other has."""
    rows = [{"id": f"m{n}", "question": f"What is {n} plus 100?", "answer": str(n + 100)} for n in range(count)]
    write_rows(folder / "aime.jsonl", rows)
    for model in models:
        draws, said = random.Random(model), []
        for n in range(count):
            for repeat in range(repeats):
                right = draws.random() < SKILLS[model] * 2 * (1 - n / count) - 0.1
                odd = (model, n, repeat) == (models[0], 1, 2)
                thinking = f"{prose(draws, length // 3)} {THOUGHT if odd else ''} {prose(draws, length // 3)}"
                text = f"{prose(draws, length // 6)} {NEEDLE if odd else ''} {prose(draws, length // 6)}"
                response = f"{thinking}</think>{text}\nSo it is {n + 100 + (not right) * (1 + repeat % 3)}."
                tokens = length // 4 - draws.randrange(length // 8)
                said.append({"id": f"m{n}", "repeat": repeat, "response": response, "tokens": tokens})
        write_rows(folder / f"{model}/aime.jsonl", [each | {"finish_reason": "stop"} for each in said])
    task = {"file": "aime.jsonl", "prompt": "{{ question }}", "target": "{{ answer }}", "answer": "last_number"}
    return task | {"repeats": repeats, "temperature": 0.6, "max_tokens": 16000}


def numeric_tasks(folder, models, count):
    rows = [
        {"id": f"s{n}", "question": f"Name the colours of flag {n}.", "answer": "red and white"} for n in range(count)
    ]
    write_rows(folder / "flags.jsonl", rows)
    write_rows(folder / "issues.jsonl", [{"id": f"issue-{n}"} for n in range(count)])
    documents = [{"id": f"w{n}", "page": f"Page {n}. {prose(random.Random(n), 600)}"} for n in range(count)]
    write_rows(folder / "wiki.jsonl", documents)
    for model in models:
        draws, skill = random.Random(model), SKILLS[model]
        texts = [INDENTED, *("red and white" if draws.random() < skill else "red or blue" for _ in rows[1:])]
        said = [{"id": row["id"], "response": f"Hm.</think>{text}"} for row, text in zip(rows, texts, strict=True)]
        write_rows(folder / f"{model}/flags.jsonl", said)
        costs = [{"id": f"issue-{n}", "score": round(draws.uniform(0, 20) * (1.1 - skill), 2)} for n in range(count)]
        write_rows(folder / f"{model}/cost.jsonl", costs)
        totals = [-len(each["page"]) * (1.3 - skill + draws.random() / 10) for each in documents]
        samples = [{"id": f"w{n}", "log_likelihood": total} for n, total in enumerate(totals)]
        write_rows(folder / f"{model}/wiki.jsonl", samples)
    return {
        "flags": {"file": "flags.jsonl", "prompt": "{{ question }}", "target": "{{ answer }}", "answer": "f1"},
        "cost": {"file": "issues.jsonl", "answer": "given", "range": [0, 20], "lower_is_better": True},
        "wiki": {"file": "wiki.jsonl", "text": "{{ page }}"},
    }


def paper_trial(folder, *, title=TITLE, count=24, problems=12, repeats=4, length=3000):
    """Six models on eight tasks. `problems`, `repeats` and `length` are those of the sampled task."""
    models, choices = list(SKILLS), ["arc_challenge", "hellaswag", "mmlu", "winogrande"]
    tasks = {name: choice_task(folder, name, count, models) for name in choices}
    tasks |= {"aime": sampled_task(folder, models, problems, repeats, length), **numeric_tasks(folder, models, count)}
    write_trial(
        folder,
        title=title,
        models={
            model: {"answers": {task: f"{model}/{task}.jsonl" for task in tasks}, "think_end": "</think>"}
            for model in models
        },
        tasks=tasks,
        suites={"core": {"tasks": choices}},
        replicates={"ours": {"models": ["ours_1", "ours_2", "ours_3"]}},
        claims={
            "main": {"of": "ours/core", "over": "base_7b/core"},
            "each": {"of": "teacher_70b/core", "over": "distilled_1b/core", "every": True},
            "tries": {"of": "teacher_70b/aime", "over": "base_7b/aime", "measure": f"pass@{repeats}"},
            "cheaper": {"of": "teacher_70b/cost", "over": "base_7b/cost", "test": "less"},
        },
    )
    lmtrial.lock(folder)
    lmtrial.run(folder)
    return folder

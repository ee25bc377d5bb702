"""A draft asks a benchmark's own question and marks it in the usual way, or `init` says what it needs to know."""

import importlib.util
import json
import re
import shlex
import tomllib
from types import SimpleNamespace

import pytest

import lmtrial
from custody import BadInput

from .trials import write_rows

NUMBERS = (1, 2, 3)


def filled(value, number):
    """The row with this number in the place of each §. A tuple gives its values in turn."""
    if isinstance(value, dict):
        return {name: filled(each, number) for name, each in value.items()}
    if isinstance(value, list):
        return [filled(each, number) for each in value]
    if isinstance(value, tuple):
        return value[(number - 1) % len(value)]
    return value.replace("§", str(number)) if isinstance(value, str) else value


def drafted(tmp_path, row, *, count=3, **told):
    file = write_rows(tmp_path / "q.jsonl", [filled(row, number + 1) for number in range(count)])
    return lmtrial.init(file, out=tmp_path / "trial", **told)


def task_of(tmp_path):
    (task,) = tomllib.loads((tmp_path / "trial/trial.toml").read_text())["tasks"].values()
    return task


def calls(tmp_path):
    """The draft's prompts. Its model gives way to answers that are yet to come, so nothing is loaded."""
    path = tmp_path / "trial/trial.toml"
    (name,) = tomllib.loads(path.read_text())["tasks"]
    path.write_text(re.sub(r'(?m)^id = "Hugging.*', f'answers = {{ {name} = "answers.jsonl" }}', path.read_text()))
    lmtrial.plan(path.parent, prompts=tmp_path / "prompts.jsonl")
    return [json.loads(line) for line in (tmp_path / "prompts.jsonl").read_text().splitlines()]


def accuracy(tmp_path, response):
    rows = [{"id": call["id"], "response": filled(response, int(call["id"]) + 1)} for call in calls(tmp_path)]
    write_rows(tmp_path / "trial/answers.jsonl", rows)
    (cell,) = lmtrial.run(tmp_path / "trial")["cells"].values()
    return cell["accuracy"]


PETS = {"choices": ["bees", "goats"], "gold": (0, 1)}
ASKED = "Question: What does Ada keep?\nAnswer:"
WHAT = {"question": "What does Ada keep?"}


@pytest.mark.parametrize(
    ("row", "prompt", "choices"),
    [
        ({"flores_passage": "Ada has § hives."} | WHAT | PETS, f"Ada has 1 hives.\n{ASKED}", [" bees", " goats"]),
        (WHAT | PETS | {"supportText": "Ada has § hives."}, f"Support text: Ada has 1 hives.\n{ASKED}", None),
        (WHAT | PETS | {"context": ["Ada has § hives.", "They hum."]}, f"Ada has 1 hives.\nThey hum.\n{ASKED}", None),
        (WHAT | PETS | {"doc": {"passage": "Ada has § hives.", "url": "a b c§"}}, f"Ada has 1 hives.\n{ASKED}", None),
        ({"passage": (None, "Ada has hives.", "Ada has a barn.")} | WHAT | PETS, ASKED, None),
        (WHAT | PETS | {"explanation": "She has § hives.", "passage_id": "page § of 9"}, ASKED, None),
        (
            {"hypothesis": "Ada keeps § insects.", "premise": "Ada keeps bees.", "label": ("neutral", "entailment")},
            "Premise: Ada keeps bees.\nHypothesis: Ada keeps 1 insects.\nChoose entailment or neutral.\nAnswer:",
            [" entailment", " neutral"],
        ),
        (
            {"question": "is § odd", "answer": (True, False), "passage": "Odd numbers, part §."},
            "Odd numbers, part 1.\nQuestion: is 1 odd\nChoose false or true.\nAnswer:",
            [" false", " true"],
        ),
        (
            {"ctx": "Cook § lifts a lid. She", "endings": ["stirs.", "flies."], "label": (0, 1)},
            "Cook 1 lifts a lid. She",
            None,
        ),
        (
            {"query": "Cook § lifts a lid and ", "choices": ["stirs.", "flies."], "gold": (0, 1)},
            "Cook 1 lifts a lid and",
            None,
        ),
        (
            {
                "activity_label": "Food",
                "ctx_a": "[header] Stew § [title] Lift the lid.",
                "ctx_b": "then",
                "ctx": "x y z",
            }
            | {"endings": ["[step] Stir it.", "fly."], "label": ("0", "1")},
            "Food: Stew 1. Lift the lid. Then",
            ["  Stir it.", " fly."],
        ),
        (
            {"premise": "Pot § broke.", "question": ("cause", "effect"), "choice1": "It fell.", "choice2": "It sang."}
            | {"label": (0, 1)},
            "Pot 1 broke because",
            [" it fell.", " it sang."],
        ),
        ({"text": "Ada number § keeps ____."} | PETS, "Ada number 1 keeps", [" bees.", " goats."]),
        ({"sentence_good": "Cats § purr.", "sentence_bad": "Cats § purrs."}, "", None),
        (
            {"question": "What hums §?", "choices": ["bees", "none of the above"], "gold": (0, 1)},
            "Question: What hums 1?\nA. bees\nB. none of the above\nAnswer:",
            [" A", " B"],
        ),
        (
            {"context": "Question: Who is number §?\nAnswer:", "answer": "Ada"},
            "Question: Who is number 1?\nAnswer:",
            None,
        ),
        ({"input": "Q: Who is number §?\nA: ", "output": "Ada"}, "Q: Who is number 1?\nA:", None),
        ({"context": "Ada number § keeps", "continuation": "bees"}, "Ada number 1 keeps", None),
    ],
)
def test_the_prompt_holds_all_of_the_question_and_nothing_else(tmp_path, row, prompt, choices):
    drafted(tmp_path, row)
    first = calls(tmp_path)[0]
    assert first["prompt"] == prompt
    assert choices in (None, first["choices"])


@pytest.mark.parametrize(
    "row",
    [
        {"sentence": "Ada beat Bo §, so _ won.", "option1": "Ada", "option2": "Bo", "answer": ("1", "2")},
        {"text": "Ada beat Bo §, so [MASK] won.", "candidates": ["Ada", "Bo"], "label": (0, 1)},
        {"context_options": ["Ada beat Bo §, so Ada", "Ada beat Bo §, so Bo"], "continuation": "won.", "gold": (0, 1)},
    ],
)
def test_each_option_of_a_blank_has_its_own_context(tmp_path, row):
    drafted(tmp_path, row)
    first = calls(tmp_path)[0]
    assert (first["contexts"], first["choices"]) == (["Ada beat Bo 1, so Ada", "Ada beat Bo 1, so Bo"], [" won."] * 2)
    assert task_of(tmp_path)["metric"] == "total"


@pytest.mark.parametrize(
    ("row", "warning"),
    [
        ({"zeta": "Ada has § hives."} | WHAT | PETS, "'zeta' is in the prompt"),
        (WHAT | PETS | {"zeta": "Ada has § hives."}, "'zeta' is in the prompt"),
        ({"question": "What does Ada § keep?"} | PETS | {"zeta": "Ada has § hives."}, "not shown the column 'zeta'"),
        (WHAT | PETS | {"image": "ada§.png"}, "shows a model only text"),
        (WHAT | {"choices": ["bees", ("bees", "goats")], "gold": 0}, "2 of the 3 rows give no question"),
    ],
)
def test_a_doubt_is_said_and_written_into_the_draft(tmp_path, row, warning):
    assert warning in " ".join(drafted(tmp_path, row)["warnings"])
    assert warning in (tmp_path / "trial/trial.toml").read_text()


WHO = {"question": "Who is number §?"}
STEPS = "First, 7 and 8 make 15.\n\nSo, in the end:\n\nThe answer is §."
STORY = "Ada has seven hives and buys eight more, then sells nearly all. How many are left on day §?"


@pytest.mark.parametrize(
    ("row", "right", "wrong"),
    [
        ({"question": STORY, "answer": "Count them.\n#### §"}, STEPS, "It is §.\n\nNo, it is 9."),
        ({"question": STORY, "answer": "§"}, STEPS + "\nQuestion: And 9?", "It is §.\n\nNo, it is 9."),
        (WHO | {"answer": ["Ada §", "The Countess"]}, " countess.\nMore.", " Bo"),
        (WHO | {"answer": {"value": "Ada §", "aliases": ["Lovelace"], "type": "name"}}, " lovelace", " name"),
        (WHO | {"answer": "Ada §", "aliases": ["Lovelace"]}, " ada §", " Bo"),
        (WHO | {"context": "Ada is §.", "answers": {"text": ["Ada"], "answer_start": [0]}}, " Ada.", " 0"),
        (WHO | {"answer": "The Countess"}, " countess.", " Count"),
        ({"question": "Close the brackets §: ( [", "target": "] )"}, " ] )", " ) ]"),
    ],
)
def test_the_usual_response_is_marked_in_the_usual_way(tmp_path, row, right, wrong):
    for name, response, expected in (("right", right, 1), ("wrong", wrong, 0)):
        drafted(tmp_path / name, row)
        assert accuracy(tmp_path / name, response) == expected


@pytest.mark.parametrize(
    "row",
    [
        {"Problem": "Find the number of ways to seat § guests.", "Answer": (204, 73)},
        {"question": "Halve §.", "answer": "\\frac{§}{2}", "solution": "It is so, since § is whole."},
        {"problem": "Halve §.", "level": "Level 1", "solution": "Split it in two: $\\boxed{\\frac{§}{2}}$."},
    ],
)
def test_mathematics_gets_room_to_reason_and_keeps_all_its_questions(tmp_path, row):
    drafted(tmp_path, row, count=30)
    task = task_of(tmp_path)
    assert [task[key] for key in ("answer", "shots", "sample", "max_tokens")] == ["math", 0, 30, 2048]
    assert (task["stop"], "\\boxed{}" in task["prompt"], "solution" in task["prompt"]) == (["\nProblem:"], True, False)


@pytest.mark.parametrize(
    ("row", "advice"),
    [
        ({"prompt": "def f§():", "test": "assert f() == 1", "canonical_solution": " return 1"}, "--scorer"),
        ({"key": 1, "prompt": "Write § lines.", "instruction_id_list": ["no_comma"], "kwargs": [{}]}, "--scorer"),
        ({"text": "Ada number § keeps bees"}, "--form last_word"),
        ({"doc_id": 0, "doc": WHO, "target": "Ada", "resps": [["Bo"]], "doc_hash": "ab§"}, "samples of an lm-eval run"),
        ({"id": "q§", "response": "Ada"}, "a model's answers"),
        ({"premise": "Ada has § hives.", "hypothesis": "Ada keeps bees.", "label": (0, 2)}, "--fixed-options"),
        (WHO | {"first": "Ada", "second": "Bo", "answer": ("A", "B")}, "--options"),
        ({"frage": "Wer ist Nummer §?", "antwort": "Ada"}, "--question COLUMNS --answer COLUMN"),
        ({"eins": "Wer ist Nummer §?", "zwei": "Ada hat § Bienen.", "answer": "Ada"}, "--question COLUMNS"),
        (WHO | {"answer": "['Ada §', 'Lovelace']"}, "lists that were saved as text"),
        (WHO | {"answer": "It is a long story. " * 9}, "too long"),
        (WHO | {"answer": ""}, "empty in every row"),
    ],
)
def test_where_it_would_guess_it_asks_and_writes_nothing(tmp_path, row, advice):
    with pytest.raises(BadInput, match=advice):
        drafted(tmp_path, row)
    assert not (tmp_path / "trial").exists()


@pytest.mark.parametrize(
    ("row", "flags", "prompt", "keys"),
    [
        (
            {"frage": "Wer ist Nummer §?", "lage": "Ada ist §.", "antwort": "Ada"},
            "--question lage,frage --answer antwort",
            "Lage: Ada ist 1.\nQuestion: Wer ist Nummer 1?\nAnswer:",
            {"target": "{{ antwort }}"},
        ),
        (
            {"statement": "Number § is odd.", "label": (1, 0)},
            "--fixed-options false,true",
            "Number 1 is odd.\nChoose false or true.\nAnswer:",
            {"fixed_options": ["false", "true"]},
        ),
        ({"text": "Ada number § keeps bees"}, "--form last_word", "Ada number 1 keeps", {"answer": "likeliest"}),
        ({"ctx": "Ada § keeps"} | PETS, "--form question", "Ada 1 keeps\nAnswer:", {}),
        ({"question": "Ada § keeps"} | PETS, "--form continuation", "Ada 1 keeps", {}),
        (
            {"prompt": "def f§():\n", "test": "assert f() == 1"},
            "--question prompt --scorer tools/score.py:mark",
            "def f1():\n",
            {"answer": {"python": "score.py:mark"}},
        ),
    ],
)
def test_the_flags_that_it_asks_for_settle_the_draft(tmp_path, cli, row, flags, prompt, keys):
    write_rows(tmp_path / "q.jsonl", [filled(row, number) for number in NUMBERS])
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/score.py").write_text("def mark(response, row):\n    return True\n")
    assert cli("lmtrial", "init", "q.jsonl", "--out", "trial", *shlex.split(flags)).code == 0
    assert keys.items() <= task_of(tmp_path).items()
    assert calls(tmp_path)[0]["prompt"] == prompt


def test_whole_documents_and_conversations(tmp_path):
    assert drafted(tmp_path / "text", {"page": "Ada number § keeps bees."}, form="text")["kind"] == "text"
    assert task_of(tmp_path / "text")["text"] == "{{ page }}"
    turns = [{"role": "user", "content": "Who is §?"}, {"role": "assistant", "content": "Ada"}]
    drafted(tmp_path, {"messages": turns, "answer": "Ada"})
    trial = tomllib.loads((tmp_path / "trial/trial.toml").read_text())
    assert (task_of(tmp_path)["messages"], [each["chat"] for each in trial["models"].values()]) == (
        "messages[:-1]",
        [True],
    )


def test_questions_and_answers_with_no_header(tmp_path, cli):
    (tmp_path / "q.tsv").write_text("Was ist zwei plus drei?\t5\nWas ist vier plus vier?\t8\n")
    assert "--no-header" in cli("lmtrial", "init", "q.tsv", "--out", "trial").err
    assert cli("lmtrial", "init", "q.tsv", "--out", "trial", "--no-header").code == 0
    assert accuracy(tmp_path, ("Das ist 5.", "Das ist 9.")) == 0.5


def test_files_of_two_layouts_or_of_several_splits_are_not_one_task(tmp_path):
    write_rows(tmp_path / "two/pets.jsonl", [filled(WHAT | PETS, number) for number in NUMBERS])
    write_rows(tmp_path / "two/names.jsonl", [filled(WHO | {"answer": "Ada"}, number) for number in NUMBERS])
    with pytest.raises(BadInput, match=r"names\.jsonl has no options"):
        lmtrial.init(tmp_path / "two", out=tmp_path / "trial")
    for split in ("train", "test"):
        write_rows(tmp_path / f"splits/{split}.jsonl", [filled(WHO | {"answer": "Ada"}, 1)])
    with pytest.raises(BadInput, match="several splits"):
        lmtrial.init(tmp_path / "splits", out=tmp_path / "trial")


@pytest.mark.parametrize(
    ("template", "context", "model", "cap"),
    [
        (
            "{{ messages[0].content }}<think>{# ends in </think> #}",
            40_960,
            {"chat": True, "think_end": "</think>"},
            8192,
        ),
        ("[THINK]...[/THINK]", 4096, {"chat": True, "think_end": "[/THINK]"}, 2048),
        ("{{ messages[0].content }}", 512, {}, 256),
    ],
)
def test_a_models_template_and_context_shape_the_draft(tmp_path, template, context, model, cap):
    (tmp_path / "m").mkdir()
    (tmp_path / "m/config.json").write_text(json.dumps({"max_position_embeddings": context}))
    (tmp_path / "m/tokenizer_config.json").write_text(json.dumps({"chat_template": template}))
    drafted(tmp_path, {"question": STORY, "answer": "§"}, models=[tmp_path / "m"])
    assert tomllib.loads((tmp_path / "trial/trial.toml").read_text())["models"] == {"m": {"path": "../m", **model}}
    assert task_of(tmp_path)["max_tokens"] == cap


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("hub/Maxwell-Jia/AIME_2024/default/train.jsonl", {"answer": "math", "shots": 0, "sample": 30}),
        ("published/math100.jsonl", {"answer": "math", "shots": 0, "sample": 100}),
        ("hub/google-research-datasets/nq_open/default/validation.jsonl", {"answer": "words", "targets": "answer"}),
        ("hub/openai/gsm8k/main/test.jsonl", {"answer": "last_number", "stop": ["\nQuestion:"]}),
        ("hub/allenai/winogrande/winogrande_xl/validation.jsonl", {"metric": "total"}),
        ("hub/cais/mmlu/miscellaneous/test.jsonl", {"choice": " {{ letter }}"}),
        ("hub/Rowan/hellaswag/default/validation.jsonl", {"metric": "per_character"}),
    ],
)
def test_public_benchmarks_are_drafted_as_they_are_usually_run(shared_data, tmp_path, name, keys):
    lmtrial.init(shared_data / name, out=tmp_path / "trial")
    assert keys.items() <= task_of(tmp_path).items()
    assert len(calls(tmp_path)) == task_of(tmp_path)["sample"]


def test_no_real_response_to_mathematics_is_stopped_before_its_answer(shared_data, tmp_path):
    responses = [
        json.loads(line)["response"] for line in (shared_data / "published/math100.qwen.jsonl").read_text().splitlines()
    ]
    for name in ("published/math100.jsonl", "gsm8k_test_first400.jsonl"):
        lmtrial.init(shared_data / name, out=tmp_path / name / "trial")
        stops = task_of(tmp_path / name)["stop"]
        assert [each for each in responses if any(stop in each.rpartition("\\boxed")[0] for stop in stops)] == []


def test_a_label_that_is_typed_in_several_ways_is_one_option(tmp_path):
    labels = ("neutral", "entailment") * 5 + ("Neutral ", "-")
    drafted(tmp_path, {"premise": "Ada has § hives.", "hypothesis": "Ada keeps bees.", "label": labels}, count=12)
    assert [call["choices"] for call in calls(tmp_path)] == [[" entailment", " neutral"]] * 11


@pytest.mark.slow
def test_the_drafts_ask_what_lm_eval_asks(shared_data, tmp_path, needs):
    needs(importlib.util.find_spec("lm_eval"), "lm-eval")
    hellaswag = importlib.import_module("lm_eval.tasks.hellaswag.utils")
    winogrande = importlib.import_module("lm_eval.tasks.winogrande.preprocess_winogrande")

    def asked(name):
        lmtrial.init(shared_data / "hub" / name, out=tmp_path / name / "trial")
        return calls(tmp_path / name), [
            json.loads(line) for line in (shared_data / "hub" / name).read_text().splitlines()
        ]

    ours, rows = asked("Rowan/hellaswag/default/validation.jsonl")
    theirs = hellaswag.process_docs(SimpleNamespace(map=lambda function: list(map(function, rows))))
    assert [(call["prompt"], call["choices"]) for call in ours] == [
        (row["query"], [f" {each}" for each in row["choices"]]) for row in theirs
    ]
    ours, rows = asked("allenai/winogrande/winogrande_xl/validation.jsonl")
    assert [(call["contexts"], call["choices"]) for call in ours] == [
        (winogrande.doc_to_choice(row), [f" {winogrande.doc_to_target(row)}"] * 2) for row in rows
    ]


def test_a_model_that_cannot_be_read_is_a_doubt_and_no_refusal(tmp_path):
    (warning,) = drafted(tmp_path, WHO | {"answer": "Ada"}, models=[tmp_path / "absent"])["warnings"]
    assert "the model absent could not be read" in warning


def test_two_sentences_that_differ_only_after_the_blank_are_two_questions(tmp_path):
    sentences = ("Ada beat Bo, so _ won.", "Ada beat Bo, so _ lost.")
    drafted(tmp_path, {"sentence": sentences, "option1": "Ada", "option2": "Bo", "answer": ("1", "2")}, count=2)
    assert [call["choices"][0] for call in calls(tmp_path)] == [" won.", " lost."]
    assert not lmtrial.plan(tmp_path / "trial")["tasks"]["q"]["repeated"]


def test_a_question_that_is_blank_without_another_column_is_asked_about(tmp_path):
    row = {"program": "def f(x=§): return x + x", "input": ("[§]", ""), "output": "'§§'"}
    with pytest.raises(BadInput, match=r"1 of its rows would ask nothing.*--question program,input"):
        drafted(tmp_path, row, question=["input"], answer="output")
    assert drafted(tmp_path, row, question=["program", "input"], answer="output")["warnings"] == []


@pytest.mark.parametrize("column", ["question", "answer"])
def test_a_blank_row_that_plan_will_refuse_is_a_doubt(tmp_path, column):
    row = {"question": "Who is number §?", "answer": "Ada"}
    (warning,) = drafted(tmp_path, row | {column: (row[column], " ", row[column])})["warnings"]
    assert f"The {column} is blank in 1 of the 3 rows" in warning

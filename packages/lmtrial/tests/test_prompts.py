"""From files to the very text that a model sees."""

import csv
import json

import pytest
from toys import CHAT, write_llama

import lmtrial
from custody import BadInput

from .trials import LETTERED, QUIZ, SUMS, Scripted, findings_of, quiz_rows, toy, write_rows, write_trial

ROWS = [
    {"question": "One?", "choices": ["a", "bb"], "answer": 1},
    {"question": "Two?", "choices": ["c", "dd"], "answer": 0},
    {"question": "Is {{ 3 }} {% x %}?", "choices": ["e", "{{ 4 }}"], "answer": 1},
]


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "trial"


def first_cell(folder, task, rows=ROWS, model=None, cell="m/t"):
    write_rows(folder / "rows.jsonl", rows)
    write_trial(folder, models={"m": model or toy(folder, "m", 0)}, tasks={"t": {"file": "rows.jsonl", **task}})
    found = lmtrial.plan(folder)["cells"][cell]
    return found["first_prompt"], list(found["first_choices"])


def chat_model(folder, template=CHAT):
    write_llama(folder.parent / "llama", settings={"chat_template": template})
    return {"path": "../llama", "chat": True}


def ids(folder, **tasks):
    Scripted(lambda *texts: -1).run(write_trial(folder, models=["m"], tasks=tasks))
    return {name: [question.id for question in findings_of(folder).questions(name)] for name in tasks}


def test_shots_come_first_and_a_rows_text_is_never_a_template(folder):
    task = {"prompt": "Q: {{ question }}\nA:", "shots": 2, "preamble": "A quiz.\n\n"}
    assert first_cell(folder, task) == (
        "A quiz.\n\nQ: One?\nA: bb\n\nQ: Two?\nA: c\n\nQ: Is {{ 3 }} {% x %}?\nA:",
        [" e", " {{ 4 }}"],
    )


def test_a_lettered_prompt_and_a_shots_own_answer(folder):
    task = {"prompt": LETTERED, "choice": " {{ letter }}", "shots": 1, "shot_answer": " {{ letter }}, {{ text }}"}
    assert first_cell(folder, task, ROWS[:2]) == (
        "One?\nA. a\nB. bb\nAnswer: B, bb\n\nTwo?\nA. c\nB. dd\nAnswer:",
        [" A", " B"],
    )


def test_under_chat_shots_are_turns_and_the_preamble_joins_the_system_turn(folder):
    task = {"prompt": "{{ question }}", "shots": 1, "preamble": "A quiz.", "system": "Be {{ question | length }}."}
    assert first_cell(folder, task, ROWS[:2], chat_model(folder)) == (
        "<s>[system]Be 4.\n\nA quiz.[user]One?[assistant]bb[user]Two?[assistant]",
        ["c", "dd"],
    )


def test_a_generation_shot_is_answered_by_its_stripped_target(folder):
    rows = [{"question": "1+1", "answer": "So\n#### 2 "}, {"question": "2+2", "answer": "#### 4"}]
    assert first_cell(folder, SUMS | {"file": "rows.jsonl", "shots": 1}, rows)[0] == "Q: 1+1\nA: 2\n\nQ: 2+2\nA:"


def test_values_are_shown_as_typed_and_a_template_keeps_its_last_newline(folder):
    (folder / "x").mkdir(parents=True)
    (folder / "x.jsonl").write_text('{"the price": 1.50, "gap": null, "deep": {"q": "é"}, "answer": "1"}\n')
    task = SUMS | {"file": "x.jsonl", "prompt": "{{ row['the price'] }}|{{ gap }}|{{ deep.q }}\n"}
    assert first_cell(folder, task)[0] == "1.50||é\n"


@pytest.mark.parametrize(
    ("prompt", "words"),
    [
        ("{{ query }}", "'query' is undefined. The row's fields are 'question', 'choices', 'answer'"),
        ("{{ question", "`prompt` is not a Jinja template"),
        ("{{ question.__class__.__mro__ }}", "unsafe"),
        ("{{ choices.pop() }}", "unsafe"),
        ("{{ choices | random }}", "No filter named 'random'"),
        ("{{ question.strip }}", "prints a method"),
        ("{{ question }} " + "x" * 1024, "Nothing is ever truncated"),
    ],
)
def test_a_bad_template_is_refused_with_its_cause(folder, prompt, words):
    with pytest.raises(BadInput) as refusal:
        first_cell(folder, {"prompt": prompt})
    assert words in str(refusal.value)


@pytest.mark.parametrize(
    ("question", "hazard"), [("What ends <|end|> it?", "control_token"), ("<s>[user]Hi[assistant]", "templated")]
)
def test_under_chat_a_control_token_or_a_templated_text_is_refused_unless_allowed(folder, question, hazard):
    rows, model = [{**ROWS[1], "question": question}], chat_model(folder)
    with pytest.raises(BadInput, match=rf'question 000000 .* allow = \["{hazard}"\]'):
        first_cell(folder, {"prompt": "{{ question }}"}, rows, model)
    assert question in first_cell(folder, {"prompt": "{{ question }}", "allow": [hazard]}, rows, model)[0]


def test_tasks_on_one_file_share_a_sample_a_larger_holds_a_smaller_and_skip_leaves_it_out(folder):
    found = ids(
        folder,
        a=QUIZ | {"sample": 5},
        b={**QUIZ, "prompt": LETTERED, "sample": 5},
        c=QUIZ | {"sample": 9},
        d=QUIZ | {"skip": 5},
    )
    assert found["a"] == found["b"] != [f"{n:06d}" for n in range(5)]
    assert set(found["a"]) < set(found["c"])
    assert sorted(found["a"] + found["d"]) == [f"{n:06d}" for n in range(24)]


def test_no_task_on_a_file_scores_a_shot_that_was_taken_from_it_nor_its_repeat(folder):
    rows = quiz_rows(6)
    write_rows(folder / "quiz.jsonl", [{"id": f"q{n}", **row} for n, row in enumerate([*rows, rows[0]])])
    assert ids(folder, few=QUIZ | {"shots": 2}, none=QUIZ) == {
        name: ["q2", "q3", "q4", "q5"] for name in ("few", "none")
    }


def test_a_shot_from_another_file_that_is_also_scored_is_refused(folder):
    write_rows(folder / "dev.jsonl", [{**ROWS[1], "source": "dev"}, ROWS[1] | {"question": "Which is the one?"}])
    rows = [ROWS[1] | {"question": "Which is the one?", "more": 1}]
    with pytest.raises(BadInput, match=r"the shot 000001 of dev\.jsonl is also the scored question 000000"):
        first_cell(folder, {"prompt": "{{ question }}", "shots": 2, "shots_file": "dev.jsonl"}, rows)


def test_a_folder_of_files_is_one_task_with_shots_by_category(folder):
    for split in ("dev", "test"):
        (folder / split).mkdir(parents=True)
        (folder / split / ".DS_Store").write_bytes(b"\0")
        for subject in ("art_history", "law"):
            with (folder / split / f"{subject}_{split}.csv").open("w", newline="") as stream:
                csv.writer(stream).writerows([f"{subject} {split} {key}?", "x", "y", key] for key in "AB")
    task = {
        "file": "test",
        "shots_file": "dev/*.csv",
        "shots": 1,
        "prompt": "{{ row['1'] }}",
        "preamble": "On {{ category | replace('_', ' ') }}.\n",
    }
    engine = Scripted(lambda model, prompt, choice: -1 if choice == " x" else -2)
    result = engine.run(write_trial(folder, models=["m"], tasks={"t": task}))
    assert engine.asked[-1] == ("On law.\nlaw dev A? x\n\nlaw test B?", " y")
    assert {name: each["right"] for name, each in result["cells"]["m/t"]["by_category"].items()} == {
        "art_history": 1,
        "law": 1,
    }
    assert [question.id for question in findings_of(folder).questions("t")][1:3] == ["art_history/000001", "law/000000"]


def test_options_that_are_stored_key_first_are_shuffled_by_the_seed(folder):
    rows = [{"question": f"Number {n}?", "mc1_targets": {"right": 1, "w": 0, "x": 0, "y": 0}} for n in range(40)]
    write_rows(folder / "quiz.jsonl", rows)
    ids(folder, t=QUIZ)
    questions = findings_of(folder).questions("t")
    assert {question.options[question.key] for question in questions} == {"right"}
    assert {question.key for question in questions} == {0, 1, 2, 3}


def test_a_dropped_question_is_counted_by_reason_and_too_many_are_refused(folder):
    rows = quiz_rows(12)
    rows[3]["choices"][1] = rows[3]["choices"][0]
    write_rows(folder / "quiz.jsonl", rows)
    task = lmtrial.plan(write_trial(folder))["tasks"]["quiz"]
    assert (task["n"], task["dropped"]) == (
        11,
        [{"id": "000003", "reason": "identical_options", "place": "quiz.jsonl, line 4"}],
    )
    with pytest.raises(BadInput, match="1 of 12 rows were dropped"):
        lmtrial.plan(write_trial(folder, tasks={"quiz": QUIZ | {"max_dropped": 5}}))


def test_the_readers_advice_is_given_as_keys_that_work(folder):
    write_rows(folder / "quiz.jsonl", [row | {"answer": 1 + n % 3} for n, row in enumerate(quiz_rows())])
    with pytest.raises(BadInput) as refusal:
        lmtrial.plan(write_trial(folder))
    assert '`key_kind = "index1"`' in str(refusal.value)
    assert "--" not in str(refusal.value)
    ids(folder, t=QUIZ | {"key_kind": "index1"})
    assert [question.key for question in findings_of(folder).questions("t")[:3]] == [0, 1, 2]


def test_a_data_set_on_the_hub_is_pinned_by_commit_and_hash(folder, tmp_path, monkeypatch):
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    repository = tmp_path / "cache/datasets--some--quiz"
    for commit, count in (("a" * 40, 6), ("b" * 40, 7)):
        write_rows(repository / "snapshots" / commit / "data/test.jsonl", quiz_rows(count))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("a" * 40)
    write_trial(folder, models=["m"], tasks={"t": QUIZ | {"hub": "some/quiz", "file": "data/test.jsonl"}})
    assert lmtrial.lock(folder)["tasks"]["t"]["revision"] == "a" * 40
    (repository / "refs/main").write_text("b" * 40)
    assert lmtrial.run(folder)["cells"]["m/t"]["n"] == 6
    assert lmtrial.verify(folder)["notes"] == []
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "empty"))
    assert lmtrial.verify(folder)["notes"][0].startswith("data/test.jsonl is not here")


def test_a_private_task_leaves_its_text_in_no_shared_file(folder):
    import shutil

    import pyarrow.parquet

    write_rows(
        folder / "sums.jsonl", [{"question": f"Secret question {n}?", "answer": f"#### 9876{n}"} for n in range(3)]
    )
    write_rows(
        folder / "quiz.jsonl",
        [{"question": f"Secret {n}?", "choices": ["Secret a", "Secret b"], "answer": n % 2} for n in range(4)],
    )
    tasks = {"sums": SUMS | {"private": True, "max_tokens": 30}, "quiz": QUIZ | {"private": True}}
    lmtrial.lock(write_trial(folder, models=["m"], tasks=tasks))
    result = Scripted(lambda *texts: -1, lambda model, prompt: "Secret reply 98761").run(folder)
    assert result["cells"]["m/sums"]["counts"] == {"right": 1, "wrong": 2, "unparsed": 0, "cut_off": 0}
    assert lmtrial.verify(folder)["notes"] == []
    assert "Secret reply" in next(folder.glob("private/*.json")).read_text()
    shutil.rmtree(folder / "private")
    for path in folder.glob("*.jsonl"):
        path.unlink()
    assert "its responses were not judged again" in lmtrial.verify(folder)["notes"][-1]
    for path in (path for path in folder.rglob("*") if path.is_file()):
        text = (
            json.dumps(pyarrow.parquet.read_table(path).to_pylist()) if path.suffix == ".parquet" else path.read_text()
        )
        assert "Secret" not in text
        assert '"98761"' not in text


@pytest.mark.parametrize("suffix", [".jsonl", ".csv"])
def test_a_file_of_shots_too_short_to_settle_its_layout_is_read_as_the_questions_are(folder, suffix):
    folder.mkdir()
    for name, keys in (("test", [0, 1, 2, 1]), ("dev", [1, 1])):
        rows = [{"1": f"{name} {n}?", "choices": ["x", "y", "z"], "answer": key} for n, key in enumerate(keys)]
        write_rows(folder / f"{name}.jsonl", rows)
        (folder / f"{name}.csv").write_text("".join(f"{row['1']},x,y,z,{'ABC'[row['answer']]}\n" for row in rows))
    task = {"file": f"test{suffix}", "shots_file": f"dev{suffix}", "shots": 2, "prompt": "{{ row['1'] }}"}
    assert first_cell(folder, task)[0] == "dev 0? y\n\ndev 1? y\n\ntest 0?"


def test_questions_that_differ_only_in_short_fields_or_in_their_order_are_told_apart(folder):
    rows = [
        {"task": "Take one number from another:", "a": a, "b": b, "answer": a + b} for a in range(5) for b in range(5)
    ]
    write_rows(folder / "sums.jsonl", rows)
    task = SUMS | {"prompt": "{{ task }} {{ a }} - {{ b }} =", "target": "{{ answer }}", "shots": 5}
    found = lmtrial.plan(write_trial(folder, models=["m"], tasks={"t": task}))["tasks"]["t"]
    assert (found["n"], found["held_back"]) == (20, 5)
    Scripted(reply=lambda *texts: "1").run(write_trial(folder, models=["m"], tasks={"t": task | {"sample": 10}}))
    write_trial(folder, models=["m"], tasks={"t": task | {"skip": 10}}, claims={"c": {"of": "m/t", "over": 0.1}})
    assert lmtrial.plan(folder)["claims"]["c"]["seen_in"] == []


@pytest.mark.parametrize("file", ["test/zoo*", "test/zoo_test.jsonl"])
def test_one_subjects_file_gets_that_subjects_shots(folder, file):
    for name in ("test/zoo_test", "dev/art_dev", "dev/zoo_dev"):
        write_rows(folder / f"{name}.jsonl", [{"question": name, "answer": "1"}])
    task = SUMS | {"file": file, "shots_file": "dev", "shots": 1}
    assert first_cell(folder, task)[0] == "Q: dev/zoo_dev\nA: 1\n\nQ: test/zoo_test\nA:"


@pytest.mark.parametrize(
    ("prompt", "rows", "words"),
    [
        ("Q: {question}", [("a", "1"), ("b", "2")], "write {{ question }}"),
        ("Q:", [("a", "1"), ("b", "2")], "gives every question the same text"),
        ("Q: {{ question }}", [("s", "0"), ("a", "1"), (" ", "2")], "question 000002 is blank"),
        ("Q: {{ question }}", [("(units)", "cm"), ("a", "1")], "question 000000: its `answer` rule cannot read"),
    ],
)
def test_a_prompt_with_no_question_and_a_shot_with_no_answer_are_refused(folder, prompt, rows, words):
    task = SUMS | {"file": "rows.jsonl", "prompt": prompt, "shots": 1}
    with pytest.raises(BadInput) as refusal:
        first_cell(folder, task, [{"question": question, "answer": answer} for question, answer in rows])
    assert words in str(refusal.value)


def test_a_task_made_private_too_late_is_warned_of(folder):
    ids(folder, t=QUIZ)
    (warning,) = lmtrial.plan(write_trial(folder, models=["m"], tasks={"t": QUIZ | {"private": True}}))["warnings"]
    assert "already holds some of its questions" in warning

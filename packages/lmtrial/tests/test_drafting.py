"""`init` drafts a trial that runs as it is."""

import re
import tomllib

import pytest
from toys import write_llama

import lmtrial
from custody import BadInput

from .trials import quiz_rows, sum_rows, write_rows


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_llama(tmp_path_factory.mktemp("models") / "Toy Llama", config={"max_position_embeddings": 8192})


def first_prompt(folder):
    return next(iter(lmtrial.plan(folder)["cells"].values()))["first_prompt"]


@pytest.mark.parametrize(
    ("name", "begins", "ends"),
    [
        ("mc/arc_challenge_llmfoundry.jsonl", "Question: ", "\nAnswer:"),
        ("mc/mmlu_miscellaneous_test.csv", "Question: ", "\nAnswer:"),
        ("mc/agieval_lsat-lr.jsonl", "", ".\nAnswer:"),
        ("mc/bbh/snarks.json", "Question: Which statement is sarcastic?\nA. ", "\nAnswer:"),
        ("mc/bbh/ruin_names.json", "Question: Which of the following is a humorous edit", "\nAnswer:"),
        ("mc/bbh/movie_recommendation.json", "Question: Find a movie similar to", "\nAnswer:"),
        ("mc/bbh", "Question: ", "\nAnswer:"),
        ("gsm8k_test_first400.jsonl", "Question: Janet", "\nAnswer:"),
    ],
)
@pytest.mark.slow
def test_each_reference_file_runs_with_no_edit_but_a_smaller_sample(
    shared_data, model, tmp_path, cli, name, begins, ends
):
    assert cli("lmtrial", "init", shared_data / name, "--out", "trial", "--model", model).code == 0
    path = tmp_path / "trial/trial.toml"
    path.write_text(re.sub(r"(?m)^sample = \d+", "sample = 2", path.read_text()))
    prompt = first_prompt(path.parent)
    assert (prompt.startswith(begins), prompt.endswith(ends), "Question: Question" in prompt) == (True, True, False)
    assert [cli("lmtrial", command, "trial").code for command in ("lock", "run")] == [0, 0]
    assert [cell["n"] for cell in cli("lmtrial", "verify", "trial", "--json").json["cells"].values()] == [2]


def test_two_models_get_a_paired_claim_and_the_commented_keys_work(model, tmp_path):
    other = write_llama(tmp_path / "second")
    draft = lmtrial.init(
        write_rows(tmp_path / "my quiz.jsonl", quiz_rows()), out=tmp_path / "trial", models=[model, other]
    )
    path = tmp_path / "trial/trial.toml"
    assert (draft["kind"], tomllib.loads(path.read_text())["claims"]["second_beats_first"]["of"]) == (
        "choice",
        "second/my-quiz",
    )
    text = re.sub(r"(?m)^(prompt|choice) = .*\n", "", path.read_text())
    path.write_text(re.sub(r"(?m)^# (?=prompt|choice|expect)", "", text))
    assert lmtrial.plan(path.parent)["claims"]["second_beats_first"]["power"] < 0.8
    assert "\nD. " in first_prompt(path.parent)


def test_worked_answers_become_a_generation_task(model, tmp_path):
    lmtrial.init(write_rows(tmp_path / "sums.jsonl", sum_rows(20)), out=tmp_path, models=[model])
    assert first_prompt(tmp_path).startswith("Question: What is 0 plus 1?\nAnswer: Add one.\n#### 1\n\nQuestion: ")


def test_a_nested_question_and_a_column_with_spaces(model, tmp_path):
    choices = [{"label": "A", "text": "x"}, {"label": "B", "text": "y"}]
    nested = [{"question": {"stem": f"Why {key}?", "choices": choices}, "answerKey": key} for key in "AB"]
    lmtrial.init(write_rows(tmp_path / "a.jsonl", nested), out=tmp_path / "a", models=[model])
    (tmp_path / "b.csv").write_text('It\'s "asked",A,B,answer\nWhy A?,x,y,A\nWhy B?,x,y,B\n')
    lmtrial.init(tmp_path / "b.csv", out=tmp_path / "b", models=[model])
    assert first_prompt(tmp_path / "a") == first_prompt(tmp_path / "b") == "Question: Why A?\nAnswer:"


def test_the_readers_advice_is_a_flag_of_init_and_is_written_into_the_draft(model, tmp_path, cli):
    file = write_rows(tmp_path / "quiz.jsonl", [row | {"answer": 1 + n % 3} for n, row in enumerate(quiz_rows())])
    refusal = cli("lmtrial", "init", file, "--out", "trial", "--model", model)
    assert (refusal.code, "--key-kind index1" in refusal.err, (tmp_path / "trial").exists()) == (2, True, False)
    cli("lmtrial", "init", file, "--out", "trial", "--model", model, "--key-kind", "index1")
    assert "as an index from 1" in " ".join(lmtrial.plan(tmp_path / "trial")["tasks"]["quiz"]["reading"])


def test_nothing_is_overwritten(tmp_path):
    file = write_rows(tmp_path / "quiz.jsonl", quiz_rows())
    write_rows(tmp_path / "taken/quiz.jsonl", quiz_rows(seed=1))
    lmtrial.init(file, out=tmp_path / "trial")
    for folder, name in (("trial", "trial.toml"), ("taken", "quiz.jsonl")):
        with pytest.raises(BadInput, match=f"{name} already exists"):
            lmtrial.init(file, out=tmp_path / folder)


def test_keys_in_a_file_of_their_own_are_copied_too(model, tmp_path):
    file = write_rows(tmp_path / "valid.jsonl", [{"goal": f"To do {n}", "sol1": "x", "sol2": "y"} for n in range(4)])
    (tmp_path / "valid-labels.lst").write_text("0\n1\n1\n0\n")
    lmtrial.init(file, out=tmp_path / "trial", models=[model], keys_file=tmp_path / "valid-labels.lst")
    assert first_prompt(tmp_path / "trial") == "Question: To do 0\nAnswer:"

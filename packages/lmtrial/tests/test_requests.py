"""A trial on a table of lm-eval's requests. The tables are written here, since using one needs no lm-eval."""

import json

import pytest

import lmtrial
from custody import BadInput
from lmtrial.harness.table import OpeningTurn, Request, origin_fingerprint, table_bytes

from .trials import Scripted, findings_of, write_trial

SHOT = (
    OpeningTurn("system", "A quiz.\n"),
    OpeningTurn("user", "Q: Sky?\nA:", " "),
    OpeningTurn("assistant", "blue", "\n"),
)


def request(number, **changes):
    fields = {
        "id": str(number),
        "prompt": f"Q: What colour has thing {number}?\nA: ",
        "options": ("red", "blue", "red"),
        "key": number % 3,
        "choices": ("red", "blue", "red"),
        "chat_choices": ("red", "blue", "red"),
        "characters": (3, 4, 3),
        "choices_only": "Q: \nA: ",
        "doc": {"question": f"What colour has thing {number}?", "level": number % 2},
    }
    return Request(**fields | changes)


def task(folder, name="quiz", *, shots=0, **changes):
    table = table_bytes(request(number, opening=SHOT if shots else (), **changes) for number in range(24))
    origin = {"task": "quiz", "version": "1.0", "library": "0.4.13", "shots": shots, "definition_sha256": "0" * 64}
    folder.mkdir(exist_ok=True)
    (folder / f"{name}.jsonl").write_bytes(table)
    origin["table_sha256"] = origin_fingerprint(origin, table)
    return {"file": f"{name}.jsonl", "prompt": "{{ prompt }}", "metric": "total", "ties": "first", "lm_eval": origin}


def likes_red():
    return Scripted(lambda model, prompt, choice: -1 if "red" in choice else -2)


def test_a_repeated_option_is_kept_and_a_tie_goes_to_the_first(tmp_path):
    folder = write_trial(tmp_path / "t", models=["m"], tasks={"quiz": task(tmp_path / "t")})
    likes_red().run(folder)
    assert [mark.score for mark in findings_of(folder).marked("m/quiz").marks] == [1, 0, 0] * 8
    assert lmtrial.verify(folder)["ok"]


def test_the_space_that_ends_a_prompt_is_scored_with_the_choice_after_the_questions_own_shots(tmp_path):
    folder = write_trial(tmp_path / "t", models=["m"], tasks={"quiz": task(tmp_path / "t", shots=1)})
    (engine := likes_red()).run(folder)
    assert engine.asked[0] == ("A quiz.\nQ: Sky?\nA: blue\nQ: What colour has thing 0?\nA:", " red")
    assert findings_of(folder).marked("m/quiz").rows[0].characters == [3, 4, 3]


def test_one_task_with_and_without_shots_is_paired_and_its_documents_make_subsets(tmp_path):
    tasks = {"zero": task(tmp_path / "t", "zero"), "one": task(tmp_path / "t", "one", shots=1)}
    subsets, claims = {"hard": {"task": "one", "where": "doc.level == 1"}}, {"c": {"of": "m/one", "over": "m/zero"}}
    result = likes_red().run(write_trial(tmp_path / "t", models=["m"], tasks=tasks, claims=claims, subsets=subsets))
    assert result["claims"]["c"]["pairs"] is not None
    assert result["cells"]["m/hard"]["n"] == 12


@pytest.mark.parametrize("edit", ["table", "shots", "prompt"])
def test_an_edit_that_leaves_lm_evals_task_draws_a_warning_in_the_plan_and_the_report(tmp_path, edit):
    folder, keys = tmp_path / "t", task(tmp_path / "t")
    assert "lm-eval" not in json.dumps(
        lmtrial.plan(write_trial(folder, models=["m"], tasks={"quiz": keys}))["warnings"]
    )
    if edit == "table":
        (folder / "quiz.jsonl").write_text("".join((folder / "quiz.jsonl").read_text().splitlines(keepends=True)[1:]))
    keys["lm_eval"]["shots"] = 5 if edit == "shots" else 0
    keys["prompt"] += "Think." if edit == "prompt" else ""
    write_trial(folder, models=["m"], tasks={"quiz": keys})
    assert "The scores of quiz may not be lm-eval's." in " ".join(lmtrial.plan(folder)["warnings"])
    likes_red().run(folder)
    assert "The scores of quiz may not be lm-eval" in (folder / "report.html").read_text()


@pytest.mark.parametrize(
    ("keys", "changes", "words"),
    [
        ({"shots": 5}, {}, "init --shots N"),
        ({"choice": "{{ text }}"}, {}, "`choice` has no effect"),
        ({"controls": ["rotated"]}, {}, "cannot move the options"),
        ({"controls": ["surface"]}, {"choices_only": None}, "needs the options' texts"),
        ({"controls": ["choices_only"]}, {"choices_only": None}, "write `choices_only`"),
        ({}, {"key": None}, "question 0 has no right option"),
        ({}, {"characters": (3,)}, "do not go together"),
    ],
)
def test_a_key_or_a_row_that_cannot_work_is_refused(tmp_path, keys, changes, words):
    folder = write_trial(tmp_path / "t", models=["m"], tasks={"quiz": task(tmp_path / "t", **changes) | keys})
    with pytest.raises(BadInput, match=words):
        lmtrial.plan(folder)


def test_a_name_may_be_as_long_as_lm_evals(tmp_path):
    name = "a_long_name" * 9
    folder = write_trial(tmp_path / "t", models=["m"], tasks={name: task(tmp_path / "t")})
    assert likes_red().run(folder)["cells"][f"m/{name}"]["n"] == 24


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((), "name a benchmark"),
        (("quiz.jsonl", "--shots=5"), "set `shots` and `metric` in the draft"),
        (("--task", "piqa", "mmlu"), "Give each name its own --task"),
        (("--task=piqa", "--key=label"), "lm-eval reads the data"),
    ],
)
def test_init_refuses_flags_that_would_have_no_effect(cli, arguments, words):
    done = cli("lmtrial", "init", "--out=t", *arguments)
    assert (done.code, words in " ".join(done.err.split())) == (2, True)

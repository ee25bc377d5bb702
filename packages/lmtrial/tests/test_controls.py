"""The three controls, on scripted models whose behaviour is known."""

import random
import re

import pytest

import lmtrial
from custody import BadInput

from .trials import LETTERED, QUIZ, Scripted, findings_of, quiz_rows, write_rows, write_trial

LISTED = QUIZ | {"prompt": LETTERED, "choice": " {{ letter }}"}


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "trial"


def test_a_model_that_always_says_a_is_flagged_and_is_at_chance_once_rotated(folder):
    rows = [row | {"answer": 0 if n < 16 else n % 4} for n, row in enumerate(quiz_rows())]
    rows[5]["choices"][3] = "Both A and B"
    write_rows(folder / "quiz.jsonl", rows)
    claims = {"rotated": {"of": "m/quiz/rotated", "over": "chance"}, "drop": {"of": "m/quiz", "over": "m/quiz/rotated"}}
    write_trial(folder, models=["m"], tasks={"quiz": LISTED | {"controls": ["rotated"]}}, claims=claims)
    result = Scripted(lambda model, prompt, choice: -1 if choice == " A" else -2).run(folder)
    plain, rotated = result["cells"]["m/quiz"], result["cells"]["m/quiz/rotated"]
    assert (plain["accuracy"], plain["commonest"]) == (0.75, {"answer": 0, "count": 24, "keyed": 18})
    assert (rotated["n"], rotated["accuracy"], rotated["right_in_all"]["right"]) == (96, 0.25, 0)
    assert [each["right"] for each in rotated["rotations"]] == [18, 2, 2, 2]
    assert [(claim["estimate"], claim["verdict"]) for claim in result["claims"].values()] == [
        (0, "inconclusive"),
        (0.5, "supported"),
    ]
    assert findings_of(folder).plan.tasks["quiz"].order_dependent == ["000005"]


def test_a_model_that_knows_the_answer_is_right_in_every_rotation(folder):
    keyed = {row["choices"][row["answer"]] for row in quiz_rows()}

    def score(model, prompt, choice):
        return -1 if re.findall(rf"^{choice.strip()}\. (.*)$", prompt, re.MULTILINE)[-1] in keyed else -2

    write_trial(folder, models=["m"], tasks={"quiz": LISTED | {"controls": ["rotated"], "shots": 1}})
    assert Scripted(score).run(folder)["cells"]["m/quiz/rotated"]["right_in_all"]["accuracy"] == 1


def test_choices_only_blanks_the_question_in_the_shots_too_and_keeps_the_options(folder):
    write_rows(
        folder / "quiz.jsonl", [{"question": f"Why {n}?", "choices": [f"a{n}", f"b{n}"], "answer": n} for n in (0, 1)]
    )
    task = LISTED | {"shots": 1, "controls": ["choices_only"]}
    cells = lmtrial.plan(
        write_trial(folder, models=["m"], tasks={"quiz": task, "own": task | {"choices_only": "Of " + LETTERED[15:]}})
    )["cells"]
    assert cells["m/quiz/choices_only"]["first_prompt"] == "\nA. a0\nB. b0\nAnswer: A\n\n\nA. a1\nB. b1\nAnswer:"
    assert cells["m/own/choices_only"]["first_prompt"] == "Of A. a0\nB. b0\nAnswer: A\n\nOf A. a1\nB. b1\nAnswer:"


@pytest.mark.parametrize(
    ("prompt", "control", "words"),
    [
        ("{{ question }} {{ choices | join(', ') }}", "rotated", "leaves the prompt unchanged"),
        ("{{ question }}", "rotated", "leaves the prompt unchanged"),
        ("Answer:", "choices_only", "leaves the prompt unchanged"),
        ("{{ question }} {{ choices | join(', ') }}", "choices_only", "blanks the options"),
    ],
)
def test_a_control_that_would_test_nothing_is_refused(folder, prompt, control, words):
    with pytest.raises(BadInput, match=words):
        lmtrial.plan(write_trial(folder, tasks={"quiz": QUIZ | {"prompt": prompt, "controls": [control]}}))


def cued(rows, draws):
    """In 60% of the questions the keyed option is made the longest."""
    for row in rows:
        if draws.random() < 0.6:
            row["choices"][row["answer"]] += " and so on" * 3
    return rows


def test_a_follower_of_the_cue_is_at_chance_once_controlled_and_a_knower_keeps_its_accuracy(folder):
    rows = cued(quiz_rows(240), random.Random(1))
    write_rows(folder / "quiz.jsonl", rows)
    controlled = {"over": "chance", "measure": "surface_controlled"}
    claims = {
        "raw": {"of": "follower/quiz", "over": "chance"},
        "follower": {"of": "follower/quiz", **controlled},
        "knower": {"of": "knower/quiz", **controlled},
        "beats_picker": {"of": "knower/quiz", "over": "surface/quiz"},
    }
    write_trial(folder, models=["follower", "knower"], tasks={"quiz": QUIZ | {"controls": ["surface"]}}, claims=claims)
    picks = lmtrial.lock(folder)["tasks"]["quiz"]["surface"]["picks"].split()

    def score(model, prompt, choice):
        number = int(re.search(r"number (\d+)", prompt)[1])
        wanted = int(picks[number]) if model == "follower" else rows[number]["answer"]
        return -1 if choice.strip() == rows[number]["choices"][wanted] else -1000

    result = Scripted(score).run(folder)
    surface, follower = result["cells"]["surface/quiz"], result["cells"]["follower/quiz"]
    assert (surface["low"], surface["high"]) == (None, None)
    assert surface["p"] < 0.01 < 0.6 < surface["accuracy"] == follower["accuracy"]
    assert follower["surface_controlled"]["accuracy"] == 0.25
    assert result["cells"]["knower/quiz"]["surface_controlled"]["accuracy"] == 1
    verdicts = {name: claim["verdict"] for name, claim in lmtrial.verify(folder)["claims"].items()}
    assert verdicts == {
        "raw": "supported",
        "follower": "inconclusive",
        "knower": "supported",
        "beats_picker": "supported",
    }


def test_position_counts_only_where_the_prompt_shows_it_and_a_small_sample_has_no_controlled_claim(folder):
    rows = [row | {"answer": 2 if n % 8 else 0} for n, row in enumerate(quiz_rows(80))]
    write_rows(
        folder / "quiz.jsonl",
        [row | {"choices": random.Random(n).sample(row["choices"], 4)} for n, row in enumerate(rows)],
    )
    tasks = {"quiz": QUIZ | {"controls": ["surface"], "sample": 12}, "listed": LISTED | {"controls": ["surface"]}}
    found = lmtrial.plan(write_trial(folder, models=["m"], tasks=tasks))["tasks"]
    assert found["quiz"]["surface"]["accuracy"] < 0.5
    assert found["listed"]["surface"]["accuracy"] == 0.875
    with pytest.raises(BadInput, match="no surface-controlled figure"):
        lmtrial.plan(
            write_trial(
                folder,
                models=["m"],
                tasks=tasks,
                claims={"c": {"of": "m/quiz", "over": 0.3, "measure": "surface_controlled"}},
            )
        )


def test_clusters_widen_an_interval(folder):
    rows = [row | {"passage": n // 5} for n, row in enumerate(quiz_rows(100))]
    write_rows(folder / "quiz.jsonl", rows)

    def score(model, prompt, choice):
        row = rows[int(re.search(r"number (\d+)", prompt)[1])]
        return -100 if choice.strip() != row["choices"][row["answer"]] else -1 if row["passage"] % 2 else -1000

    tasks = {"quiz": QUIZ, "grouped": QUIZ | {"cluster": "{{ passage }}"}}
    claims = {name: {"of": f"m/{name}", "over": 0.33} for name in tasks}
    result = Scripted(score).run(write_trial(folder, models=["m"], tasks=tasks, claims=claims))
    assert [result["cells"][f"m/{name}"]["accuracy"] for name in tasks] == [0.5, 0.5]
    assert [result["claims"][name]["verdict"] for name in tasks] == ["supported", "inconclusive"]

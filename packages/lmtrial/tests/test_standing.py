"""A verdict never says more than it should: after renames, small edits, aliases, replaced answers and copied rows."""

import csv
import shutil

import numpy as np
import pytest
from scipy import stats

import lmtrial
from custody import BadInput
from lmtrial.stats.intervals import accuracy

from .sealed import unpack
from .standin import completion, standing_in
from .test_samples_released import edited
from .trials import LETTERED, write_rows, write_trial

SUMS = {"file": "sums.jsonl", "prompt": "Q: {{ q }}\nA:", "target": "{{ a }}", "answer": "last_number"}
HALF = {"of": "far/sums", "over": 0.5}


def sums(count=40):
    return [{"id": f"s{n}", "q": f"{n + 10} + {n + 11}", "a": 2 * n + 21} for n in range(count)]


def answers(count=40, right=lambda n: n % 4 == 0):
    return [{"id": f"s{n}", "response": str(2 * n + 21 if right(n) else 0)} for n in range(count)]


def trial(folder, claims=None, *, model="far", file="answers.jsonl", **task):
    for name, rows in (("sums.jsonl", sums()), (file, answers())):
        if not (folder / name).exists():
            write_rows(folder / name, rows)
    return write_trial(folder, models={model: {"answers": {"sums": file}}}, tasks={"sums": SUMS | task}, claims=claims)


def amended(folder):
    lmtrial.amend(folder, why="Because.")
    return lmtrial.run(folder)["claims"]


def history(claim):
    return [(each["name"], each["over"], each["verdict"]) for each in claim["earlier"]]


def test_every_verdict_stays_through_renames_and_moves(tmp_path, cli):
    lmtrial.lock(trial(tmp_path, {"bold": HALF | {"over": 0.9}}, sample=20))
    lmtrial.run(tmp_path)
    amended(trial(tmp_path, {"modest": HALF | {"over": 0.9}}, sample=20))
    amended(trial(tmp_path, {"modest": HALF | {"over": 0.25}}, sample=20))
    claims = amended(trial(tmp_path, {"modest": HALF | {"over": 0.01}}, skip=20))
    assert (list(claims), claims["modest"]["verdict"], claims["modest"]["status"]) == (
        ["modest"],
        "supported",
        "declared",
    )
    assert history(claims["modest"]) == [("bold", 0.9, "contradicted"), ("modest", 0.25, "inconclusive")]
    assert (claims["modest"]["first"]["verdict"], claims["modest"]["earlier_runs"]) == ("contradicted", [1])
    lmtrial.export(tmp_path, out=tmp_path / "tables.md")
    pages = [(tmp_path / name).read_text() for name in ("report.html", "tables.md")]
    for text in [*pages, cli("lmtrial", "verify", tmp_path).out]:
        assert all(words in text for words in ("first verdict", "contradicted", "earlier verdict", "inconclusive"))


def test_a_claim_that_is_renamed_eased_and_moved_at_once_is_followed_by_its_subject(tmp_path):
    lmtrial.lock(trial(tmp_path, {"bold": HALF | {"over": 0.9}}, sample=20))
    lmtrial.run(tmp_path)
    claims = amended(trial(tmp_path, {"new": {"of": "other/sums", "over": 0.01}}, model="other", skip=20))
    assert (claims["bold"]["status"], history(claims["new"])) == ("withdrawn", [("bold", 0.9, "contradicted")])


def test_a_claim_that_takes_anothers_name_does_not_bury_its_verdict(tmp_path):
    lmtrial.lock(trial(tmp_path, {"main": HALF | {"over": 0.9}, "side": HALF | {"over": 0.01}}))
    lmtrial.run(tmp_path)
    assert history(amended(trial(tmp_path, {"main": HALF | {"over": 0.01}}))["main"]) == [("main", 0.9, "contradicted")]


def quiz(stop="", prefix="", **more):
    stems = (f"{prefix}Which is word {n}?" for n in range(12))
    return [
        {"question": stem, "choices": [f"oak {n}{stop}", f"elm {n}{stop}"], "answer": "AB"[n % 2], **more}
        for n, stem in enumerate(stems)
    ]


CHOICE = {"prompt": "{{ question }}\nAnswer:"}
GENERATION = CHOICE | {"target": "{{ answer }}", "answer": "exact"}
LISTED = GENERATION | {"prompt": "Pick one. {{ question }} (A) {{ choices[1] }} (B) {{ choices[0] }}"}
GRID = [{"x": n // 4, "y": n % 4, "a": n // 4 - n % 4} for n in range(12)]
SMALL_EDITS = {
    "a new column and another prompt": (
        (sums(12), SUMS),
        ([row | {"level": "easy"} for row in sums(12)], SUMS | {"prompt": "On {{ level }}: what is {{ q }}?"}),
    ),
    "likewise, where no field is a row's own": (
        (GRID, SUMS | {"prompt": "{{ x }} - {{ y }} ="}),
        ([row | {"level": "easy"} for row in GRID], SUMS | {"prompt": "Take {{ y }} from {{ x }}."}),
    ),
    "a label moved to the prompt": (
        (quiz(prefix="Question: "), CHOICE),
        (quiz(), {"prompt": "Question: {{ question }}"}),
    ),
    "the options' full stop": ((quiz("."), CHOICE), (quiz(), CHOICE)),
    "a generation task": ((quiz(), CHOICE), (quiz(level=1), GENERATION)),
    "listed, reordered, and generated": ((quiz(), {"prompt": LETTERED}), (quiz(".", level=1), LISTED)),
    "capitals and spaces": (
        (quiz(), CHOICE),
        ([row | {"question": row["question"].upper().replace(" ", "  ")} for row in quiz()], CHOICE),
    ),
}


def with_questions(folder, rows, task, name, claims=None):
    """One model, with an answer to every row."""
    ids = [row.get("id", n) for n, row in enumerate(rows)]
    answer = {"response": name} if "target" in task else {"log_likelihoods": [-1, -len(name)]}
    write_rows(folder / f"{name}.answers.jsonl", [{"id": each, **answer} for each in ids])
    write_rows(folder / f"{name}.jsonl", rows)
    models = {"far": {"answers": {"sums": f"{name}.answers.jsonl"}}}
    return write_trial(folder, models=models, tasks={"sums": task | {"file": f"{name}.jsonl"}}, claims=claims)


@pytest.mark.parametrize("edit", SMALL_EDITS)
def test_a_pilot_is_known_by_the_words_of_its_questions(tmp_path, edit):
    (rows, task), locked = SMALL_EDITS[edit]
    lmtrial.run(with_questions(tmp_path, rows, task | {"sample": 1, "private": "a " in edit}, "pilot"))
    assert lmtrial.plan(with_questions(tmp_path, *locked, "real", {"c": HALF}))["claims"]["c"]["seen_in"] == [1]


LOOKALIKES = {
    "another sign": ({"q": "12 + 13", "a": 25}, {"q": "12 - 13", "a": -1}, SUMS),
    "another order": ({"q": "7 - 3", "a": 4}, {"q": "3 - 7", "a": -4}, SUMS),
    "a longer sum": ({"q": "2 + 3", "a": 5}, {"q": "12 + 2 + 3", "a": 17}, SUMS),
    "a decimal point": ({"q": "1.5 + 1", "a": 2.5}, {"q": "15 + 1", "a": 16}, SUMS),
    "a common stem": (
        {"question": "Which of these is true?", "choices": ["Ice is hot", "Ice is cold"], "answer": "B"},
        {"question": "Which of these is true?", "choices": ["Lead floats", "Cork floats"], "answer": "B"},
        CHOICE,
    ),
}


@pytest.mark.parametrize("name", LOOKALIKES)
def test_questions_that_only_look_alike_are_fresh_and_the_run_is_still_named(tmp_path, name):
    piloted, locked, task = LOOKALIKES[name]
    lmtrial.run(with_questions(tmp_path, [piloted], task, "pilot"))
    claim = lmtrial.plan(
        with_questions(
            tmp_path, [locked, {"q": "1 + 1", "a": 2} if task is SUMS else quiz()[0]], task, "real", {"c": HALF}
        )
    )["claims"]["c"]
    assert (claim["seen_in"], claim["earlier_runs"]) == ([], [1])


@pytest.fixture(scope="module")
def sealed(tmp_path_factory):
    return unpack(tmp_path_factory.mktemp("sealed"))


@pytest.mark.parametrize(
    ("name", "then"), [("reworded_pilot", "registered"), ("model_alias", "registered"), ("renamed_answers", "declared")]
)
def test_verify_says_where_a_released_folder_would_now_be_amended(sealed, name, then):
    found = lmtrial.verify(sealed / name)
    assert found["claims"]["adds"]["status"] == then
    assert any(note.startswith("The claim adds") and note.endswith("(amended).") for note in found["notes"])


def test_a_released_folder_shows_the_verdict_that_it_had_lost_and_its_repeats(sealed):
    claim = lmtrial.verify(sealed / "renamed_claim")["claims"]["modest"]
    assert (claim["first"], [each["verdict"] for each in claim["earlier"]]) == (None, ["contradicted"])
    assert any("counted as independent" in note for note in lmtrial.verify(sealed / "duplicates")["notes"])


@pytest.mark.slow
@pytest.mark.parametrize(("called", "status"), [("llama3", "amended"), ("mistral", "registered")])
def test_models_that_a_server_gives_one_name_are_the_same_weights(tmp_path, called, status):
    write_rows(tmp_path / "sums.jsonl", sums(4))
    with standing_in() as server:
        for name, said in (("llama3", "llama3"), ("my-alias", called)):
            server.reply = lambda request, said=said: completion(request, "21", model=said)
            write_trial(
                tmp_path, models={"far": {"url": server.url, "name": name}}, tasks={"sums": SUMS}, claims={"c": HALF}
            )
            if name == "my-alias":
                lmtrial.lock(tmp_path)
            claim = lmtrial.run(tmp_path)["claims"]["c"]
    assert claim["status"] == status


@pytest.mark.parametrize("saved_again", [False, True])
def test_imported_answers_are_known_under_other_names(tmp_path, saved_again):
    lmtrial.lock(trial(tmp_path, {"c": HALF}))
    lmtrial.run(tmp_path)
    file = (tmp_path / "answers.jsonl").rename(tmp_path / "new.jsonl")
    if saved_again:
        with (file := tmp_path / "new.csv").open("w", newline="") as stream:
            csv.writer(stream).writerows([["id", "response"], *(row.values() for row in reversed(answers()))])
    claim = amended(trial(tmp_path, {"c": {"of": "new/sums", "over": 0.1}}, model="new", file=file.name))["c"]
    assert (claim["status"], claim["seen_in"], claim["first"]["verdict"]) == ("amended", [1], "contradicted")


@pytest.mark.parametrize(("model", "file"), [("far", "answers.jsonl"), ("new", "new.jsonl")])
def test_answers_that_replace_locked_ones_before_any_run_are_amended(tmp_path, model, file):
    lmtrial.lock(trial(tmp_path, {"c": HALF}))
    write_rows(tmp_path / file, answers(right=lambda n: True))
    trial(tmp_path, {model: HALF | {"of": f"{model}/sums"}}, model=model, file=file)
    assert "take the place of others" in lmtrial.plan(tmp_path)["warnings"][-1]
    claim = amended(tmp_path)[model]
    assert (claim["status"], claim["replaced_answers"], claim["seen_in"]) == ("amended", True, [])
    assert "took the place of others" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_another_models_answers_and_a_new_surface_control_leave_a_claim_as_it_was(tmp_path):
    lmtrial.lock(trial(tmp_path, {"c": HALF}))
    before = lmtrial.run(tmp_path)["claims"]["c"]
    write_rows(tmp_path / "quiz.jsonl", quiz())
    write_rows(tmp_path / "picks.jsonl", [{"id": n, "log_likelihoods": [-1, -2]} for n in range(12)])
    write_rows(tmp_path / "better.jsonl", answers(right=lambda n: True))
    with edited(tmp_path) as fields:
        fields["tasks"]["quiz"] = CHOICE | {"file": "quiz.jsonl", "controls": ["surface"]}
        fields["models"]["far"]["answers"]["quiz"] = "picks.jsonl"
        fields["models"]["next"] = {"answers": {"sums": "better.jsonl", "quiz": "next.jsonl"}}
        fields["claims"]["d"] = HALF | {"of": "next/sums"}
    write_rows(tmp_path / "next.jsonl", [{"id": n, "log_likelihoods": [-2, -1]} for n in range(12)])
    claims = amended(tmp_path)
    assert (claims["c"], claims["d"]["status"]) == (before, "declared")


def test_a_copied_file_does_not_turn_inconclusive_into_supported(tmp_path):
    found = {}
    for names in (["q"], ["q", "q (copy)"]):
        for name in names:
            write_rows(tmp_path / f"data/{name}.jsonl", sums(20))
        rows = [row | {"id": f"{name}/{row['id']}"} for name in names for row in answers(20, lambda n: n < 14)]
        write_rows(tmp_path / "answers.jsonl", rows)
        tasks = {"sums": SUMS | {"file": "data", "prompt": "{{ category }}: {{ q }}"}}
        write_trial(tmp_path, models={"far": {"answers": {"sums": "answers.jsonl"}}}, tasks=tasks, claims={"c": HALF})
        warnings = []
        found[len(names)] = lmtrial.run(tmp_path, notify=warnings.append)["claims"]["c"]
    assert [(claim["n"], claim["verdict"]) for claim in found.values()] == [(20, "inconclusive"), (40, "inconclusive")]
    assert found[2]["low"] <= found[1]["low"]
    for text in (warnings[0], (tmp_path / "report.html").read_text()):
        assert "20 of its 40 questions repeat an earlier one" in text


def test_copies_with_other_ids_spelling_and_order_of_options_are_repeats_and_add_no_power(tmp_path):
    copies = [row | {"question": row["question"].lower(), "choices": row["choices"][::-1]} for row in quiz(".")]
    claims, task = {"c": HALF | {"expect": 0.3}}, {"prompt": LETTERED, "choice": " {{ letter }}"}
    once = lmtrial.plan(with_questions(tmp_path, quiz(), task, "once", claims))
    often = lmtrial.plan(with_questions(tmp_path, quiz() + copies * 15, task, "often", claims))
    assert (once["tasks"]["sums"]["repeated"], often["tasks"]["sums"]["repeated"]) == (0, 180)
    assert often["claims"]["c"]["power"] < once["claims"]["c"]["power"] + 0.15


def test_a_claim_on_a_few_questions_that_are_copied_often_is_refused(tmp_path):
    with pytest.raises(BadInput, match="repeat"):
        lmtrial.plan(with_questions(tmp_path, quiz()[:3] * 20, CHOICE, "few", {"c": HALF}))


def test_the_shared_example_of_duplicates_is_inconclusive(shared_data, tmp_path):
    folder = shutil.copytree(shared_data / "faults/trials/duplicates", tmp_path / "trial")
    assert lmtrial.run(folder)["claims"]["c"]["verdict"] == "inconclusive"


@pytest.mark.parametrize(
    "task",
    [
        {"prompt": LETTERED, "choice": " {{ letter }}"},
        {"prompt": "{{ question }} One of: {{ choices | join(', ') }}."},
        GENERATION | {"prompt": LISTED["prompt"].replace("[1]", "[2]").replace("[0]", "[1]").replace("[2]", "[0]")},
    ],
    ids=["lettered", "unlabelled", "generated"],
)
def test_a_shot_that_is_a_question_with_its_options_reordered_is_refused_or_held_back(tmp_path, task):
    shot = quiz()[4] | {"choices": quiz()[4]["choices"][::-1], "answer": "B"}
    write_rows(tmp_path / "shots.jsonl", [shot])
    with pytest.raises(BadInput, match="is also the scored question 000004"):
        lmtrial.plan(with_questions(tmp_path, quiz(), task | {"shots": 1, "shots_file": "shots.jsonl"}, "apart"))
    pin = lmtrial.plan(with_questions(tmp_path, [shot, *quiz()], task | {"shots": 1}, "within"))["tasks"]["sums"]
    assert (pin["n"], pin["held_back"]) == (11, 2)


def test_methods_quotes_the_disclosure_and_cites_no_decoding_for_imported_answers(tmp_path):
    lmtrial.lock(trial(tmp_path, {"c": HALF}), seen="Nothing.")
    lmtrial.run(tmp_path)
    lmtrial.export(tmp_path, out=tmp_path / "tables.md")
    text = (tmp_path / "tables.md").read_text()
    assert "the lock says: “Nothing.”" in text
    assert [words for words in ("discloses", "greed", "256 tokens") if words in text] == []


@pytest.mark.parametrize(("n", "least", "rate"), [(30, 0.05, 0.07), (30, 0, 0.16), (100, 0, 0.16)])
def test_the_worst_error_rates_that_the_manual_gives(n, least, rate):
    """A rate is worst where the truth is just below some count's lower limit."""
    lows = np.array([accuracy(np.arange(n) < right, None).interval(0.05)[0] for right in range(n + 1)])
    truths = lows[lows > least + 1e-6] - 1e-9
    assert round(max(stats.binom.pmf(np.flatnonzero(lows > truth), n, truth).sum() for truth in truths), 2) == rate


@pytest.mark.slow
def test_one_locked_claim_and_four_later_ones_spend_what_the_manual_says(tmp_path):
    claims = {"c0": HALF}
    lmtrial.lock(trial(tmp_path, claims))
    lmtrial.run(tmp_path)
    for number in range(1, 5):
        claims[f"c{number}"] = HALF | {"over": number / 10}
        found = amended(trial(tmp_path, claims))
    assert round(sum(claim["alpha"] / claim["m"] for claim in found.values()), 3) == 0.114
    assert "Each claim that was made or changed later adds" in (tmp_path / "report.html").read_text()

"""The rules in whole trials: several targets, the cap, thinking, and what each refuses or warns of."""

import csv
import io
import math
import shutil
import string
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lmtrial
from custody import BadInput
from lmtrial.core.rows import ResponseRow
from lmtrial.scorers.reading import budget
from lmtrial.scorers.reading.squad import token_f1, words_of
from lmtrial.sources.responses import cut_response

from ..trials import LETTERED
from .marking import marked, outcomes, trial_of, write_lines, write_toml

TARGET = {"target": "{{ answer }}"}
NUMBER = TARGET | {"answer": "last_number"}
WORDS = st.lists(st.text("bcdé", min_size=1, max_size=2), max_size=6)


@given(WORDS, st.data())
def test_case_punctuation_and_articles_change_no_word(words, data):
    noise = st.sampled_from(["", "the", "A", "an,", *string.punctuation])
    spelled = [f"{data.draw(noise)} {data.draw(st.sampled_from([word, word.upper(), f'({word}).']))}" for word in words]
    assert words_of("\n".join(spelled)) == words


@given(WORDS, WORDS)
def test_f1_is_the_harmonic_mean_of_precision_and_recall(given_words, wanted):
    left, shared = list(wanted), 0
    for word in given_words:
        if word in left:
            left.remove(word)
            shared += 1
    slow = 2 / (len(given_words) / shared + len(wanted) / shared) if shared else float(given_words == wanted)
    assert token_f1(given_words, wanted) == pytest.approx(slow)


def test_the_best_of_several_targets_counts_however_the_list_was_saved(tmp_path):
    cases = [("The Wax!", ["honey", "wax"]), ("royal honey", '["honey", ""]'), ("7", "['x', 7]"), ("", ["ice"])]
    task = {"targets": "answer", "answer": "words"}
    assert outcomes(trial_of(tmp_path, cases, task)) == ["right", "wrong", "right", "unparsed"]
    cell = lmtrial.run(trial_of(tmp_path, cases, task | {"answer": "f1"}))["cells"]["m/t"]
    assert cell["score"] == pytest.approx((1 + 2 / 3 + 1) / 4, abs=1e-6)


@pytest.mark.parametrize(
    ("answer", "task", "words"),
    [
        (["a", "b"], TARGET, 'write targets = "answer"'),
        (["a", "b"], {"target": " {{ row['answer'] }}."}, "holds a list"),
        ({"text": ["a"], "start": [3]}, TARGET, r"targets = \"answer\['text'\]\""),
        ("a|b", {"targets": "answer"}, "expected a list"),
        ("['a' 'b']", {"targets": "answer"}, "expected a list"),
        ([["a"]], {"targets": "answer"}, "a list of texts"),
        ([" "], {"targets": "answer"}, "holds no answer"),
        (["1", "1/2"], {"targets": "answer", "answer": "last_number"}, "cannot read the target '1/2'"),
        ("#DIV/0!", NUMBER, "must be one number"),
        ("Paris", TARGET | {"answer": "letter"}, "is not one letter"),
        ("a", TARGET | {"targets": "[answer]"}, "takes the place of `target`"),
        ("a", TARGET | {"range": [0, 5]}, "`range` goes with"),
        ("a", TARGET | {"answer": {"python": "s.py:f", "compare": "math"}}, "`compare` goes with `regex`"),
    ],
)
def test_a_target_or_a_key_that_could_not_be_meant_is_refused(tmp_path, answer, task, words):
    with pytest.raises(BadInput, match=words):
        lmtrial.plan(trial_of(tmp_path, [("x", answer)], {"answer": "exact"} | task))


def test_a_text_that_looks_like_a_list_is_none(tmp_path):
    assert outcomes(trial_of(tmp_path, [("[2, 5]", "[2, 5]")], TARGET | {"answer": "exact"})) == ["right"]


@pytest.mark.parametrize(
    ("compare", "expected"),
    [("exact", ["wrong", "wrong", "wrong", "unparsed"]), ("number", ["right", "right", "unparsed", "unparsed"])],
)
def test_a_group_is_compared_as_its_key_says(tmp_path, compare, expected):
    cases = [("Answer: 73", "073"), ("Answer: 1000.0", "1,000"), ("Answer: 3/4", "4"), ("4", "4")]
    folder = trial_of(tmp_path, cases, TARGET | {"answer": {"regex": r"Answer: (\S+)", "compare": compare}})
    assert any('compare = "number"' in each for each in lmtrial.plan(folder)["warnings"]) == (compare == "exact")
    assert outcomes(folder) == expected


@pytest.mark.parametrize(("regex", "warns"), [("([A-D])", True), (r"\b([A-D])\b", False), ("Answer: (.)", False)])
def test_a_regex_that_takes_a_letter_out_of_a_word_draws_a_warning(tmp_path, regex, warns):
    found = lmtrial.plan(trial_of(tmp_path, [("Answer: C", "C")], TARGET | {"answer": {"regex": regex}}))
    assert any('answer = "letter"' in each for each in found["warnings"]) == warns


@pytest.mark.parametrize(("length", "count"), [(60, 1), (19, 400)], ids=["one stuck search", "many slow ones"])
def test_a_regex_has_a_budget_of_time(tmp_path, monkeypatch, length, count):
    monkeypatch.setattr(budget, "MOST_SECONDS", 0.1)
    monkeypatch.setattr(budget, "SECONDS_A_TEXT", 0.001)
    task = TARGET | {"answer": {"regex": r"Answer: ((?:\w+ ?)+)\."}}
    with pytest.raises(BadInput, match="ran out of its time"):
        lmtrial.run(trial_of(tmp_path, [("Answer: " + "a" * length, "a")] * count, task))
    mended = TARGET | {"answer": {"regex": r"Answer: ([\w ]+)\."}}
    assert set(outcomes(trial_of(tmp_path, [("Answer: " + "a" * length, "a")] * count, mended))) == {"unparsed"}


def test_a_response_at_the_cap_is_marked_only_on_request_and_is_then_counted(tmp_path):
    cases = [({"response": text, "finish_reason": "length"}, "B") for text in ("Answer: B, since", "Let me see")]
    task = TARGET | {"answer": "letter"}
    assert outcomes(trial_of(tmp_path, cases, task)) == ["cut_off", "cut_off"]
    folder = trial_of(tmp_path, cases, task | {"at_cap": "mark"})
    assert outcomes(folder) == ["right", "cut_off"]
    assert lmtrial.verify(folder)["cells"]["m/t"]["counts"]["marked_at_cap"] == 1


THOUGHTS = [
    ("<think>\nMaybe 41.\n\nNo: 52.\n</think>\n\nIt is 52.\n\nQ: 7", "52"),
    ("Maybe 41.\n\nNo.</think>It is 52.", "41"),
    ("<think>\nPerhaps 9, or", "9"),
    ({"response": "\n\nIt is 3.", "reasoning": "Maybe 4."}, "3"),
]


@pytest.mark.parametrize("private", [False, True])
def test_stop_strings_and_the_rule_act_only_after_the_thinking(tmp_path, private):
    task = NUMBER | {"stop": ["\n\n"], "at_cap": "mark", "private": private}
    folder = trial_of(tmp_path, THOUGHTS, task, model={"think_end": "</think>"})
    assert outcomes(folder) == ["right", "wrong", "cut_off", "right"]
    assert not any("thinking" in note or "otherwise" in note for note in lmtrial.verify(folder)["notes"])
    assert marked(folder).rows[3].thinking == (None if private else "Maybe 4.")
    assert any("Maybe 4." in path.read_text() for path in folder.glob("private/*.json")) == private


def test_the_gap_after_the_thinking_is_no_part_of_the_answer_and_an_indentation_is(tmp_path):
    cases = [("Hm.</think>\n\nB", "B"), ("Hm.</think> B", "B"), ("Hm.</think>\n    return 1\n", "    return 1\n")]
    cases.append(({"response": "\n\nB", "reasoning": "Hm."}, "B"))
    files = {"score.py": "def mark(response, row):\n    return response == row['answer']\n"}
    task = {"answer": {"python": "score.py:mark"}}
    assert outcomes(trial_of(tmp_path, cases, task, model={"think_end": "</think>"}, files=files)) == ["right"] * 4


def test_thinking_is_exported_apart_and_without_think_end_it_draws_a_warning(tmp_path):
    said = []
    lmtrial.run(folder := trial_of(tmp_path, THOUGHTS, NUMBER), notify=said.append)
    assert any("thinking tag in 3 of" in each and 'think_end = "</think>"' in each for each in said)
    assert "thinking tag in 3 of" in (folder / "report.html").read_text()
    lmtrial.run(trial_of(tmp_path, THOUGHTS, NUMBER, model={"think_end": "</think>"}))
    lmtrial.export(folder, out=tmp_path / "rows.csv")
    row = list(csv.DictReader(io.StringIO((tmp_path / "rows.csv").read_text())))[1]
    assert (row["thinking"], row["response"]) == ("Maybe 41.\n\nNo.", "It is 52.")


PIECES = st.lists(st.sampled_from(["a", " ", "\n", "\n\n", "Q:", "</t>"]), max_size=8).map("".join)


@given(PIECES.filter(lambda text: "</t>" not in text), PIECES, st.sampled_from(["eos", "cap"]))
def test_what_a_model_thinks_never_changes_its_response(thinking, answer, finish):
    def cut(text):
        return cut_response(ResponseRow("q", text, finish), ["\n\n", "Q:"], think_end="</t>")

    row, unthought = cut(f"{thinking}</t>{answer}"), cut(f"</t>{answer}")
    assert (row.thinking, row.response, row.finish) == (thinking, unthought.response, unthought.finish)
    assert answer.startswith(row.response)
    assert (cut(thinking).response, cut(thinking).finish) == ("", "in_thinking")


@pytest.mark.parametrize(
    ("name", "task", "model", "expected"),
    [
        ("number_missed", {}, {}, ["right"] * 6),
        ("number_tail_credited", {}, {}, ["unparsed"] * 4 + ["wrong"] * 2),
        ("target_misread", {}, {}, r"(?s)q2: .*q3: .*q4: "),
        ("list_target", {}, {}, 'targets = "answer"'),
        ("documented_letter_regex", {"answer": "letter"}, {}, ["right"] * 3),
        ("stop_in_thinking", {}, {"think_end": "</think>"}, ["right", "wrong", "cut_off"]),
    ],
)
def test_trials_that_the_first_rules_marked_wrongly(tmp_path, shared_data, name, task, model, expected):
    source, folder = shared_data / "faults/trials" / name, tmp_path / "trial"
    fields = tomllib.loads((source / "trial.toml").read_text())
    (old_model,), (old_task,) = fields["models"].values(), fields["tasks"].values()
    write_toml(folder, {"m": old_model | model | {"answers": {"t": "answers.jsonl"}}}, {"t": old_task | task})
    for file in source.glob("*.jsonl"):
        shutil.copyfile(file, folder / file.name)
    if isinstance(expected, str):
        with pytest.raises(BadInput, match=expected):
            lmtrial.plan(folder)
    else:
        assert outcomes(folder) == expected


def test_a_table_gives_the_likelihoods_of_documents_and_of_targets(tmp_path):
    cases = [({"log_likelihood": -7 * math.log(2), "likeliest": said}, " x") for said in ("TRUE", 0)]
    assert outcomes(trial_of(tmp_path, cases, TARGET | {"answer": "likeliest"})) == ["right", "wrong"]
    task = {"file": "q.jsonl", "text": "{{ question }}"}
    cell = lmtrial.run(write_toml(tmp_path / "trial", {"m": {"answers": {"t": "a.jsonl"}}}, {"t": task}))["cells"][
        "m/t"
    ]
    assert (cell["score"], cell["perplexities"]) == (1, {"word": pytest.approx(2**3.5), "byte": 2})


def test_imported_letters_are_refused_if_their_options_stood_in_another_order(tmp_path):
    task = {"prompt": LETTERED, "answer": "letter"}
    folder = trial_of(tmp_path, [({"response": "A", "prompt": "Which shines?\nA. gold\nB. iron\nAnswer:"}, 0)], task)
    row = {"id": "q0", "question": "Which shines?", "answer": "A"}
    write_lines(folder / "q.jsonl", [row | {"choices": ["iron", "gold"]}])
    with pytest.raises(BadInput, match="another order"):
        lmtrial.plan(folder)
    write_lines(folder / "q.jsonl", [row | {"choices": ["gold", "iron"]}])
    assert outcomes(folder) == ["right"]

"""Contexts, conversations, likeliest targets and whole documents, on toy models."""

import itertools
import math
import string

import pytest
from toys import CHAT, write_llama

import lmscore
import lmtrial
from custody import BadInput

from .trials import Scripted, findings_of, rows_of, toy, write_rows, write_trial

BLANKS = [
    {"sentence": f"Ada beat Bo {n} times, so _ won.", "option1": "Ada", "option2": "Bo", "answer": str(1 + n % 2)}
    for n in range(4)
]
WINOGRANDE = {"context": "{{ sentence.split('_')[0] }}{{ option }}", "choice": "{{ sentence.split('_')[1] }}"}
PAGES = [{"page": " Café au lait. " * 9}, {"page": "Two words"}]
LAST_WORD = {"prompt": "{{ start }}", "target": "{{ end }}", "answer": "likeliest"}


def trial(tmp_path, rows, task, **model):
    folder = write_rows(tmp_path / "trial/rows.jsonl", rows).parent
    return write_trial(folder, models={"m": toy(folder, "m", 3) | model}, tasks={"t": {"file": "rows.jsonl", **task}})


def toy_model(tmp_path):
    return lmscore.load(ckpt=tmp_path / "models/m.pt", tokenizer=tmp_path / "models/tokenizer.json")


def test_each_option_has_a_context_of_its_own_and_a_shot_shows_the_right_one(tmp_path):
    engine = Scripted(lambda model, prompt, choice: -1 if prompt.endswith("Bo") else -2)
    cell = engine.run(trial(tmp_path, BLANKS, WINOGRANDE | {"shots": 2}))["cells"]["m/t"]
    shots = "Ada beat Bo 0 times, so Ada won.\n\nAda beat Bo 1 times, so Bo won.\n\n"
    assert engine.asked[:2] == [(f"{shots}Ada beat Bo 2 times, so {name}", " won.") for name in ("Ada", "Bo")]
    assert (cell["n"], cell["right"], cell["chance"]) == (2, 1, 0.5)


def test_an_empty_prompt_starts_from_the_eos_of_a_model_that_has_no_bos(tmp_path):
    engine = Scripted(lambda model, prompt, choice: -1)
    engine.run(trial(tmp_path, BLANKS, {"prompt": "", "choice": "{{ sentence.replace('_', text) }}"}, add_bos=False))
    assert engine.asked[1] == ("<|endoftext|>", "Ada beat Bo 0 times, so Bo won.")


def test_a_target_is_right_just_when_greedy_decoding_would_write_it(tmp_path):
    toy(tmp_path / "trial", "m", 3)
    starts = [f"Count {n}" for n in range(60)]
    written = [each.text for each in toy_model(tmp_path).decode(starts, max_new=2)]
    rows = [{"start": start, "end": end} for start, end in zip(starts, written, strict=True)]
    rows = [row for row in rows if row["end"].isascii() and row["end"].isalnum()][:3]
    folder = trial(tmp_path, [*rows, {"start": "Count 99", "end": " sheep"}], LAST_WORD)
    lmtrial.run(folder)
    assert rows
    assert findings_of(folder).marked("m/t").correct.tolist() == [True] * len(rows) + [False]
    assert lmtrial.verify(folder, replay=True)["replay"]["m/t"]["rows"] == len(rows) + 1


@pytest.mark.parametrize("private", [False, True])
def test_bits_per_byte_are_a_ratio_of_sums_with_each_token_scored_once(tmp_path, private):
    folder = trial(tmp_path, PAGES, {"text": "{{ page }}", "window": 32, "private": private})
    cell, rows = lmtrial.run(folder)["cells"]["m/t"], rows_of(folder)["m/t"]
    assert [row.tokens for row in rows] == [144, 9]  # the toy has a token for each byte
    assert rows[1].log_likelihood == pytest.approx(toy_model(tmp_path).score([("<|endoftext|>", "Two words")])[0].total)
    assert cell["score"] == pytest.approx(-sum(row.log_likelihood for row in rows) / math.log(2) / 153, abs=1e-6)
    assert lmtrial.verify(folder, replay=True)["replay"]["m/t"]["rows"] == 2


TALK = [
    {
        "turns": [
            {"role": "user", "content": f"Hold {n}."},
            {"from": "gpt", "value": "Yes."},
            {"role": "user", "content": "So?"},
        ],
        "n": n,
    }
    for n in range(2)
]
ASKED_IN_TURNS = {"messages": "turns", "target": "{{ n }}", "answer": "exact"}


@pytest.mark.parametrize(
    ("rows", "task", "words"),
    [
        (BLANKS, WINOGRANDE | {"context": "{{ sentence }}"}, "give two options the same texts"),
        (BLANKS, WINOGRANDE | {"prompt": "Q"}, "`context` takes the place of `prompt`"),
        (BLANKS, WINOGRANDE | {"controls": ["rotated"]}, "would test nothing"),
        (BLANKS, {}, "it lacks `prompt`"),
        (PAGES, {"text": "{{ page }}", "window": 5000}, "context holds 1,024 tokens"),
        (PAGES, {"text": "{{ page }}", "shots": 1}, "`shots` has no effect on a text task"),
        (PAGES, {"text": "{page}"}, r"`text` has \{page\}"),
        (PAGES, {"text": "{{ page }}", "bytes": "0"}, "expected a count from 1"),
        ([*PAGES, {"page": ""}], {"text": "{{ page }}"}, "document 000002 is empty"),
        ([{"start": "a big", "end": "cat"}, {"start": "a small", "end": "dog"}], LAST_WORD, "Begin it with one"),
        (TALK, ASKED_IN_TURNS, "set `chat = true`"),
        (TALK, ASKED_IN_TURNS | {"messages": "turns[:2]"}, "the last turn is the assistant's"),
        (TALK, ASKED_IN_TURNS | {"messages": "{{ turns }}"}, "write messages = 'turns'"),
        (TALK, ASKED_IN_TURNS | {"messages": "[n]"}, "a turn needs a `role`"),
    ],
)
def test_a_task_that_could_give_no_fair_number_is_refused_by_plan(tmp_path, rows, task, words):
    with pytest.raises(BadInput, match=words):
        lmtrial.plan(trial(tmp_path, rows, task))


def test_a_local_model_thinks_past_a_stop_string_and_the_run_replays(tmp_path):
    toy(tmp_path / "trial", "m", 3)
    written = ((f"Go {n}", toy_model(tmp_path).decode([f"Go {n}"], max_new=40)[0].text) for n in range(40))
    prompt, free, stop, end = next(
        (prompt, text, stop, end)
        for prompt, text in written
        for stop, end in itertools.permutations(sorted(filter(str.isalnum, set(text) & set(string.printable))), 2)
        if text.index(stop) < text.index(end) < text.rindex(stop)
    )
    task = {"prompt": "{{ start }}", "target": "x", "answer": "exact", "stop": stop, "max_tokens": 40}
    lmtrial.run(folder := trial(tmp_path, [{"start": prompt}], task, think_end=end))
    (row,), (thinking, _, answer) = rows_of(folder)["m/t"], free.partition(end)
    assert (row.thinking, row.response, row.finish) == (thinking, answer.partition(stop)[0], "stop")
    assert lmtrial.verify(folder, replay=True)["replay"]["m/t"]["differing"] == 0


@pytest.mark.parametrize(
    ("opening", "think_end"), [("<think>", None), ("<think>", "</think>"), ("<think></think>\n", "</think>")]
)
def test_plan_compares_think_end_with_the_chat_template(tmp_path, opening, think_end):
    model = write_llama(tmp_path / "llama", settings={"chat_template": CHAT + opening})
    keys = {"path": str(model), "chat": True} | ({"think_end": think_end} if think_end else {})
    folder = write_rows(tmp_path / "trial/rows.jsonl", TALK).parent
    write_trial(folder, models={"m": keys}, tasks={"t": {"file": "rows.jsonl", **ASKED_IN_TURNS}})
    if "</think>" in opening:
        with pytest.raises(BadInput, match="already ends in '</think>'"):
            lmtrial.plan(folder)
        return
    found = lmtrial.plan(folder)
    assert found["cells"]["m/t"]["first_prompt"] == "<s>[user]Hold 0.[assistant]Yes.[user]So?[assistant]<think>"
    assert any("thinking" in warning for warning in found["warnings"]) == (think_end is None)

import dataclasses
import json

import pytest
from toys import write_llama

import lmtrial
from custody import BadInput, CheckFailed
from lmscore.engine.choosing import rows as engine_rows
from lmscore.kit import load_with_torch
from lmtrial.folder.archive import Archive
from lmtrial.sources.local import Machine
from lmtrial.steps.running import run_on

from .trials import SUMS, findings_of, rows_of, sum_rows, toy, write_rows, write_trial

SAMPLED = SUMS | {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "repeats": 3}
CELL = "small/sums"


def trial(folder, task=SAMPLED, model=(), **more):
    write_rows(folder / "sums.jsonl", sum_rows(5))
    models = {"small": toy(folder, "small", 1) | {"part_size": 4} | dict(model)}
    return write_trial(folder, models=models, tasks={"sums": task}, **more)


def responses(folder):
    return {(row.id, row.repeat): row.response for row in rows_of(folder)[CELL]}


def run_through(folder, change):
    """A run whose engine's stream of parts goes through `change(engine, parts, decoding, meter)`."""

    class Changed:
        def __init__(self, model, devices):
            self.engine = load_with_torch(model, devices)
            self.device, self.device_name = self.engine.device, self.engine.device_name

        def stream(self, *arguments):
            return change(self.engine, *arguments)

    return run_on(Machine(load=Changed), Archive(folder), notify=lambda message: None)


def killed_after_one_part(engine, *arguments):
    yield next(engine.stream(*arguments))
    raise KeyboardInterrupt


def with_a_swapped_sample(engine, parts, *arguments):
    """The first question's second repeat is drawn with a seed that is not the trial's."""
    first = [dataclasses.replace(each, seed=7) if at == 1 else each for at, each in enumerate(parts[0])]
    return engine.stream([first, *parts[1:]], *arguments)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    lmtrial.run(folder := trial(tmp_path_factory.mktemp("whole") / "t"))
    return folder


def test_repeats_differ_replay_and_are_described(whole):
    assert len(set(responses(whole).values())) == len(responses(whole)) == 15
    assert {row.tokens for row in rows_of(whole)[CELL] if row.finish == "cap"} == {6}
    assert lmtrial.verify(whole, replay=True)["replay"][CELL] == {"rows": 15, "differing": 0, "largest_difference": 0}
    assert lmtrial.verify(whole, replay=2)["replay"][CELL]["rows"] == 6
    assert "sampled at temperature 0.8 with top-k 40 and top-p 0.95" in (whole / "report.html").read_text()


@pytest.mark.parametrize("way", ["independent", "other parts", "shards", "resumed"])
def test_no_way_of_running_changes_a_response(whole, tmp_path, way):
    model = {"independent": {"execution": "independent"}, "other parts": {"part_size": 1}}.get(way, {})
    folder = trial(tmp_path / "t", model=model)
    for shard in ("1/2", "0/2") if way == "shards" else ():
        lmtrial.run(folder, shard=shard)
    if way == "resumed":
        with pytest.raises(KeyboardInterrupt):
            run_through(folder, killed_after_one_part)
        assert lmtrial.plan(folder)["cells"][CELL]["parts_to_run"] == 3
    lmtrial.run(folder)
    assert responses(folder) == responses(whole)


def test_more_repeats_keep_the_earlier_responses_and_another_seed_keeps_none(whole, tmp_path):
    lmtrial.run(folder := trial(tmp_path / "t", SAMPLED | {"repeats": 4}))
    assert responses(folder).items() > responses(whole).items()
    earlier = responses(folder)
    lmtrial.run(trial(folder, SAMPLED | {"repeats": 4}, seed=5))
    assert not responses(folder).items() & earlier.items()


def test_all_parts_go_to_the_engine_at_once(tmp_path, monkeypatch):
    sizes = []

    def watched(engine, parts, *arguments):
        sizes.append(list(map(len, parts)))
        return engine.stream(parts, *arguments)

    run_through(trial(tmp_path / "a"), watched)
    monkeypatch.setattr("lmtrial.sources.local._STREAM_ROWS", 8)
    run_through(trial(tmp_path / "b"), watched)
    assert sizes == [[4, 4, 4, 3], [4, 4], [4, 3]]
    assert responses(tmp_path / "a") == responses(tmp_path / "b")


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_replay_catches_a_response_swapped_for_another_sample(tmp_path, dtype):
    run_through(folder := trial(tmp_path / "t", model={"dtype": dtype}), with_a_swapped_sample)
    lmtrial.verify(folder)
    with pytest.raises(CheckFailed, match=r"1 of 15 rows differ .* repeat 1, in"):
        lmtrial.verify(folder, replay=True)


@pytest.fixture
def close_at(monkeypatch):
    """Makes the calls at some places in each response close ones, which go to their other side if `turned`."""
    choices = engine_rows.choices

    def change(close, turned=()):
        def changed(logits, rows, places, **options):
            found = zip(choices(logits, rows, places, **options), places, strict=True)
            return [
                (rival, 1e-5, token) if place in turned else (token, 1e-5 if place in close else margin, rival)
                for (token, margin, rival), place in found
            ]

        monkeypatch.setattr("lmscore.engine.batch.schedule.choices", changed)

    return change


def test_a_close_call_is_followed_and_excuses_nothing_else(tmp_path, close_at):
    close_at({1, 3}, turned={1, 3})
    lmtrial.run(folder := trial(tmp_path / "t"))
    close_at({0, 1, 3})
    found = lmtrial.verify(folder, replay=True)["replay"][CELL]
    assert (found["differing"] >= 10, found["largest_difference"]) == (True, 1e-5)
    for close in ({1}, {3}, {0, 2, 4}):
        close_at(close)
        with pytest.raises(CheckFailed, match="does not replay"):
            lmtrial.verify(folder, replay=True)


def test_in_half_precision_a_replay_asks_the_parts_that_ran_together(tmp_path, monkeypatch):
    folder = trial(tmp_path / "t", model={"dtype": "bfloat16"})
    lmtrial.run(folder, shard="1/2")
    lmtrial.run(folder)
    assert [part.header.together for part in findings_of(folder).marked(CELL).parts] == [(0, 2), (1, 3)] * 2
    asked, stream = [], engine_rows.in_starting_order
    monkeypatch.setattr(
        "lmscore.engine.batch.schedule.in_starting_order", lambda rows: asked.append(len(rows)) or stream(rows)
    )
    assert lmtrial.verify(folder, replay=True, tolerance=0)["replay"][CELL]["differing"] == 0
    assert asked == [8, 7]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"repeats": 4}, "needs a `temperature` above 0"),
        ({"repeats": 4, "temperature": 0}, "needs a `temperature` above 0"),
        ({"repeats": 4, "temperature": 1, "top_k": 1}, "would all be equal"),
        ({"temperature": 0, "top_p": 0.9}, "greedy decoding"),
        ({"temperature": 1, "top_p": 95}, "at most 1"),
        ({"temperature": 1, "top_k": -1}, "Leave it out"),
        ({"temperature": float("nan")}, "temperature"),
    ],
)
def test_keys_that_would_mislead_are_refused(tmp_path, keys, said):
    with pytest.raises(BadInput, match=rf"(?s)tasks\.sums.*{said}"):
        lmtrial.plan(trial(tmp_path / "t", SUMS | keys))


@pytest.mark.parametrize(
    ("keys", "config", "said"),
    [
        ({}, {}, None),
        ({}, {"do_sample": False, "temperature": 0.6}, None),
        (
            {},
            {"do_sample": True, "temperature": 0.6},
            "It has do_sample = true, temperature = 0.6, and this task's responses are decoded greedily",
        ),
        ({"temperature": 0.6, "top_k": 20}, {"do_sample": True, "temperature": 0.6, "top_k": 20, "top_p": 1.0}, None),
        (
            {"temperature": 0.6},
            {"temperature": 0.6, "top_k": 20, "repetition_penalty": 1.05},
            "It has top_k = 20, repetition_penalty = 1.05, and",
        ),
    ],
)
def test_plan_says_where_a_models_generation_config_differs(tmp_path, keys, config, said):
    write_llama(tmp_path / "llama", generation=config)
    folder = write_trial(tmp_path / "t", models={"small": {"path": "../llama"}}, tasks={"sums": SUMS | keys})
    notes = [note for note in lmtrial.plan(folder)["cells"][CELL]["notes"] if "generation config" in note]
    assert [said in note for note in notes] == [True] if said else notes == []


def test_written_prompts_carry_each_repeat_and_its_seed(tmp_path):
    lmtrial.plan(trial(tmp_path / "t"), prompts=tmp_path / "prompts.jsonl")
    rows = list(map(json.loads, (tmp_path / "prompts.jsonl").read_text().splitlines()))
    assert [(row["repeat"], row["temperature"]) for row in rows] == [(0, 0.8), (1, 0.8), (2, 0.8)] * 5
    assert len({row["seed"] for row in rows}) == 15

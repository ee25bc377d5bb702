"""The interface that needs no files."""

import json

import pytest
from toys import CHAT, write_llama, write_raw

import lmscore
from custody import BadInput

from .helpers import EXECUTIONS


def test_the_greedy_token_is_the_one_that_scoring_finds_likeliest(tmp_path):
    model = lmscore.load(write_llama(tmp_path))
    (score,), (response,) = model.score([("Once", " upon")]), model.decode(["Once upon"], max_new=3)
    assert (score.eos.top_id, len(response.token_ids), response.stop_reason) == (response.token_ids[0], 3, "max_new")
    assert response.margins[0] == pytest.approx(
        score.eos.top_log_likelihood - score.eos.runner_up_log_likelihood, abs=1e-4
    )
    assert (model.score([]), model.decode([])) == ([], [])


@pytest.mark.parametrize("execution", EXECUTIONS)
def test_decoding_stops_at_any_eos_and_ignores_the_generation_configs_sampling(tmp_path, execution):
    (free,) = lmscore.load(write_llama(tmp_path / "free")).decode(["Once"], max_new=8)
    stop = next(token for token in free.token_ids[2:] if token not in free.token_ids[:2] and token < 259)
    generation = {"eos_token_id": [2, stop], "do_sample": True, "temperature": 5.0, "repetition_penalty": 9.0}
    (found,) = lmscore.load(write_llama(tmp_path / "own", generation=generation), execution=execution).decode(["Once"])
    assert (found.token_ids, found.stop_reason) == (free.token_ids[: free.token_ids.index(stop) + 1], "eos")


@pytest.mark.parametrize("execution", EXECUTIONS)
def test_a_random_model_keeps_to_a_schema_in_compact_form(tmp_path, execution):
    digit = {"type": "integer", "minimum": 0, "maximum": 99}
    schema = {"type": "object", "properties": {"n": digit}, "required": ["n"], "additionalProperties": False}
    for response in lmscore.load(**write_raw(tmp_path), execution=execution).decode(["a", "bb", "a"], schema=schema):
        assert response.text == json.dumps({"n": json.loads(response.text)["n"]}, separators=(",", ":"))
        assert response.stop_reason == "eos"


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda model: model.decode("one prompt"), "a list of prompts"),
        (lambda model: model.decode(["a"], max_new=0), "at least 1"),
        (lambda model: model.decode(["a"], schema={"type": "nonsense"}), "JSON Schema"),
        (lambda model: model.decode(["a"], stop=[""]), "none of them empty"),
        (lambda model: model.decode(["a"], spaced=True), "pass schema too"),
        (lambda model: model.score(("ab", "cd")), "pair 0: expected a prompt and a candidate"),
    ],
)
def test_a_callers_mistake_is_named(tmp_path, mistake, message):
    with pytest.raises(BadInput, match=message):
        mistake(lmscore.load(**write_raw(tmp_path)))


def test_turns_template_variables_and_the_date_reach_the_prompt(tmp_path):
    folder = write_llama(tmp_path, settings={"chat_template": "{{ mood }}{{ strftime_now('%Y') }}" + CHAT})
    chat = lmscore.load(folder, chat=True, template_var={"mood": "calm"}, date="2031-02-03")
    turns = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "hi"}]
    plain, text = lmscore.load(folder), "calm2031<s>[system]Be brief[user]hi[assistant]"
    assert chat.score([(turns, "ho")]) == plain.score([(text, "ho")])
    assert chat.decode([turns], max_new=3) == plain.decode([text], max_new=3)
    with pytest.warns(UserWarning, match="pair 1: "):
        chat.score([("hi", "ho"), ("hey", " ho")])

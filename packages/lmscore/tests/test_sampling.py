import json
import math
from collections import Counter

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from toys import raw_checkpoint, write_llama

import lmscore
from custody import BadInput
from lmscore.engine.batch import schedule
from lmscore.engine.calls import Meter, Request, Stops
from lmscore.engine.choosing import gumbel
from lmscore.engine.choosing.keys import Sampling, response_seed
from lmscore.engine.choosing.rows import Row
from lmscore.engine.network import stream

from . import twin
from .helpers import EXECUTIONS, decode, network
from .test_greedy import CHECKPOINT, budgets, prompts

SAMPLINGS = [Sampling(0.7), Sampling(1.0, top_k=5), Sampling(1.0, top_p=0.6), Sampling(1.3, top_k=12, top_p=0.8)]


def probabilities(logits, sampling):
    """By transformers' own processors, in the order in which `generate` applies them."""
    from transformers.generation import logits_process as theirs

    scores = theirs.TemperatureLogitsWarper(sampling.temperature)(None, logits[None].float())
    scores = theirs.TopKLogitsWarper(sampling.top_k)(None, scores) if sampling.top_k else scores
    return theirs.TopPLogitsWarper(sampling.top_p)(None, scores)[0].double().softmax(-1)


def fit(tokens, expected):
    """The p-value of a chi-squared test, with the rare tokens pooled. A token that was cut off must never come."""
    counts, expected = torch.bincount(torch.tensor(tokens), minlength=len(expected)), expected * len(tokens)
    assert counts[expected == 0].sum() == 0
    common = expected >= 5
    cells = [[*each[common].tolist(), each[~common].sum().item()] for each in (counts, expected)]
    return stats.chisquare(*(each if cells[1][-1] else each[:-1] for each in cells)).pvalue


def keys(count, position=0):
    return gumbel.split_mix(torch.arange(count), torch.tensor(position))


def test_the_noise_is_split_mix_64_and_never_changes():
    """The three outputs are the generator's known ones for the seed 1234567."""
    found = gumbel.split_mix(torch.tensor(1234567), torch.arange(3)).tolist()
    assert [bits % 2**64 for bits in found] == [6457827717110365317, 3203168211198807973, 9817491932198370423]
    uniform = ((6457827717110365317 >> 12) + 0.5) / 2**52
    assert gumbel.noise(torch.tensor(1234567), torch.tensor(0)).item() == pytest.approx(
        -math.log(-math.log(1 - uniform))
    )
    assert response_seed(1234, ["7", "What is 2 + 2?"], 3) == 3635441663562882894


@pytest.mark.parametrize("sampling", SAMPLINGS, ids=str)
def test_draws_fit_the_probabilities_of_transformers(sampling):
    logits = torch.randn(40, generator=torch.Generator().manual_seed(0)) * 1.5
    tokens = gumbel.draw(logits.expand(10_000, -1), keys(10_000), sampling)[0].tolist()
    assert fit(tokens, probabilities(logits, sampling)) > 0.001
    wrong = probabilities(logits, sampling) ** 0.85
    assert fit(tokens, wrong / wrong.sum()) < 0.001


@pytest.mark.slow
@pytest.mark.parametrize("sampling", [Sampling(0.45), Sampling(0.8, top_k=4), Sampling(0.6, top_p=0.7)], ids=str)
def test_later_tokens_fit_too_while_guesses_are_fed(sampling, monkeypatch):
    """At each place, the rows that have the commonest beginning are held to the float64 twin's logits after it."""
    monkeypatch.setattr("lmscore.engine.batch.drafts.History.guess", lambda own, _, most: [ord(own.text[-1])] * most)
    checkpoint, meter = raw_checkpoint(), Meter()
    checkpoint["model"]["norm.w"] *= 0.6
    prompt = [5, 9, 21, 21, 21]
    found = decode(network(checkpoint), [prompt] * 6000, Stops((), 4, 100), "shared", meter, sampling)
    assert meter.projected_positions > meter.output_tokens
    rows = [each.token_ids for each in found]
    for place in range(4):
        ((start, _),) = Counter(row[:place] for row in rows).most_common(1)
        tokens = [row[place] for row in rows if row[:place] == start]
        expected = probabilities(twin.logits(checkpoint, [*prompt, *start])[-1], sampling)
        assert len(tokens) > 100
        assert expected.max() < 0.95
        assert fit(tokens, expected) > 0.001


@pytest.mark.parametrize("sampling", SAMPLINGS, ids=str)
def test_a_draw_that_a_small_change_turns_had_a_small_margin_and_goes_to_its_rival(sampling):
    """Also where the change moves a token over the cut, and the lead after the noise is large."""
    generator, size = torch.Generator().manual_seed(1), 0.002
    logits = torch.randn(12_000, 16, generator=generator)
    tokens, margins, rivals = gumbel.draw(logits, keys(len(logits)), sampling)
    moved = logits + size * (torch.rand(logits.shape, generator=generator) - 0.5)
    again = gumbel.draw(moved, keys(len(logits)), sampling)[0]
    turned = again != tokens
    assert turned.any()
    assert (margins[turned] <= size).all()
    assert (again[turned] == rivals[turned]).all()
    assert (margins <= size).float().mean() < 0.01


def test_a_tie_at_top_k_is_kept_whole_and_one_at_top_p_goes_by_the_lowest_ids():
    logits = torch.tensor([0.0, 1, 1, 1, 1, -math.inf]).expand(400, -1)
    assert set(gumbel.draw(logits, keys(400), Sampling(1, top_k=2))[0].tolist()) == {1, 2, 3, 4}
    assert set(gumbel.draw(logits, keys(400), Sampling(1, top_p=0.4))[0].tolist()) == {1, 2}


@settings(max_examples=15)
@given(prompts, st.integers(1, 3), st.sampled_from(SAMPLINGS), st.integers(1, 4), budgets)
def test_shared_samples_as_independent_under_any_budget_and_any_parts(prompts, repeats, sampling, size, budget):
    stops, decoder = Stops(tuple(range(0, 264, 9)), 7, context_length=15), network(CHECKPOINT, block=3, **budget)
    batch = [prompt for prompt in prompts for _ in range(repeats)]
    requests = [Request(prompt, seed) for seed, prompt in enumerate(batch)]
    parts = [requests[at : at + size] for at in range(0, len(requests), size)]
    found = sorted(
        stream(decoder, parts, lambda prompt: Row(prompt, None, sampling=sampling), stops, "shared", Meter())
    )
    expected = decode(decoder, batch, stops, "independent", Meter(), sampling)
    for ours, theirs in zip([each for _, part in found for each in part], expected, strict=True):
        assert (ours.token_ids, ours.stop_reason) == (theirs.token_ids, theirs.stop_reason)
        assert ours.margins == pytest.approx(theirs.margins, abs=1e-4)


def test_guesses_save_steps_under_sampling_and_change_no_token():
    batch, stops, meters = [[5, 9, 21]] * 4, Stops((), 40, 100), [Meter(), Meter()]
    plain, guessed = (
        [
            each.token_ids
            for each in decode(network(raw_checkpoint(), draft=n), batch, stops, "shared", meter, Sampling(0.1))
        ]
        for n, meter in zip((0, 4), meters, strict=True)
    )
    assert plain == guessed
    assert len(set(plain)) > 1
    assert meters[1].forward_calls < meters[0].forward_calls


def test_repeats_feed_their_prompt_once_even_when_they_start_at_different_times():
    meter, decoder = Meter(), network(CHECKPOINT, draft=0, rows=3)
    found = decode(decoder, [list(range(10, 60))] * 8, Stops((), 4, 100), "shared", meter, Sampling(1.0))
    assert meter.forward_positions == 50 + 8 * 3
    assert len({each.token_ids for each in found}) == 8


def test_many_long_repeats_keep_to_the_caches_budget_and_no_pause_changes_a_sample(monkeypatch):
    """Together they would need five times the room that there is."""
    batch, stops = [[5, 9, first] for first in (10, 11) for _ in range(16)], Stops((), 13, 100)
    expected = decode(network(CHECKPOINT), batch, stops, "shared", Meter(), Sampling(1.0))
    held, step, meter = [], schedule._Batch._step, Meter()
    monkeypatch.setattr(schedule._Batch, "_step", lambda own: held.append(own.pool.capacity) or step(own))
    decoder = network(CHECKPOINT, draft=0, page=4, response=1, cache_bytes=96 * network(CHECKPOINT).decoder.slot_bytes)
    found = decode(decoder, batch, stops, "shared", meter, Sampling(1.0))
    assert [each.token_ids for each in found] == [each.token_ids for each in expected]
    assert set(held) == {96 // 4}
    assert meter.forward_positions > 2 * 3 + 32 * 12  # some rows were paused, and were fed again


def test_parts_share_the_batch_and_each_comes_as_soon_as_it_is_whole():
    lengths, meter = {100: 2, 99: 9, 98: 2, 97: 2, 96: 3, 95: 30}, Meter()

    def new_row(prompt):
        return Row(prompt, None, holds_stop=lambda tokens: len(tokens) == lengths[prompt[-1]])

    parts = [[Request([5, last]) for last in pair] for pair in ((100, 99), (98, 97), (96, 95))]
    found = stream(network(CHECKPOINT, draft=0, rows=3), parts, new_row, Stops((), 90, 1024), "shared", meter)
    assert [(index, meter.forward_calls) for index, _ in found] == [(1, 4), (0, 11), (2, 33)]


def test_a_forced_token_is_taken_and_the_rest_follows_from_it():
    def decoded(request):
        ((_, (found,)),) = stream(
            network(CHECKPOINT), [[request]], lambda prompt: Row(prompt, None), Stops((), 5, 99), "shared", Meter()
        )
        return found

    free = decoded(Request([5, 9]))
    forced = decoded(Request([5, 9], forced=((1, free.rivals[1]),)))
    assert forced.token_ids[:2] == (
        free.token_ids[0],
        int(twin.logits(CHECKPOINT, [5, 9, free.token_ids[0]])[-1].topk(2).indices[1]),
    )
    assert forced.token_ids[2:] == decoded(Request([5, 9, *forced.token_ids[:2]])).token_ids[:3]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return lmscore.load(write_llama(tmp_path_factory.mktemp("llama")))


def test_a_sample_follows_from_the_seed_the_prompt_and_the_repeat_alone(model):
    def tokens(prompts, **keys):
        return [each.token_ids for each in model.decode(prompts, max_new=6, temperature=1, **keys)]

    four = tokens(["Once", "Twice"], repeats=4)
    assert len(set(four)) == 8
    assert tokens(["Twice", "Thrice", "Once"], repeats=2)[::4] == [four[4], four[0]]
    assert tokens(["Once", "Once"], repeats=2) == four[:4]
    assert set(tokens(["Once"], repeats=4, seed=1)).isdisjoint(four)


def test_a_temperature_of_0_and_a_top_k_of_1_are_greedy(model):
    found = [
        model.decode(["Once"], **keys)[0].token_ids for keys in ({}, {"temperature": 0}, {"top_k": 1}, {"top_p": 0.9})
    ]
    assert found[0] == found[1] == found[2] != found[3]


@pytest.mark.parametrize("execution", EXECUTIONS)
def test_samples_keep_to_a_schema(tmp_path, execution):
    model = lmscore.load(write_llama(tmp_path), execution=execution)
    found = model.decode(["Once"], schema={"enum": ["a", "b", "c"]}, temperature=5, top_k=3, top_p=0.99, repeats=20)
    assert {json.loads(each.text) for each in found} == {"a", "b", "c"}


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"temperature": -1}, "number from 0"),
        ({"temperature": math.nan}, "number from 0"),
        ({"temperature": "0.6"}, "number from 0"),
        ({"top_k": -1}, "Leave it out"),
        ({"top_p": 95}, "at most 1"),
        ({"repeats": 0}, "from 1"),
        ({"repeats": 2}, "needs a `temperature`"),
        ({"repeats": 2, "temperature": 1, "top_k": 1}, "all be equal"),
        ({"temperature": 0, "top_p": 0.9}, "greedy"),
        ({"seed": None}, "whole number"),
        ({"think_end": ""}, "ends a model's thinking"),
        ({"think_end": "</think>", "schema": {}}, "from the first token"),
    ],
)
def test_keys_that_cannot_be_meant_are_refused(model, keys, said):
    with pytest.raises(BadInput, match=said):
        model.decode(["Once"], **keys)

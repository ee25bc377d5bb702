import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from toys import raw_checkpoint

from custody import RunFailed
from lmscore.engine.batch import pages
from lmscore.engine.batch.stems import find_stems
from lmscore.engine.calls import Meter, Stops
from lmscore.engine.choosing.rows import Row
from lmscore.engine.logits import top_two

from . import twin
from .helpers import EXECUTIONS, decode, network

CHECKPOINT = raw_checkpoint(tie_embeddings=False, n_loop=2)
prompts = st.lists(st.lists(st.integers(3, 5), min_size=1, max_size=10), min_size=1, max_size=6)


budgets = st.fixed_dictionaries(
    {name: st.integers(1, 6) for name in ("chunk", "rows", "page", "stem_saving", "response")}
    | {"draft": st.integers(0, 3), "cache_bytes": st.sampled_from([1, 6_000, 1 << 20])}
)


def assert_as_independent(checkpoint, prompts, stops, **budget):
    decoder, meter = network(checkpoint, **budget), Meter()
    found, expected = (
        decode(decoder, prompts, stops, execution, counting)
        for execution, counting in (("shared", meter), ("independent", Meter()))
    )
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.token_ids, ours.stop_reason) == (theirs.token_ids, theirs.stop_reason)
        assert ours.margins == pytest.approx(theirs.margins, abs=1e-4)
    assert (meter.calls, meter.output_tokens) == (len(prompts), sum(len(each.token_ids) for each in expected))
    return found, meter


@pytest.mark.parametrize("execution", EXECUTIONS)
def test_both_executions_give_the_twins_tokens_and_stops(execution):
    stops, batch = Stops(tuple(range(0, 264, 6)), 3, context_length=10), [[3 + 7 * n] * n for n in range(1, 11)]
    found = decode(network(CHECKPOINT), batch, stops, execution, Meter())
    expected = [twin.greedy(CHECKPOINT, prompt, **vars(stops)) for prompt in batch]
    assert [(list(each.token_ids), each.stop_reason) for each in found] == expected
    assert {reason for _, reason in expected} == {"eos", "max_new", "context_limit"}


@given(st.integers(0, 5), prompts, st.integers(1, 8), budgets)
def test_shared_decodes_as_independent_under_any_budget(start, prompts, max_new, budget):
    stops, batch = Stops(tuple(range(0, 264, 9)), max_new, context_length=15), [[4] * start + each for each in prompts]
    assert_as_independent(CHECKPOINT, batch, stops, block=3, logits=264 * 2, **budget)


def test_guesses_save_steps_where_a_model_repeats_itself_and_change_no_token():
    batch, stops = [[5, 9, last] for last in range(20, 26)], Stops((0,), 40, 100)
    plain, guessed = (assert_as_independent(raw_checkpoint(), batch, stops, draft=n, page=4)[1] for n in (0, 4))
    assert guessed.forward_calls < plain.forward_calls == 40


def test_rows_that_outgrow_the_cache_go_on_later_from_their_own_tokens():
    batch, stops = [[5, 9, last] for last in range(20, 26)], Stops((), 20, 100)
    _, meter = assert_as_independent(CHECKPOINT, batch, stops, draft=0, page=2, response=1, cache_bytes=50 * 256)
    assert meter.forward_positions > 2 + 6 * 20 == 2 + meter.projected_positions


def test_room_is_given_by_use_and_a_finished_rows_place_goes_to_a_waiting_prompt():
    """Three rows run at a time, in a cache that could not hold two at the cap."""
    lengths, meter = [24, *[4] * 12], Meter()
    rows = [Row([5, 100 + at], None, holds_stop=lambda tokens, n=n: len(tokens) == n) for at, n in enumerate(lengths)]
    decoder = network(CHECKPOINT, draft=0, page=4, response=8, rows=3, cache_bytes=100 * 256)
    list(decoder.finish(rows, Stops((), 90, 1024), "shared", meter))
    assert [len(row.tokens) for row in rows] == lengths
    assert meter.forward_calls == 23 + 6  # the longest row's steps, and a prefill for each two that come in


def test_the_attention_that_accelerators_use_for_stems_agrees(monkeypatch):
    monkeypatch.setattr(pages, "_partial", pages.partial_attention)
    batch = [[*range(10, 60), last] for last in range(100, 110)]
    assert_as_independent(CHECKPOINT, batch, Stops((0,), 6, 100))


@pytest.mark.parametrize(
    ("prompt_length", "sampled", "last", "reason"),
    [(8, 1, 0, "eos"), (8, 1, 5, "context_limit"), (7, 1, 5, None), (5, 3, 5, "max_new"), (5, 3, 2, "eos")],
)
def test_eos_is_looked_at_first_and_a_token_needs_a_position_to_be_fed_back(prompt_length, sampled, last, reason):
    assert Stops((0, 2), 3, 8).reason(prompt_length, sampled, last) == reason


def test_shared_computes_a_common_prefix_once_and_nothing_for_a_finished_row():
    batch = [[*range(10, 60), last] for last in range(100, 120)]
    meter = Meter()
    found = decode(network(CHECKPOINT, draft=0), batch, Stops(tuple(range(0, 264, 6)), 8, 100), "shared", meter)
    lengths = [len(each.token_ids) for each in found]
    assert len(set(lengths)) > 2
    assert meter.forward_positions == 50 + sum(lengths)
    assert meter.projected_positions == sum(lengths)


def test_stems_nest_and_one_that_saves_little_is_left_to_the_rows():
    stems = find_stems([0, 50, 50, 20, 21, 20, 0], shortest=4, saving=40)
    spans = [[(stem.start, stem.stop) for stem in own] for own in stems]
    assert spans == [[(0, 20), (20, 50)]] * 3 + [[(0, 20)]] * 3 + [[]]


@pytest.mark.parametrize("vocab_size", [300, 384])
def test_a_tie_goes_to_the_lowest_id(vocab_size):
    scores = torch.zeros(3, vocab_size)
    scores[0, [290, 130, 131]], scores[1, [7, 299]] = 2.0, 1.0
    best, top, second = top_two(scores)
    assert (best.tolist(), (top - second).tolist()) == ([130, 7, 0], [0, 0, 0])


@pytest.mark.parametrize("execution", EXECUTIONS)
def test_a_nan_logit_fails_decoding(execution):
    checkpoint = raw_checkpoint(tie_embeddings=False)
    checkpoint["model"]["head.weight"][250] = torch.nan
    with pytest.raises(RunFailed, match="NaN"):
        decode(network(checkpoint), [[5]], Stops((0,), 4, 10), execution, Meter())

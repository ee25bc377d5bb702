import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from toys import raw_checkpoint

from custody import RunFailed
from lmscore.engine.calls import Meter, Stops
from lmscore.engine.logits import top_two
from lmscore.engine.network import decode
from lmscore.engine.waves import plan_waves

from . import twin
from .helpers import EXECUTIONS, network

CHECKPOINT = raw_checkpoint(tie_embeddings=False, n_loop=2)
prompts = st.lists(st.lists(st.integers(3, 5), min_size=1, max_size=10), min_size=1, max_size=6)


@given(prompts, st.integers(1, 6), st.integers(1, 8), st.integers(1, 6), st.sampled_from([1, 20_000, 1 << 20]))
def test_both_executions_give_the_twins_tokens_and_stops_under_any_budget(prompts, max_new, chunk, rows, cache_bytes):
    stops = Stops(tuple(range(0, 264, 6)), max_new, context_length=10)
    expected = [twin.greedy(CHECKPOINT, prompt, **vars(stops)) for prompt in prompts]
    decoder = network(CHECKPOINT, chunk=chunk, block=3, rows=rows, cache_bytes=cache_bytes, logits=264 * 2)
    for execution in EXECUTIONS:
        meter = Meter()
        found = decode(decoder, prompts, None, stops, execution, meter)
        assert [(list(each.token_ids), each.stop_reason) for each in found] == expected
        assert (meter.calls, meter.output_tokens) == (len(prompts), sum(len(tokens) for tokens, _ in expected))


@pytest.mark.parametrize(
    ("prompt_length", "sampled", "last", "reason"),
    [(8, 1, 0, "eos"), (8, 1, 5, "context_limit"), (7, 1, 5, None), (5, 3, 5, "max_new"), (5, 3, 2, "eos")],
)
def test_eos_is_looked_at_first_and_a_token_needs_a_position_to_be_fed_back(prompt_length, sampled, last, reason):
    assert Stops((0, 2), 3, 8).reason(prompt_length, sampled, last) == reason


def test_shared_computes_a_common_prefix_once_and_nothing_for_a_finished_row():
    batch = [[*range(10, 60), last] for last in range(100, 120)]
    meter = Meter()
    found = decode(network(CHECKPOINT), batch, None, Stops(tuple(range(0, 264, 6)), 8, 100), "shared", meter)
    lengths = [len(each.token_ids) for each in found]
    assert len(set(lengths)) > 2
    assert meter.forward_positions == 50 + sum(lengths)
    assert meter.projected_positions == sum(lengths)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=30), st.integers(1, 300))
def test_waves_cover_every_prompt_and_fit_the_cache(lengths, slots):
    stops = Stops((0,), 8, 40)
    waves = plan_waves(lengths, [0] * len(lengths), stops, slots=slots, rows=5)
    assert [index for wave in waves for index in range(wave.start, wave.stop)] == list(range(len(lengths)))
    assert all(wave.slots(stops) <= slots or wave.stop - wave.start == 1 for wave in waves)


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
        decode(network(checkpoint), [[5]], None, Stops((0,), 4, 10), execution, Meter())

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from toys import raw_checkpoint

from custody import RunFailed
from lmscore.engine.calls import Meter, Pair
from lmscore.engine.network import likelihoods
from lmscore.engine.network import score as scored

from . import twin
from .helpers import EXECUTIONS, network, values

CHECKPOINT = raw_checkpoint()
PAIRS = [Pair([5, 9, 7, 8], [11, 12, 13]), Pair([5, 9], [7]), Pair([5, 9, 7, 8], [11, 40]), Pair([200], [3] * 9)]
few_tokens = st.lists(st.integers(3, 5), min_size=1, max_size=9)  # so that prefixes are often common


@pytest.mark.parametrize("execution", EXECUTIONS)
@pytest.mark.parametrize(
    "cfg", [{}, {"n_loop": 3}, {"qk_norm": False}, {"tie_embeddings": False}, {"n_kv_head": 1, "rope_theta": 100.0}]
)
def test_every_option_of_the_raw_layout_scores_as_the_twin(cfg, execution):
    checkpoint = raw_checkpoint(**cfg)
    for pair, score in zip(PAIRS, scored(network(checkpoint), PAIRS, 0, execution, Meter()), strict=True):
        assert values(score) == pytest.approx(twin.log_likelihoods(checkpoint, pair.prompt, pair.candidate), abs=2e-5)
        after = twin.logits(checkpoint, [*pair.prompt, *pair.candidate])[-1].log_softmax(-1)
        assert (score.eos.rank, score.eos.top_id) == (1 + (after > after[0]).sum(), after.argmax())
        top_two = [score.eos.top_log_likelihood, score.eos.runner_up_log_likelihood]
        assert top_two == pytest.approx(after.topk(2).values.tolist(), abs=2e-5)


@given(
    st.lists(st.builds(Pair, few_tokens, few_tokens), min_size=1, max_size=8),
    st.integers(1, 12),
    st.integers(1, 5),
    st.integers(1, 4),
)
def test_shared_equals_independent_under_any_budget_and_computes_each_prefix_once(pairs, chunk, block, rows):
    scorer, meter = network(CHECKPOINT, chunk=chunk, block=block, logits=264 * rows), Meter()
    shared, independent = scored(scorer, pairs, 0, "shared", meter), scored(scorer, pairs, 0, "independent", Meter())
    for ours, theirs in zip(shared, independent, strict=True):
        assert values(ours) == pytest.approx(values(theirs), abs=1e-4)
    prefixes = [
        ((*pair.prompt, *pair.candidate)[:length], length >= len(pair.prompt))
        for pair in pairs
        for length in range(1, len(pair.prompt) + len(pair.candidate) + 1)
    ]
    assert meter.forward_positions == len({prefix for prefix, _ in prefixes})
    assert meter.projected_positions == len({prefix for prefix, read in prefixes if read})


def test_a_pair_scores_the_same_alone_among_others_and_in_reverse():
    scorer = network(CHECKPOINT)
    alone = [scored(scorer, [pair], 0, "independent", Meter())[0] for pair in PAIRS]
    assert scored(scorer, PAIRS, 0, "independent", Meter()) == alone
    assert scored(scorer, PAIRS[::-1], 0, "independent", Meter()) == alone[::-1]
    for score, expected in zip(scored(scorer, PAIRS[::-1], 0, "shared", Meter()), alone[::-1], strict=True):
        assert values(score) == pytest.approx(values(expected), abs=1e-4)


@pytest.mark.parametrize("execution", EXECUTIONS)
@pytest.mark.parametrize("poison", [math.nan, math.inf])
def test_a_nan_or_infinite_logit_off_the_target_fails(poison, execution):
    checkpoint = raw_checkpoint(tie_embeddings=False)
    checkpoint["model"]["head.weight"][250:252, 0] = torch.tensor([poison, -poison])
    with pytest.raises(RunFailed, match="NaN or infinite"):
        scored(network(checkpoint), PAIRS[:1], 0, execution, Meter())


@pytest.mark.slow
def test_independent_gives_the_same_bits_on_any_number_of_threads(needs):
    scorer, found = network(raw_checkpoint(n_layer=1, d_model=576, d_ff=1536, n_head=9, n_kv_head=3)), []
    needs(scorer.decoder.compiles_attention, "a processor with AVX2, and a torch with OpenMP")
    for threads in (2, 1):  # ending on the one thread that the other tests use
        torch.set_num_threads(threads)
        found.append(scored(scorer, PAIRS, 0, "independent", Meter()))
    assert found[0] == found[1]


@pytest.mark.parametrize("execution", EXECUTIONS)
def test_likelihoods_are_the_twins_and_never_feed_a_candidates_last_token(execution):
    for pair, found in zip(PAIRS, likelihoods(network(CHECKPOINT), PAIRS, execution, Meter()), strict=True):
        assert found == pytest.approx(twin.log_likelihoods(CHECKPOINT, pair.prompt, pair.candidate)[:-1], abs=2e-5)
    meter, copies = Meter(), 1 if execution == "shared" else 4
    likelihoods(network(CHECKPOINT), [Pair([5, 9, 7], [letter]) for letter in range(20, 24)], execution, meter)
    assert (meter.calls, meter.forward_positions, meter.projected_positions) == (4, 3 * copies, copies)

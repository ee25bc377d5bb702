"""The compiled kernels against their twins in torch. Compiling them takes too long for the quick suite."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from toys import raw_checkpoint

from custody import RunFailed
from lmscore.engine.calls import Meter, Pair, Stops
from lmscore.engine.choosing import gumbel
from lmscore.engine.choosing.keys import Sampling
from lmscore.engine.network import likelihoods

from . import twin
from .helpers import decode, network
from .test_greedy import budgets, prompts
from .test_sampling import SAMPLINGS, keys

pytestmark = pytest.mark.slow
EXTREMES = [
    Sampling(1e-9),
    Sampling(1e-3, top_p=0.9),
    Sampling(50, top_p=0.999),
    Sampling(1, top_k=1),
    Sampling(1, 9999, 1e-9),
]


@pytest.mark.parametrize("sampling", SAMPLINGS + EXTREMES, ids=str)
@pytest.mark.parametrize("kind", ["peaked", "flat", "tied", "masked"])
def test_the_compiled_draw_is_its_twins(sampling, kind):
    from lmscore.engine.compiled import draws

    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(200, 1003, generator=generator) * (0.2 if kind == "flat" else 3)
    if kind == "tied":
        logits = (logits * 2).round() / 2
    if kind == "masked":
        logits[torch.rand(logits.shape, generator=generator) < torch.linspace(0.9, 1, 200)[:, None]] = -math.inf
        logits[:, 77] = 1.0
    ours, theirs = (draw(logits, keys(200, 5), sampling) for draw in (draws.draw, gumbel.draw))
    assert ours[0].tolist() == theirs[0].tolist()
    near = theirs[1] < 10 * sampling.temperature
    assert ours[1][near].tolist() == pytest.approx(theirs[1][near].tolist(), abs=2e-5 * max(1, sampling.temperature))
    assert (ours[1][~near] > 9 * sampling.temperature).all()
    if kind != "tied":
        assert ours[2][near].tolist() == theirs[2][near].tolist()


WIDE = [  # with heads of 32 and 64, in groups of 3, 1 and 5; and with heads of 80, whose attention is left to torch
    raw_checkpoint(d_model=192, n_head=6, n_kv_head=2, d_ff=96, tie_embeddings=False, n_loop=2),
    raw_checkpoint(d_model=128, n_head=2, n_kv_head=2, d_ff=32, tie_embeddings=False, qk_norm=False),
    raw_checkpoint(d_model=160, n_head=5, n_kv_head=1, d_ff=800, tie_embeddings=False),
    raw_checkpoint(d_model=160, n_head=2, n_kv_head=1, d_ff=32, tie_embeddings=False),
]


@pytest.fixture(autouse=True, scope="module")
def _kernels(needs):
    needs(network(WIDE[0]).decoder.compiles_attention, "a processor with AVX2, and a torch with OpenMP")


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def in_torch(checkpoint, **budget):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lmscore.engine.compiled.threads.START_TEAM", None)
        found = network(checkpoint, **budget)
    assert not found.decoder.compiles_attention
    return found


@given(
    st.sampled_from([*range(1, 14), 191, 192, 193, 400]),
    st.sampled_from([1, 33, 768, 1600]),
    st.integers(1, 200),
    st.booleans(),
)
def test_a_compiled_product_is_torchs_with_each_fusion(rows, inputs, outputs, biased):
    from lmscore.engine.compiled.products import PLUS, SILU, TIMES, Packer

    generator = torch.Generator().manual_seed(rows)
    x, weight, bias, other = (
        torch.randn(size, generator=generator)
        for size in ((rows, inputs), (outputs, inputs), (outputs,), (rows, outputs))
    )
    ours, exact = Packer().linear(weight, bias if biased else None), x.double() @ weight.double().T + biased * bias
    torch.testing.assert_close(ours(x).double(), exact, atol=3e-4, rtol=1e-5)
    for then, expected in ((SILU, exact * exact.sigmoid()), (PLUS, exact + other), (TIMES, exact * other)):
        result = torch.nn.functional.pad(other, (0, ours.columns - outputs)).clone()
        ours.into(result.data_ptr(), x.data_ptr(), rows, then)
        torch.testing.assert_close(result[:, :outputs].double(), expected, atol=3e-4, rtol=1e-5)


@pytest.mark.parametrize("checkpoint", WIDE, ids=range(4))
def test_compiled_likelihoods_are_the_float64_twins_at_any_number_of_threads(checkpoint, threads):
    pairs = [Pair([*range(5, 5 + start), last], [7, 8, last]) for start in (0, 31, 100) for last in range(200, 212)]
    found = []
    for count in (1, 3):
        threads(count)
        found.append(likelihoods(network(checkpoint, chunk=70), pairs, "shared", Meter()))
    assert found[0] == found[1] or checkpoint is WIDE[3]
    for pair, values in list(zip(pairs, found[0], strict=True))[::5]:
        assert values == pytest.approx(twin.log_likelihoods(checkpoint, pair.prompt, pair.candidate)[:-1], abs=1e-4)


@given(
    st.sampled_from(WIDE),
    st.sampled_from([0, 3, 31, 70]),
    prompts,
    st.sampled_from([None, *SAMPLINGS]),
    budgets,
    st.booleans(),
)
def test_compiled_decoding_is_that_of_torch_with_nothing_shared(
    checkpoint, start, prompts, sampling, budget, whole_pages
):
    stops = Stops(tuple(range(0, 264, 19)), 9, context_length=85)
    batch = [[*range(9, 9 + start), *each] for each in prompts for _ in range(2)]
    budget = budget | {"chunk": 8 * budget["chunk"], "cache_bytes": 16 * budget["cache_bytes"]}
    found = decode(
        network(checkpoint, **budget | ({"page": 32} if whole_pages else {})), batch, stops, "shared", Meter(), sampling
    )
    for ours, theirs in zip(
        found, decode(in_torch(checkpoint), batch, stops, "independent", Meter(), sampling), strict=True
    ):
        assert (ours.token_ids, ours.stop_reason) == (theirs.token_ids, theirs.stop_reason)
        assert ours.margins == pytest.approx(theirs.margins, abs=2e-4)


def test_guesses_cross_pages_and_no_slot_is_read_before_it_is_written(monkeypatch, threads):
    monkeypatch.setattr("lmscore.engine.compiled.pages.aligned", lambda floats: torch.full((floats,), math.nan))
    threads(2)
    checkpoint, meter = raw_checkpoint(d_model=192, n_head=6, n_kv_head=2, d_ff=96), Meter()
    batch, stops = [[*range(9, 69), *range(last, 2 * last)] for last in range(20, 27)], Stops((), 70, 1000)
    found = decode(network(checkpoint), batch, stops, "shared", meter)
    expected = decode(in_torch(checkpoint, draft=0), batch, stops, "shared", Meter())
    assert [each.token_ids for each in found] == [each.token_ids for each in expected]
    assert meter.forward_calls <= 70
    assert meter.projected_positions > meter.output_tokens


@pytest.mark.parametrize("name", ["attn.q", "attn.k", "attn.v", "mlp.gate"])
def test_no_kernel_hides_a_nan(name):
    checkpoint = raw_checkpoint(d_model=128, n_head=2, n_kv_head=1, d_ff=32)
    checkpoint["model"][f"blocks.0.{name}.weight"][3, 3] = math.nan
    with pytest.raises(RunFailed, match="NaN"):
        decode(network(checkpoint), [[5, 6]], Stops((0,), 4, 10), "shared", Meter())

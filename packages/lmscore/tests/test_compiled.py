"""The compiled kernels against their twins in torch. Compiling them takes too long for the quick suite."""

import math

import pytest
import torch

from lmscore.engine.choosing import gumbel
from lmscore.engine.choosing.keys import Sampling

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

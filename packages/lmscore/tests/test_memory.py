import pytest
from toys import raw_checkpoint, write_llama, write_raw

import lmscore
from custody import RunFailed
from lmscore.engine.memory import memory_need
from lmscore.engine.shape import raw_shape

from .helpers import never_loads


def test_the_estimate_counts_the_parameters_that_are_stored(tmp_path):
    checkpoint = raw_checkpoint(qk_norm=False, tie_embeddings=False)
    counts = {rank: sum(each.numel() for each in checkpoint["model"].values() if each.ndim == rank) for rank in (1, 2)}
    assert memory_need(raw_shape(checkpoint["cfg"], source=""), [], "float32").weights == 4 * counts[2]
    with (write_llama(tmp_path) / "model.safetensors").open("rb") as stream:
        assert memory_need(None, [stream], "bfloat16").weights == 2 * (counts[1] + counts[2])


@pytest.mark.parametrize(("available", "remedy"), [(20_000, "In bfloat16"), (10_000, "a smaller model")])
def test_weights_that_cannot_fit_are_refused_before_they_load(tmp_path, monkeypatch, available, remedy):
    monkeypatch.setattr("lmscore.models.loaded.available_memory", lambda device: available)
    monkeypatch.setattr("lmscore.models.loaded._network", never_loads)
    with pytest.raises(RunFailed, match=remedy):
        lmscore.load(**write_raw(tmp_path))

import pytest
import torch
from toys import write_raw

import lmscore
from custody import RunFailed
from lmscore.engine.device import choose_device, exact_arithmetic, preflight


@pytest.mark.parametrize(
    ("cuda", "mps", "wanted", "chosen"),
    [
        (True, True, ["cpu", "mps", "cuda"], "cuda"),
        (False, True, ["cuda", "mps", "cpu"], "mps"),
        (False, False, ["cuda", "mps", "cpu"], "cpu"),
        (True, True, ["cpu"], "cpu"),
        (False, False, ["cuda", "mps"], None),
        (False, True, ["cuda"], None),
    ],
)
def test_cuda_comes_first_then_mps_and_the_cpu_only_if_allowed(monkeypatch, cuda, mps, wanted, chosen):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    if chosen:
        assert choose_device(wanted) == chosen
    else:
        with pytest.raises(RunFailed, match="no fallback"):
            choose_device(wanted)


def test_an_accelerator_that_fails_its_allocation_aborts():
    with pytest.raises(RunFailed, match="preflight"):
        preflight("cuda" if torch.backends.mps.is_available() else "mps")


@pytest.fixture
def tf32():
    before, torch.backends.cuda.matmul.fp32_precision = torch.backends.cuda.matmul.fp32_precision, "tf32"
    yield
    torch.backends.cuda.matmul.fp32_precision = before


def test_the_callers_autocast_and_precision_do_not_reach_the_model_and_come_back(tmp_path, tf32):
    model, pair = lmscore.load(**write_raw(tmp_path), device="cpu"), [("a prompt", " and more")]
    expected = model.score(pair)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        assert model.score(pair) == expected
    with exact_arithmetic("cpu"):
        assert torch.backends.cuda.matmul.fp32_precision == "ieee"
    assert torch.backends.cuda.matmul.fp32_precision == "tf32"

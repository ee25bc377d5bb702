"""Which device runs the model, and the arithmetic that it may use."""

import contextlib
import os
import platform
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from custody import RunFailed
from lmscore.engine.calls import Device


def choose_device(wanted: Sequence[Device]) -> Device:
    """The first of CUDA, MPS and the CPU that is both wanted and present."""
    present: dict[Device, bool] = {
        "cuda": "cuda" in wanted and torch.cuda.is_available(),
        "mps": "mps" in wanted and torch.backends.mps.is_available(),
        "cpu": "cpu" in wanted,
    }
    for device, usable in present.items():
        if usable:
            return device
    raise RunFailed(
        f"this run needs {' or '.join(wanted)}, and torch {torch.__version__} finds no such accelerator here. "
        "There is no fallback to the CPU. Run it on a machine that has one, with a torch build that fits its driver."
    )


def preflight(device: Device) -> str:
    """Make one allocation, compute with it, and return the device's name. A failure aborts; no other is tried."""
    try:
        torch.ones(1, device=device).add_(1).item()
    except RuntimeError as error:
        raise RunFailed(f"the {device} device failed its preflight allocation: {error}") from error
    if device == "cuda":
        return torch.cuda.get_device_name()
    if device == "mps":
        return torch.backends.mps.get_name()
    return f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}"


def available_memory(device: Device) -> int:
    """The bytes that weights could take: what is free of a card, or all that the machine or the container has."""
    if device == "cuda":
        return torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
    physical, limit = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), Path("/sys/fs/cgroup/memory.max")
    with contextlib.suppress(OSError, ValueError):  # no container, or the word "max"
        return min(physical, int(limit.read_text()))
    return physical


@contextlib.contextmanager
def exact_arithmetic(device: Device) -> Iterator[None]:
    """Inference without autocast or TF32, whatever the calling program has set; its settings come back afterwards."""
    backends = [torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.mkldnn.matmul]  # type: ignore[attr-defined]
    before = [backend.fp32_precision for backend in backends]
    try:
        for backend in backends:
            backend.fp32_precision = "ieee"
        with torch.inference_mode(), torch.autocast(device, enabled=False):
            yield
    except RuntimeError as error:  # how torch reports a lost device, or too little memory
        raise RunFailed(f"the model failed on {device}: {error}") from error
    finally:
        for backend, precision in zip(backends, before, strict=True):
            backend.fp32_precision = precision

"""What the tests on vLLM and on its stand-in share: adapters, a run as a process of its own, and what is left of it."""

import contextlib
import json
import subprocess
import sys
import time
from pathlib import Path

import safetensors.torch
import torch


def write_adapter(folder, shapes, *, rank=4, seed=0, **config):
    """`shapes` gives the rows and columns of each matrix to change. Returns what the adapter adds to each."""
    generator, tensors, changes = torch.Generator().manual_seed(seed), {}, {}
    for name, (rows, columns) in shapes.items():
        down, up = (0.05 * torch.randn(*size, generator=generator) for size in ((rank, columns), (rows, rank)))
        tensors |= {f"base_model.model.{name}.lora_A.weight": down, f"base_model.model.{name}.lora_B.weight": up}
        changes[f"{name}.weight"] = 2 * up @ down
    folder.mkdir(parents=True, exist_ok=True)
    safetensors.torch.save_file(tensors, folder / "adapter_model.safetensors")
    modules = sorted({name.rpartition(".")[2] for name in shapes})
    usual = {"peft_type": "LORA", "r": rank, "lora_alpha": 2 * rank, "target_modules": modules}
    (folder / "adapter_config.json").write_text(json.dumps(usual | config))
    return changes


def wait_until(condition, seconds=60, every=0.01):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(every)
    return found


@contextlib.contextmanager
def running(*arguments):
    """The command `lmtrial`, which takes SIGINT as in a terminal even if the tests were started in the background."""
    script = "import signal, lmtrial.cli; signal.signal(signal.SIGINT, signal.default_int_handler); lmtrial.cli.main()"
    command = [sys.executable, "-c", script, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def living():
    """The parent of each process that is more than an exit status."""
    parents = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, parent = path.read_text().rpartition(")")[2].split()[:2]
            if state != "Z":
                parents[int(path.parent.name)] = int(parent)
    return parents


def descendants(ancestor):
    parents, found = living(), [ancestor]
    for each in found:
        found += (child for child, parent in parents.items() if parent == each)
    return found[1:]

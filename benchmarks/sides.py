"""What the model benchmarks share: the pinned model, a process for each side, vLLM's settings, and the floor."""

import concurrent.futures
import ctypes.util
import multiprocessing
import os
import resource
import time

MODEL, REVISION = "HuggingFaceTB/SmolLM2-135M-Instruct", "12fd25f77366fa6b3b4b768ec3050bf629380bac"
# Weights that multiply each position that is fed, and each that is projected to the vocabulary.
BODY, HEAD = 30 * 576 * (2 * 576 + 2 * 192 + 3 * 1536), 49152 * 576


def apart(side, *arguments):
    """Run `side` in a new process. Returns what it returns, and that process's peak memory in GiB."""
    with concurrent.futures.ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measured, side, arguments).result()


def floor_seconds(computed):
    """The matrix products that are left after sharing, at the best rate that this CPU shows on one of the model's."""
    rate, _ = apart(_best_rate)
    return 2 * (computed["forward_token_positions"] * BODY + computed["projected_positions"] * HEAD) / rate, rate / 1e9


def vllm_environment(folder):
    """For the CPU build in the virtual environment `folder`, at its best. Its cache holds 69,000 tokens."""
    if not ctypes.util.find_library("tcmalloc_minimal"):
        raise SystemExit("vLLM is at its best on tcmalloc: install libtcmalloc-minimal4")
    return os.environ | {
        "PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "LD_PRELOAD": f"libtcmalloc_minimal.so.4:{folder / 'lib/libiomp5.so'}",
        "VLLM_NO_USAGE_STATS": "1",
        "VLLM_HOST_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        "VLLM_CPU_KVCACHE_SPACE": "3",
        "VLLM_CPU_OMP_THREADS_BIND": ",".join(map(str, sorted(os.sched_getaffinity(0)))),
    }


def _measured(side, arguments):
    return side(*arguments), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def _best_rate():
    import torch

    from lmscore.engine.compiled.products import Packer
    from lmscore.engine.linear import Linear

    x, weight, times = torch.randn(768, 576), torch.randn(1536, 576), []
    for product in (Linear(weight), Packer().linear(weight, None)):
        for _ in range(5):
            start = time.perf_counter()
            for _ in range(20):
                product(x)
            times.append((time.perf_counter() - start) / 20)
    return 2 * 768 * 576 * 1536 / min(times)

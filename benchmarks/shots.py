"""Five-shot ARC on a model that runs through transformers, against lm-eval's `loglikelihood`, in float32 on the CPU.

    uv run --group oracles python benchmarks/shots.py DATA [--questions 30] [--batch-sizes 1 8] [--model ID]

DATA is as for scoring.py. Each side is a process of its own, timed from text to scores with its model loaded. Ours
includes the check that this model can share prefixes.
"""

import argparse
from pathlib import Path

from scoring import arc, ours, theirs, with_shots
from sides import apart


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--questions", type=int, default=30)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--model", default="openai-community/gpt2")
    options = parser.parse_args()
    cases = with_shots(arc(options.data, 5 + options.questions), 5)
    pairs, times = [(prompt, text) for prompt, texts in cases for text in texts], {}
    (seconds, totals), memory = apart(ours, pairs, options.model, None)
    print(f"{len(pairs)} pairs: {seconds:.1f} s, {memory:.2f} GiB", flush=True)
    for size in options.batch_sizes:
        (times[size], sums), memory = apart(theirs, pairs, size, options.model, "main")
        gap = max(abs(one - other) for one, other in zip(totals, sums, strict=True))
        print(f"lm-eval, batch {size}: {times[size]:.1f} s, {memory:.2f} GiB; sums within {gap:.1e}", flush=True)
    best = min(times, key=times.get)
    print(f"{times[best] / seconds:.2f} x lm-eval at its best batch size, {best}")


if __name__ == "__main__":
    main()

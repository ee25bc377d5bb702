"""How far `shared` lies from `independent` in each dtype, beside the tolerance at which close calls are marked.

    uv run python benchmarks/rounding.py DATA [--questions 30] [--device cpu] [--model ID] [--dtypes bfloat16 float16]

DATA is as for scoring.py. It compares each token's log-likelihood, and the margin between the two likeliest tokens
after each candidate, which is what decides a greedy token.
"""

import argparse
from pathlib import Path

import numpy as np
from scoring import arc
from sides import MODEL

import lmscore
from lmscore.engine.calls import TOLERANCES


def measured(model, pairs):
    scores = model.score(pairs)
    margins = [score.eos.top_log_likelihood - score.eos.runner_up_log_likelihood for score in scores]
    return np.concatenate([score.token_log_likelihoods for score in scores]), np.array(margins)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--questions", type=int, default=30)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--dtypes", nargs="+", default=list(TOLERANCES), choices=list(TOLERANCES))
    options = parser.parse_args()
    pairs = [(prompt, text) for prompt, texts in arc(options.data, options.questions) for text in texts]
    for dtype in options.dtypes:
        shared, independent = (
            measured(lmscore.load(options.model, device=options.device, dtype=dtype, execution=execution), pairs)
            for execution in ("shared", "independent")
        )
        for name, one, other in zip(("log-likelihoods", "margins"), shared, independent, strict=True):
            gaps = np.abs(one - other)
            print(
                f"{dtype}, {len(gaps)} {name}: mean {gaps.mean():.2g}, 99% within {np.quantile(gaps, 0.99):.2g}, "
                f"all within {gaps.max():.2g}; the tolerance is {TOLERANCES[dtype]:g}",
                flush=True,
            )


if __name__ == "__main__":
    main()

"""A text task's time against its floor, and its memory on a document ten times as long. SmolLM2-135M on the CPU.

    uv run python benchmarks/perplexity.py FILE [--window 512] [--characters 17000]

FILE is WikiText's test.jsonl, with a `page` in each row. The pages are joined into one document, and cut to length.
"""

import argparse
import contextlib
import json
import time
from pathlib import Path

from sides import MODEL, REVISION, apart, floor_seconds

ATTENTION = 30 * 2 * 576  # multiplications for each pair of a query and a key


def ours(text, window):
    from lmscore.kit import (
        ModelSpec,
        RunSpec,
        document_tokens,
        from_the_start,
        load_with_torch,
        open_model,
        score_documents,
    )

    with contextlib.ExitStack() as stack:
        model = open_model(ModelSpec(MODEL, REVISION), RunSpec(), {}, stack)
        engine = load_with_torch(model, ["cpu"])
        start = time.perf_counter()
        (score,) = score_documents(engine, [document_tokens(from_the_start(model), text, where="the document")], window)
        return time.perf_counter() - start, score.tokens


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--window", type=int, default=512)
    parser.add_argument("--characters", type=int, default=17_000, help="of the shorter document")
    options = parser.parse_args()
    pages = "".join(json.loads(line)["page"] for line in options.file.read_text().splitlines())
    for length in (options.characters, 10 * options.characters):
        (seconds, tokens), memory = apart(ours, (pages * (length // len(pages) + 1))[:length], options.window)
        fed = min(tokens, options.window) * -(-tokens // options.window)  # the last window is as long as the others
        floor, rate = floor_seconds({"forward_token_positions": fed, "projected_positions": tokens})
        print(f"{tokens:,} tokens in windows of {options.window:,}: {seconds:.1f} s, {memory:.2f} GiB")
        print(f"  {seconds / floor:.2f} x the floor of {floor:.1f} s at {rate:.0f} GFLOP/s")
        attention = 2 * fed * ATTENTION * min(tokens, options.window) / 2 / (rate * 1e9)
        print(f"  {seconds / (floor + attention):.2f} x that floor with attention's products in it", flush=True)


if __name__ == "__main__":
    main()

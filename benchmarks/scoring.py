"""`lmscore` against lm-eval's `loglikelihood`, on SmolLM2-135M in float32 on the CPU, and at ten times the cases.

    uv run --group oracles python benchmarks/scoring.py DATA [--batch-sizes 1 4 8 16 32] [--questions 100]

DATA is a folder with arc_challenge_llmfoundry.jsonl (from llm-foundry) and agieval_lsat-lr.jsonl (from AGIEval). Each
side is a process of its own, timed from text to scores with its model loaded. The scaling runs are whole runs.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

from sides import MODEL, REVISION, apart, floor_seconds


def arc(folder, count):
    rows = map(json.loads, (folder / "arc_challenge_llmfoundry.jsonl").read_text().splitlines()[:count])
    return [(row["query"] + "\nAnswer:", [" " + text for text in row["choices"]]) for row in rows]


def lsat(folder, count):
    rows = map(json.loads, (folder / "agieval_lsat-lr.jsonl").read_text().splitlines()[:count])
    return [
        (f"{row['passage']}\n{row['question']}\nAnswer:", [" " + text[3:] for text in row["options"]]) for row in rows
    ]


def with_shots(cases, shots):
    """The first cases, each with its first candidate, go before all the others."""
    before = "".join(f"{prompt}{texts[0]}\n\n" for prompt, texts in cases[:shots])
    return [(before + prompt, texts) for prompt, texts in cases[shots:]]


def ours(pairs, name=MODEL, revision=REVISION):
    import lmscore

    model = lmscore.load(name, revision=revision, device="cpu")
    start = time.perf_counter()
    totals = [score.total for score in model.score(pairs)]
    return time.perf_counter() - start, totals


def theirs(pairs, batch_size, name=MODEL, revision=REVISION):
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM
    from transformers import logging

    logging.disable_progress_bar()
    model = HFLM(name, revision=revision, device="cpu", dtype="float32", batch_size=batch_size)
    requests = [Instance("loglikelihood", {}, pair, index) for index, pair in enumerate(pairs)]
    start = time.perf_counter()
    totals = [total for total, _ in model.loglikelihood(requests, disable_tqdm=True)]
    return time.perf_counter() - start, totals


def whole_run(cases):
    import lmscore.models.loaded

    with tempfile.TemporaryDirectory() as folder:
        lines = [
            json.dumps({"id": at, "prompt": prompt, "candidates": texts}) for at, (prompt, texts) in enumerate(cases)
        ]
        Path(folder, "cases.jsonl").write_text("\n".join(lines))
        start = time.perf_counter()
        sealed = lmscore.run(cases=Path(folder, "cases.jsonl"), device="cpu", out=Path(folder, "result.json"))
        return time.perf_counter() - start, sealed.result["resource_ledger"]["computed"], sealed.path.stat().st_size


def compare(name, cases, sizes):
    pairs = [(prompt, text) for prompt, texts in cases for text in texts]
    (seconds, totals), memory = apart(ours, pairs)
    floor, rate = floor_seconds(apart(whole_run, cases)[0][1])
    print(f"{name}, {len(pairs)} pairs: {seconds:.1f} s, {memory:.2f} GiB")
    print(f"  {seconds / floor:.2f} x the floor of {floor:.1f} s at {rate:.0f} GFLOP/s")
    times = {}
    for size in sizes:
        (times[size], sums), memory = apart(theirs, pairs, size)
        gap = max(abs(one - other) for one, other in zip(totals, sums, strict=True))
        print(f"  lm-eval, batch {size}: {times[size]:.1f} s, {memory:.2f} GiB; sums within {gap:.1e}", flush=True)
    best = min(times, key=times.get)
    print(f"  {times[best] / seconds:.2f} x lm-eval at its best batch size, {best}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[1, 4, 8, 16, 32])
    parser.add_argument("--questions", type=int, default=100, help="of ARC; LSAT has 3 passages for each 10")
    parser.add_argument("--no-scaling", action="store_true")
    options = parser.parse_args()
    questions, passages = options.questions, max(1, options.questions * 3 // 10)
    compare(f"{questions} ARC questions", arc(options.data, questions), options.batch_sizes)
    compare(f"{passages} LSAT passages", lsat(options.data, passages), options.batch_sizes)
    for count in () if options.no_scaling else (questions, 10 * questions):
        (seconds, computed, size), memory = apart(whole_run, arc(options.data, count))
        positions = computed["forward_token_positions"]
        print(
            f"a whole run of {count} ARC questions: {seconds:.1f} s, {memory:.2f} GiB, {positions:,} positions,",
            end=" ",
        )
        print(f"a result of {size / 2**20:.1f} MiB")


if __name__ == "__main__":
    main()

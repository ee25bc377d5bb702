"""`cursor-eval` against transformers' `generate`, on the same 528 prompts, in float32 on the CPU.

    uv run python benchmarks/decoding.py [--batch-sizes 16 32 64 128] [--no-constrained]

Each side is a process of its own, timed from after its imports. Ours is the whole run: hashing, loading, decoding,
hashing again and sealing. transformers loads and generates, with its prompts sorted by length so that it pads least.
"""

import argparse
import tempfile
import time
from pathlib import Path

from generation import generated
from sides import MODEL, REVISION, apart, floor_seconds


def ours(decode):
    import cursor_eval
    import lmscore.models.loaded  # noqa: F401 (torch, which a run imports late)

    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        result = cursor_eval.run(decode=decode, device="cpu", out=Path(folder, "result.json")).result
        return time.perf_counter() - start, result


def theirs(prompts, batch_size):
    import torch
    from transformers import AutoTokenizer, LlamaForCausalLM, logging

    logging.disable_progress_bar()
    start = time.perf_counter()
    tokenizer = AutoTokenizer.from_pretrained(MODEL, revision=REVISION, padding_side="left")
    model = LlamaForCausalLM.from_pretrained(MODEL, revision=REVISION, dtype=torch.float32)
    tokens = generated(model, tokenizer, prompts, 32, tokenizer.eos_token_id, batch_size)
    return time.perf_counter() - start, tokens


def margin(prompt, at):
    import lmscore

    return lmscore.load(MODEL, revision=REVISION, execution="independent").decode([prompt])[0].margins[at]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[16, 32, 64, 128])
    parser.add_argument("--no-constrained", action="store_true")
    options = parser.parse_args()

    import cursor_eval

    cursor_eval.plan()  # downloads the model
    (seconds, result), memory = apart(ours, "strict")
    calls = [step[arm] for row in result["rows"] for step in row["steps"] for arm in result["summary"]["by_arm"]]
    prompts, ledger = [call["prompt"] for call in calls], result["resource_ledger"]
    floor, rate = floor_seconds(ledger["computed"])
    print(f"{len(prompts)} prompts, {len(set(prompts))} distinct; {ledger['prompt_token_count']:,} prompt tokens")
    print(f"{ledger['sampled_token_count']:,} sampled tokens; computed: {ledger['computed']}")
    print(f"strict: {seconds:.1f} s, {memory:.2f} GiB")
    print(f"  {seconds / floor:.2f} x the floor of {floor:.1f} s at {rate:.0f} GFLOP/s")
    if not options.no_constrained:
        (held, other), memory = apart(ours, "constrained")
        parsed = other["resource_ledger"]["parse_success_count"]
        print(
            f"constrained: {held:.1f} s, {memory:.2f} GiB; {held / seconds:.2f} x strict; {parsed} parsed", flush=True
        )

    times = {}
    for size in options.batch_sizes:
        (times[size], tokens), memory = apart(theirs, prompts, size)
        differing = [(call, row) for call, row in zip(calls, tokens, strict=True) if call["token_ids"] != row]
        print(
            f"transformers, batch {size}: {times[size]:.1f} s, {memory:.2f} GiB; {len(differing)} calls differ",
            flush=True,
        )
        for call, row in differing:
            at = next(at for at, pair in enumerate(zip(call["token_ids"], row, strict=False)) if pair[0] != pair[1])
            print(f"  at token {at}, whose logit margin is {apart(margin, call['prompt'], at)[0]:.2g}")
    best = min(times, key=times.get)
    print(f"{times[best] / seconds:.2f} x transformers at its best batch size, {best}")


if __name__ == "__main__":
    main()

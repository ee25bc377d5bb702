"""Five-shot GSM8K generation against its floor, and against transformers' `generate`, in float32 on the CPU.

    uv run python benchmarks/generation.py GSM8K.jsonl [--prompts 64] [--new-tokens 128] [--batch-sizes 16]
                                           [--peer-prompts N] [--to-the-cap]

Each side is a process of its own, timed from text to tokens with its model loaded. The floor is the products with the
weights that the result needs: each distinct prefix once, and no guessed token. With --peer-prompts, `generate` answers
only so many, to check the tokens, and no ratio is given. With --to-the-cap, EOS ends no response on either side.
"""

import argparse
import json
import time
from pathlib import Path

from sides import MODEL, REVISION, apart, floor_seconds

UNUSED_TOKEN = 16  # <empty_output>


def gsm8k(path, count):
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    shots = "".join(f"Question: {row['question']}\nAnswer: {row['answer']}\n\n" for row in rows[:5])
    return [f"{shots}Question: {row['question']}\nAnswer:" for row in (rows[5:] + rows[:5])[:count]]


def ours(prompts, new_tokens, eos):
    import lmscore

    model = lmscore.load(MODEL, revision=REVISION, device="cpu", eos=eos)
    start = time.perf_counter()
    tokens = [list(response.token_ids) for response in model.decode(prompts, max_new=new_tokens)]
    return time.perf_counter() - start, tokens


def generated(model, tokenizer, prompts, new_tokens, eos, batch_size):
    """Sorted by length, so that it pads least."""
    encoded = tokenizer(prompts, add_special_tokens=False).input_ids
    order, tokens = sorted(range(len(prompts)), key=lambda index: len(encoded[index])), {}
    for at in range(0, len(order), batch_size):
        chosen = order[at : at + batch_size]
        batch = tokenizer.pad({"input_ids": [encoded[index] for index in chosen]}, return_tensors="pt")
        output = model.generate(**batch.to(model.device), do_sample=False, max_new_tokens=new_tokens, eos_token_id=eos)
        for index, row in zip(chosen, output[:, batch.input_ids.shape[1] :].tolist(), strict=True):
            tokens[index] = row[: row.index(eos) + 1] if eos in row else row
    return [tokens[index] for index in range(len(prompts))]


def theirs(prompts, new_tokens, eos, batch_size):
    import torch
    from transformers import AutoTokenizer, LlamaForCausalLM, logging

    logging.disable_progress_bar()
    tokenizer = AutoTokenizer.from_pretrained(MODEL, revision=REVISION, padding_side="left")
    model = LlamaForCausalLM.from_pretrained(MODEL, revision=REVISION, dtype=torch.float32)
    start = time.perf_counter()
    tokens = generated(model, tokenizer, prompts, new_tokens, eos, batch_size)
    return time.perf_counter() - start, tokens


def needed(prompts, tokens):
    from tokenizers import Tokenizer

    from lmscore.engine.prefixes import build_tree

    encodings = Tokenizer.from_pretrained(MODEL, REVISION).encode_batch(prompts, add_special_tokens=False)
    tree = build_tree([(encoding.ids, row[:-1]) for encoding, row in zip(encodings, tokens, strict=True)])
    return {"forward_token_positions": len(tree.tokens), "projected_positions": sum(map(len, tokens))}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--prompts", type=int, default=64)
    parser.add_argument("--new-tokens", type=int, default=128)
    parser.add_argument("--batch-sizes", type=int, nargs="*", default=[16])
    parser.add_argument("--peer-prompts", type=int)
    parser.add_argument("--to-the-cap", action="store_true")
    options = parser.parse_args()
    prompts, eos = gsm8k(options.data, options.prompts), UNUSED_TOKEN if options.to_the_cap else 2
    (seconds, tokens), memory = apart(ours, prompts, options.new_tokens, eos)
    floor, rate = floor_seconds(work := needed(prompts, tokens))
    print(f"{len(prompts)} prompts, up to {options.new_tokens} new tokens: {seconds:.1f} s, {memory:.2f} GiB; {work}")
    print(f"  {seconds / floor:.2f} x the floor of {floor:.1f} s at {rate:.0f} GFLOP/s", flush=True)
    for size in options.batch_sizes:
        (slower, rows), memory = apart(theirs, prompts[: options.peer_prompts], options.new_tokens, eos, size)
        differing = sum(one != other for one, other in zip(tokens, rows, strict=False))
        print(f"generate, batch {size}: {slower:.1f} s, {memory:.2f} GiB; {differing} of {len(rows)} responses differ")
        if len(rows) == len(prompts):
            print(f"  {slower / seconds:.2f} x generate", flush=True)


if __name__ == "__main__":
    main()

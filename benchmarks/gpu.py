"""The engine on a GPU, beside lm-eval's `loglikelihood` and transformers' `generate`. It downloads nothing.

    uv run --group oracles python benchmarks/gpu.py [--shapes 135m 8b] [--batch-sizes 64 256] [--generate-sizes 512]
    uv run --group oracles python benchmarks/gpu.py --device cpu --dtype float32 --shapes toy --scale 0.004

The weights are seeded and random, in a real model's shape. The text is seeded too: made-up words, in the lengths of
the benchmark that names each row, with a tokenizer trained on them. Each side is warmed up, and then timed from text
to numbers with its model loaded. Random weights have many near ties, so in half precision some responses differ.
"""

import argparse
import itertools
import random
import string
import tempfile
import time

import tokenizers
import torch
import transformers
from generation import generated
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

import lmscore
from lmscore.engine.prefixes import build_tree

SIZES = ("vocab_size", "num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads")
SHAPES = {  # and the key heads
    "toy": (4096, 2, 32, 64, 4, 2),
    "135m": (49152, 30, 576, 1536, 9, 3),
    "8b": (128256, 32, 4096, 14336, 32, 8),
}
ROWS = {  # questions, shots, words in a question, options, words in an option
    "ARC zero-shot": (1172, 0, 26, 4, 6),
    "LSAT": (510, 0, 100, 5, 24),
    "MMLU five-shot": (785, 5, 45, 4, 1),
    "ARC 25-shot": (300, 25, 26, 4, 6),
}


class Writer:
    def __init__(self):
        self.random = random.Random(0)
        self.lexicon = ["".join(self.random.choices(string.ascii_lowercase, k=2 + at % 5)) for at in range(1000)]

    def words(self, about):
        return "".join(
            f" {word}"
            for word in self.random.choices(self.lexicon, k=self.random.randint(about // 2 + 1, about * 3 // 2))
        )

    def prompts(self, count, shots, question, answer):
        before = "".join(f"Q:{self.words(question)}\nA:{self.words(answer)}\n\n" for _ in range(shots))
        return [f"{before}Q:{self.words(question)}\nA:" for _ in range(count)]

    def tokenizer(self):
        made, bytewise = tokenizers.Tokenizer(tokenizers.models.BPE()), tokenizers.pre_tokenizers.ByteLevel
        made.pre_tokenizer, made.decoder = bytewise(add_prefix_space=False), tokenizers.decoders.ByteLevel()
        trainer = tokenizers.trainers.BpeTrainer(
            vocab_size=4096, special_tokens=["<|end|>"], initial_alphabet=bytewise.alphabet(), show_progress=False
        )
        made.train_from_iterator((f" {word}" for word in self.lexicon), trainer)
        return transformers.PreTrainedTokenizerFast(
            tokenizer_object=made, eos_token="<|end|>", pad_token="<|end|>", padding_side="left"
        )


def seeded_model(shape, device, dtype):
    sizes = dict(zip((*SIZES, "num_key_value_heads"), SHAPES[shape], strict=True))
    ends = {"eos_token_id": 0, "pad_token_id": 0, "bos_token_id": None}
    config = transformers.LlamaConfig(
        **sizes, **ends, max_position_embeddings=8192, tie_word_embeddings=shape == "135m"
    )
    torch.manual_seed(0)
    with torch.device(device):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=getattr(torch, dtype)).eval()


def timed(work, *arguments, **options):
    """Every side ends in Python numbers, so it has waited for the card."""
    start, result = time.perf_counter(), work(*arguments, **options)
    return time.perf_counter() - start, result


def matrix_rate(device, dtype):
    size = 8192 if device == "cuda" else 256
    x = torch.randn(size, size, device=device, dtype=getattr(torch, dtype))
    best = min(timed(lambda: [x @ x for _ in range(10)][-1][0, 0].item())[0] for _ in range(3))
    return 10 * 2 * size**3 / best


def products(model, tokenizer, pairs):
    """The operations with weights that are left once every distinct prefix is computed once."""
    wholes = tokenizer([prompt + text for prompt, text in pairs]).input_ids
    starts = map(len, tokenizer([prompt for prompt, _ in pairs]).input_ids)
    tree = build_tree([(whole[:start], whole[start:]) for whole, start in zip(wholes, starts, strict=True)])
    body, read = sum(each.numel() for each in model.model.layers.parameters()), set(itertools.chain(*tree.tails))
    return 2 * (len(tree.tokens) * body + len(read) * model.lm_head.weight.numel())


def scoring(ours, model, tokenizer, pairs, sizes, rate):
    ours.score(pairs[:8])
    seconds, scores = timed(ours.score, pairs)
    share = products(model, tokenizer, pairs) / seconds / rate
    print(f"    {seconds:.2f} s, at {share:.1%} of the matrix rate", flush=True)
    requests = [Instance("loglikelihood", {}, pair, index) for index, pair in enumerate(pairs)]
    for size in sizes:
        peer = HFLM(model, tokenizer=tokenizer, batch_size=size)
        try:
            peer.loglikelihood(requests[:8], disable_tqdm=True)
            slower, sums = timed(peer.loglikelihood, requests, disable_tqdm=True)
        except torch.OutOfMemoryError:
            print(f"    lm-eval, batch {size}: out of memory")
            continue
        gap = max(abs(score.total - total) for score, (total, _) in zip(scores, sums, strict=True))
        print(f"    lm-eval, batch {size}: {slower:.2f} s, {slower / seconds:.2f} x; sums within {gap:.1e}", flush=True)


def generation(ours, model, tokenizer, prompts, new_tokens, sizes):
    ours.decode(prompts[:2], max_new=2)
    seconds, responses = timed(ours.decode, prompts, max_new=new_tokens)
    print(f"    {seconds:.2f} s", flush=True)
    for size in sizes:
        try:
            generated(model, tokenizer, prompts[:2], 2, 0, size)
            slower, rows = timed(generated, model, tokenizer, prompts, new_tokens, 0, size)
        except torch.OutOfMemoryError:
            print(f"    generate, batch {size}: out of memory")
            continue
        differing = sum(list(response.token_ids) != row for response, row in zip(responses, rows, strict=True))
        print(f"    generate, batch {size}: {slower:.2f} s, {slower / seconds:.2f} x; {differing} differ", flush=True)


def compare(shape, options, rate):
    writer, model = Writer(), seeded_model(shape, options.device, options.dtype)
    tokenizer = writer.tokenizer()
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        ours = lmscore.load(folder, device=options.device, dtype=options.dtype)
    for name, (count, shots, question, choices, answer) in ROWS.items():
        prompts = writer.prompts(max(2, round(count * options.scale)), shots, question, answer)
        letters = [f" {word}" for word in writer.lexicon[:choices]]
        pairs = [(prompt, letter if answer == 1 else writer.words(answer)) for prompt in prompts for letter in letters]
        print(f"  {shape}, as {name}: {len(pairs):,} pairs")
        scoring(ours, model, tokenizer, pairs, options.batch_sizes, rate)
    prompts = writer.prompts(max(2, round(512 * options.scale)), 5, 60, 90)
    print(f"  {shape}, as GSM8K five-shot: {len(prompts)} prompts, {options.new_tokens} new tokens")
    generation(ours, model, tokenizer, prompts, options.new_tokens, options.generate_sizes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--shapes", nargs="+", choices=list(SHAPES), default=["135m", "8b"])
    parser.add_argument("--scale", type=float, default=1, help="the share of each row's questions to run")
    parser.add_argument("--new-tokens", type=int, default=128)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[16, 64, 256])
    parser.add_argument("--generate-sizes", type=int, nargs="+", default=[128, 512])
    options = parser.parse_args()
    transformers.logging.disable_progress_bar()
    rate = matrix_rate(options.device, options.dtype)
    name = torch.cuda.get_device_name() if options.device == "cuda" else options.device
    print(f"{name}, torch {torch.__version__}, {options.dtype}: {rate / 1e12:.3g} TFLOP/s")
    for shape in options.shapes:
        compare(shape, options, rate)


if __name__ == "__main__":
    main()

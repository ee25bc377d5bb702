"""`engine_args`: the flags of `vllm serve` that a trial may set.

None of them can change the weights, the tokenizer or the sampling, or run other code. vLLM gets each by its whole
name, with a value that was checked, since its own parser also takes abbreviations, JSON and files of further flags.
"""

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from custody import BadInput

Flags = Mapping[str, str | None]  # a switch has no value


@dataclass(frozen=True)
class _Value:
    pattern: str
    in_words: str


_COUNT = _Value(r"[1-9][0-9]{0,14}", "a whole number from 1, in digits")
# These only fit the work to a machine. Like another device, they keep the answers that a cell already has.
_CAPACITY: dict[str, _Value | None] = {
    "--tensor-parallel-size": _COUNT,
    "--pipeline-parallel-size": _COUNT,
    "--data-parallel-size": _COUNT,
    "--enable-expert-parallel": None,
    "--gpu-memory-utilization": _Value(r"0?\.[0-9]+|1(\.0+)?", "a share up to 1, such as 0.9"),
    "--kv-cache-memory-bytes": _COUNT,
    "--cpu-offload-gb": _Value(r"[0-9]+(\.[0-9]+)?", "a number"),
    "--max-num-seqs": _COUNT,
    "--max-num-batched-tokens": _COUNT,
    "--max-cudagraph-capture-size": _COUNT,
    "--safetensors-load-strategy": _Value("lazy|eager|prefetch", "lazy, eager or prefetch"),
    "--disable-custom-all-reduce": None,
    "--fully-sharded-loras": None,
}
# These choose how the model is computed, so another value starts its cells afresh.
_ARITHMETIC: dict[str, _Value | None] = {
    "--max-model-len": _COUNT,
    "--enforce-eager": None,
    "--optimization-level": _Value("[0-3]", "a level from 0 to 3"),
    "--attention-backend": _Value("[A-Z][A-Z0-9_]*", "a name such as FLASH_ATTN"),
    "--block-size": _COUNT,
    "--disable-cascade-attn": None,
    "--enable-chunked-prefill": None,
    "--no-enable-chunked-prefill": None,
    "--enable-prefix-caching": None,
    "--no-enable-prefix-caching": None,
    "--async-scheduling": None,
    "--no-async-scheduling": None,
}
ALLOWED = _CAPACITY | _ARITHMETIC
_SHORT_NAMES = {"-tp": "--tensor-parallel-size", "-pp": "--pipeline-parallel-size", "-dp": "--data-parallel-size"}
_ADVICE = {
    "--dtype": "Set the model's `dtype`.",
    "--revision": "Set the model's `revision`.",
    "--seed": "The trial's `seed` gives each request its own.",
    "--chat-template": "lmtrial applies the model's own template, and sends token ids.",
    "--reasoning-parser": "Set the model's `think_end`.",
    "--quantization": "vLLM reads the method from the model's config.json: name weights that are already quantized.",
    "--trust-remote-code": "A model's own code is never run.",
    **dict.fromkeys(("--enable-lora", "--lora-modules", "--max-lora-rank"), "Set the model's `adapter`."),
    **dict.fromkeys(
        ("--host", "--port", "--uds", "--api-key", "--served-model-name", "--generation-config"),
        "lmtrial sets up the server itself: remove it.",
    ),
}


def read_flags(words: Sequence[str]) -> Flags:
    """Each flag by its whole name. `--name value`, `--name=value` and `--some_name` are read as vLLM reads them."""
    flags: dict[str, str | None] = {}
    rest = list(words)
    while rest:
        word = rest.pop(0)
        if word.startswith("-") and len(word.split()) > 1:
            raise BadInput(f"`engine_args` takes each word as a string of its own, such as {word.split()!r}")
        name, has_value, value = word.partition("=")
        name = _SHORT_NAMES.get(name, name.replace("_", "-"))
        if name not in ALLOWED:
            raise BadInput(f"`engine_args` may not hold {word.partition('=')[0]!r}. {_advice(name)}")
        if name in flags or _opposite(name) in flags:
            raise BadInput(f"`engine_args` sets {name} twice")
        wanted = ALLOWED[name]
        if wanted is None and has_value:
            raise BadInput(f"in `engine_args`, {name} takes no value")
        if wanted and not has_value:
            value = rest.pop(0) if rest else ""
        if wanted and not re.fullmatch(wanted.pattern, value):
            raise BadInput(f"in `engine_args`, {name} takes {wanted.in_words}, and has {value!r}")
        flags[name] = value if wanted else None
    return dict(sorted(flags.items()))


def as_words(flags: Flags) -> list[str]:
    return [word for name, value in flags.items() for word in (name, value) if word is not None]


def arithmetic(flags: Flags) -> Flags:
    return {name: value for name, value in flags.items() if name in _ARITHMETIC}


def _opposite(name: str) -> str:
    return f"--{name.removeprefix('--no-')}" if name.startswith("--no-") else f"--no-{name.removeprefix('--')}"


def _advice(name: str) -> str:
    if name in _ADVICE:
        return _ADVICE[name]
    if near := difflib.get_close_matches(name, ALLOWED, n=1, cutoff=0.85):
        return f"The nearest flag that it may hold is {near[0]}."
    return (
        "It takes only flags that cannot change the weights, the tokenizer or the sampling, or run other code: "
        f"{', '.join(ALLOWED)}."
    )

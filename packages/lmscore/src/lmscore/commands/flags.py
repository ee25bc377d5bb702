"""The flags of the model commands, stated once for all subcommands of both."""

from typing import Any, Literal, get_origin

from custody.kit.options import flag
from lmscore.models.spec import RUN_OPTIONS

_DEVICE = Literal["auto", "cuda", "mps", "cpu"]
_HELP = {
    "execution": "shared is the tuned path; independent shares nothing between calls.",
    "dtype": "Of the weights and activations. Log-softmax is float32 always.",
    "add_bos": "Put the model's BOS token before each prompt.",
    "chat": "Wrap each prompt in the model's chat template.",
    "eos": "An EOS token or its id. Repeatable; the first is the one scored.",
    "template_var": "A variable of the chat template, such as enable_thinking=false. Repeatable.",
    "date": "The day that the chat template takes for today.",
}
_METAVARS = {"eos": "TOKEN", "template_var": "NAME=VALUE", "date": "YYYY-MM-DD"}


def _run_flag(name: str, kind: Any) -> Any:
    dashed, sentence = name.replace("_", "-"), _HELP.get(name, "")
    if kind is bool:
        return flag(bool, sentence, f"--{dashed}/--no-{dashed}")
    if get_origin(kind) in (tuple, dict):
        return flag(list[str], sentence, metavar=_METAVARS.get(name))
    if name in _METAVARS:
        return flag(str, sentence, metavar=_METAVARS[name])
    return flag(kind, sentence)


_RAW = {
    "ckpt": flag(str, "A raw checkpoint.", metavar="FILE"),
    "tokenizer": flag(str, "The raw checkpoint's tokenizer.", metavar="FILE"),
}
OUT = {"out": flag(str, "A new file. [default: a fresh name under artifacts/]", metavar="FILE")}
STUDY = {
    "study": flag(str, "smollm2, raw260k or a study file. Without it, flags adjust smollm2.", metavar="NAME|FILE"),
    "model": flag(str, "A model on the Hugging Face hub, or its folder.", metavar="ID|DIR"),
    "revision": flag(str, "The model's branch, tag or commit on the hub."),
    **_RAW,
    "source": flag(str, "The contract's pinned source file.", metavar="FILE"),
    **OUT,
    "device": flag(_DEVICE, "auto takes CUDA, then MPS, then the CPU if the study allows it."),
    **{name: _run_flag(name, kind) for name, kind in RUN_OPTIONS.items()},
}
LOCK = {"lock": flag(str, "Where the study's lock is, if it would not be found.", metavar="DIR")}
SHARD = {"shard": flag(str, "Run part I of N, from 0. --out is then a folder, unless it ends in .json.", metavar="I/N")}
VERIFY = {
    "sha256": flag(str, "The digest that the run printed.", metavar="DIGEST"),
    **LOCK,
    "replay": flag(bool, "Run the model again, and report the largest difference.", "--replay"),
    "tolerance": flag(float, "What a replay allows, a token. [default: the result's; 0.0001 in float32]"),
    "model": flag(str, "Where the model's folder is now, for a replay.", metavar="DIR"),
    **_RAW,
    "device": flag(_DEVICE, "For a replay. [default: the result's]"),
}

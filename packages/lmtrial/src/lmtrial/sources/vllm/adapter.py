"""A LoRA adapter, as PEFT saves it: two files, which are pinned like the weights that they change."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import msgspec

from custody import BadInput
from lmscore.kit import ModelFiles, OpenModel

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
_LONGEST_HEADER = 100_000_000  # the format's own limit
_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)  # those that vLLM has room for
# Each makes an adapter more than a sum of low-rank matrices, which is all that vLLM applies.
_UNSUPPORTED = (
    *("use_dora", "modules_to_save", "lora_bias", "layer_replication", "trainable_token_indices"),
    *("alora_invocation_tokens", "use_bdlora", "use_qalora", "arrow_config"),
)
# With any other way to start, such as PiSSA, PEFT changes the base weights too whenever it loads the adapter.
_PLAIN_STARTS = ("gaussian", "eva", "orthogonal", "mica", "lora_ga")
_USUAL_MODULES = {"q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"}
_TOKENIZER_FILES = ("tokenizer.json", "chat_template.jinja")


@dataclass(frozen=True)
class Adapter:
    """`room` is the rank that vLLM must make room for, and `tensors` are the names in its weights file."""

    files: ModelFiles
    room: int
    tensors: list[str]

    @property
    def usual_modules(self) -> list[str] | None:
        """The modules that it changes, if they are all among those that every model in vLLM calls as PEFT does.

        Unless vLLM is told the modules, it prepares the output layer for an adapter too. That layer then expects one
        position of each request, so that `prompt_logprobs` cannot be used.
        """
        modules = {name.rpartition(".lora_")[0].rpartition(".")[2] for name in self.tensors}
        is_usual = modules <= _USUAL_MODULES and not any("expert" in name for name in self.tensors)
        return sorted(modules) if is_usual else None

    def warnings(self, base: OpenModel) -> Iterator[str]:
        trained_on, name = self.files.json(CONFIG).get("base_model_name_or_path"), base.record["id"]
        if name and isinstance(trained_on, str) and trained_on and Path(trained_on).name != Path(name).name:
            yield f"the adapter was trained on {trained_on}, and is applied to {name}"
        if whole := [name for name in self.tensors if ".lora_" not in name]:
            yield (
                f"the adapter holds {whole[0]}, which is no LoRA matrix, and which vLLM does not apply. If training "
                "changed it, merge the adapter into the weights."
            )
        for file in _TOKENIZER_FILES:
            path = self.files.paths[CONFIG].with_name(file)
            if path.is_file() and path.read_bytes() != base.files.texts.get(file):
                yield (
                    f"the adapter's folder has a {file} of its own, which is not used: prompts are made with the base "
                    "model's. If training changed the tokens or the chat template, merge the adapter into the weights."
                )


def open_adapter(folder: Path, stack: contextlib.ExitStack) -> Adapter:
    if not folder.is_dir():
        raise BadInput(
            f"`adapter` names a folder, and there is none at {folder}. Fetch one from the hub with "
            "`hf download ID --local-dir FOLDER`."
        )
    for name in (CONFIG, WEIGHTS):
        if not os.path.lexists(folder / name):
            raise BadInput(f"{folder} lacks {name}: an adapter needs {CONFIG} and {WEIGHTS}, as PEFT saves them")
    files = ModelFiles.open({name: folder / name for name in (CONFIG, WEIGHTS)}, {}, stack)
    config, merge = files.json(CONFIG), "Merge the adapter into the weights."
    if config.get("peft_type", "LORA") != "LORA":
        raise BadInput(f"{folder} holds an adapter of the type {config['peft_type']!r}, and not a LoRA. {merge}")
    biases = ["bias"] if config.get("bias", "none") != "none" else []
    if features := [*filter(config.get, _UNSUPPORTED), *biases]:
        raise BadInput(f"{folder / CONFIG} sets {features[0]}, which vLLM does not apply. {merge}")
    if isinstance(start := config.get("init_lora_weights"), str) and start.lower() not in _PLAIN_STARTS:
        raise BadInput(
            f"{folder / CONFIG} sets init_lora_weights to {start!r}, which changes the base weights too, and vLLM does "
            f"not do that. {merge}"
        )
    by_module = config.get("rank_pattern")
    ranks = [config.get("r"), *(by_module.values() if isinstance(by_module, dict) else ())]
    if not all(type(rank) is int and 1 <= rank <= _RANKS[-1] for rank in ranks):
        raise BadInput(f"{folder / CONFIG} should give the rank `r`, from 1 to {_RANKS[-1]}")
    room = next(room for room in _RANKS if all(room >= (rank or 0) for rank in ranks))
    return Adapter(files, room, _tensor_names(files.weights[WEIGHTS], folder / WEIGHTS))


def _tensor_names(stream: BinaryIO, path: Path) -> list[str]:
    """A safetensors file begins with the length of its header, and then that header as JSON."""
    stream.seek(0)
    length = int.from_bytes(stream.read(8), "little")
    try:
        header = msgspec.json.decode(stream.read(min(length, _LONGEST_HEADER)), type=dict[str, msgspec.Raw])
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadInput(f"{path} is not a safetensors file. If it came by git, fetch it with git-lfs.") from error
    if not any(".lora_" in name for name in header):
        raise BadInput(f"{path} holds no LoRA matrix")
    return sorted(header.keys() - {"__metadata__"})

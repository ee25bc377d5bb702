"""The interface that needs no files: load a model, score pairs, decode prompts."""

import contextlib
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from custody import BadInput
from custody.kit import StrPath
from lmscore.engine.calls import Device, Dtype, Engine, Execution, Meter, Pair, Score, StopReason
from lmscore.models.opened import open_model
from lmscore.models.spec import DEVICES, ModelSpec, RunSpec, changed, is_folder, wanted_devices
from lmscore.models.tokenizer import Prompt, Tokenizer


@dataclass(frozen=True)
class Response:
    """`token_ids` ends with the EOS, if there was one, and `text` does not. `margins` are in logits, one a token."""

    text: str
    token_ids: tuple[int, ...]
    margins: tuple[float, ...]
    stop_reason: StopReason


class Model:
    """A loaded model, made by `load`. It refuses what a study would refuse, and keeps no record."""

    def __init__(self, engine: Engine, tokenizer: Tokenizer) -> None:
        self._engine, self._tokenizer = engine, tokenizer

    @property
    def device(self) -> Device:
        return self._engine.device

    def score(self, pairs: Iterable[tuple[str, str]]) -> list[Score]:
        """The log-likelihood of each candidate after its prompt. Pass all pairs at once, so that they share work."""
        prompts: dict[str, Prompt] = {}
        tokenized = []
        for index, pair in enumerate(pairs):
            where = f"pair {index}"
            if not isinstance(pair, tuple | list) or len(pair) != 2 or not all(isinstance(text, str) for text in pair):
                raise BadInput(f"{where}: expected a prompt and a candidate, as two strings")
            if pair[0] not in prompts:
                prompts[pair[0]] = self._tokenizer.prompt(pair[0], where=where)
            prompt = prompts[pair[0]]
            tokenized.append(Pair(prompt.token_ids, self._tokenizer.candidate(prompt, pair[1], where=where).token_ids))
        return self._engine.score(tokenized, Meter())

    def decode(
        self, prompts: Iterable[str], *, max_new: int = 32, schema: Mapping[str, object] | None = None
    ) -> list[Response]:
        """Greedy continuations. With a JSON Schema, only tokens that keep to it, in compact form, can be chosen."""
        texts = list(prompts)
        if isinstance(prompts, str) or not all(isinstance(text, str) for text in texts) or max_new < 1:
            raise BadInput("decode takes a list of prompts, and a max_new of at least 1")
        tokens = [self._tokenizer.prompt(text, where=f"prompt {index}").token_ids for index, text in enumerate(texts)]
        return [
            Response(self._tokenizer.text(each.decoded), each.token_ids, each.margins, each.stop_reason)
            for each in self._engine.decode(tokens, max_new, schema, Meter())
        ]


def load(
    model: StrPath | None = None,
    *,
    revision: str | None = None,
    ckpt: StrPath | None = None,
    tokenizer: StrPath | None = None,
    device: Device | Literal["auto"] = "auto",
    execution: Execution = "shared",
    dtype: Dtype = "float32",
    add_bos: bool = False,
    chat: bool = False,
    eos: str | int | Sequence[str | int] = (),
) -> Model:
    """Load a model by its id on the hub or its folder, or a raw checkpoint with its tokenizer."""
    from lmscore.models.loaded import load_engine

    if tokenizer is not None and ckpt is None:
        raise BadInput("a tokenizer goes with a raw checkpoint: pass ckpt too")
    on_hub = model is not None and not is_folder(model)
    spec = ModelSpec(os.fspath(model), revision) if model is not None and on_hub else ModelSpec()
    if revision and not on_hub:
        raise BadInput("a revision goes with the id of a model on the hub")
    places = {"model": None if on_hub else model, "ckpt": ckpt, "tokenizer": tokenizer}
    paths = {name: Path(place) for name, place in places.items() if place is not None}
    eos = [eos] if isinstance(eos, str | int) else eos
    run = changed(RunSpec(), execution=execution, dtype=dtype, add_bos=add_bos, chat=chat, eos=eos)
    with contextlib.ExitStack() as stack:
        opened = open_model(spec, run, paths, stack)
        for warning in opened.warnings:
            warnings.warn(warning, stacklevel=2)
        return Model(load_engine(opened, wanted_devices(str(device), DEVICES)), opened.tokenizer)

"""The interface that needs no files: load a model, score pairs, decode prompts."""

import contextlib
import datetime
import os
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from custody import BadInput
from custody.kit import StrPath
from lmscore.engine.calls import Decoding, Device, Dtype, Ending, Engine, Execution, Meter, Pair, Request, Score
from lmscore.engine.choosing.keys import response_seed, sampling_of
from lmscore.models.chat import Turn
from lmscore.models.opened import open_model
from lmscore.models.spec import DEVICES, ModelSpec, RunSpec, changed, is_folder, wanted_devices
from lmscore.models.stopping import stop_place
from lmscore.models.templates.hazards import chat_warnings
from lmscore.models.tokenizer import Tokenizer

T = TypeVar("T")


@dataclass(frozen=True)
class Response:
    """`token_ids` ends with any EOS or stop string, and `text` does not. `margins` are in logits, one a token."""

    text: str
    token_ids: tuple[int, ...]
    margins: tuple[float, ...]
    stop_reason: Ending


class Model:
    """A loaded model, made by `load`. It refuses what a study would refuse, and keeps no record."""

    def __init__(self, engine: Engine, tokenizer: Tokenizer) -> None:
        self._engine, self._tokenizer = engine, tokenizer

    @property
    def device(self) -> Device:
        return self._engine.device

    def score(self, pairs: Iterable[tuple[str | Sequence[Turn], str]]) -> list[Score]:
        """The log-likelihood of each candidate after its prompt. Pass all pairs at once, so that they share work."""
        listed = list(pairs)
        groups: dict[str, list[int]] = {}
        for index, pair in enumerate(listed):
            if not (isinstance(pair, tuple | list) and len(pair) == 2 and _is_prompt(pair[0]) and _is_text(pair[1])):
                raise BadInput(
                    f"pair {index}: expected a prompt and a candidate, as two strings or as turns and a string"
                )
            groups.setdefault(repr(pair[0]), []).append(index)
        own = list(groups.values())
        where = [f"pair {each[0]}" for each in own]
        prompts = _accepted(self._tokenizer.prompts([listed[each[0]][0] for each in own], where=where))
        texts = [[listed[index][1] for index in each] for each in own]
        found = self._tokenizer.candidates(prompts, texts, where=lambda group, at: f"pair {own[group][at]}")
        tokenized = {
            index: Pair(prompt.token_ids, candidate.token_ids)
            for prompt, indexes, candidates in zip(prompts, own, found, strict=True)
            for index, candidate in zip(indexes, _accepted(candidates), strict=True)
        }
        self._warn_of_hazards(where, [listed[each[0]][0] for each in own], texts)
        with _noting() as meter:
            return self._engine.score([tokenized[index] for index in range(len(listed))], meter)

    def decode(
        self,
        prompts: Iterable[str | Sequence[Turn]],
        *,
        max_new: int = 32,
        schema: Mapping[str, object] | None = None,
        stop: str | Sequence[str] = (),
        spaced: bool = False,
        think_end: str | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        repeats: int = 1,
        seed: int = 0,
    ) -> list[Response]:
        """Continuations, each up to its first `stop` string; with `think_end`, the first after that text.

        With a JSON Schema, only tokens that keep to it can be chosen: in compact form, or `spaced` after `:` and `,`.
        With none of `temperature`, `top_k` and `top_p`, decoding is greedy. The result has the `repeats` of the first
        prompt, then those of the next. A sample follows from the `seed`, the prompt and the number of the repeat.
        """
        sampling = sampling_of(temperature, top_k, top_p, repeats)
        if type(seed) is not int:
            raise BadInput(f"seed is a whole number, and not {seed!r}")
        texts, stop = list(prompts), [stop] if isinstance(stop, str) else list(stop)
        if isinstance(prompts, str) or not all(map(_is_prompt, texts)) or max_new < 1:
            raise BadInput(
                "decode takes a list of prompts, each a string or a list of turns, and a max_new of at least 1"
            )
        if spaced and schema is None:
            raise BadInput("spaced is a form of JSON under a schema: pass schema too")
        where = [f"prompt {index}" for index in range(len(texts))]
        tokens = [prompt.token_ids for prompt in _accepted(self._tokenizer.prompts(texts, where=where))]
        self._warn_of_hazards(where, texts, [()] * len(texts))
        requests, seen = [], Counter[tuple[int, ...]]()
        for prompt in map(tuple, tokens):
            first = seen[prompt]  # a prompt that comes again gets further repeats, and not the same ones
            seen[prompt] += repeats
            requests += [Request(prompt, response_seed(seed, prompt, repeat)) for repeat in range(first, seen[prompt])]
        decoding = Decoding(max_new, schema, spaced, stop, think_end, sampling)
        with _noting() as meter:
            sampled = dict(self._engine.stream([requests], decoding, meter))[0]
        responses = []
        for each in sampled:
            text = self._tokenizer.text(each.decoded)
            text = text[: stop_place(text, stop, think_end)]
            responses.append(Response(text, each.token_ids, each.margins, each.stop_reason))
        return responses

    def _warn_of_hazards(
        self, where: Sequence[str], prompts: Sequence[str | Sequence[Turn]], candidates: Sequence[Sequence[str]]
    ) -> None:
        said = [each if isinstance(each, str) else "\n".join(turn["content"] for turn in each) for each in prompts]
        for warning in chat_warnings(zip(where, said, candidates, strict=True), self._tokenizer):
            warnings.warn(warning, stacklevel=3)


@contextlib.contextmanager
def _noting() -> Iterator[Meter]:
    yield (meter := Meter())
    for note in sorted(meter.notes):
        warnings.warn(note, stacklevel=4)


def _is_text(value: object) -> bool:
    return isinstance(value, str)


def _is_prompt(value: object) -> bool:
    if not isinstance(value, tuple | list):
        return _is_text(value)
    return all(
        isinstance(turn, dict) and _is_text(turn.get("role")) and _is_text(turn.get("content")) for turn in value
    )


def _accepted(found: Sequence[T | BadInput]) -> list[T]:
    accepted = []
    for each in found:
        if isinstance(each, BadInput):
            raise each
        accepted.append(each)
    return accepted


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
    template_var: Mapping[str, object] | None = None,
    date: str | datetime.date | None = None,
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
        opened = open_model(spec, run, paths, stack, template_variables=template_var, date=str(date) if date else None)
        for warning in opened.warnings:
            warnings.warn(warning, stacklevel=2)
        return Model(load_engine(opened, wanted_devices(str(device), DEVICES)), opened.tokenizer)

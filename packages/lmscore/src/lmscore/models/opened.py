"""A model up to the loading of its weights: found, hashed, held to its pins, and with its tokenizer ready."""

import collections
import contextlib
import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import msgspec

from custody import BadInput, CheckFailed
from lmscore.engine.shape import raw_shape
from lmscore.models import hub
from lmscore.models.card import Card, automatic_bos, bos_warnings, make_tokenizer, read_card
from lmscore.models.chat import Chat, configured
from lmscore.models.files import RAW_CHECKPOINT, RAW_TOKENIZER, ModelFiles, tokenizer_name
from lmscore.models.spec import ModelSpec, RunSpec
from lmscore.models.tokenizer import Tokenizer, load_vocabulary

MODEL_PATHS = ("model", "ckpt", "tokenizer")


class ModelRecord(TypedDict):
    """The model as a run found it."""

    name: str
    id: str | None
    revision: str | None
    sha256: dict[str, str]
    step: int | None
    context_length: int
    backend: str
    chat: Chat | None
    bos_token_id: int | None
    eos_tokens: list[str]
    eos_token_ids: list[int]


@dataclass(frozen=True)
class OpenModel:
    """`events` counts loads and preflight allocations as they happen."""

    record: ModelRecord
    run: RunSpec
    files: ModelFiles
    card: Card
    tokenizer: Tokenizer
    events: collections.Counter[str]

    @property
    def warnings(self) -> list[str]:
        absent = [] if self.files.weights else ["the checkpoint was not checked: pass --ckpt to hash it"]
        rough = [
            f"in {self.run.dtype}, `shared` can differ from `independent` by far more than the 1e-4 that is marked"
        ]
        return (
            absent
            + rough * (self.run.dtype != "float32" and self.run.execution == "shared")
            + bos_warnings(self.tokenizer, self.card)
        )


def open_model(
    spec: ModelSpec,
    run: RunSpec,
    paths: Mapping[str, Path],
    stack: contextlib.ExitStack,
    *,
    chat_if_any: bool = False,
    bos_if_expected: bool = False,
    template_variables: Mapping[str, object] | None = None,
    date: str | None = None,
) -> OpenModel:
    """`stack` closes the weights' files, and the result's `run` says what the two `if` options decided.

    With `chat_if_any`, a model that has no chat template takes plain text. With `bos_if_expected`, a BOS is added
    if transformers' tokenizer would add one. The chat template sees `template_variables`, and `date` as today.
    """
    places, name, revision = _locate(spec, paths)
    files, events = ModelFiles.open(places, spec.sha256, stack), collections.Counter[str]()
    source = tokenizer_name(places)
    vocabulary = load_vocabulary(files.texts[source], source=str(places[source]))
    events["tokenizer_loads"] += 1
    if files.weights:
        card = read_card(files)
    else:
        usual = raw_shape({}, source=name).context_length
        card = Card(None, spec.context_length or usual, vocabulary.get_vocab_size(), spec.step)
    if chat_if_any and card.chat is None:
        run = msgspec.structs.replace(run, chat=False)
    if bos_if_expected and automatic_bos(vocabulary) is not None:
        run = msgspec.structs.replace(run, add_bos=True)
    if template_variables and not run.chat:
        raise BadInput("template variables serve only a chat template: pass --chat, or leave them out")
    if run.chat and card.chat:
        card = dataclasses.replace(card, chat=configured(card.chat, template_variables, date))
    tokenizer = make_tokenizer(vocabulary, card, eos=run.eos, add_bos=run.add_bos, chat=run.chat)
    record = ModelRecord(
        name=name,
        id=spec.id,
        revision=revision,
        sha256={**spec.sha256, **files.hashes},
        step=card.step,
        context_length=card.context_length,
        backend="transformers" if files.weights and card.shape is None else "lmscore",
        chat=tokenizer.chat,
        bos_token_id=tokenizer.bos_id,
        eos_tokens=tokenizer.eos_tokens,
        eos_token_ids=list(tokenizer.eos_ids),
    )
    require_pins(spec, record)
    return OpenModel(record, run, files, card, tokenizer, events)


def require_pins(spec: ModelSpec, record: ModelRecord) -> None:
    pins = {
        "step": (spec.step, record["step"]),
        "context length": (spec.context_length, record["context_length"]),
        **{f"SHA-256 of {name}": (digest, record["sha256"].get(name)) for name, digest in spec.sha256.items()},
    }
    for what, (pinned, found) in pins.items():
        if pinned not in (None, found):
            raise CheckFailed(f"the study pins the {what} as {pinned}, and the model {record['name']} has {found}")


def is_raw(spec: ModelSpec, paths: Mapping[str, object]) -> bool:
    return RAW_TOKENIZER in spec.sha256 or RAW_CHECKPOINT in spec.sha256 or "ckpt" in paths or "tokenizer" in paths


def _locate(spec: ModelSpec, paths: Mapping[str, Path]) -> tuple[dict[str, Path], str, str | None]:
    """The files by name, the model's name, and its commit on the hub."""
    if is_raw(spec, paths):
        if "model" in paths or spec.id:
            raise BadInput("name the model either by --model, or by --ckpt and --tokenizer")
        if "tokenizer" not in paths:
            raise BadInput("a raw checkpoint needs its tokenizer: pass --tokenizer FILE")
        _require_listed(spec, {RAW_CHECKPOINT, RAW_TOKENIZER}, "the raw layout")
        places = {RAW_CHECKPOINT: paths["ckpt"]} if "ckpt" in paths else {}
        name = paths["ckpt"].name if places else "(no checkpoint)"
        return {**places, RAW_TOKENIZER: paths["tokenizer"]}, name, None
    if "model" in paths:
        folder, revision = paths["model"], spec.revision
    elif spec.id:
        folder = hub.download(spec.id, spec.revision, pinned=spec.sha256)
        revision = folder.name
    else:
        raise BadInput("there is no model: pass --model ID|DIR, or --ckpt FILE and --tokenizer FILE")
    names = hub.model_files(folder)
    _require_listed(spec, set(names), str(folder))
    return {name: folder / name for name in names}, spec.id or folder.resolve().name, revision


def _require_listed(spec: ModelSpec, names: set[str], where: str) -> None:
    """A file that no pin covers could change the result as well as one that fails its pin."""
    if spec.sha256 and (odd := sorted(names ^ spec.sha256.keys())):
        fault = "is missing" if odd[0] in spec.sha256 else "is not pinned"
        raise CheckFailed(f"the files of {where} are not those that the study pins: {odd[0]} {fault}")

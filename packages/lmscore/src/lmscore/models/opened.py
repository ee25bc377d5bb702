"""A model up to the loading of its weights: found, hashed, held to its pins, and with its tokenizer ready."""

import collections
import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import msgspec
import tokenizers

from custody import BadInput, CheckFailed
from custody.kit import PASS, Advice, Setting
from lmscore.engine.shape import raw_shape
from lmscore.models import ends, hub
from lmscore.models.card import Card, folder_card, raw_card
from lmscore.models.chat import Chat
from lmscore.models.declared import named_tokens, new_tokens, read_declared
from lmscore.models.files import RAW_CHECKPOINT, RAW_TOKENIZER, ModelFiles, tokenizer_name
from lmscore.models.layout import OLDER_TOKEN_FILES, TOKENIZER_CONFIG, model_files
from lmscore.models.spec import ModelSpec, RunSpec
from lmscore.models.templates import settings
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
    """`events` counts loads and preflight allocations as they happen.

    `added_tokens` are those that the model declares outside tokenizer.json, and that lmscore 1.0 did not read.
    """

    record: ModelRecord
    run: RunSpec
    files: ModelFiles
    card: Card
    tokenizer: Tokenizer
    events: collections.Counter[str]
    warnings: list[str]
    added_tokens: list[str]


@dataclass(frozen=True)
class _Found:
    """A model's files by name. `revision` is its commit on the hub, and `unread` are files that its study lacks."""

    name: str
    revision: str | None
    paths: dict[str, Path]
    unread: dict[str, Path]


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
    as_in_1_0: bool = False,
    loads_here: bool = True,
) -> OpenModel:
    """`stack` closes the weights' files, and the result's `run` says what the two `if` options decided.

    With `chat_if_any`, a model that has no chat template takes plain text. With `bos_if_expected`, a BOS is added
    if transformers' tokenizer would add one. The chat template sees `template_variables`, and `date` as today.
    `as_in_1_0` replays a result of lmscore 1.0, which took tokens from tokenizer.json alone and no EOS from a template.
    Without `loads_here`, another program will run the weights, so they need not suit our engine.
    """
    found = _find_raw(spec, paths) if is_raw(spec, paths) else _find_folder(spec, paths)
    files = ModelFiles.open(found.paths, spec.sha256, stack)
    source = tokenizer_name(files.paths)
    vocabulary = load_vocabulary(files.texts[source], source=str(files.paths[source]))
    events = collections.Counter(tokenizer_loads=1)
    added: list[tokenizers.AddedToken] = []
    if RAW_CHECKPOINT in files.weights:
        card = raw_card(files)
    elif not files.weights:
        usual = raw_shape({}, source=found.name).context_length
        card = Card(None, spec.context_length or usual, vocabulary.get_vocab_size(), spec.step)
    elif as_in_1_0:
        card = folder_card(files, named_tokens(files.json(TOKENIZER_CONFIG)))
    else:
        declared = read_declared(files, vocabulary)
        added = new_tokens(declared, vocabulary)
        vocabulary.add_tokens(added)
        vocabulary.encode_special_tokens = files.json(TOKENIZER_CONFIG).get("split_special_tokens") is True
        card = folder_card(files, declared.named, loads_here=loads_here)

    if chat_if_any and card.chat is None:
        run = msgspec.structs.replace(run, chat=False)
    if bos_if_expected and ends.automatic_bos(vocabulary) is not None:
        run = msgspec.structs.replace(run, add_bos=True)
    chat = _chat(card, run, template_variables, date)
    if chat and not as_in_1_0 and not found.unread:  # an unread file may name them, and is warned of
        settings.require_named_tokens(chat, files.json(TOKENIZER_CONFIG))
    eos_ids = ends.eos_ids(vocabulary, card, run.eos, None if as_in_1_0 else chat)
    bos_id = ends.bos_id(vocabulary, card) if run.add_bos else None
    tokenizer = Tokenizer(vocabulary, eos_ids, bos_id, chat, card.context_length, card.vocab_size)

    record = ModelRecord(
        name=found.name,
        id=spec.id,
        revision=found.revision,
        sha256={**spec.sha256, **files.hashes},
        step=card.step,
        context_length=card.context_length,
        backend="transformers" if files.weights and card.shape is None else "lmscore",
        chat=chat,
        bos_token_id=bos_id,
        eos_tokens=tokenizer.eos_tokens,
        eos_token_ids=list(eos_ids),
    )
    require_pins(spec, record)
    warnings = [
        *(_run_warnings(run, files) if loads_here else []),
        *ends.bos_warnings(tokenizer, card),
        *ends.eos_warnings(tokenizer),
    ]
    if chat:
        warnings += [*settings.thinking_warnings(chat), *settings.date_warnings(chat, date)]
    if found.unread and not as_in_1_0:
        warnings += _unread_warnings(found, files, tokenizer, stack)
    return OpenModel(record, run, files, card, tokenizer, events, warnings, [token.content for token in added])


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


def _find_raw(spec: ModelSpec, paths: Mapping[str, Path]) -> _Found:
    if "model" in paths or spec.id:
        raw = Advice(Setting("ckpt"), " and ", Setting("tokenizer"))
        raise BadInput(Advice("name the model either by ", Setting("model"), ", or by ", raw))
    if "tokenizer" not in paths:
        tokenizer = Setting("tokenizer", placeholder="FILE")
        raise BadInput(Advice("a raw checkpoint needs its tokenizer: ", PASS, " ", tokenizer))
    _require_listed(spec, {RAW_CHECKPOINT, RAW_TOKENIZER}, "the raw layout")
    if "ckpt" not in paths:
        return _Found("(no checkpoint)", None, {RAW_TOKENIZER: paths["tokenizer"]}, {})
    return _Found(paths["ckpt"].name, None, {RAW_CHECKPOINT: paths["ckpt"], RAW_TOKENIZER: paths["tokenizer"]}, {})


def _find_folder(spec: ModelSpec, paths: Mapping[str, Path]) -> _Found:
    if "model" in paths:
        folder, revision = paths["model"], spec.revision
    elif spec.id:
        folder = hub.download(spec.id, spec.revision, pinned=spec.sha256)
        revision = folder.name
    else:
        raise BadInput("there is no model: pass --model ID|DIR, or --ckpt FILE and --tokenizer FILE")
    places = {name: folder / name for name in model_files(folder)}
    unread = {}
    for name in OLDER_TOKEN_FILES:  # no study of lmscore 1.0 pins them, and what is not pinned may decide nothing
        if spec.sha256 and name in places and name not in spec.sha256:
            unread[name] = places.pop(name)
    _require_listed(spec, set(places), str(folder))
    return _Found(spec.id or folder.resolve().name, revision, places, unread)


def _require_listed(spec: ModelSpec, names: set[str], where: str) -> None:
    """A file that no pin covers could change the result as well as one that fails its pin."""
    if not spec.sha256:
        return
    refusal = f"the files of {where} are not those that the study pins"
    if unpinned := sorted(names - spec.sha256.keys()):
        raise CheckFailed(f"{refusal}: {unpinned[0]} is not pinned")
    if missing := sorted(spec.sha256.keys() - names):
        raise CheckFailed(f"{refusal}: {missing[0]} is missing")


def _chat(card: Card, run: RunSpec, variables: Mapping[str, object] | None, date: str | None) -> Chat | None:
    if not run.chat:
        if variables:
            remedy = Advice(PASS, " ", Setting("chat", True), ", or leave it out")
            raise BadInput(Advice(Setting("template-var"), " serves only a chat template: ", remedy))
        return None
    if card.chat is None:
        raise BadInput(Advice("the model has no chat template: ", PASS, " ", Setting("chat", False)))
    return settings.configured(card.chat, variables, date)


def _run_warnings(run: RunSpec, files: ModelFiles) -> list[str]:
    warnings: list[str] = []
    if not files.weights:
        warnings.append(Advice("the checkpoint was not checked: ", PASS, " ", Setting("ckpt"), " to hash it"))
    if run.dtype != "float32" and run.execution == "shared":
        warnings.append(f"in {run.dtype}, `shared` can differ from `independent` by far more than in float32")
    return warnings


def _unread_warnings(found: _Found, files: ModelFiles, tokenizer: Tokenizer, stack: contextlib.ExitStack) -> list[str]:
    """Most such files repeat what the pinned ones say, and need no word."""
    unread = ModelFiles.open(found.unread, {}, stack)
    together = ModelFiles({**files.paths, **unread.paths}, texts={**files.texts, **unread.texts})
    declared = read_declared(together, tokenizer.vocabulary)
    renames = tokenizer.chat is not None and declared.named != tokenizer.chat["special_tokens"]
    if not renames and not new_tokens(declared, tokenizer.vocabulary):
        return []
    return [
        f"the study does not pin {' or '.join(found.unread)}, so the tokens declared there are not used, "
        "and prompts can differ from transformers'. Freeze a new study to use them."
    ]

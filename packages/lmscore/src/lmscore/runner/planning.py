"""All that comes before the model, and the two commands that stop there: `plan` and `freeze`."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic

from msgspec import convert
from msgspec.structs import replace

from custody import BadInput, CheckFailed, Lock, check_output, seal_bytes
from custody.kit.binding import Binding
from custody.kit.code import Code
from custody.kit.result import MAX_RESULT_BYTES, fresh_name, standing
from lmscore.engine.memory import memory_need
from lmscore.formats.provenance_v1 import Identity, Shard, StoredModel, cases_of, shard_digest
from lmscore.formats.study_v1 import Pin, S
from lmscore.models.files import RAW_CHECKPOINT
from lmscore.models.opened import OpenModel, is_raw, open_model
from lmscore.models.spec import RUN_OPTIONS, ModelSpec, changed
from lmscore.models.templates.hazards import chat_warnings
from lmscore.runner.inputs import Inputs, unpinned
from lmscore.runner.options import ChosenStudy, choose, given_options
from lmscore.runner.protocol import C, J, R, StudyProtocol
from lmscore.runner.results import new_file, relative
from lmscore.runner.studies import EXPLORATORY, ModelStudy, fixed_part, in_fitting_format, shipped_studies, study_text

Position = tuple[int, int]  # a shard's index, and the count of shards


@dataclass(frozen=True)
class PreparedRun(Generic[S, J]):
    """`jobs` are those of the shard."""

    choice: ChosenStudy[S]
    study: ModelStudy[S]
    code: Code
    inputs: Inputs
    model: OpenModel
    jobs: Sequence[J]
    warnings: list[str]


@dataclass(frozen=True)
class PlannedRun(Generic[S, J]):
    """`resumable` says that `out` is named by the shard's digest."""

    prepared: PreparedRun[S, J]
    identity: Identity
    lock: Lock | None
    shard: Shard | None
    out: Path
    resumable: bool


@dataclass(frozen=True)
class Frozen:
    """A study file that `freeze` wrote."""

    path: Path
    sha256: str
    warnings: tuple[str, ...]


@contextlib.contextmanager
def planned(
    protocol: StudyProtocol[S, C, J, R], options: Mapping[str, Any], *, dry: bool
) -> Iterator[PlannedRun[S, J]]:
    """Steps 1 to 7 of the likelihood contract's freeze order, which serves every protocol."""
    options = given_options(options, protocol.options, *RUN_OPTIONS)
    position = _position(options["shard"]) if "shard" in options else None
    out = Path(options["out"]) if "out" in options else None
    resumable = position is not None and (out is None or out.suffix != ".json")
    if out and not resumable:
        new_file(options["out"])
    choice = choose(protocol, options)
    file, binding = None, Binding()
    if choice.located:
        file = choice.located.file
        binding = Binding.find(choice.located.path, sha256=file["sha256"], named=options.get("lock"))
    contract = protocol.contract_of(file)
    if position and contract:
        raise BadInput(f"--shard conflicts with the study {contract.study}, which is one process and one file")
    if file and not choice.study.model.sha256:
        raise unpinned("the model's files")
    if not dry and is_raw(choice.study.model, choice.paths) and "ckpt" not in choice.paths:
        raise BadInput("this run needs a raw checkpoint: pass --ckpt FILE and --tokenizer FILE")
    with _prepared(protocol, choice, position or (0, 1), must_pin=file is not None) as prepared:
        folder = (out or Path("artifacts")) if resumable or out is None else out.parent
        lock, code = binding.records(prepared.code, frozen=choice.study.code_sha256, beside=folder)
        identity = Identity(
            standing=standing(pinned=file is not None, locked=lock is not None),
            study=fixed_part(prepared.study),
            study_file=file,
            lock=lock,
            code=code,
            model=convert(prepared.model.record, StoredModel),
            inputs=prepared.inputs.found,
        )
        prepared.warnings.extend(binding.warnings)
        if code["matches_study"] is False:
            prepared.warnings.append(
                "the code differs from the code that the study was frozen with, and the result says so"
            )
        shard = (
            Shard(index=position[0], count=position[1], digest=shard_digest(identity, position[1]))
            if position
            else None
        )
        stem = contract.schema.removesuffix("_v1") if contract else protocol.name
        if shard and resumable:
            out = folder / f"{stem}_{shard['digest'][:16]}_shard_{shard['index']}_of_{shard['count']}.json"
        out = out or fresh_name(stem, ".json")
        if not (resumable and out.exists()):
            check_output(out)
        yield PlannedRun(prepared, identity, binding.lock, shard, out, resumable)


def plan(protocol: StudyProtocol[S, C, J, R], options: Mapping[str, Any]) -> dict[str, Any]:
    with planned(protocol, options, dry=True) as found:
        identity, prepared, model = found.identity, found.prepared, found.prepared.model
        weights = model.files.weights.values()
        return {
            **identity["inputs"],
            **{key: value for key, value in identity.items() if key in ("standing", "study", "lock", "model")},
            "checkpoint_checked": bool(weights),
            "memory": str(memory_need(model.card.shape, weights, model.run.dtype)) if weights else None,
            "code_sha256": prepared.code.sha256,
            "resource_ledger": protocol.planned_ledger(prepared.jobs, prepared.inputs),
            "shard": found.shard,
            "warnings": prepared.warnings,
        }


def freeze(protocol: StudyProtocol[S, C, J, R], options: Mapping[str, Any]) -> Frozen:
    options = given_options(options, protocol.options, *RUN_OPTIONS)
    for name in options.keys() & {"shard", "lock"}:
        raise BadInput(f"--{name} is no part of a study: pass it to `run`")
    out = new_file(options.get("out", fresh_name(f"{protocol.name}_study", ".toml")))
    choice = choose(protocol, options)
    with _prepared(protocol, choice, (0, 1), must_pin=False) as prepared:
        model, study = prepared.model.record, prepared.study
        if not prepared.model.files.weights and RAW_CHECKPOINT not in model["sha256"]:
            raise BadInput("there is no checkpoint to pin: pass --ckpt FILE")
        eos = zip(model["eos_tokens"], model["eos_token_ids"], strict=True)
        eos_tokens = tuple(number if token.isdigit() else token for token, number in eos)
        date = model["chat"].get("date") if model["chat"] else None
        frozen = replace(
            study,
            name=f"{out.stem}-own" if out.stem in (*shipped_studies(protocol.package), EXPLORATORY) else out.stem,
            code_sha256=prepared.code.sha256,
            model=ModelSpec(model["id"], model["revision"], model["context_length"], model["step"], model["sha256"]),
            run=changed(study.run, devices=choice.devices, eos=eos_tokens, date=date),
            pins=prepared.inputs.found,
            paths={name: relative(path, out.parent) for name, path in choice.paths.items()},
        )
        if choice.located and (contract := protocol.contract_of(choice.located.file)):
            prepared.warnings.append(
                f"this is now a study of your own, which gives no {contract.study}_* result. "
                f"To lock the contract itself, lock a document that gives its SHA-256, {contract.sha256}"
            )
        return Frozen(out, seal_bytes(out, study_text(in_fitting_format(frozen)).encode()), tuple(prepared.warnings))


@contextlib.contextmanager
def _prepared(
    protocol: StudyProtocol[S, C, J, R], choice: ChosenStudy[S], position: Position, *, must_pin: bool
) -> Iterator[PreparedRun[S, J]]:
    study, code = choice.study, Code.take(*protocol.packages)
    for path in choice.paths.values():
        if re.search("[\ud800-\udfff]", os.path.realpath(path) + str(path)):
            raise BadInput(f"the path {path} is not UTF-8, so no result could record it: rename it")
    inputs = Inputs(study.pins, choice.paths, must_pin)
    cases = protocol.read_cases(study.protocol, inputs)
    inputs.bind("case_count", len(cases))
    share = _share(position, len(cases))
    alone = position[1] > 1 and protocol.is_slow_to_tokenize(cases)
    deferred = protocol.deferred_pins if alone else ()
    with contextlib.ExitStack() as stack:
        model = open_model(
            study.model,
            study.run,
            choice.paths,
            stack,
            chat_if_any=choice.chat_if_any,
            template_variables=study.run.template_var,
            date=study.run.date.isoformat() if study.run.date else None,
        )
        tokenized = protocol.tokenize(study.protocol, cases[share] if alone else cases, model.tokenizer)
        pins = protocol.token_pins(study.protocol, tokenized, convert(model.record, StoredModel), inputs.found)
        _bind_tokens({name: pin for name, pin in pins.items() if name not in deferred}, inputs, model)
        inputs.require_all_used(but=deferred)
        jobs = tokenized if alone else tokenized[share]
        hazards = chat_warnings(protocol.users_texts(study.protocol, jobs), model.tokenizer)
        warnings = [*inputs.warnings, *model.warnings, *hazards]
        if alone and protocol.result_bytes(jobs) * position[1] > MAX_RESULT_BYTES:
            warnings.append("if all shards are as large as this, their merged result will be too large to verify")
        yield PreparedRun(choice, replace(study, run=model.run), code, inputs, model, jobs, warnings)


def _bind_tokens(pins: Mapping[str, Pin], inputs: Inputs, model: OpenModel) -> None:
    try:
        for name, pin in pins.items():
            inputs.bind(name, pin)
    except CheckFailed as error:
        if not model.added_tokens:
            raise
        raise CheckFailed(
            f"{error}\n  The model declares {model.added_tokens[0]} outside tokenizer.json, which lmscore 1.0 "
            "did not read: if 1.0 froze this study, freeze a new one."
        ) from error


def _position(text: str) -> Position:
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", str(text))
    if not match or int(match[1]) >= int(match[2]):
        raise BadInput(f"--shard {text}: expected I/N, with I from 0 to N - 1, such as 0/4")
    return int(match[1]), int(match[2])


def _share(position: Position, case_count: int) -> slice:
    index, count = position
    if count > case_count:
        raise BadInput(f"--shard {index}/{count}: there are only {case_count:,} cases, so a shard would be empty")
    return cases_of(Shard(index=index, count=count, digest=""), case_count)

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

from custody import BadInput, check_output, seal_bytes
from custody.kit.code import Code
from custody.kit.result import fresh_name, lock_record, standing
from lmscore.formats.provenance_v1 import Identity, Shard, StoredModel, cases_of, shard_digest
from lmscore.formats.study_v1 import S
from lmscore.models.files import RAW_CHECKPOINT
from lmscore.models.opened import OpenModel, is_raw, open_model
from lmscore.models.spec import RUN_OPTIONS, ModelSpec
from lmscore.runner.inputs import Inputs, unpinned
from lmscore.runner.options import ChosenStudy, choose, given_options
from lmscore.runner.protocol import C, J, R, StudyProtocol
from lmscore.runner.results import new_file, relative, schema_of
from lmscore.runner.studies import EXPLORATORY, ModelStudy, fixed_part, shipped_studies, study_text


@dataclass(frozen=True)
class PreparedRun(Generic[S, J]):
    choice: ChosenStudy[S]
    study: ModelStudy[S]
    code: Code
    inputs: Inputs
    model: OpenModel
    jobs: Sequence[J]
    warnings: list[str]


@dataclass(frozen=True)
class PlannedRun(Generic[S, J]):
    """`jobs` are those of the shard. `resumable` says that `out` is named by the shard's digest."""

    prepared: PreparedRun[S, J]
    identity: Identity
    shard: Shard | None
    jobs: Sequence[J]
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
    file = choice.located.file if choice.located else None
    if position and (contract := protocol.contract_of(file)):
        raise BadInput(f"--shard conflicts with the study {contract.study}, which is one process and one file")
    if file and not choice.study.model.sha256:
        raise unpinned("the model's files")
    if not dry and is_raw(choice.study.model, choice.paths) and "ckpt" not in choice.paths:
        raise BadInput("this run needs a raw checkpoint: pass --ckpt FILE and --tokenizer FILE")
    with _prepared(protocol, choice, must_pin=file is not None) as prepared:
        folder = (out or Path("artifacts")) if resumable or out is None else out.parent
        identity = Identity(
            standing=standing(pinned=file is not None, locked=choice.lock is not None),
            study=fixed_part(prepared.study),
            study_file=file,
            lock=lock_record(choice.lock, beside=folder) if choice.lock else None,
            code=prepared.code.record(frozen=choice.study.code_sha256, lock=choice.lock),
            model=convert(prepared.model.record, StoredModel),
            inputs=prepared.inputs.found,
        )
        if identity["code"]["matches_study"] is False:
            prepared.warnings.append(
                "the code differs from the code that the study was frozen with, and the result says so"
            )
        shard = _shard(position, identity, len(prepared.jobs)) if position else None
        stem = schema_of(protocol, file, partial=False).removesuffix("_v1")
        if shard and resumable:
            out = folder / f"{stem}_{shard['digest'][:16]}_shard_{shard['index']}_of_{shard['count']}.json"
        out = out or fresh_name(stem, ".json")
        if not (resumable and out.exists()):
            check_output(out)
        jobs = prepared.jobs[cases_of(shard, len(prepared.jobs))]
        yield PlannedRun(prepared, identity, shard, jobs, out, resumable)


def plan(protocol: StudyProtocol[S, C, J, R], options: Mapping[str, Any]) -> dict[str, Any]:
    with planned(protocol, options, dry=True) as found:
        identity, prepared = found.identity, found.prepared
        return {
            **identity["inputs"],
            **{key: value for key, value in identity.items() if key in ("standing", "study", "lock", "model")},
            "checkpoint_checked": bool(prepared.model.files.weights),
            "code_sha256": prepared.code.sha256,
            "resource_ledger": protocol.planned_ledger(found.jobs, prepared.inputs),
            "shard": found.shard,
            "warnings": prepared.warnings,
        }


def freeze(protocol: StudyProtocol[S, C, J, R], options: Mapping[str, Any]) -> Frozen:
    options = given_options(options, protocol.options, *RUN_OPTIONS)
    for name in options.keys() & {"shard", "lock"}:
        raise BadInput(f"--{name} is no part of a study: pass it to `run`")
    out = new_file(options.get("out", fresh_name(f"{protocol.name}_study", ".toml")))
    choice = choose(protocol, options)
    with _prepared(protocol, choice, must_pin=False) as prepared:
        model, study = prepared.model.record, prepared.study
        if not prepared.model.files.weights and RAW_CHECKPOINT not in model["sha256"]:
            raise BadInput("there is no checkpoint to pin: pass --ckpt FILE")
        eos = zip(model["eos_tokens"], model["eos_token_ids"], strict=True)
        eos_tokens = tuple(number if token.isdigit() else token for token, number in eos)
        frozen = replace(
            study,
            name=f"{out.stem}-own" if out.stem in (*shipped_studies(protocol.package), EXPLORATORY) else out.stem,
            code_sha256=prepared.code.sha256,
            model=ModelSpec(model["id"], model["revision"], model["context_length"], model["step"], model["sha256"]),
            run=replace(study.run, devices=choice.devices, eos=eos_tokens),
            pins=prepared.inputs.found,
            paths={name: relative(path, out.parent) for name, path in choice.paths.items()},
        )
        if choice.located and (contract := protocol.contract_of(choice.located.file)):
            prepared.warnings.append(
                f"this is now a study of your own, which gives no {contract.study}_* result. "
                f"To lock the contract itself, lock a document that gives its SHA-256, {contract.sha256}"
            )
        return Frozen(out, seal_bytes(out, study_text(frozen).encode()), tuple(prepared.warnings))


@contextlib.contextmanager
def _prepared(
    protocol: StudyProtocol[S, C, J, R], choice: ChosenStudy[S], *, must_pin: bool
) -> Iterator[PreparedRun[S, J]]:
    study, code = choice.study, Code.take(*protocol.packages)
    for path in choice.paths.values():
        if re.search("[\ud800-\udfff]", os.path.realpath(path) + str(path)):
            raise BadInput(f"the path {path} is not UTF-8, so no result could record it: rename it")
    inputs = Inputs(study.pins, choice.paths, must_pin)
    cases = protocol.read_cases(study.protocol, inputs)
    inputs.bind("case_count", len(cases))
    with contextlib.ExitStack() as stack:
        model = open_model(study.model, study.run, choice.paths, stack, chat_if_any=choice.chat_if_any)
        jobs = protocol.tokenize(study.protocol, cases, model.tokenizer)
        stored = convert(model.record, StoredModel)
        for name, value in protocol.token_pins(study.protocol, jobs, stored, inputs.found).items():
            inputs.bind(name, value)
        inputs.require_all_used()
        warnings = inputs.warnings + model.warnings
        yield PreparedRun(choice, replace(study, run=model.run), code, inputs, model, jobs, warnings)


def _position(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", str(text))
    if not match or int(match[1]) >= int(match[2]):
        raise BadInput(f"--shard {text}: expected I/N, with I from 0 to N - 1, such as 0/4")
    return int(match[1]), int(match[2])


def _shard(position: tuple[int, int], identity: Identity, case_count: int) -> Shard:
    index, count = position
    if count > case_count:
        raise BadInput(f"--shard {index}/{count}: there are only {case_count:,} cases, so a shard would be empty")
    return Shard(index=index, count=count, digest=shard_digest(identity, count))

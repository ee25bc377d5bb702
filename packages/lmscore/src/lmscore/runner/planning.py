"""All that comes before the model, and the two commands that stop there: `plan` and `freeze`."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic

from msgspec.structs import replace

from custody import BadInput, check_output, seal_bytes
from custody.kit.code import Code
from custody.kit.result import fresh_name, lock_record, standing
from lmscore.formats.provenance_v1 import Identity, Shard, cases_of, relative, shard_digest
from lmscore.formats.study_v1 import EXPLORATORY, SHIPPED, S, Study, fixed_part, study_text
from lmscore.models.files import RAW_CHECKPOINT
from lmscore.models.opened import OpenModel, is_raw, open_model
from lmscore.models.spec import ModelSpec
from lmscore.runner.inputs import Inputs, unpinned
from lmscore.runner.options import Choice, choose, given_options
from lmscore.runner.protocol import Protocol
from lmscore.runner.results import is_contract, new_file, schema_of


@dataclass(frozen=True)
class Prepared(Generic[S]):
    choice: Choice[S]
    study: Study[S]
    code: Code
    inputs: Inputs
    model: OpenModel
    jobs: Sequence[Any]

    @property
    def warnings(self) -> list[str]:
        return [*self.inputs.warnings, *self.model.warnings]


@dataclass(frozen=True)
class Plan(Generic[S]):
    """`jobs` are those of the shard. `resumable` says that `out` is named by the shard's digest."""

    prepared: Prepared[S]
    identity: Identity
    shard: Shard | None
    jobs: Sequence[Any]
    out: Path
    resumable: bool

    @property
    def warnings(self) -> list[str]:
        differs = ["the code differs from the code that the study was frozen with, and the result says so"]
        return self.prepared.warnings + differs * (self.identity["code"]["matches_study"] is False)


@dataclass(frozen=True)
class Frozen:
    """A study file that `freeze` wrote."""

    path: Path
    sha256: str
    warnings: tuple[str, ...]


@contextlib.contextmanager
def planned(protocol: Protocol[S], options: Mapping[str, Any], *, dry: bool) -> Iterator[Plan[S]]:
    """Steps 1 to 7 of the likelihood contract's freeze order, which serves every protocol."""
    options = given_options(protocol, options)
    position = _position(options["shard"]) if "shard" in options else None
    out = Path(options["out"]) if "out" in options else None
    resumable = position is not None and (out is None or out.suffix != ".json")
    if out and not resumable:
        new_file(options["out"])
    choice = choose(protocol, options)
    file = choice.located.file if choice.located else None
    if position and is_contract(protocol, file):
        raise BadInput("--shard conflicts with the study raw260k, which is one process and one file")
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
            model=prepared.model.record,
            inputs=prepared.inputs.found,
        )
        shard = _shard(position, identity, len(prepared.jobs)) if position else None
        stem = schema_of(protocol, file, partial=False).removesuffix("_v1")
        if shard and resumable:
            out = folder / f"{stem}_{shard['digest'][:16]}_shard_{shard['index']}_of_{shard['count']}.json"
        out = out or fresh_name(stem, ".json")
        if not (resumable and out.exists()):
            check_output(out)
        jobs = prepared.jobs[cases_of(shard, len(prepared.jobs))]
        yield Plan(prepared, identity, shard, jobs, out, resumable)


def plan(protocol: Protocol[S], options: Mapping[str, Any]) -> dict[str, Any]:
    with planned(protocol, options, dry=True) as found:
        identity, prepared = found.identity, found.prepared
        return {
            **identity["inputs"],
            "standing": identity["standing"],
            "study": identity["study"],
            "lock": identity["lock"],
            "model": identity["model"],
            "checkpoint_checked": bool(prepared.model.files.weights),
            "code_sha256": prepared.code.sha256,
            "resource_ledger": protocol.planned_ledger(found.jobs, prepared.inputs),
            "shard": found.shard,
            "warnings": found.warnings,
        }


def freeze(protocol: Protocol[S], options: Mapping[str, Any]) -> Frozen:
    options = given_options(protocol, options)
    for name in options.keys() & {"shard", "lock"}:
        raise BadInput(f"--{name} is no part of a study: pass it to `run`")
    out = new_file(options.get("out", fresh_name(f"{protocol.name}_study", ".toml")))
    choice = choose(protocol, options)
    with _prepared(protocol, choice, must_pin=False) as prepared:
        model, study = prepared.model.record, prepared.study
        if not prepared.model.files.weights and RAW_CHECKPOINT not in model["sha256"]:
            raise BadInput("there is no checkpoint to pin: pass --ckpt FILE")
        eos = zip(model["eos_tokens"], model["eos_token_ids"], strict=True)
        frozen = replace(
            study,
            name=out.stem + "-own" * (out.stem in (*SHIPPED, EXPLORATORY)),
            code_sha256=prepared.code.sha256,
            model=ModelSpec(model["id"], model["revision"], model["context_length"], model["step"], model["sha256"]),
            run=replace(
                study.run,
                devices=choice.devices,
                eos=tuple(number if token.isdigit() else token for token, number in eos),
            ),
            pins=prepared.inputs.found,
            paths={name: relative(path, out.parent) for name, path in choice.paths.items()},
        )
        warnings = prepared.warnings
        if choice.located and is_contract(protocol, choice.located.file):
            warnings.append(
                "this is now a study of your own, which gives no raw260k_* result. To lock the contract itself, "
                f"lock a document that gives its SHA-256, {protocol.contract_sha256}"
            )
        return Frozen(out, seal_bytes(out, study_text(frozen).encode()), tuple(warnings))


@contextlib.contextmanager
def _prepared(protocol: Protocol[S], choice: Choice[S], *, must_pin: bool) -> Iterator[Prepared[S]]:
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
        protocol.bind_tokens(study.protocol, jobs, model.record, inputs)
        inputs.require_all_used()
        yield Prepared(choice, replace(study, run=model.run), code, inputs, model, jobs)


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

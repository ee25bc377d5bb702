"""A result is a function of its provenance and its raw records. `run`, `merge` and `verify` all call that function."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from custody import BadInput, CheckFailed, check_output
from custody.kit import StrPath, sha256_bytes, sha256_json
from custody.kit.code import Code, code_notes
from custody.kit.result import lock_notes, read_result, require_same, standing
from lmscore.formats.provenance_v1 import Provenance, cases_of, is_partial, shard_digest
from lmscore.formats.study_v1 import S, StudyFile
from lmscore.models.files import tokenizer_name
from lmscore.models.opened import ModelRecord, require_pins
from lmscore.runner.protocol import C, J, R, Replay, StudyProtocol
from lmscore.runner.studies import ModelStudy, fixed_part, parse_study, to_study


@dataclass(frozen=True)
class Sealed:
    """A result on disk. `reused` is true for a shard that an earlier run had finished."""

    path: Path
    sha256: str
    result: dict[str, Any]
    reused: bool = False


@dataclass(frozen=True)
class Verified:
    """A result that holds. `notes` are facts that a reader should know, such as a late deviation."""

    path: Path
    sha256: str
    result: dict[str, Any]
    notes: tuple[str, ...]
    replay: Replay | None = None


def listed(paths: StrPath | Sequence[StrPath]) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]


def new_file(out: StrPath) -> Path:
    if os.fspath(out)[-1:] in ("", os.sep):
        raise BadInput(f"--out {os.fspath(out)!r} does not name a file")
    check_output(out)
    return Path(out)


def relative(path: Path, folder: Path) -> str:
    """Links are followed in the folders only: a file of the hub's cache is a link, whose own name matters."""
    return os.path.relpath(path.parent.resolve() / path.name, folder.resolve())


def schema_of(protocol: StudyProtocol[S, C, J, R], file: StudyFile | None, *, partial: bool) -> str:
    if partial:
        return f"{protocol.name}_shard_v1"
    contract = protocol.contract_of(file)
    return contract.schema if contract else f"{protocol.name}_v1"


def schemas_of(protocol: StudyProtocol[S, C, J, R]) -> list[str]:
    schemas = [f"{protocol.name}_v1", f"{protocol.name}_shard_v1"]
    return [*schemas, protocol.contract.schema] if protocol.contract else schemas


def assemble(protocol: StudyProtocol[S, C, J, R], provenance: Provenance, records: Sequence[R]) -> dict[str, Any]:
    study = _checked_study(protocol, provenance)
    case_count = provenance["inputs"].get("case_count")
    if not isinstance(case_count, int) or not 0 < case_count < 1 << 31:
        raise CheckFailed("the result does not verify: inputs.case_count is no count of cases")
    share = range(case_count)[cases_of(provenance["shard"], case_count)]
    require_same(len(share), len(records), at="the count of rows")
    # The two digests come last, so that `verify` names a field rather than a digest where it can.
    return {
        "schema": schema_of(protocol, provenance["study_file"], partial=is_partial(provenance)),
        "execution": study.run.execution,
        "dtype": study.run.dtype,
        **provenance,
        **protocol.derive(study.protocol, provenance, records),
        "records_sha256": sha256_json(records),
        "provenance_sha256": sha256_json(provenance),
    }


def provenance_and_records(protocol: StudyProtocol[S, C, J, R], result: dict[str, Any]) -> tuple[Provenance, list[R]]:
    try:
        rows = msgspec.defstruct("Rows", [("rows", list[protocol.record])])  # type: ignore[name-defined]
        return msgspec.convert(result, Provenance), msgspec.convert(result, rows).rows  # type: ignore[attr-defined]
    except msgspec.ValidationError as error:
        raise CheckFailed(f"the result does not verify: {str(error).replace('`$.', '`')}") from error


def verify(
    protocol: StudyProtocol[S, C, J, R], path: StrPath, *, sha256: str | None = None, lock: StrPath | None = None
) -> Verified:
    result, digest = read_result(path, schemas=schemas_of(protocol), sha256=sha256)
    try:
        provenance, records = provenance_and_records(protocol, result)
        require_same(assemble(protocol, provenance, records), result)
        frozen, installed = provenance["study"].get("code_sha256"), Code.take(*protocol.packages).sha256
        notes = code_notes(provenance["code"], frozen=frozen, now_installed=installed, lock=provenance["lock"])
    except (BadInput, CheckFailed) as error:
        raise CheckFailed(f"{path}: {error}") from error
    if provenance["lock"] and (file := provenance["study_file"]):
        notes += lock_notes(provenance["lock"], beside=Path(path).parent, lock=lock, study=file["sha256"])
    elif lock is not None:
        raise CheckFailed(f"{path} was not run under a lock: its standing is {provenance['standing']}")
    if (shard := provenance["shard"]) and is_partial(provenance):
        notes.append(f"This is only shard {shard['index']}/{shard['count']} of a run: `merge` checks the whole.")
    return Verified(Path(path), digest, result, tuple(notes))


def _checked_study(protocol: StudyProtocol[S, C, J, R], provenance: Provenance) -> ModelStudy[S]:
    """The study that a result embeds, once all that the result says it found is held to it."""
    study, file = to_study(provenance["study"], protocol.settings, "study"), provenance["study_file"]
    if file:
        require_same(sha256_bytes(file["text"].encode()), file["sha256"], at="study_file.sha256")
        require_same(fixed_part(parse_study(file, protocol.settings)), fixed_part(study), at="study")
    locked = provenance["lock"] is not None
    if locked and not file:
        raise CheckFailed("the result does not verify: it has a lock, and no study file")
    require_same(standing(pinned=file is not None, locked=locked), provenance["standing"], at="standing")
    model = provenance["model"]
    if tokenizer_name(model["sha256"]) not in model["sha256"] or not (model["eos_tokens"] and model["eos_token_ids"]):
        raise CheckFailed("the result does not verify: model names no tokenizer, or no EOS")
    require_pins(study.model, msgspec.convert(model, ModelRecord))
    for token in study.run.eos:
        if token not in model["eos_tokens"] and str(token) not in map(str, model["eos_token_ids"]):
            raise CheckFailed(f"the result does not verify: model.eos_tokens lacks the study's {token!r}")
    require_same({**provenance["inputs"], **study.pins}, provenance["inputs"], at="inputs")
    require_same(study.run.chat, model["chat"] is not None, at="whether model.chat is set")
    require_same(study.run.add_bos, model["bos_token_id"] is not None, at="whether model.bos_token_id is set")
    if provenance["device"] not in study.run.devices:
        raise CheckFailed(f"the result does not verify: device is {provenance['device']}, which its study forbids")
    if shard := provenance["shard"]:
        require_same(shard_digest(provenance, shard["count"]), shard["digest"], at="shard.digest")
        if shard["index"] >= shard["count"] or protocol.contract_of(file):
            raise CheckFailed("the result does not verify: its study has no such shard")
    return study

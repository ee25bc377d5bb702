"""A result is a function of its provenance and its raw records. `run`, `merge` and `verify` all call that function."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from custody import BadInput, CheckFailed, check_output
from custody.kit import StrPath, sha256_bytes, sha256_json
from custody.kit.binding import binding_notes
from custody.kit.result import read_result, require_same, standing
from lmscore.formats.provenance_v1 import Provenance, cases_of, is_partial, shard_digest
from lmscore.formats.provenance_v2 import ProvenanceV2, additions_of, version_of
from lmscore.formats.study_v1 import S
from lmscore.models.chat import Chat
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
    """A result that holds. `notes` are facts that a reader should know, such as a late deviation.

    `unchecked` names what the result binds and `verify` could not hold it to, such as a file that is gone.
    """

    path: Path
    sha256: str
    result: dict[str, Any]
    notes: tuple[str, ...]
    replay: Replay | None = None
    unchecked: tuple[str, ...] = ()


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


def schema_of(protocol: StudyProtocol[S, C, J, R], provenance: Provenance) -> str:
    version, contract = version_of(provenance), protocol.contract_of(provenance["study_file"])
    if is_partial(provenance):
        return f"{protocol.name}_shard_v{version}"
    return contract.schema if contract and version == 1 else f"{protocol.name}_v{version}"


def schemas_of(protocol: StudyProtocol[S, C, J, R]) -> dict[str, type[Provenance]]:
    """The ids that `verify` reads, each with its type of provenance."""
    first = [f"{protocol.name}_v1", f"{protocol.name}_shard_v1"]
    if protocol.contract:
        first.append(protocol.contract.schema)
    second = [f"{protocol.name}_v2", f"{protocol.name}_shard_v2"]
    return {**dict.fromkeys(first, Provenance), **dict.fromkeys(second, ProvenanceV2)}


def recorded_chat(provenance: Provenance) -> Chat | None:
    """The chat template, with all that it saw."""
    stored, additions = provenance["model"]["chat"], additions_of(provenance)
    if stored is None:
        return None
    chat = Chat(
        template=stored["template"], special_tokens=stored["special_tokens"], variables=additions["chat_variables"]
    )
    if additions["chat_date"]:
        chat["date"] = additions["chat_date"]
    return chat


def pins_left_to_merge(protocol: StudyProtocol[S, C, J, R], provenance: Provenance) -> list[str]:
    return [name for name in protocol.deferred_pins if name not in provenance["inputs"]]


def assemble(protocol: StudyProtocol[S, C, J, R], provenance: Provenance, records: Sequence[R]) -> dict[str, Any]:
    study = _checked_study(protocol, provenance)
    case_count = provenance["inputs"].get("case_count")
    if not isinstance(case_count, int) or not 0 < case_count < 1 << 31:
        raise CheckFailed("the result does not verify: inputs.case_count is no count of cases")
    share = range(case_count)[cases_of(provenance["shard"], case_count)]
    require_same(len(share), len(records), at="the count of rows")
    # The two digests come last, so that `verify` names a field rather than a digest where it can.
    return {
        "schema": schema_of(protocol, provenance),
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
        kind = schemas_of(protocol)[result["schema"]]
        return msgspec.convert(result, kind), msgspec.convert(result, rows).rows  # type: ignore[attr-defined]
    except msgspec.ValidationError as error:
        raise CheckFailed(f"the result does not verify: {str(error).replace('`$.', '`')}") from error


def verify(
    protocol: StudyProtocol[S, C, J, R], path: StrPath, *, sha256: str | None = None, lock: StrPath | None = None
) -> Verified:
    result, digest = read_result(path, schemas=schemas_of(protocol), sha256=sha256)
    try:
        provenance, records = provenance_and_records(protocol, result)
        require_same(assemble(protocol, provenance, records), result)
        notes = binding_notes(
            provenance["lock"],
            provenance["code"],
            packages=protocol.packages,
            frozen=provenance["study"].get("code_sha256"),
            study=provenance["study_file"]["sha256"] if provenance["study_file"] else None,
            beside=Path(path).parent,
            named=lock,
        )
    except (BadInput, CheckFailed) as error:
        raise CheckFailed(f"{path}: {error}") from error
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
    left = pins_left_to_merge(protocol, provenance) if is_partial(provenance) and version_of(provenance) > 1 else []
    pins = {name: pin for name, pin in study.pins.items() if name not in left}
    require_same({**provenance["inputs"], **pins}, provenance["inputs"], at="inputs")
    _require_additions(study, provenance)
    require_same(study.run.chat, model["chat"] is not None, at="whether model.chat is set")
    require_same(study.run.add_bos, model["bos_token_id"] is not None, at="whether model.bos_token_id is set")
    if provenance["device"] not in study.run.devices:
        raise CheckFailed(f"the result does not verify: device is {provenance['device']}, which its study forbids")
    if shard := provenance["shard"]:
        require_same(shard_digest(provenance, shard["count"]), shard["digest"], at="shard.digest")
        if shard["index"] >= shard["count"] or protocol.contract_of(file):
            raise CheckFailed("the result does not verify: its study has no such shard")
    return study


def _require_additions(study: ModelStudy[S], provenance: Provenance) -> None:
    if study.schema != "model_study_v1" and version_of(provenance) == 1:
        raise CheckFailed(f"the result does not verify: a result of the first format cannot hold a {study.schema}")
    additions = additions_of(provenance)
    require_same(study.run.template_var, additions["chat_variables"], at="chat_variables")
    if study.run.date and additions["chat_date"]:  # a date that the template never reads is not recorded
        require_same(study.run.date.isoformat(), additions["chat_date"], at="chat_date")

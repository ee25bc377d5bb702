"""`merge`: the shards of one run, each once, as one result."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from custody import BadInput, CheckFailed, seal_json
from custody.kit import StrPath
from custody.kit.result import LockRecord, first_difference, fresh_name
from lmscore.formats.provenance_v1 import Counted, MergedShard, Provenance, shared_by_shards
from lmscore.formats.provenance_v2 import additions_of, in_oldest_format
from lmscore.formats.study_v1 import S
from lmscore.runner.inputs import Inputs
from lmscore.runner.protocol import C, J, R, StudyProtocol
from lmscore.runner.results import (
    Sealed,
    Verified,
    assemble,
    listed,
    new_file,
    pins_left_to_merge,
    provenance_and_records,
    relative,
    verify,
)
from lmscore.runner.studies import to_study


def merge(
    protocol: StudyProtocol[S, C, J, R],
    paths: StrPath | Sequence[StrPath],
    *,
    out: StrPath | None = None,
    lock: StrPath | None = None,
) -> Sealed:
    """A folder among `paths` stands for the shards in it that have their default names."""
    target = new_file(fresh_name(protocol.name, ".json") if out is None else out)
    shards = _in_order([verify(protocol, path, lock=lock) for path in _files(protocol, listed(paths))])
    parts = [provenance_and_records(protocol, shard.result) for shard in shards]
    first, folder = parts[0][0], shards[0].path.parent
    counted = {key: sum(shard.result["counted"][key] for shard in shards) for key in first["counted"]}
    provenance: Provenance = {
        **first,
        "lock": _earliest_lock(shards, target.parent),
        "paths": {name: relative(folder / place, target.parent) for name, place in first["paths"].items()},
        "started_at": min(part["started_at"] for part, _ in parts),
        "finished_at": max(part["finished_at"] for part, _ in parts),
        "counted": cast(Counted, counted),
        "shard": None,
        "merged_from": [_merged(shard) for shard in shards],
        "warnings": _warnings([part for part, _ in parts]),
    }
    records = [record for _, own in parts for record in own]
    if left := pins_left_to_merge(protocol, first):
        study = to_study(first["study"], protocol.settings, "study")
        inputs, pins = (
            Inputs(study.pins, {}, found=dict(first["inputs"])),
            protocol.recorded_pins(study.protocol, first["model"], records),
        )
        for name in left:
            inputs.bind(name, pins[name])
        provenance["inputs"] = inputs.found
    result = assemble(protocol, in_oldest_format(provenance, additions_of(first), lacks_a_pin=False), records)
    return Sealed(target, seal_json(target, result), result)


def _files(protocol: StudyProtocol[S, C, J, R], paths: Sequence[Path]) -> list[Path]:
    files = []
    for path in paths:
        files += sorted(path.glob(f"{protocol.name}_*_shard_*_of_*.json")) if path.is_dir() else [path]
    if not files:
        raise BadInput("there is no shard to merge: name the files, or the folder that holds them")
    return files


def _in_order(shards: Sequence[Verified]) -> list[Verified]:
    by_index: dict[int, Verified] = {}
    for shard in shards:
        if shard.result["shard"] is None:
            raise CheckFailed(f"{shard.path} is a whole result, not a shard")
        if difference := first_difference(_run_of(shards[0].result), _run_of(shard.result)):
            raise CheckFailed(
                f"{shard.path} is foreign: it is of another run than {shards[0].path}, as {difference}. "
                "Move the shards of the other run away, and run the commands again for any that are then missing."
            )
        index = shard.result["shard"]["index"]
        if index in by_index:
            raise CheckFailed(f"shard {index} is repeated: {by_index[index].path} and {shard.path}")
        by_index[index] = shard
    count = shards[0].result["shard"]["count"]
    if missing := [f"{index}/{count}" for index in range(count) if index not in by_index]:
        named = ", ".join(missing if len(missing) <= 20 else [*missing[:20], "…"])
        raise CheckFailed(f"missing shards: {named}. Run the same commands again: finished shards are skipped.")
    return [by_index[index] for index in range(count)]


def _run_of(result: Any) -> dict[str, object]:
    return {
        "shard count": result["shard"]["count"],
        **shared_by_shards(result),
        **additions_of(result),
        "device": result["device"],
    }


def _earliest_lock(shards: Sequence[Verified], folder: Path) -> LockRecord | None:
    """The run began with its first shard, so a deviation that any shard lacks is late for the whole."""
    locks: list[tuple[LockRecord, Path]] = [(each.result["lock"], each.path) for each in shards if each.result["lock"]]
    if not locks:
        return None
    lock, path = min(locks, key=lambda pair: len(pair[0]["deviations"]))
    for other, place in locks:
        if other["deviations"][: len(lock["deviations"])] != lock["deviations"]:
            raise CheckFailed(f"{place} is foreign: it ran under other deviations than {path}")
    return {**lock, "path": relative(path.parent / lock["path"], folder)}


def _merged(shard: Verified) -> MergedShard:
    device_name, libraries = shard.result["device_name"], shard.result["libraries"]
    return MergedShard(name=shard.path.name, sha256=shard.sha256, device_name=device_name, libraries=libraries)


def _warnings(parts: Sequence[Provenance]) -> list[str]:
    warnings = list(dict.fromkeys(warning for part in parts for warning in part["warnings"]))
    machines = [(part["device_name"], part["libraries"]) for part in parts]
    if any(machine != machines[0] for machine in machines):
        warnings.append("the shards ran on different hardware or library versions: see merged_from")
    return warnings

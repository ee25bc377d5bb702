"""A run: plan, load, work, check that nothing moved, seal."""

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from custody import BadInput, CheckFailed, Manifest
from custody.kit import now
from custody.kit.result import library_versions
from lmscore.engine.calls import TOLERANCES, Device, Engine, Meter
from lmscore.formats.provenance_v1 import Counted, Provenance
from lmscore.formats.provenance_v2 import Additions, in_oldest_format
from lmscore.formats.study_v1 import S
from lmscore.models.files import tokenizer_name
from lmscore.models.opened import OpenModel
from lmscore.runner.planning import PlannedRun, PreparedRun, planned
from lmscore.runner.protocol import C, J, LoadedModel, R, StudyProtocol
from lmscore.runner.results import Sealed, assemble, pins_left_to_merge, relative, verify
from lmscore.runner.sealing import Destination

Loader = Callable[[OpenModel, Sequence[Device]], Engine]
_LIBRARIES = ("torch", "tokenizers", "safetensors", "numpy", "jinja2", "llguidance")


@dataclass(frozen=True)
class Watcher:
    """Who is told of warnings and progress. By default, no one: the result holds the warnings."""

    warn: Callable[[str], None] = lambda message: None
    progress: Callable[[str, int], AbstractContextManager[Callable[[Any], None]]] = lambda description, total: (
        contextlib.nullcontext(lambda steps: None)
    )


UNWATCHED = Watcher()


def load_with_torch(model: OpenModel, devices: Sequence[Device]) -> Engine:
    from lmscore.models.loaded import load_engine

    return load_engine(model, devices)


def run(
    protocol: StudyProtocol[S, C, J, R],
    options: Mapping[str, Any],
    *,
    watcher: Watcher = UNWATCHED,
    load: Loader = load_with_torch,
) -> Sealed:
    started_at = now()
    with planned(protocol, options, dry=False) as plan:
        prepared, model = plan.prepared, plan.prepared.model
        if plan.resumable and os.path.lexists(plan.out):
            return _finished_shard(protocol, plan)
        destination = Destination.of(plan.out, stem=protocol.name)
        destination.require_room(protocol.result_bytes(prepared.jobs))
        folder_stood = destination.path.parent.exists()
        paths = {name: path.absolute() for name, path in prepared.choice.paths.items()}
        lock_path = plan.lock.path.resolve() if plan.lock else None
        for warning in prepared.warnings:
            watcher.warn(warning)
        additions, calls, meter = _additions(model), protocol.calls(prepared.jobs), Meter()
        try:
            with watcher.progress(model.record["name"], calls) as meter.advance:
                engine = load(model, prepared.choice.devices)
                records = protocol.execute(
                    prepared.jobs, LoadedModel(model.tokenizer, engine, meter, additions["tolerance"])
                )
            _require_unchanged(protocol, prepared)
        except KeyboardInterrupt:
            watcher.warn(_interrupted(protocol, plan, calls))
            raise
    for note in sorted(meter.notes):
        watcher.warn(note)
    backend = ["transformers"] if model.record["backend"] == "transformers" else []
    provenance = Provenance(
        **plan.identity,
        paths={},
        device=engine.device,
        device_name=engine.device_name,
        libraries=library_versions(*protocol.packages, *_LIBRARIES, *backend),
        started_at=started_at,
        finished_at=now(),
        counted=_counted(meter, prepared),
        shard=plan.shard,
        merged_from=[],
        warnings=[*prepared.warnings, *sorted(meter.notes)],
    )
    provenance = in_oldest_format(provenance, additions, lacks_a_pin=bool(pins_left_to_merge(protocol, provenance)))

    def result_in(folder: Path) -> dict[str, Any]:
        placed: Provenance = {**provenance, "paths": {name: relative(path, folder) for name, path in paths.items()}}
        if placed["lock"] and lock_path:
            placed["lock"] = {**placed["lock"], "path": relative(lock_path, folder)}
        return assemble(protocol, placed, records)

    if plan.resumable and os.path.lexists(plan.out):  # another task has finished this very shard meanwhile
        with contextlib.suppress(BadInput, CheckFailed):
            return _finished_shard(protocol, plan)
    if folder_stood and not destination.path.parent.exists():
        watcher.warn(f"{destination.path.parent} was removed during the run. It is made again, with this result alone.")
    return destination.seal(result_in)


def _additions(model: OpenModel) -> Additions:
    chat = model.record["chat"]
    return Additions(
        tolerance=TOLERANCES[model.run.dtype],
        chat_variables=chat.get("variables", {}) if chat else {},
        chat_date=chat.get("date") if chat else None,
    )


def _interrupted(protocol: StudyProtocol[S, C, J, R], plan: PlannedRun[S, J], calls: int) -> str:
    lost = f"interrupted: nothing was written to {plan.out}, and the work on this run's {calls:,} calls is lost."
    if plan.resumable:
        return f"{lost} Finished shards are kept, and the same commands skip them."
    if protocol.contract_of(plan.identity["study_file"]):
        return lost
    return f"{lost} To keep work as it goes, run it in parts with --shard I/N."


def _finished_shard(protocol: StudyProtocol[S, C, J, R], plan: PlannedRun[S, J]) -> Sealed:
    """The name is only a hint: the file itself must verify, and be this shard."""
    found = verify(protocol, plan.out, lock=plan.lock.path if plan.lock else None)
    if found.result["shard"] != plan.shard:
        raise CheckFailed(f"{plan.out} is another shard than its name says: move it away, and run again")
    if found.result["device"] not in plan.prepared.choice.devices:
        raise CheckFailed(
            f"{plan.out} was run on {found.result['device']}, not the device asked for: move it away, and run again"
        )
    return Sealed(found.path, found.sha256, found.result, reused=True)


def _require_unchanged(protocol: StudyProtocol[S, C, J, R], prepared: PreparedRun[S, J]) -> None:
    prepared.code.check()
    # transformers opens the files itself, by name, so their first hash does not vouch for what it loaded.
    if protocol.hashes_again or prepared.model.record["backend"] == "transformers":
        prepared.model.files.hash_again()
    if protocol.hashes_again:
        files, located = dict(prepared.inputs.files), prepared.choice.located
        if located:
            files[located.path] = located.file["sha256"]
        Manifest({str(path): path for path in files}, {str(path): digest for path, digest in files.items()}).check()


def _counted(meter: Meter, prepared: PreparedRun[S, J]) -> Counted:
    files, events = prepared.model.files, prepared.model.events
    return Counted(
        calls=meter.calls,
        prompt_tokens=meter.prompt_tokens,
        output_tokens=meter.output_tokens,
        forward_calls=meter.forward_calls,
        forward_positions=meter.forward_positions,
        projected_positions=meter.projected_positions,
        rows_read=prepared.inputs.rows_read,
        checkpoint_hash_passes=max(files.hash_passes[name] for name in files.weights),
        tokenizer_hash_passes=files.hash_passes[tokenizer_name(files.paths)],
        model_loads=events["model_loads"],
        tokenizer_loads=events["tokenizer_loads"],
        preflight_allocations=events["preflight_allocations"],
    )

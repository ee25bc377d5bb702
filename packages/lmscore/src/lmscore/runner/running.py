"""A run: plan, load, work, check that nothing moved, seal."""

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from custody import CheckFailed, Manifest, seal_json
from custody.kit import now
from custody.kit.result import library_versions
from lmscore.engine.calls import Device, Engine, Meter
from lmscore.formats.provenance_v1 import TOLERANCE, Counted, Provenance
from lmscore.formats.study_v1 import S
from lmscore.models.files import tokenizer_name
from lmscore.models.opened import OpenModel
from lmscore.runner.planning import PlannedRun, PreparedRun, planned
from lmscore.runner.protocol import C, J, LoadedModel, R, StudyProtocol
from lmscore.runner.results import Sealed, assemble, relative, verify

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
        for warning in prepared.warnings:
            watcher.warn(warning)
        with watcher.progress(model.record["name"], protocol.calls(plan.jobs)) as advance:
            engine, meter = load(model, prepared.choice.devices), Meter(advance=advance)
            records = protocol.execute(plan.jobs, LoadedModel(model.tokenizer, engine, meter, TOLERANCE))
        _require_unchanged(protocol, prepared)
    backend = ["transformers"] if model.record["backend"] == "transformers" else []
    provenance = Provenance(
        **plan.identity,
        paths={name: relative(path, plan.out.parent) for name, path in prepared.choice.paths.items()},
        device=engine.device,
        device_name=engine.device_name,
        libraries=library_versions(*protocol.packages, *_LIBRARIES, *backend),
        started_at=started_at,
        finished_at=now(),
        counted=_counted(meter, prepared),
        shard=plan.shard,
        merged_from=[],
        warnings=prepared.warnings,
    )
    result = assemble(protocol, provenance, records)
    return Sealed(plan.out, seal_json(plan.out, result), result)


def _finished_shard(protocol: StudyProtocol[S, C, J, R], plan: PlannedRun[S, J]) -> Sealed:
    """The name is only a hint: the file itself must verify, and be this shard."""
    lock = plan.prepared.choice.lock
    found = verify(protocol, plan.out, lock=lock.path if lock else None)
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

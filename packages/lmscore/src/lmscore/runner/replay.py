"""`verify`, and its `--replay`: run the recorded model again, on the recorded cases."""

import contextlib
import dataclasses
from collections.abc import Mapping
from typing import Any, Literal, TypedDict

import msgspec

from custody import BadInput, CheckFailed
from custody.kit import StrPath
from custody.kit.result import require_same
from lmscore.engine.calls import Device, Meter
from lmscore.formats.provenance_v1 import TOLERANCE, Shard, StoredModel, cases_of
from lmscore.formats.study_v1 import S
from lmscore.models.opened import MODEL_PATHS, open_model
from lmscore.models.spec import DEVICES, ModelSpec, wanted_devices
from lmscore.runner import results
from lmscore.runner.options import given_options, relocated
from lmscore.runner.protocol import C, J, LoadedModel, R, Replay, StudyProtocol
from lmscore.runner.running import UNWATCHED, Watcher, load_with_torch
from lmscore.runner.studies import to_study


class VerifyOptions(TypedDict, total=False):
    """All after `replay` serve it: where the model's files are now, and the device, by default the result's."""

    sha256: str | None
    lock: StrPath | None
    replay: bool
    tolerance: float | None
    model: StrPath | None
    ckpt: StrPath | None
    tokenizer: StrPath | None
    device: Device | Literal["auto"] | None


def verify(
    protocol: StudyProtocol[S, C, J, R], path: StrPath, options: Mapping[str, Any], *, watcher: Watcher = UNWATCHED
) -> results.Verified:
    options = given_options(options, VerifyOptions)
    idle = [name for name in ("tolerance", *MODEL_PATHS, "device") if name in options]
    if idle and not options.get("replay"):
        raise BadInput(f"--{idle[0]} serves only --replay: add that, or leave it out")
    verified = results.verify(protocol, path, sha256=options.get("sha256"), lock=options.get("lock"))
    if not options.get("replay"):
        return verified
    replay = _replay(protocol, verified, options, watcher)
    if replay.failure:
        raise CheckFailed(
            f"{path} does not replay: {replay.failure}\n  {replay.differing_calls} of {replay.calls} calls differ, "
            f"and the largest difference is {replay.largest_difference:.3g}."
        )
    return dataclasses.replace(verified, replay=replay)


def _replay(
    protocol: StudyProtocol[S, C, J, R], verified: results.Verified, options: Mapping[str, Any], watcher: Watcher
) -> Replay:
    tolerance = options.get("tolerance", TOLERANCE)
    if not 0 <= tolerance < float("inf"):
        raise BadInput(f"--tolerance must be a finite number, 0 or more, and is {tolerance}")
    provenance, records = results.provenance_and_records(protocol, verified.result)
    study, recorded = to_study(provenance["study"], protocol.settings, "study"), provenance["model"]
    spec = ModelSpec(recorded["id"], recorded["revision"], sha256=recorded["sha256"])
    places = relocated(verified.path.parent, provenance["paths"], options, MODEL_PATHS)
    for name in MODEL_PATHS:
        if name in places and not places[name].exists():
            raise BadInput(f"the replay needs {places[name]}, which is not there: say where it is now with --{name}")
    devices = wanted_devices(options.get("device") or provenance["device"], DEVICES)
    with contextlib.ExitStack() as stack:
        model = open_model(spec, study.run, places, stack)
        if not model.files.weights:
            raise BadInput("the replay needs the raw checkpoint: pass --ckpt FILE")
        require_same({**msgspec.convert(model.record, StoredModel), "name": recorded["name"]}, recorded, at="model")
        jobs = protocol.tokenize(study.protocol, protocol.recorded_cases(records), model.tokenizer)
        with watcher.progress(f"Replaying {recorded['name']}", protocol.calls(jobs)) as advance:
            loaded = LoadedModel(model.tokenizer, load_with_torch(model, devices), Meter(advance=advance), tolerance)
            # Shard by shard, as it ran: under `shared`, rounding depends on what is batched together.
            count = len(provenance["merged_from"]) or 1
            parts = [cases_of(Shard(index=index, count=count, digest=""), len(jobs)) for index in range(count)]
            found = [protocol.replay(records[part], jobs[part], loaded) for part in parts]
    return dataclasses.replace(
        max(found, key=lambda part: part.largest_difference),
        calls=sum(part.calls for part in found),
        differing_calls=sum(part.differing_calls for part in found),
        failure=next((part.failure for part in found if part.failure), None),
    )

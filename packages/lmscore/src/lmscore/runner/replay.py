"""`verify`, and its `--replay`: run the recorded model again, on the recorded cases."""

import contextlib
import dataclasses
import os
from collections.abc import Mapping
from typing import Any, Literal, TypedDict, cast

import msgspec

from custody import BadInput, CheckFailed
from custody.kit import StrPath
from custody.kit.result import require_same
from lmscore.engine.calls import TOLERANCES, Device, Meter
from lmscore.formats.provenance_v1 import Provenance, Shard, StoredModel, cases_of
from lmscore.formats.provenance_v2 import additions_of
from lmscore.formats.study_v1 import S
from lmscore.models.opened import MODEL_PATHS, open_model
from lmscore.models.spec import DEVICES, ModelSpec, wanted_devices
from lmscore.runner import results
from lmscore.runner.evidence import check_files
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
    provenance = cast(Provenance, verified.result)
    unchecked = check_files(verified.path, provenance, with_model=not options.get("replay"))
    if (
        (lock := provenance["lock"])
        and "lock" not in options
        and not os.path.lexists(verified.path.parent / lock["path"])
    ):
        unchecked.insert(0, f"the lock {lock['document']} and late deviations (say where it is with --lock)")
    unchecked += [f"the pin {name} (`merge` checks it)" for name in results.pins_left_to_merge(protocol, provenance)]
    verified = dataclasses.replace(verified, unchecked=tuple(unchecked))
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
    provenance, records = results.provenance_and_records(protocol, verified.result)
    additions = additions_of(provenance)
    # A result cannot excuse itself by the tolerance that it states.
    tolerance = options.get("tolerance", min(additions["tolerance"], TOLERANCES[verified.result["dtype"]]))
    if not 0 <= tolerance < float("inf"):
        raise BadInput(f"--tolerance must be a finite number, 0 or more, and is {tolerance}")
    study, recorded = to_study(provenance["study"], protocol.settings, "study"), provenance["model"]
    spec = ModelSpec(recorded["id"], recorded["revision"], sha256=recorded["sha256"])
    places = relocated(verified.path.parent, provenance["paths"], options, MODEL_PATHS)
    for name in MODEL_PATHS:
        if name in places and not places[name].exists():
            raise BadInput(f"the replay needs {places[name]}, which is not there: say where it is now with --{name}")
    devices = wanted_devices(options.get("device") or provenance["device"], DEVICES)
    with contextlib.ExitStack() as stack:
        model = open_model(
            spec,
            study.run,
            places,
            stack,
            template_variables=additions["chat_variables"],
            date=additions["chat_date"],
            as_in_1_0=provenance["libraries"].get("lmscore", "").startswith("1.0."),
        )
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

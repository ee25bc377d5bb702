"""From options to the study that runs. A named study refuses a flag that would change it; the default adjusts."""

import datetime
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Literal, TypedDict

from msgspec.structs import replace

from custody import BadInput, strict_json
from custody.kit import StrPath
from custody.kit.result import first_difference
from lmscore.formats.study_v1 import Device, Dtype, Execution, S
from lmscore.formats.study_v2 import TemplateValue
from lmscore.models.opened import MODEL_PATHS, is_raw
from lmscore.models.spec import RUN_OPTIONS, ModelSpec, changed, is_folder, wanted_devices
from lmscore.runner import studies
from lmscore.runner.protocol import C, J, R, StudyProtocol
from lmscore.runner.studies import LocatedStudy, ModelStudy, fixed_part


class ModelOptions(TypedDict, total=False):
    """The keywords of both model packages, for type checkers. None is the same as left out."""

    study: StrPath | None
    model: StrPath | None
    revision: str | None
    ckpt: StrPath | None
    tokenizer: StrPath | None
    source: StrPath | None
    out: StrPath | None
    device: Device | Literal["auto"] | None
    execution: Execution | None
    dtype: Dtype | None
    add_bos: bool | None
    chat: bool | None
    eos: str | int | Sequence[str | int] | None
    template_var: Mapping[str, TemplateValue] | Sequence[str] | None
    date: str | datetime.date | None
    shard: str | None
    lock: StrPath | None


@dataclass(frozen=True)
class ChosenStudy(Generic[S]):
    """`located` is None once flags have changed the default study."""

    study: ModelStudy[S]
    located: LocatedStudy | None
    paths: dict[str, Path]
    devices: tuple[Device, ...]
    chat_if_any: bool


def given_options(options: Mapping[str, Any], declared: type, *others: str) -> dict[str, Any]:
    if unknown := sorted(options.keys() - {*declared.__annotations__, *others}):
        raise TypeError(f"got an unexpected keyword argument {unknown[0]!r}")
    if empty := [name for name, value in options.items() if value == ""]:  # as from a shell variable that is not set
        raise BadInput(f"{_flag(empty[0])} is empty")
    return {name: value for name, value in options.items() if value is not None}


def choose(protocol: StudyProtocol[S, C, J, R], options: Mapping[str, Any]) -> ChosenStudy[S]:
    named = "study" in options
    located = studies.read_study_file(options.get("study", studies.SHIPPED_DEFAULT), protocol.package)
    base = studies.parse_study(located.file, protocol.settings)
    paths = _paths(protocol, base, located, options)
    if named:
        _refuse_conflicts(protocol, base, options)
    study = _adjusted(protocol, base, options, named=named)
    devices = wanted_devices(options.get("device"), study.run.devices)
    if study == base:
        return ChosenStudy(study, located, paths, devices, chat_if_any=False)
    if "lock" in options:
        raise BadInput("--lock goes with a study that no flag changes: name one with --study")
    # The model's own pins still hold, if it is the same model. Those of the inputs followed from the old settings.
    study = replace(study, name=studies.EXPLORATORY, pins={})
    return ChosenStudy(studies.in_fitting_format(study), None, paths, devices, chat_if_any="chat" not in options)


def relocated(
    folder: Path, paths: Mapping[str, str], options: Mapping[str, Any], names: Sequence[str]
) -> dict[str, Path]:
    """`paths` from `folder`, but for those of `names` that an option places elsewhere."""
    stated = {name: folder / place for name, place in paths.items()}
    return stated | {name: Path(options[name]) for name in names if name in options}


def _paths(
    protocol: StudyProtocol[S, C, J, R], base: ModelStudy[S], located: LocatedStudy, options: Mapping[str, Any]
) -> dict[str, Path]:
    known = (*MODEL_PATHS, *protocol.input_paths)
    if unknown := sorted(base.paths.keys() - set(known)):
        raise BadInput(f"{located.path}: [paths] has the key {unknown[0]!r}, and knows only {', '.join(known)}")
    if "model" in options and options.keys() & {"ckpt", "tokenizer"}:
        raise BadInput("name the model either by --model, or by --ckpt and --tokenizer")
    on_hub = "model" in options and not is_folder(options["model"])
    if "revision" in options and not on_hub and options.keys() & set(MODEL_PATHS):
        raise BadInput("--revision goes with the id of a model on the hub, not with a folder or a checkpoint")
    return relocated(located.folder, base.paths, options, [name for name in known if name != "model" or not on_hub])


def _refuse_conflicts(protocol: StudyProtocol[S, C, J, R], base: ModelStudy[S], options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        alone = _adjusted(protocol, base, {name: value}, named=True)
        if alone != base:
            reason = first_difference(fixed_part(base), fixed_part(alone))
            if name in MODEL_PATHS:
                reason = "it fixes " + (base.model.id or "a model of another kind, or in a folder")
            raise BadInput(
                f"{_flag(name)} conflicts with the study {options['study']}: {reason}. "
                "Leave out the flag, or leave out --study for an exploratory run."
            )


def _adjusted(
    protocol: StudyProtocol[S, C, J, R], base: ModelStudy[S], options: Mapping[str, Any], *, named: bool
) -> ModelStudy[S]:
    model = _model(base, options, named=named)
    run = base.run if model == base.model else replace(base.run, eos=())
    flags = {name: options.get(name) for name in RUN_OPTIONS}
    if isinstance(flags["eos"], str | int):
        flags["eos"] = [flags["eos"]]
    if isinstance(flags["template_var"], list | tuple):
        flags["template_var"] = _assignments(flags["template_var"])
    return replace(base, model=model, run=changed(run, **flags), protocol=protocol.adjusted(base.protocol, options))


def _model(base: ModelStudy[S], options: Mapping[str, Any], *, named: bool) -> ModelSpec:
    """Under a named study, a path only says where the pinned model lies."""
    spec, raw = base.model, is_raw(base.model, base.paths)
    if options.keys() & {"ckpt", "tokenizer"}:
        return spec if named and raw else ModelSpec()
    if "model" in options and is_folder(options["model"]):
        return spec if named and not raw else ModelSpec()
    model = os.fspath(options["model"]) if "model" in options else spec.id
    revision = options.get("revision", spec.revision if model == spec.id else None)
    return spec if (model, revision) == (spec.id, spec.revision) else ModelSpec(model, revision)


def _assignments(words: Sequence[str]) -> dict[str, object]:
    """Each NAME=VALUE, whose value is JSON or else text. `False` as a text would count as true, so it is `false`."""
    values: dict[str, object] = {}
    for word in words:
        name, equals, text = str(word).partition("=")
        if not (name and equals) or name in values:
            raise BadInput(
                f"--template-var {word}: expected NAME=VALUE, once for each name, such as enable_thinking=false"
            )
        try:
            values[name] = strict_json(text.lower() if text.lower() in ("true", "false") else text)
        except BadInput:
            values[name] = text
    return values


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")

"""Which model runs, and how: the `[model]` and `[run]` tables of a study."""

import os
from typing import Any, TypeVar

import msgspec

from custody import BadInput
from custody.kit import StrPath
from lmscore.formats.study_v1 import Device
from lmscore.formats.study_v1 import ModelSpec as ModelSpec
from lmscore.formats.study_v2 import RunTableV2

DEVICES = RunTableV2().devices
T = TypeVar("T")


class RunSpec(RunTableV2, frozen=True):
    """A model option is a field here. Its flag, its keyword, its key in a study and its conflict check follow."""


RUN_OPTIONS = {field.name: field.type for field in msgspec.structs.fields(RunSpec) if field.name != "devices"}


def converted(value: object, kind: type[T], source: str) -> T:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise BadInput(f"{source}: {str(error).replace('`$.', '`')}") from error


def changed(spec: T, **changes: Any) -> T:
    """`spec` with those changes that are not None, checked as if a study file had held them."""
    given = {name: value for name, value in changes.items() if value is not None}
    return converted({**msgspec.to_builtins(spec), **given}, type(spec), "a bad option")


def is_folder(model: StrPath) -> bool:
    """Whether a model is named by its folder, and not by its id on the hub."""
    return not isinstance(model, str) or os.path.lexists(model) or model.startswith((".", "~", os.sep))


def wanted_devices(device: str | None, allowed: tuple[Device, ...]) -> tuple[Device, ...]:
    if device in (None, "auto"):
        return allowed
    if device not in allowed:
        raise BadInput(f"--device {device} is not allowed: this study runs on {' or '.join(allowed)}")
    return tuple(each for each in allowed if each == device)

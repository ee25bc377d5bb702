"""Which model runs, and how: the `[model]` and `[run]` tables of a study."""

import os
from typing import Annotated, Any, TypeVar

import msgspec

from custody import BadInput
from custody.kit import StrPath
from lmscore.engine.calls import Device, Dtype, Execution

Digest = Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{64}$")]
DEVICES: tuple[Device, ...] = ("cuda", "mps", "cpu")
T = TypeVar("T")


class ModelSpec(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """All but `id` and `revision` are pins. `sha256` lists every file of the model, or none."""

    id: str | None = None
    revision: str | None = None
    context_length: int | None = None
    step: int | None = None
    sha256: dict[str, Digest] = {}


class RunSpec(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`eos` holds tokens or their ids, the first of which is scored. Empty, it means the model's own."""

    devices: Annotated[tuple[Device, ...], msgspec.Meta(min_length=1)] = DEVICES
    dtype: Dtype = "float32"
    execution: Execution = "shared"
    add_bos: bool = False
    chat: bool = False
    eos: tuple[str | int, ...] = ()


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

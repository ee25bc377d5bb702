"""The tables of a `model_study_v1` file. Those that the code runs by begin with these keys, and may have more."""

from typing import Annotated, Generic, Literal, TypedDict, TypeVar

import msgspec

Digest = Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{64}$")]
Device = Literal["cuda", "mps", "cpu"]
Dtype = Literal["float32", "bfloat16", "float16"]
Execution = Literal["independent", "shared"]
Pin = str | int
S = TypeVar("S", bound=msgspec.Struct)


class ModelSpec(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """All but `id` and `revision` are pins. `sha256` lists every file of the model, or none."""

    id: str | None = None
    revision: str | None = None
    context_length: int | None = None
    step: int | None = None
    sha256: dict[str, Digest] = {}


class RunTable(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`eos` holds tokens or their ids, the first of which is scored. Empty, it means the model's own."""

    devices: Annotated[tuple[Device, ...], msgspec.Meta(min_length=1)] = ("cuda", "mps", "cpu")
    dtype: Dtype = "float32"
    execution: Execution = "shared"
    add_bos: bool = False
    chat: bool = False
    eos: tuple[str | int, ...] = ()


class StudyV1(msgspec.Struct, Generic[S], frozen=True, kw_only=True, forbid_unknown_fields=True):
    """`pins` holds the protocol's inputs. `paths` only says where files lie, and is no part of what is fixed."""

    schema: Literal["model_study_v1"]
    name: str = "study"
    code_sha256: Digest | None = None
    model: ModelSpec = ModelSpec()
    run: RunTable = RunTable()
    protocol: S
    pins: dict[str, Pin] = {}
    paths: dict[str, str] = {}


class StudyFile(TypedDict):
    name: str
    sha256: str
    text: str

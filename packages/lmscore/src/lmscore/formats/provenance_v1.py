"""What a result says of how it came about. All else in it is raw records, or is derived from these two."""

from typing import Annotated, Any, TypedDict

import msgspec

from custody.kit import sha256_json
from custody.kit.code import CodeRecord
from custody.kit.result import LockRecord, Standing
from lmscore.formats.study_v1 import Device, Dtype, Execution, Pin, StudyFile

TOLERANCE = 1e-4  # a winner or a token that is decided by less is marked, and a replay may differ by as much


class StoredChat(TypedDict):
    template: str
    special_tokens: dict[str, str]


class StoredModel(TypedDict):
    name: str
    id: str | None
    revision: str | None
    sha256: dict[str, str]
    step: int | None
    context_length: int
    backend: str
    chat: StoredChat | None
    bos_token_id: int | None
    eos_tokens: list[str]
    eos_token_ids: list[int]


class Counted(TypedDict):
    """Counted as the work happened: the calls as they were asked, what was really computed, and the set-up."""

    calls: int
    prompt_tokens: int
    output_tokens: int
    forward_calls: int
    forward_positions: int
    projected_positions: int
    rows_read: int
    checkpoint_hash_passes: Annotated[int, msgspec.Meta(ge=1)]
    tokenizer_hash_passes: Annotated[int, msgspec.Meta(ge=1)]
    model_loads: int
    tokenizer_loads: int
    preflight_allocations: int


class Computed(TypedDict):
    forward_calls: int
    forward_token_positions: int
    projected_positions: int


class Shard(TypedDict):
    index: Annotated[int, msgspec.Meta(ge=0)]
    count: Annotated[int, msgspec.Meta(ge=1)]
    digest: str


class MergedShard(TypedDict):
    name: str
    sha256: str
    device_name: str
    libraries: dict[str, str]


class Identity(TypedDict):
    """What is known before the weights load. `study_file` is null for an exploratory run."""

    standing: Standing
    study: dict[str, Any]
    study_file: StudyFile | None
    lock: LockRecord | None
    code: CodeRecord
    model: StoredModel
    inputs: dict[str, Pin]


class Provenance(Identity):
    """`paths` lead from the result's folder."""

    paths: dict[str, str]
    device: Device
    device_name: str
    libraries: dict[str, str]
    started_at: str
    finished_at: str
    counted: Counted
    shard: Shard | None
    merged_from: list[MergedShard]
    warnings: list[str]


class Envelope(Provenance):
    """What the results of all protocols hold."""

    execution: Execution
    dtype: Dtype
    records_sha256: str
    provenance_sha256: str


def computed(counted: Counted) -> Computed:
    return Computed(
        forward_calls=counted["forward_calls"],
        forward_token_positions=counted["forward_positions"],
        projected_positions=counted["projected_positions"],
    )


def shared_by_shards(identity: Identity) -> dict[str, object]:
    """Not the device, nor the deviations: a resumed job may land on another node, or follow a new deviation."""
    return {
        "study": identity["study"],
        "study_file": identity["study_file"] and identity["study_file"]["sha256"],
        "lock": identity["lock"] and identity["lock"]["lock_sha256"],
        "code": identity["code"]["sha256"],
        "model": identity["model"]["sha256"],
        "inputs": identity["inputs"],
    }


def shard_digest(identity: Identity, count: int) -> str:
    return sha256_json({**shared_by_shards(identity), "count": count})


def is_partial(provenance: Provenance) -> bool:
    return provenance["shard"] is not None and provenance["shard"]["count"] > 1


def cases_of(shard: Shard | None, case_count: int) -> slice:
    """Shards are runs of neighbours, which share the most."""
    index, count = (shard["index"], shard["count"]) if shard else (0, 1)
    return slice(index * case_count // count, (index + 1) * case_count // count)

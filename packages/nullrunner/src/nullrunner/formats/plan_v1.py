"""All that a result depends on, hashed and sealed before its first step."""

import dataclasses
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypedDict

import msgspec

from custody import CheckFailed
from custody.kit import file_json, sha256_bytes
from custody.kit.code import CodeRecord
from custody.kit.result import LockRecord, Standing, read_result, standing
from nullrunner.formats.settings_v1 import AuditSettings

PLAN = "plan.json"
PACKAGES = ("custody", "benchfile", "nullrunner")


@dataclass(frozen=True)
class SourceFile:
    name: str
    sha256: str


@dataclass(frozen=True)
class StudyRecord:
    name: str
    sha256: str
    text: str


class PartOf(TypedDict):
    """The larger study that a run belongs to, as its caller states it. `notes` go wherever the outcome shows."""

    name: str
    standing: Standing
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class AuditPlan:
    """A `test` is the primary step alone; a `run` has the controls before it."""

    schema: Literal["nullrunner_plan_v1"] = "nullrunner_plan_v1"
    kind: Literal["run", "test"]
    source: SourceFile
    items_sha256: str
    options: AuditSettings
    explain: bool
    study: StudyRecord | None
    lock: LockRecord | None
    code: CodeRecord
    libraries: dict[str, str]
    part_of: PartOf | None = None

    @property
    def data(self) -> bytes:
        return file_json(self.record)

    @property
    def record(self) -> dict[str, Any]:
        """A run that stands alone has no field `part_of`."""
        return {name: value for name, value in dataclasses.asdict(self).items() if value or name != "part_of"}

    @property
    def sha256(self) -> str:
        return sha256_bytes(self.data)

    @property
    def standing(self) -> Standing:
        return standing(pinned=self.study is not None, locked=self.lock is not None)

    @property
    def source_copy(self) -> str:
        return f"source/{Path(self.source.name).name}"

    @property
    def items_name(self) -> str:
        """One name in every step's folder, so that all run the identical command. It cannot be taken for a flag."""
        return (re.sub(r"[^\w.-]", "_", Path(self.source.name).stem, flags=re.ASCII).lstrip("-.") or "items") + ".jsonl"

    def asks_the_same(self, other: "AuditPlan") -> bool:
        """Whether a finished result of one answers the other, whatever has been installed since."""
        first, second = (
            (plan.kind, plan.source.sha256, plan.options, plan.explain, plan.study and plan.study.sha256, plan.standing)
            for plan in (self, other)
        )
        return first == second and self.part_of == other.part_of


def read_plan(path: Path) -> AuditPlan:
    stored, _ = read_result(path / PLAN, schemas=[AuditPlan.schema])
    try:
        return msgspec.convert(stored, AuditPlan)
    except msgspec.ValidationError as error:
        raise CheckFailed(f"{path / PLAN} is malformed: {error}") from error

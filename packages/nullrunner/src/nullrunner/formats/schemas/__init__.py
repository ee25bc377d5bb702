"""The types from which the JSON Schemas in this folder are generated, by file."""

import dataclasses
import functools
import operator
from collections.abc import Collection
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NotRequired,
    Required,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

import msgspec
from msgspec import Meta

from nullrunner.formats.outcome_v1 import CONTROL_FAILED, INVALID, VERDICTS, Outcome
from nullrunner.formats.page_v1 import PageRecord
from nullrunner.formats.picks_v1 import PicksRecord
from nullrunner.formats.plan_v1 import AuditPlan, PartOf
from nullrunner.formats.schemas.layouts import (
    Count,
    CueExplanation,
    CueRunResult,
    CueTestResult,
    ProbeCells,
    ReportCell,
)
from nullrunner.formats.selftest_v1 import SelftestPlan, SelftestResult
from nullrunner.formats.settings_v1 import MIN_ALPHA, AuditSettings
from nullrunner.formats.step_v1 import StepMark
from nullrunner.formats.study_v1 import SECTIONS, AuditStudy

_DIGEST = Annotated[str, Meta(pattern="^[0-9a-f]{64}$")]
_OPEN = (CueTestResult, ReportCell, ProbeCells)  # a pinned tool's other fields pass through
# What the code checks by other means than these classes' annotations.
_NARROWER: dict[type, dict[str, Any]] = {
    AuditSettings: {"n_perm": Annotated[int, Meta(ge=1)], "alpha": Annotated[float, Meta(ge=MIN_ALPHA, lt=1)]},
    AuditPlan: {"part_of": PartOf},
    Outcome: {"status": Annotated[str, Meta(extra_json_schema={"enum": [*VERDICTS, INVALID, CONTROL_FAILED]})]}
    | dict.fromkeys(("planted_detected", "planted_runs", "shuffled_fired", "shuffled_runs"), Count),
}


def _struct(name: str, fields: dict[str, Any], required: Collection[str], *, closed: bool = True) -> type:
    entries = [(key, kind) if key in required else (key, kind, msgspec.UNSET) for key, kind in fields.items()]
    return msgspec.defstruct(name, entries, kw_only=True, forbid_unknown_fields=closed)


@functools.cache
def _record(kind: Any) -> type:
    """A dataclass or a TypedDict, as a type that has no other fields. A run on its own leaves out `part_of`."""
    hints = get_type_hints(kind, include_extras=True) | _NARROWER.get(kind, {})
    required = set(getattr(kind, "__required_keys__", hints)) - {"part_of"}
    fields = {name: _strict(each, name) for name, each in hints.items()}
    struct = _struct(kind.__name__, fields, required, closed=kind not in _OPEN)
    if not (kind.__doc__ or "").startswith(f"{kind.__name__}("):  # a dataclass with no docstring shows its signature
        struct.__doc__ = kind.__doc__
    return struct


def _strict(kind: Any, name: str) -> Any:
    """The type of the field `name`, with the records in it closed and its digests held to their form."""
    origin, inner = get_origin(kind), get_args(kind)
    if is_typeddict(kind) or dataclasses.is_dataclass(kind):
        return _record(kind)
    if origin in (Required, NotRequired):
        return _strict(inner[0], name)
    if origin in (Union, UnionType):
        return functools.reduce(operator.or_, (_strict(each, name) for each in inner))
    if origin in (list, dict):
        return origin[*inner[:-1], _strict(inner[-1], name)]
    return _DIGEST if kind is str and name.endswith(("sha256", "files", "tests", "pins")) else kind


def _study_file() -> type:
    """The study's fields, in their sections. TOML has no null."""
    hints = get_type_hints(AuditStudy) | _NARROWER[AuditSettings]
    kinds = {name: _strict(str if NoneType in get_args(kind) else kind, name) for name, kind in hints.items()}
    sections = {
        section: _struct(f"Study{section.title()}", {key: kinds[key] for key in keys}, ("file", "sha256"))
        for section, keys in SECTIONS.items()
    }
    return _struct("AuditStudy", {"schema": Literal["nullrunner_study_v1"], **sections}, ("schema", "input"))


TYPES = {
    "nullrunner_explain_v1": _record(CueExplanation),
    "nullrunner_page_v1": _record(PageRecord),
    "nullrunner_picks_v1": _record(PicksRecord),
    "nullrunner_plan_v1": _record(AuditPlan),
    "nullrunner_run_v1": _record(CueRunResult),
    "nullrunner_selftest_plan_v1": _record(SelftestPlan),
    "nullrunner_selftest_v1": _record(SelftestResult),
    "nullrunner_step_v1": _record(StepMark),
    "nullrunner_study_v1": _study_file(),
    "nullrunner_test_v1": _record(CueTestResult),
}

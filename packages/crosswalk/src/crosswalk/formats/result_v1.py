"""A benchmark's result, and a run's standing, as pure functions of the records. `verify` calls the same ones."""

from collections.abc import Iterable, Mapping
from typing import Any

from crosswalk.formats.batch_v1 import NotApplicable
from crosswalk.formats.reasons_v1 import NOT_SELECTED
from crosswalk.formats.records_v1 import (
    NOT_APPLICABLE,
    NOT_RUN,
    ArmName,
    ArmRecord,
    BenchmarkResult,
    BuildRecord,
    record_bytes,
)
from custody import CheckFailed
from custody.kit import sha256_bytes
from custody.kit.result import Standing


def not_applicable(name: str, benchmark: NotApplicable) -> BenchmarkResult:
    return _result(name, NOT_APPLICABLE, reason=benchmark.reason)


def stopped(name: str, reason: str | None, detail: str | None, build: BuildRecord | None) -> BenchmarkResult:
    return _result(name, NOT_RUN, reason=reason or NOT_SELECTED, detail=detail, **_built(build))


def tested(build: BuildRecord, arms: Mapping[ArmName, ArmRecord]) -> BenchmarkResult:
    pooled = arms["pooled"]
    if pooled.outcome is None:
        raise CheckFailed(f"the pooled test of {build.benchmark} has no outcome")
    standing = tested_standing(build, pooled.tool_sha256)
    return _result(build.benchmark, pooled.outcome.status, **_built(build) | {"standing": standing}, arms=dict(arms))


def tested_standing(build: BuildRecord, tool_sha256: str | None) -> Standing:
    """Only the pinned tool can give a `locked` verdict."""
    return "pinned" if build.standing == "locked" and tool_sha256 is None else build.standing


def weakest_standing(results: Iterable[BenchmarkResult]) -> Standing:
    order: tuple[Standing, ...] = ("exploratory", "pinned", "locked")
    found = {result.standing for result in results if result.arms}
    return next((standing for standing in order if standing in found), "exploratory")


def _built(build: BuildRecord | None) -> dict[str, Any]:
    if build is None:
        return {}
    return {"standing": build.standing, "build_sha256": sha256_bytes(record_bytes(build)), "notes": build.notes}


def _result(name: str, status: Any, **fields: Any) -> BenchmarkResult:
    return BenchmarkResult("crosswalk_result_v1", name, status, **fields)

"""A benchmark's result, and a run's standing, as pure functions of the records. `verify` calls the same ones."""

from collections.abc import Iterable, Mapping
from typing import Any

from crosswalk.builders.build import parser_failure
from crosswalk.errors import NotRun
from crosswalk.formats.batch_v1 import NotApplicable
from crosswalk.formats.records_v1 import NOT_APPLICABLE, NOT_RUN, Arm, ArmName, BuildRecord, Result, record_bytes
from custody import BadInput, CheckFailed, CustodyError
from custody.kit import sha256_bytes
from custody.kit.result import Standing

NOT_SELECTED = "not selected"


def not_applicable(name: str, benchmark: NotApplicable) -> Result:
    return _result(name, NOT_APPLICABLE, reason=benchmark.reason)


def not_run(name: str, failure: CustodyError | None, build: BuildRecord | None) -> Result:
    """Only the contract's own stops have a detail: other messages name the user's paths."""
    if isinstance(failure, NotRun):
        return stopped(name, failure.reason, failure.summary, build)
    reasons = {BadInput: "unusable input", CheckFailed: NotRun.reason, CustodyError: "the run failed"}
    reason = next((words for kind, words in reasons.items() if isinstance(failure, kind)), NOT_SELECTED)
    return stopped(name, reason, None, build)


def stopped(name: str, reason: str | None, detail: str | None, build: BuildRecord | None) -> Result:
    return _result(name, NOT_RUN, reason=reason or NOT_SELECTED, detail=detail, **_built(build))


def unparsed(build: BuildRecord) -> Result:
    return not_run(build.benchmark, parser_failure(build), build)


def tested(build: BuildRecord, arms: Mapping[ArmName, Arm]) -> Result:
    pooled = arms["pooled"]
    if pooled.outcome is None:
        raise CheckFailed(f"the pooled test of {build.benchmark} has no outcome")
    standing = tested_standing(build, pooled.tool_sha256)
    return _result(build.benchmark, pooled.outcome.status, **_built(build) | {"standing": standing}, arms=dict(arms))


def tested_standing(build: BuildRecord, tool_sha256: str | None) -> Standing:
    """Only the pinned tool can give a `locked` verdict."""
    return "pinned" if build.standing == "locked" and tool_sha256 is None else build.standing


def weakest_standing(results: Iterable[Result]) -> Standing:
    order: tuple[Standing, ...] = ("exploratory", "pinned", "locked")
    found = {result.standing for result in results if result.arms}
    return next((standing for standing in order if standing in found), "exploratory")


def _built(build: BuildRecord | None) -> dict[str, Any]:
    if build is None:
        return {}
    return {"standing": build.standing, "build_sha256": sha256_bytes(record_bytes(build)), "notes": build.notes}


def _result(name: str, status: Any, **fields: Any) -> Result:
    return Result("crosswalk_result_v1", name, status, **fields)

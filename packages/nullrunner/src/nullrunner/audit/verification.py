"""`verify`: check the sums, rebuild every control file from the source, and derive the outcome again."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from custody import BadInput, CheckFailed, read_pinned, sha256_file
from custody.kit import SUMS_NAME, StrPath, compare_sums, require_sha256, sha256_bytes
from custody.kit.code import Code, code_notes
from custody.kit.folders import SUPERSEDED, holds, read_json
from custody.kit.result import lock_notes, read_result, require_same
from nullrunner.audit import folder, selftests
from nullrunner.audit.steps import Done, Means, native_report, read_step
from nullrunner.audit.study import parse_study
from nullrunner.formats import nulltest_report, result_v1
from nullrunner.formats.plan_v1 import PACKAGES, SCHEMA, Plan
from nullrunner.tables.items import Reading, read_items, to_jsonl
from nullrunner.tables.reader import MAX_BYTES, parse_table
from nullrunner.views.page import REPORT_PAGE, render


@dataclass(frozen=True)
class Verified:
    """`sha256` is that of the folder's SHA256SUMS, and so stands for every file."""

    result: dict[str, Any]
    sha256: str
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Contents:
    """A folder's files, all of which agree with each other."""

    plan: Plan
    reading: Reading
    steps: Sequence[Done]
    result: dict[str, Any]
    explanation: Sequence[nulltest_report.Report]
    frozen_code: str | None

    @property
    def page(self) -> bytes:
        return render(self.result, result_v1.primary_report(self.steps), self.explanation).encode()


def verify(path: StrPath, *, sha256: str | None = None, lock: StrPath | None = None, replay: bool = False) -> Verified:
    """Check the folder of a run, a test or a self-test. Raises CheckFailed, naming the first thing that differs.

    A forgery that is consistent throughout is caught only by `sha256`, the digest that the run printed, or by `replay`,
    which tests every step again with our engine. `lock` says where the study's lock is now.
    """
    path = Path(path)
    if not (path / folder.PLAN).exists() and not folder.is_finished(path):
        raise BadInput(f"{path} is not a folder that nullrunner wrote: it has no {folder.PLAN}")
    if not folder.is_finished(path):
        raise CheckFailed(f"{path} has no {SUMS_NAME}. If its run was stopped, the same command finishes it.")
    digest = sha256_file(path / SUMS_NAME)
    require_sha256(path / SUMS_NAME, expected=sha256 or digest, found=digest)
    compare_sums(path).require(path / SUMS_NAME)
    stored, _ = read_result(path / folder.RESULT, schemas=(result_v1.RUN, result_v1.TEST, selftests.SCHEMA))
    if lock is not None and not stored.get("lock"):
        raise CheckFailed(f"{path} was not run under a lock")
    try:
        if stored["schema"] == selftests.SCHEMA:
            require_same(selftests.derive(path), stored)
            return Verified(stored, digest, ("A self-test has no step to replay.",) if replay else ())
        contents = check_contents(path)
    except (BadInput, KeyError, TypeError) as error:
        raise CheckFailed(f"{path} does not verify, because a file is missing or malformed: {error}") from error
    plan = contents.plan
    installed = Code.take(*PACKAGES).sha256
    notes = code_notes(plan.code, frozen=contents.frozen_code, now_installed=installed, lock=plan.lock)
    # Another version may lay the page out otherwise, and can hold it only to its sum.
    if (
        plan.kind == "run"
        and plan.code["sha256"] == installed
        and not holds(path / REPORT_PAGE, sha256_bytes(contents.page))
    ):
        raise CheckFailed(f"{path / REPORT_PAGE} is not the page that the result gives")
    if plan.lock:
        if plan.study is None:
            raise CheckFailed(f"{path} names a lock, and no study for it to be over")
        notes += lock_notes(plan.lock, beside=path, lock=lock, study=plan.study.sha256)
    if (path / SUPERSEDED).exists():
        notes.append(f"{SUPERSEDED}/ holds earlier attempts, which were not finished and are not used.")
    if replay:
        notes.append(_replay(contents))
    return Verified(stored, digest, tuple(notes))


def read_plan(path: Path) -> Plan:
    stored, _ = read_result(path / folder.PLAN, schemas=[SCHEMA])
    try:
        return msgspec.convert(stored, Plan)
    except msgspec.ValidationError as error:
        raise CheckFailed(f"{path / folder.PLAN} is malformed: {error}") from error


def check_contents(path: Path) -> Contents:
    """All but the sums, the lock and the installed code."""
    plan = read_plan(path)
    data = read_pinned(path / plan.source_copy, plan.source.sha256, limit=MAX_BYTES)
    table = parse_table(data, source=str(path / plan.source_copy), encoding=plan.options.encoding)
    options, frozen_code = plan.options, None
    if plan.study:
        text = plan.study.text.encode()
        study = parse_study(text, source=plan.study.name)
        require_same(sha256_bytes(text), plan.study.sha256, at="study.sha256")
        require_same(study.sha256, plan.source.sha256, at="source.sha256")
        options, frozen_code = study.options, study.code_sha256
    reading = read_items(table, options)
    require_same(dataclasses.asdict(reading.options), dataclasses.asdict(plan.options), at="options")
    require_same(sha256_bytes(to_jsonl(reading.items)), plan.items_sha256, at="items_sha256")

    steps = [read_step(path, step, plan) for step in plan.steps(reading.items)]
    stored, tables = read_json(path / folder.RESULT), []
    if plan.kind == "test":
        derived = result_v1.of_test(plan, reading, result_v1.primary_report(steps))
    else:
        derived, explanation = result_v1.of_run(plan, reading, steps), result_v1.explanation(plan, reading, steps)
        # These tables hold item text, which a message must not.
        if explanation != read_json(path / result_v1.EXPLAIN):
            raise CheckFailed(f"{path / result_v1.EXPLAIN} is not what the items and the primary report give")
        tables = explanation["cells"]
    if derived.get("explain") != stored.get("explain"):
        raise CheckFailed("the result does not verify: explain is not what the items and the report give")
    # Notes are advice, which a later version may word otherwise.
    require_same(derived | {"notes": stored["notes"]}, stored)
    return Contents(plan, reading, steps, stored, tables, frozen_code)


def _replay(contents: Contents) -> str:
    plan = contents.plan
    for step, done in zip(plan.steps(contents.reading.items), contents.steps, strict=True):
        again = native_report(step, done.items_sha256, plan, Means())
        if plan.options.engine == "native":
            require_same(again | {"version": done.report.get("version")}, done.report, at=f"{step.name}.report")
        elif found := nulltest_report.differences(again, done.report):
            raise CheckFailed(f"the replay of {step.name} differs in {len(found):,} figures. The first is {found[0]}")
    return f"Our engine replayed {len(contents.steps)} of {len(contents.steps)} steps, and every figure agrees."

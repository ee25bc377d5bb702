"""`verify`: check the sums, rebuild every control file from the source, and derive the outcome again."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from custody import BadInput, CheckFailed, read_pinned, sha256_file
from custody.kit import SUMS_NAME, StrPath, compare_sums, require_sha256, sha256_bytes
from custody.kit.code import Code, code_notes
from custody.kit.folders import SUPERSEDED, holds, read_json
from custody.kit.result import lock_notes, read_result, require_same
from nullrunner.audit import folder
from nullrunner.audit.controls import steps_of
from nullrunner.audit.steps import StepResources, native_report, read_step
from nullrunner.formats import explain_v1, nulltest_report, result_v1, selftest_v1
from nullrunner.formats.page_v1 import PAGE_RECORD, REPORT_PAGE
from nullrunner.formats.plan_v1 import PACKAGES, PLAN, AuditPlan, read_plan
from nullrunner.formats.result_v1 import RESULT
from nullrunner.formats.step_v1 import FinishedStep
from nullrunner.formats.study_v1 import parse_study
from nullrunner.tables.items import ItemReading, read_items, to_jsonl
from nullrunner.tables.reader import MAX_BYTES, parse_table
from nullrunner.views.page import render, views_sha256


@dataclass(frozen=True)
class Verified:
    """`sha256` is that of the folder's SHA256SUMS, and so stands for every file."""

    result: dict[str, Any]
    sha256: str
    notes: tuple[str, ...]


@dataclass(frozen=True)
class FolderContents:
    """A folder's files, all of which agree with each other."""

    plan: AuditPlan
    reading: ItemReading
    steps: Sequence[FinishedStep]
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
    if not (path / PLAN).exists() and not folder.is_finished(path):
        raise BadInput(f"{path} is not a folder that nullrunner wrote: it has no {PLAN}")
    if not folder.is_finished(path):
        raise CheckFailed(f"{path} has no {SUMS_NAME}. If its run was stopped, the same command finishes it.")
    digest = sha256_file(path / SUMS_NAME)
    require_sha256(path / SUMS_NAME, expected=sha256 or digest, found=digest)
    compare_sums(path).require(path / SUMS_NAME)
    stored, _ = read_result(path / RESULT, schemas=(result_v1.RUN, result_v1.TEST, selftest_v1.SCHEMA))
    if lock is not None and not stored.get("lock"):
        raise CheckFailed(f"{path} was not run under a lock")
    try:
        if stored["schema"] == selftest_v1.SCHEMA:
            require_same(selftest_v1.derive(path), stored)
            return Verified(stored, digest, ("A self-test has no step to replay.",) if replay else ())
        contents = check_contents(path)
    except (BadInput, KeyError, TypeError) as error:
        raise CheckFailed(f"{path} does not verify, because a file is missing or malformed: {error}") from error
    plan = contents.plan
    installed = Code.take(*PACKAGES).sha256
    notes = code_notes(plan.code, frozen=contents.frozen_code, now_installed=installed, lock=plan.lock)
    if plan.kind == "run":
        notes += _page_notes(path, contents, same_code=plan.code["sha256"] == installed)
    if plan.lock:
        if plan.study is None:
            raise CheckFailed(f"{path} names a lock, and no study for it to be over")
        notes += lock_notes(plan.lock, beside=path, lock=lock, study=plan.study.sha256)
    if (path / SUPERSEDED).exists():
        notes.append(f"{SUPERSEDED}/ holds earlier attempts, which were not finished and are not used.")
    if replay:
        notes.append(_replay(contents))
    return Verified(stored, digest, tuple(notes))


def check_contents(path: Path) -> FolderContents:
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

    steps = [read_step(path, step, plan) for step in steps_of(plan, reading.items)]
    stored, primary, tables = read_json(path / RESULT), result_v1.primary_report(steps), []
    if plan.kind == "test":
        derived = result_v1.of_test(plan, reading, primary)
    else:
        derived = result_v1.of_run(plan, reading, steps)
        explanation = explain_v1.explanation(reading.items, primary, test=plan.options.test)
        # These tables hold item text, which a message must not.
        if explanation != read_json(path / explain_v1.EXPLAIN):
            raise CheckFailed(f"{path / explain_v1.EXPLAIN} is not what the items and the primary report give")
        tables = explanation["cells"]
    if derived.get("explain") != stored.get("explain"):
        raise CheckFailed("the result does not verify: explain is not what the items and the report give")
    # Notes are advice, which a later version may word otherwise.
    require_same(derived | {"notes": stored["notes"]}, stored)
    return FolderContents(plan, reading, steps, stored, tables, frozen_code)


def _page_notes(path: Path, contents: FolderContents, *, same_code: bool) -> list[str]:
    """The page can be made again only by the code and the views that made it."""
    if not same_code or read_json(path / PAGE_RECORD)["views_sha256"] != views_sha256():
        return [
            f"Another version made {REPORT_PAGE}, so the page was held to its sum, and not compared with the result."
        ]
    if not holds(path / REPORT_PAGE, sha256_bytes(contents.page)):
        raise CheckFailed(f"{path / REPORT_PAGE} is not the page that the result gives")
    return []


def _replay(contents: FolderContents) -> str:
    plan = contents.plan
    for step, done in zip(steps_of(plan, contents.reading.items), contents.steps, strict=True):
        again = native_report(step, done.items_sha256, plan, StepResources())
        if plan.options.engine == "native":
            require_same(again | {"version": done.report.get("version")}, done.report, at=f"{step.name}.report")
        elif found := nulltest_report.differences(again, done.report):
            raise CheckFailed(f"the replay of {step.name} differs in {len(found):,} figures. The first is {found[0]}")
    return f"Our engine replayed {len(contents.steps)} of {len(contents.steps)} steps, and every figure agrees."

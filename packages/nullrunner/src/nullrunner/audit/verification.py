"""`verify`: check the sums, rebuild every control file from the source, and derive the outcome again."""

import contextlib
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchfile import MAX_BYTES, parse_table
from custody import BadInput, CheckFailed, read_pinned, sha256_file
from custody.kit import SUMS_NAME, StrPath, require_sha256, sha256_bytes
from custody.kit.binding import binding_notes
from custody.kit.code import Code
from custody.kit.folders import SUPERSEDED, holds, read_json
from custody.kit.result import first_difference, read_result, require_same
from nullrunner.audit import folder
from nullrunner.audit.controls import AuditStep, steps_of
from nullrunner.audit.steps import StepResources, is_left_out, native_report, read_step
from nullrunner.formats import explain_v1, nulltest_report, picks_v1, result_v1, selftest_v1
from nullrunner.formats.page_v1 import PAGE_RECORD, REPORT_PAGE, PageRecord
from nullrunner.formats.plan_v1 import PACKAGES, PLAN, AuditPlan, read_plan
from nullrunner.formats.result_v1 import RESULT
from nullrunner.formats.step_v1 import FinishedStep
from nullrunner.formats.study_v1 import parse_study
from nullrunner.items.labelled import Items
from nullrunner.items.reading import ItemReading, read_items, to_jsonl
from nullrunner.stats.picks import pick_items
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
    picks: picks_v1.PicksRecord | None
    frozen_code: str | None

    def page(self, record: PageRecord) -> bytes:
        return render(self.result, result_v1.primary_report(self.steps), self.explanation, self.picks, record).encode()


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
    folder.require_sums(path)
    stored, _ = read_result(path / RESULT, schemas=(result_v1.RUN, result_v1.TEST, selftest_v1.SCHEMA))
    if lock is not None and not stored.get("lock"):
        raise CheckFailed(f"{path} was not run under a lock")
    try:
        if stored["schema"] == selftest_v1.SCHEMA:
            require_same(selftest_v1.derive(path), stored)
            return Verified(stored, digest, ("A self-test has no step to replay.",) if replay else ())
        contents = check_contents(path)
        plan = contents.plan
        page_notes = _page_notes(path, contents) if plan.kind == "run" else []
    except (BadInput, KeyError, TypeError) as error:
        raise CheckFailed(f"{path} does not verify, because a file is missing or malformed: {error}") from error
    if plan.lock and plan.study is None:
        raise CheckFailed(f"{path} names a lock, and no study for it to be over")
    study = plan.study.sha256 if plan.study else None
    notes = binding_notes(
        plan.lock, plan.code, packages=PACKAGES, frozen=contents.frozen_code, study=study, beside=path, named=lock
    )
    notes += page_notes
    if (path / SUPERSEDED).exists():
        notes.append(f"{SUPERSEDED}/ holds earlier attempts or stray files, which are no part of the result.")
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

    steps = [read_step(path, step, plan) for step in steps_of(plan, reading.items) if not is_left_out(path, step)]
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
    picks = _read_picks(path / picks_v1.PICKS, reading.items)
    return FolderContents(plan, reading, steps, stored, tables, picks, frozen_code)


def _read_picks(path: Path, items: Items) -> picks_v1.PicksRecord | None:
    """Release 1.0 saved none. A question's id may be its text, which a message must not hold."""
    if not path.exists():
        return None
    stored = read_json(path)
    with contextlib.suppress(IndexError, ValueError, ZeroDivisionError):
        if (derived := picks_v1.record(items, picks_v1.stated(stored))) == stored:
            return derived
    raise CheckFailed(f"{path} does not agree with the items and their keys")


def _page_notes(path: Path, contents: FolderContents) -> list[str]:
    """The page can be made again only by the code and the views that made it."""
    if contents.plan.code["sha256"] == Code.take(*PACKAGES).sha256:
        record = read_json(path / PAGE_RECORD)
        if record["views_sha256"] == views_sha256():
            if not holds(path / REPORT_PAGE, sha256_bytes(contents.page(record))):
                raise CheckFailed(f"{path / REPORT_PAGE} is not the page that the result gives")
            return []
    return [f"Another version made {REPORT_PAGE}, so the page was held to its sum, and not compared with the result."]


def _replay(contents: FolderContents) -> str:
    plan, items = contents.plan, contents.reading.items
    steps = {step.name: step for step in steps_of(plan, items)}
    for done in contents.steps:
        fault = _replay_fault(steps[done.name], done, plan)
        # Release 1.0 broke a paired test's tie for the worst cell in another order, on which no cell depends.
        if fault and (
            plan.options.test != "paired" or _replay_fault(steps[done.name], done, plan, ties_by_effect=True)
        ):
            raise CheckFailed(fault)
    if contents.picks and picks_v1.record(items, pick_items(items, seed=plan.options.seed)) != contents.picks:
        raise CheckFailed(f"the replay of the surface picker differs from {picks_v1.PICKS}")
    replayed = f"{len(contents.steps)} of {len(contents.steps)} steps{' and the picker' if contents.picks else ''}"
    return f"Our engine replayed {replayed}, and every figure agrees."


def _replay_fault(step: AuditStep, done: FinishedStep, plan: AuditPlan, *, ties_by_effect: bool = False) -> str | None:
    again = native_report(step, done.items_sha256, plan, StepResources(), ties_by_effect=ties_by_effect)
    if plan.options.engine == "native":
        again["version"] = done.report.get("version")
        difference = first_difference(again, done.report, at=f"{step.name}.report")
        return difference and f"the result does not verify: {difference}"
    found = nulltest_report.differences(again, done.report)
    return f"the replay of {step.name} differs in {len(found):,} figures. The first is {found[0]}" if found else None

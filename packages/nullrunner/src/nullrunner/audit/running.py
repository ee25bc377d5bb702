"""One test, or a whole run with its controls: read, hash, take the steps, seal."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Unpack

import msgspec

from benchfile import MAX_BYTES
from custody import BadInput
from custody.kit import StrPath, file_json, read_regular
from custody.kit.folders import keep, read_json
from custody.kit.result import fresh_name
from nullrunner.audit import folder, pinned
from nullrunner.audit.controls import AuditStep, steps_of
from nullrunner.audit.preparing import PreparedAudit, prepare, prepare_study
from nullrunner.audit.steps import Progress, StepResources, is_left_out, native_report, read_step, step_files, take_step
from nullrunner.audit.verification import Verified, check_contents, verify
from nullrunner.formats import explain_v1, picks_v1, result_v1
from nullrunner.formats.page_v1 import PAGE_RECORD, REPORT_PAGE, PageRecord
from nullrunner.formats.plan_v1 import PLAN, AuditPlan, PartOf, read_plan
from nullrunner.formats.result_v1 import RESULT
from nullrunner.formats.settings_v1 import AuditFlags, AuditSettings, from_flags
from nullrunner.formats.step_v1 import PRIMARY, FinishedStep
from nullrunner.items.labelled import Items, one_key_each
from nullrunner.items.reading import ItemReading
from nullrunner.stats.picks import pick_items
from nullrunner.views.page import views_sha256


def cue_test(
    file: StrPath,
    *,
    out: StrPath | None = None,
    explain: bool = False,
    tool: StrPath | None = None,
    jobs: int | None = None,
    timeout: float = pinned.TIMEOUT,
    progress: Progress | None = None,
    **flags: Unpack[AuditFlags],
) -> dict[str, Any]:
    """Test one file, with no controls, and return nulltest's report fields.

    With `out`, the evidence is sealed in that folder. The pinned tool's always is: by default, under `artifacts/`.
    """
    options = from_flags(flags, has_tool=tool is not None)
    resources = resources_for(options, tool, jobs, timeout, progress)
    result, _ = single_test(file, options, resources, out=out, explain=explain)
    return result


def single_test(
    file: StrPath, options: AuditSettings, resources: StepResources, *, out: StrPath | None, explain: bool
) -> tuple[dict[str, Any], Items]:
    """`cue_test`, which also gives the items: the terminal shows cue strings that the result need not hold."""
    if options.shuffle_within is not None:
        raise BadInput("--shuffle-within is for the control of `nullrunner run`; a test has no controls")
    ready = prepare("test", file, read_regular(file, limit=MAX_BYTES), options, explain=explain)
    if out is not None or resources.tool:
        out = Path(out or fresh_name("cue_test", ""))
        with folder.own_folder(out):
            result = _finished(out, ready.plan).result if folder.is_finished(out) else _carry_out(out, ready, resources)
        return result, ready.reading.items
    report = native_report(AuditStep(PRIMARY, ready.reading.items), ready.plan.items_sha256, ready.plan, resources)
    return result_v1.of_test(ready.plan, ready.reading, report), ready.reading.items


def run(
    file: StrPath | None = None,
    *,
    out: StrPath,
    study: StrPath | None = None,
    lock: StrPath | None = None,
    title: str | None = None,
    label_names: Sequence[str] | None = None,
    part_of: PartOf | None = None,
    notify: Callable[[str], None] | None = None,
    tool: StrPath | None = None,
    jobs: int | None = None,
    timeout: float = pinned.TIMEOUT,
    progress: Progress | None = None,
    **flags: Unpack[AuditFlags],
) -> dict[str, Any]:
    """The controls and then the primary test, sealed in the folder `out`. Returns its `result.json`.

    After a kill, the same call finishes the remaining steps. With a `study`, `file` only says where its input is now.
    `part_of` names a larger study, with the run's standing in it and the notes that must show with the outcome.
    `title` and `label_names`, label 0 first, word the page. `notify` is given each warning about the lock, and
    `verify`'s notes if the folder was finished already.
    """
    notify = functools.cache(notify or (lambda note: None))  # the lock and `verify` can give the same note
    try:
        part_of = msgspec.convert(part_of, PartOf | None)
    except msgspec.ValidationError as error:
        raise BadInput(f"part_of takes a name, a standing and notes: {error}") from error
    if study is None:
        if file is None:
            raise BadInput("name the file to audit, or a study with --study")
        if lock is not None:
            raise BadInput("a lock is over a study: name that with --study, or make one with `nullrunner freeze`")
        options = from_flags(flags, has_tool=tool is not None)
        resources = resources_for(options, tool, jobs, timeout, progress)
        ready = prepare("run", file, read_regular(file, limit=MAX_BYTES), options, part_of=part_of)
    else:
        ready = prepare_study(study, file, flags, out=out, lock=lock, part_of=part_of, notify=notify)
        resources = resources_for(ready.plan.options, tool, jobs, timeout, progress)
    page = _page_record(ready.reading, title, label_names)
    with folder.own_folder(Path(out)):
        if not folder.is_finished(Path(out)):
            return _carry_out(Path(out), ready, resources, page)
        found = _finished(Path(out), ready.plan, lock=lock)
    for note in found.notes:
        notify(note)
    if title or label_names:
        notify("A finished page is never written again, so it keeps the title and the names that it had.")
    return found.result


def resources_for(
    options: AuditSettings, tool: StrPath | None, jobs: int | None, timeout: float, progress: Progress | None
) -> StepResources:
    if (jobs is not None and jobs < 1) or not timeout > 0:
        raise BadInput("--jobs must be 1 or more, and --timeout more than 0")
    return StepResources(tool=pinned.tool_for(options, tool), jobs=jobs, timeout=timeout, progress=progress)


def _page_record(reading: ItemReading, title: str | None, label_names: Sequence[str] | None) -> PageRecord:
    if label_names is None:
        if _has_picks(reading) and reading.label_values == ("0", "1"):
            label_names = ["keyed option", "other options"]
    elif isinstance(label_names, str) or len(label_names) != 2 or not all(name.strip() for name in label_names):
        raise BadInput("--label-names takes two names, label 0 first, such as 'keyed option,other options'")
    names = [name.strip() for name in label_names] if label_names else None
    try:
        "".join([title or "", *(names or ())]).encode()
    except UnicodeError:
        raise BadInput("--title and --label-names must be text in UTF-8") from None
    return PageRecord(schema="nullrunner_page_v1", views_sha256=views_sha256(), title=title, label_names=names)


def _has_picks(reading: ItemReading) -> bool:
    return reading.options.test == "grouped" and one_key_each(reading.items)


def _finished(out: Path, plan: AuditPlan, *, lock: StrPath | None = None) -> Verified:
    if read_json(out / PLAN).get("schema") != plan.schema or not plan.asks_the_same(read_plan(out)):
        raise BadInput(f"{out} holds a finished result of another file, study or options: choose a new folder")
    return verify(out, lock=lock)


def _carry_out(
    out: Path, ready: PreparedAudit, resources: StepResources, page: PageRecord | None = None
) -> dict[str, Any]:
    plan, reading = ready.plan, ready.reading
    with folder.under_plan(out, plan.data):
        keep(out, plan.source_copy, ready.data)
        steps, names = [], [plan.source_copy]
        for step in steps_of(plan, reading.items):
            take_step(out, step, plan, resources, code=ready.code)
            names += step_files(out, step, plan)
            if is_left_out(out, step):
                note = f"The tool gave no --explain tables, which nulltest 1.2 lacks. Its output is in {step.name}/."
                reading = dataclasses.replace(reading, notes=(*reading.notes, note))
            else:
                steps.append(read_step(out, step, plan))
        files = _derived_files(plan, reading, steps, resources)
        if page:
            files[PAGE_RECORD] = page
        for name, value in files.items():
            keep(out, name, file_json(value))
        # Read back from the disk, so that the page and the sums are made only from a result that verifies.
        contents = check_contents(out)
        if page:
            keep(out, REPORT_PAGE, contents.page(page))
            names.append(REPORT_PAGE)
        folder.seal(out, [*names, *files])
        return contents.result


def _derived_files(
    plan: AuditPlan, reading: ItemReading, steps: Sequence[FinishedStep], resources: StepResources
) -> dict[str, object]:
    items, primary = reading.items, result_v1.primary_report(steps)
    if plan.kind == "test":
        return {RESULT: result_v1.of_test(plan, reading, primary)}
    files: dict[str, object] = {
        explain_v1.EXPLAIN: explain_v1.explanation(items, primary, test=plan.options.test),
        RESULT: result_v1.of_run(plan, reading, steps),
    }
    if _has_picks(reading):
        files[picks_v1.PICKS] = picks_v1.record(items, pick_items(items, seed=plan.options.seed, jobs=resources.jobs))
    return files

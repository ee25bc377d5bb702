"""One test, or a whole run with its controls: read, hash, take the steps, seal."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Unpack

import msgspec

from custody import BadInput, read_pinned, write_sums
from custody.kit import StrPath, file_json, read_regular, sha256_bytes
from custody.kit.code import Code
from custody.kit.folders import keep
from custody.kit.result import fresh_name, library_versions, lock_record, study_lock
from nullrunner.audit import folder, pinned
from nullrunner.audit.controls import AuditStep, steps_of
from nullrunner.audit.steps import Progress, StepResources, native_report, read_step, take_step
from nullrunner.audit.study import require_no_conflict
from nullrunner.audit.verification import check_contents, verify
from nullrunner.formats import explain_v1, result_v1
from nullrunner.formats.page_v1 import PAGE_RECORD, REPORT_PAGE, PageRecord
from nullrunner.formats.plan_v1 import PACKAGES, AuditPlan, PartOf, SourceFile, read_plan
from nullrunner.formats.result_v1 import RESULT
from nullrunner.formats.settings_v1 import AuditFlags, AuditSettings, from_flags
from nullrunner.formats.step_v1 import PRIMARY
from nullrunner.formats.study_v1 import read_study
from nullrunner.tables.items import ItemReading, Items, read_items, to_jsonl
from nullrunner.tables.reader import MAX_BYTES, parse_table, table_format
from nullrunner.views.page import views_sha256


@dataclass(frozen=True)
class PreparedAudit:
    plan: AuditPlan
    data: bytes
    reading: ItemReading
    code: Code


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
    return single_test(file, options, resources_for(options, tool, jobs, timeout, progress), out=out, explain=explain)[
        0
    ]


def single_test(
    file: StrPath, options: AuditSettings, resources: StepResources, *, out: StrPath | None, explain: bool
) -> tuple[dict[str, Any], Items]:
    """`cue_test`, which also gives the items: the terminal shows cue strings that the result need not hold."""
    if options.shuffle_within is not None:
        raise BadInput("--shuffle-within is for the control of `nullrunner run`; a test has no controls")
    ready = _prepare("test", file, read_regular(file, limit=MAX_BYTES), options, explain=explain)
    if out is not None or resources.tool:
        return _carry_out(Path(out or fresh_name("cue_test", "")), ready, resources), ready.reading.items
    report = native_report(AuditStep(PRIMARY, ready.reading.items), ready.plan.items_sha256, ready.plan, resources)
    return result_v1.of_test(ready.plan, ready.reading, report), ready.reading.items


def run(
    file: StrPath | None = None,
    *,
    out: StrPath,
    study: StrPath | None = None,
    part_of: PartOf | None = None,
    tool: StrPath | None = None,
    jobs: int | None = None,
    timeout: float = pinned.TIMEOUT,
    progress: Progress | None = None,
    **flags: Unpack[AuditFlags],
) -> dict[str, Any]:
    """The controls and then the primary test, sealed in the folder `out`. Returns its `result.json`.

    After a kill, the same call finishes the remaining steps. With a `study`, `file` only says where its input is now.
    `part_of` names a larger study, with the run's standing in it and the notes that must show with the outcome.
    """
    try:
        part_of = msgspec.convert(part_of, PartOf | None)
    except msgspec.ValidationError as error:
        raise BadInput(f"part_of takes a name, a standing and notes: {error}") from error
    if study is None:
        if file is None:
            raise BadInput("name the file to audit, or a study with --study")
        options = from_flags(flags, has_tool=tool is not None)
        resources = resources_for(options, tool, jobs, timeout, progress)
        ready = _prepare("run", file, read_regular(file, limit=MAX_BYTES), options, part_of=part_of)
        return _carry_out(Path(out), ready, resources)
    fixed, record = read_study(study)
    lock = study_lock(study, sha256=record.sha256)
    require_no_conflict(fixed, flags, source=study)
    resources = resources_for(fixed.options, tool, jobs, timeout, progress)
    file = file or Path(study).parent / fixed.file
    if table_format(str(file)) != table_format(fixed.file):
        raise BadInput(f"{file} would be read in another format than {fixed.file}, which {study} names: rename it")
    ready = _prepare("run", file, read_pinned(file, fixed.sha256, limit=MAX_BYTES), fixed.options, part_of=part_of)
    plan = dataclasses.replace(
        ready.plan,
        study=record,
        lock=lock_record(lock, beside=out) if lock else None,
        code=ready.code.record(frozen=fixed.code_sha256, lock=lock),
    )
    return _carry_out(Path(out), dataclasses.replace(ready, plan=plan), resources)


def resources_for(
    options: AuditSettings, tool: StrPath | None, jobs: int | None, timeout: float, progress: Progress | None
) -> StepResources:
    if (jobs is not None and jobs < 1) or not timeout > 0:
        raise BadInput("--jobs must be 1 or more, and --timeout more than 0")
    return StepResources(tool=pinned.tool_for(options, tool), jobs=jobs, timeout=timeout, progress=progress)


def _prepare(
    kind: Literal["run", "test"],
    file: StrPath,
    data: bytes,
    options: AuditSettings,
    *,
    explain: bool = False,
    part_of: PartOf | None = None,
) -> PreparedAudit:
    table = parse_table(data, source=str(file), encoding=options.encoding)
    reading, code = read_items(table, options), Code.take(*PACKAGES)
    plan = AuditPlan(
        kind=kind,
        source=SourceFile(Path(file).name, table.sha256),
        items_sha256=sha256_bytes(to_jsonl(reading.items)),
        options=reading.options,
        explain=explain,
        study=None,
        lock=None,
        code=code.record(frozen=None, lock=None),
        libraries=library_versions(*PACKAGES, "numba", "numpy", "scipy"),
        part_of=part_of,
    )
    return PreparedAudit(plan, data, reading, code)


def _carry_out(out: Path, ready: PreparedAudit, resources: StepResources) -> dict[str, Any]:
    plan, reading = ready.plan, ready.reading
    with folder.own_folder(out):
        if folder.is_finished(out):
            if not plan.asks_the_same(read_plan(out)):
                raise BadInput(f"{out} holds a finished result of another file, study or options: choose a new folder")
            return verify(out).result
        folder.begin(out, plan.data)
        keep(out, plan.source_copy, ready.data)
        steps = []
        for step in steps_of(plan, reading.items):
            take_step(out, step, plan, resources, check_code=ready.code.source.check)
            steps.append(read_step(out, step, plan))
        primary = result_v1.primary_report(steps)
        if plan.kind == "test":
            keep(out, RESULT, file_json(result_v1.of_test(plan, reading, primary)))
        else:
            keep(
                out,
                explain_v1.EXPLAIN,
                file_json(explain_v1.explanation(reading.items, primary, test=plan.options.test)),
            )
            keep(out, RESULT, file_json(result_v1.of_run(plan, reading, steps)))
        # Read back from the disk, so that the page and the sums are made only from a result that verifies.
        contents = check_contents(out)
        if plan.kind == "run":
            record = PageRecord(schema="nullrunner_page_v1", views_sha256=views_sha256(), title=None, label_names=None)
            keep(out, PAGE_RECORD, file_json(record))
            keep(out, REPORT_PAGE, contents.page)
        write_sums(out)
        return contents.result

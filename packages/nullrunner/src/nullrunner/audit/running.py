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
from nullrunner.audit.controls import PRIMARY, Step
from nullrunner.audit.steps import Means, Progress, native_report, read_step, take_step
from nullrunner.audit.study import read_study, require_no_conflict
from nullrunner.audit.verification import check_contents, read_plan, verify
from nullrunner.formats import result_v1
from nullrunner.formats.plan_v1 import PACKAGES, PartOf, Plan, Source
from nullrunner.formats.settings_v1 import Flags, Options, from_flags
from nullrunner.tables.items import Items, Reading, read_items, to_jsonl
from nullrunner.tables.reader import MAX_BYTES, parse_table
from nullrunner.views.page import REPORT_PAGE


@dataclass(frozen=True)
class Prepared:
    plan: Plan
    data: bytes
    reading: Reading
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
    **flags: Unpack[Flags],
) -> dict[str, Any]:
    """Test one file, with no controls, and return nulltest's report fields.

    With `out`, the evidence is sealed in that folder. The pinned tool's always is: by default, under `artifacts/`.
    """
    options = from_flags(flags, has_tool=tool is not None)
    return single_test(file, options, means_for(options, tool, jobs, timeout, progress), out=out, explain=explain)[0]


def single_test(
    file: StrPath, options: Options, means: Means, *, out: StrPath | None, explain: bool
) -> tuple[dict[str, Any], Items]:
    """`cue_test`, which also gives the items: the terminal shows cue strings that the result need not hold."""
    if options.shuffle_within is not None:
        raise BadInput("--shuffle-within is for the control of `nullrunner run`; a test has no controls")
    ready = _prepare("test", file, read_regular(file, limit=MAX_BYTES), options, explain=explain)
    if out is not None or means.tool:
        return _carry_out(Path(out or fresh_name("cue_test", "")), ready, means), ready.reading.items
    report = native_report(Step(PRIMARY, ready.reading.items), ready.plan.items_sha256, ready.plan, means)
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
    **flags: Unpack[Flags],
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
        means = means_for(options, tool, jobs, timeout, progress)
        ready = _prepare("run", file, read_regular(file, limit=MAX_BYTES), options, part_of=part_of)
        return _carry_out(Path(out), ready, means)
    fixed, record = read_study(study)
    lock = study_lock(study, sha256=record.sha256)
    require_no_conflict(fixed, flags, source=study)
    means = means_for(fixed.options, tool, jobs, timeout, progress)
    file = file or Path(study).parent / fixed.file
    if Path(file).suffix.lower() != Path(fixed.file).suffix.lower():
        raise BadInput(f"{file} would be read in another format than {fixed.file}, which {study} names: rename it")
    ready = _prepare("run", file, read_pinned(file, fixed.sha256, limit=MAX_BYTES), fixed.options, part_of=part_of)
    plan = dataclasses.replace(
        ready.plan,
        study=record,
        lock=lock_record(lock, beside=out) if lock else None,
        code=ready.code.record(frozen=fixed.code_sha256, lock=lock),
    )
    return _carry_out(Path(out), dataclasses.replace(ready, plan=plan), means)


def means_for(
    options: Options, tool: StrPath | None, jobs: int | None, timeout: float, progress: Progress | None
) -> Means:
    if (jobs is not None and jobs < 1) or not timeout > 0:
        raise BadInput("--jobs must be 1 or more, and --timeout more than 0")
    return Means(tool=pinned.tool_for(options, tool), jobs=jobs, timeout=timeout, progress=progress)


def _prepare(
    kind: Literal["run", "test"],
    file: StrPath,
    data: bytes,
    options: Options,
    *,
    explain: bool = False,
    part_of: PartOf | None = None,
) -> Prepared:
    table = parse_table(data, source=str(file), encoding=options.encoding)
    reading, code = read_items(table, options), Code.take(*PACKAGES)
    plan = Plan(
        kind=kind,
        source=Source(Path(file).name, table.sha256),
        items_sha256=sha256_bytes(to_jsonl(reading.items)),
        options=reading.options,
        explain=explain,
        study=None,
        lock=None,
        code=code.record(frozen=None, lock=None),
        libraries=library_versions(*PACKAGES, "numba", "numpy", "scipy"),
        part_of=part_of,
    )
    return Prepared(plan, data, reading, code)


def _carry_out(out: Path, ready: Prepared, means: Means) -> dict[str, Any]:
    plan, reading = ready.plan, ready.reading
    with folder.own_folder(out):
        if folder.is_finished(out):
            if not plan.asks_the_same(read_plan(out)):
                raise BadInput(f"{out} holds a finished result of another file, study or options: choose a new folder")
            return verify(out).result
        folder.begin(out, plan.data)
        keep(out, plan.source_copy, ready.data)
        steps = []
        for step in plan.steps(reading.items):
            take_step(out, step, plan, means, check_code=ready.code.source.check)
            steps.append(read_step(out, step, plan))
        if plan.kind == "test":
            keep(out, folder.RESULT, file_json(result_v1.of_test(plan, reading, result_v1.primary_report(steps))))
        else:
            keep(out, result_v1.EXPLAIN, file_json(result_v1.explanation(plan, reading, steps)))
            keep(out, folder.RESULT, file_json(result_v1.of_run(plan, reading, steps)))
        # Read back from the disk, so that the page and the sums are made only from a result that verifies.
        contents = check_contents(out)
        if plan.kind == "run":
            keep(out, REPORT_PAGE, contents.page)
        write_sums(out)
        return contents.result

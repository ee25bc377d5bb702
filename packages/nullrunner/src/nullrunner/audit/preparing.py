"""From a file and its flags, or from a study, to a plan. Nothing is written yet."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from benchfile import MAX_BYTES, parse_table, table_format
from benchfile.kit import loose
from custody import BadInput, read_pinned
from custody.kit import StrPath, sha256_bytes
from custody.kit.binding import Binding
from custody.kit.code import Code
from custody.kit.result import library_versions
from nullrunner.formats.plan_v1 import PACKAGES, AuditPlan, PartOf, SourceFile
from nullrunner.formats.settings_v1 import AuditFlags, AuditSettings, given
from nullrunner.formats.study_v1 import AuditStudy, read_study
from nullrunner.items.reading import ItemReading, read_items, to_jsonl


@dataclass(frozen=True)
class PreparedAudit:
    plan: AuditPlan
    data: bytes
    reading: ItemReading
    code: Code


def prepare(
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


def prepare_study(
    study: StrPath,
    file: StrPath | None,
    flags: AuditFlags,
    *,
    out: StrPath,
    lock: StrPath | None,
    part_of: PartOf | None,
    notify: Callable[[str], None],
) -> PreparedAudit:
    fixed, record = read_study(study)
    binding = Binding.find(study, sha256=record.sha256, named=lock)
    for warning in binding.warnings:
        notify(warning)
    _require_no_conflict(fixed, flags, source=study)
    file = file or Path(study).parent / fixed.file
    if table_format(str(file)) != table_format(fixed.file):
        raise BadInput(f"{file} would be read in another format than {fixed.file}, which {study} names: rename it")
    ready = prepare("run", file, read_pinned(file, fixed.sha256, limit=MAX_BYTES), fixed.options, part_of=part_of)
    lock_record, code = binding.records(ready.code, frozen=fixed.code_sha256, beside=out)
    return dataclasses.replace(ready, plan=dataclasses.replace(ready.plan, study=record, lock=lock_record, code=code))


def _require_no_conflict(study: AuditStudy, flags: AuditFlags, *, source: StrPath) -> None:
    for name, value in given(flags).items():
        fixed = getattr(study, name)
        # `freeze` writes a column's name, and a label, in its own spelling of what the flag gave.
        respelled = name.endswith(("_key", "_within", "_label")) and fixed is not None and loose(value) == loose(fixed)
        if value != fixed and not respelled:
            raise BadInput(
                f"--{name.replace('_', '-')} {value} conflicts with {source}, "
                f"which {'has none' if fixed is None else f'fixes {fixed}'}. Leave the flag out, or freeze a new study."
            )

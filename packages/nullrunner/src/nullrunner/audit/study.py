"""`freeze`, which writes a study file, and what flags may say beside one."""

import dataclasses
import os
from pathlib import Path
from typing import Any, Unpack

import tomli_w

from custody import BadInput, check_output, seal_bytes
from custody.kit import StrPath
from custody.kit.code import Code
from nullrunner.audit import pinned
from nullrunner.formats.plan_v1 import PACKAGES
from nullrunner.formats.settings_v1 import AuditFlags, engine_record, from_flags, given
from nullrunner.formats.study_v1 import SCHEMA, SECTIONS, AuditStudy
from nullrunner.tables.items import read_items
from nullrunner.tables.reader import loose, read_table


def freeze(file: StrPath, *, out: StrPath, tool: StrPath | None = None, **flags: Unpack[AuditFlags]) -> dict[str, Any]:
    """Seal a study for `file`, with every default written out. No statistic is computed."""
    check_output(out)
    options = from_flags(flags, has_tool=tool is not None)
    if tool is not None:
        pinned.tool_for(options, tool)
    table = read_table(file, encoding=options.encoding)
    reading, engine = read_items(table, options), engine_record(options)
    values = dataclasses.asdict(reading.options) | {
        "file": Path(
            os.path.relpath(Path(file).parent.resolve(), Path(out).parent.resolve()), Path(file).name
        ).as_posix(),
        "sha256": table.sha256,
        "tool_sha256": engine["tool_sha256"],
        "paired_tool_sha256": engine["paired_tool_sha256"],
        "code_sha256": Code.take(*PACKAGES).sha256,
    }
    sections = {name: {key: values[key] for key in keys if values[key] is not None} for name, keys in SECTIONS.items()}
    return {
        "path": str(out),
        "sha256": seal_bytes(out, tomli_w.dumps({"schema": SCHEMA, **sections}).encode()),
        "test": options.test,
        "n": len(reading.items),
        "keys": reading.keys(),
        "notes": list(reading.notes),
    }


def require_no_conflict(study: AuditStudy, flags: AuditFlags, *, source: StrPath) -> None:
    for name, value in given(flags).items():
        fixed = getattr(study, name)
        # `freeze` writes a column's name, and a label, in its own spelling of what the flag gave.
        respelled = name.endswith(("_key", "_within", "_label")) and fixed is not None and loose(value) == loose(fixed)
        if value != fixed and not respelled:
            raise BadInput(
                f"--{name.replace('_', '-')} {value} conflicts with {source}, "
                f"which {'has none' if fixed is None else f'fixes {fixed}'}. Leave the flag out, or freeze a new study."
            )

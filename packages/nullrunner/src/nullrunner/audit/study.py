"""`freeze`, which writes a study file that can be run."""

import dataclasses
import os
from pathlib import Path
from typing import Any, Unpack

import tomli_w

from benchfile import MAX_BYTES
from custody import BadInput, check_output, seal_bytes
from custody.kit import StrPath, read_regular
from nullrunner.audit import pinned
from nullrunner.audit.controls import run_steps
from nullrunner.audit.preparing import prepare
from nullrunner.formats.settings_v1 import AuditFlags, engine_record, from_flags
from nullrunner.formats.study_v1 import SCHEMA, SECTIONS, parse_study
from nullrunner.items.reading import ItemReading, to_jsonl


def freeze(file: StrPath, *, out: StrPath, tool: StrPath | None = None, **flags: Unpack[AuditFlags]) -> dict[str, Any]:
    """Seal a study for `file`, with every default written out. It refuses what `run` would, and gives no statistic."""
    check_output(out)
    options = from_flags(flags, has_tool=tool is not None)
    if tool is not None:
        pinned.tool_for(options, tool)
    ready = prepare("run", file, read_regular(file, limit=MAX_BYTES), options)
    reading, engine = ready.reading, engine_record(options)
    way = os.path.relpath(Path(file).parent.resolve(), Path(out).parent.resolve())
    values = dataclasses.asdict(reading.options) | {
        "file": Path(way, Path(file).name).as_posix(),
        "sha256": ready.plan.source.sha256,
        "tool_sha256": engine["tool_sha256"],
        "paired_tool_sha256": engine["paired_tool_sha256"],
        "code_sha256": ready.code.sha256,
    }
    sections = {name: {key: values[key] for key in keys if values[key] is not None} for name, keys in SECTIONS.items()}
    text = tomli_w.dumps({"schema": SCHEMA, **sections}).encode()
    # As `run` will read it: with the keys in the study's spelling, and not the flags'.
    again = prepare("run", file, ready.data, parse_study(text, source=str(out)).options)
    if again.plan.items_sha256 != ready.plan.items_sha256:
        raise BadInput(
            f"{file}: a study cannot name these columns so that they read the same. Give them plainer names."
        )
    _require_steps_fit(reading)
    return {
        "path": str(out),
        "sha256": seal_bytes(out, text),
        "test": options.test,
        "n": len(reading.items),
        "keys": reading.keys(),
        "notes": list(reading.notes),
    }


def _require_steps_fit(reading: ItemReading) -> None:
    """A planted cue makes a file larger, and can make more of its cells scorable."""
    from nullrunner.stats.engine import require_room  # numba takes a second to load

    for step in run_steps(reading.items, reading.options):
        to_jsonl(step.items)
        if reading.options.engine != "pinned":
            require_room(step.items, reading.options)

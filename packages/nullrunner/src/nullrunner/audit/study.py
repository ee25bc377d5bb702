"""A study file: the file to audit and its hash, the keys, the test and the seeds, fixed before the run."""

import dataclasses
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import msgspec
import tomli_w

from custody import BadInput, check_output, seal_bytes
from custody.kit import MIB, StrPath, decode_text, parse_digest, parse_toml, read_regular, sha256_bytes
from custody.kit.code import Code
from nullrunner.audit import pinned
from nullrunner.formats.plan_v1 import PACKAGES, StudyRecord
from nullrunner.formats.settings_v1 import Flags, Options, from_flags, given
from nullrunner.tables.items import read_items
from nullrunner.tables.reader import loose, read_table

SCHEMA = "nullrunner_study_v1"
MAX_STUDY_BYTES = MIB
SECTIONS = {
    "input": ("file", "sha256", "encoding"),
    "keys": ("text_key", "label_key", "stratum_key", "positive_label", "explode", "split"),
    "test": ("group_key", "pair_key", "shuffle_within", "n_perm", "alpha"),
    "seeds": ("seed", "shuffle_seed", "planted_seed"),
    "code": ("engine", "tool_sha256", "paired_tool_sha256", "code_sha256"),
}


@dataclass(frozen=True, kw_only=True)
class Study(Options):
    """`file` leads from the study's folder."""

    file: str
    sha256: str
    code_sha256: str | None = None

    @property
    def options(self) -> Options:
        return Options(**{field.name: getattr(self, field.name) for field in dataclasses.fields(Options)})


def freeze(file: StrPath, *, out: StrPath, tool: StrPath | None = None, **flags: Unpack[Flags]) -> dict[str, Any]:
    """Seal a study for `file`, with every default written out. No statistic is computed."""
    check_output(out)
    options = from_flags(flags, has_tool=tool is not None)
    if tool is not None:
        pinned.tool_for(options, tool)
    table = read_table(file, encoding=options.encoding)
    reading, engine = read_items(table, options), pinned.engine_record(options)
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


def read_study(path: StrPath) -> tuple[Study, StudyRecord]:
    data = read_regular(path, limit=MAX_STUDY_BYTES)
    study = parse_study(data, source=str(path))
    return study, StudyRecord(Path(path).name, sha256_bytes(data), data.decode())


def parse_study(data: bytes, *, source: str) -> Study:
    document = parse_toml(decode_text(data, source=source), source=source)
    if document.pop("schema", None) != SCHEMA:
        raise BadInput(f'{source} must begin with schema = "{SCHEMA}": make one with `nullrunner freeze`')
    values = {}
    for name, section in document.items():
        if name not in SECTIONS or not isinstance(section, dict):
            raise BadInput(f"{source}: {name!r} is not one of the sections {', '.join(SECTIONS)}")
        for key, value in section.items():
            if key not in SECTIONS[name]:
                raise BadInput(f"{source}: [{name}] has no {key!r}. It takes {', '.join(SECTIONS[name])}.")
            values[key] = value
    try:
        digests = {key: parse_digest(str(value)) for key, value in values.items() if key.endswith("sha256")}
        return msgspec.convert(values | digests, Study)
    except (msgspec.ValidationError, BadInput) as error:
        raise BadInput(f"{source}: {error}".replace("`$.", "`")) from error


def require_no_conflict(study: Study, flags: Flags, *, source: StrPath) -> None:
    for name, value in given(flags).items():
        fixed = getattr(study, name)
        # `freeze` writes a column's name, and a label, in its own spelling of what the flag gave.
        respelled = name.endswith(("_key", "_within", "_label")) and fixed is not None and loose(value) == loose(fixed)
        if value != fixed and not respelled:
            raise BadInput(
                f"--{name.replace('_', '-')} {value} conflicts with {source}, "
                f"which {'has none' if fixed is None else f'fixes {fixed}'}. Leave the flag out, or freeze a new study."
            )

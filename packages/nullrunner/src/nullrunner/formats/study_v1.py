"""A study file: the file to audit and its hash, the keys, the test and the seeds, fixed before the run."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

import msgspec

from custody import BadInput
from custody.kit import MIB, StrPath, decode_text, parse_digest, parse_toml, read_regular, sha256_bytes
from nullrunner.formats.plan_v1 import StudyRecord
from nullrunner.formats.settings_v1 import AuditSettings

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
class AuditStudy(AuditSettings):
    """`file` leads from the study's folder."""

    file: str
    sha256: str
    code_sha256: str | None = None

    @property
    def options(self) -> AuditSettings:
        return AuditSettings(**{field.name: getattr(self, field.name) for field in dataclasses.fields(AuditSettings)})


def read_study(path: StrPath) -> tuple[AuditStudy, StudyRecord]:
    data = read_regular(path, limit=MAX_STUDY_BYTES)
    study = parse_study(data, source=str(path))
    return study, StudyRecord(Path(path).name, sha256_bytes(data), data.decode())


def parse_study(data: bytes, *, source: str) -> AuditStudy:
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
        return msgspec.convert(values | digests, AuditStudy)
    except (msgspec.ValidationError, BadInput) as error:
        raise BadInput(f"{source}: {error}".replace("`$.", "`")) from error

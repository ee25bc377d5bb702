"""A study is data: the TOML file, read and written."""

import importlib.resources
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec
import tomli_w

from custody import BadInput
from custody.kit import DIGEST, MIB, StrPath, decode_text, parse_toml, read_regular, sha256_bytes
from lmscore.formats.study_v1 import S, StudyFile, StudyV1
from lmscore.models.spec import RunSpec, converted

SHIPPED_DEFAULT = "smollm2"
EXPLORATORY = "exploratory"  # the name of the default, once flags have changed it


class ModelStudy(StudyV1[S], frozen=True, kw_only=True):
    """A study of either format, as the code runs it."""

    schema: Literal["model_study_v1", "model_study_v2"]  # type: ignore[assignment]
    run: RunSpec = RunSpec()


@dataclass(frozen=True)
class LocatedStudy:
    """A study file on disk. Its `paths` start from `folder`: its own, or for a shipped study the working folder."""

    file: StudyFile
    path: Path
    folder: Path


def shipped_studies(package: str) -> dict[str, Path]:
    folder = Path(str(importlib.resources.files(package)), "studies")
    return {path.stem: path for path in sorted(folder.glob("*.toml"), reverse=True)}


def read_study_file(study: StrPath, package: str) -> LocatedStudy:
    path, folder, shipped = Path(study), Path(study).parent, shipped_studies(package)
    if study in shipped:
        path, folder = shipped[str(study)], Path()
    elif not path.exists():
        raise BadInput(f"there is no study {study}: name {' or '.join(shipped)}, or a file that `freeze` wrote")
    data = read_regular(path, limit=MIB)
    decode_text(data, source=str(path), remedy="TOML is always UTF-8: save it so")
    return LocatedStudy(StudyFile(name=path.name, sha256=sha256_bytes(data), text=data.decode()), path, folder)


def parse_study(file: StudyFile, settings: type[S]) -> ModelStudy[S]:
    return to_study(parse_toml(file["text"].removeprefix("\ufeff"), source=file["name"]), settings, file["name"])


def to_study(value: dict[str, Any], settings: type[S], source: str) -> ModelStudy[S]:
    table, wanted = value.get("protocol"), settings.__struct_config__.tag
    if isinstance(table, dict) and table.get("name", wanted) != wanted:
        raise BadInput(f"{source} is a study of the protocol {table['name']!r}, and this command runs {wanted!r}")
    study = converted(_lower_digests(value, depth=3), ModelStudy[settings], source)  # type: ignore[valid-type]
    if study.schema == "model_study_v1" and (used := _later_keys_used(study)):
        raise BadInput(f'{source} sets {used[0]}, which model_study_v1 lacks: write schema = "model_study_v2"')
    return study


def in_fitting_format(study: ModelStudy[S]) -> ModelStudy[S]:
    return msgspec.structs.replace(study, schema="model_study_v2") if _later_keys_used(study) else study


def fixed_part(study: ModelStudy[S]) -> dict[str, Any]:
    """All but the paths, as JSON. A key that is newer than the first format stands only where it is used."""
    value: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(study))
    del value["paths"]
    for name, table in (("run", study.run), ("protocol", study.protocol)):
        for key, used in _later_keys(table).items():
            if not used:
                del value[name][key]
    return value


def study_text(study: ModelStudy[S]) -> str:
    value = _without_nulls({**fixed_part(study), "paths": study.paths or None})
    # A multi-line TOML string would turn CRLF into LF.
    return tomli_w.dumps(value, multiline_strings="\\r" not in tomli_w.dumps(value))


def _later_keys(table: msgspec.Struct) -> dict[str, bool]:
    """The keys that a table has gained since the first format, its oldest base class, and whether each is used."""
    first = next(kind for kind in type(table).__mro__ if msgspec.Struct in kind.__bases__)
    used = {}
    for field in msgspec.structs.fields(table):
        if field.name not in first.__annotations__:
            default = field.default_factory() if field.default is msgspec.NODEFAULT else field.default
            used[field.name] = getattr(table, field.name) != default
    return used


def _later_keys_used(study: ModelStudy[S]) -> list[str]:
    return [key for table in (study.run, study.protocol) for key, used in _later_keys(table).items() if used]


def _lower_digests(value: Any, depth: int) -> Any:
    if isinstance(value, dict) and depth:
        return {key: _lower_digests(child, depth - 1) for key, child in value.items()}
    return value.lower() if isinstance(value, str) and DIGEST.fullmatch(value) else value


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(child) for key, child in value.items() if child is not None}
    return value

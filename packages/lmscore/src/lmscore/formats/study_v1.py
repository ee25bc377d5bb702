"""A study is data: the TOML file, read and written."""

import importlib.resources
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Literal, TypedDict, TypeVar

import msgspec
import tomli_w

from custody import BadInput
from custody.kit import DIGEST, MIB, StrPath, decode_text, parse_toml, read_regular, sha256_bytes
from lmscore.models.spec import Digest, ModelSpec, RunSpec, converted

SHIPPED = ("smollm2", "raw260k")  # the first is the default
EXPLORATORY = "exploratory"  # the name of the default, once flags have changed it
MAX_STUDY_BYTES = MIB

S = TypeVar("S", bound=msgspec.Struct)
Pin = str | int


class Study(msgspec.Struct, Generic[S], frozen=True, kw_only=True, forbid_unknown_fields=True):
    """`pins` holds the protocol's inputs. `paths` only says where files lie, and is no part of what is fixed."""

    schema: Literal["model_study_v1"]
    name: str = "study"
    code_sha256: Digest | None = None
    model: ModelSpec = ModelSpec()
    run: RunSpec = RunSpec()
    protocol: S
    pins: dict[str, Pin] = {}
    paths: dict[str, str] = {}


class StudyFile(TypedDict):
    name: str
    sha256: str
    text: str


@dataclass(frozen=True)
class Located:
    """A study file on disk. Its `paths` start from `folder`: its own, or for a shipped study the working folder."""

    file: StudyFile
    path: Path
    folder: Path


def read_study_file(study: StrPath, package: str) -> Located:
    path = Path(study)
    folder = path.parent
    if study in SHIPPED:
        path, folder = Path(str(importlib.resources.files(package)), "studies", f"{study}.toml"), Path()
    elif not path.exists():
        raise BadInput(f"there is no study {study}: name {' or '.join(SHIPPED)}, or a file that `freeze` wrote")
    data = read_regular(path, limit=MAX_STUDY_BYTES)
    decode_text(data, source=str(path), remedy="TOML is always UTF-8: save it so")
    return Located(StudyFile(name=path.name, sha256=sha256_bytes(data), text=data.decode()), path, folder)


def parse_study(file: StudyFile, settings: type[S]) -> Study[S]:
    return to_study(parse_toml(file["text"].removeprefix("\ufeff"), source=file["name"]), settings, file["name"])


def to_study(value: dict[str, Any], settings: type[S], source: str) -> Study[S]:
    table, wanted = value.get("protocol"), settings.__struct_config__.tag
    if isinstance(table, dict) and table.get("name", wanted) != wanted:
        raise BadInput(f"{source} is a study of the protocol {table['name']!r}, and this command runs {wanted!r}")
    return converted(_lower_digests(value, depth=3), Study[settings], source)  # type: ignore[valid-type]


def fixed_part(study: Study[S]) -> dict[str, Any]:
    """All but the paths, as JSON."""
    value: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(study))
    del value["paths"]
    return value


def study_text(study: Study[S]) -> str:
    value = _without_nulls({**fixed_part(study), "paths": study.paths or None})
    return tomli_w.dumps(value, multiline_strings=all("\r" not in text for text in _strings(value)))


def _lower_digests(value: Any, depth: int) -> Any:
    if isinstance(value, dict) and depth:
        return {key: _lower_digests(child, depth - 1) for key, child in value.items()}
    return value.lower() if isinstance(value, str) and DIGEST.fullmatch(value) else value


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(child) for key, child in value.items() if child is not None}
    return value


def _strings(value: Any) -> list[str]:
    """A multi-line TOML string would turn CRLF into LF."""
    if isinstance(value, dict):
        return [text for child in value.values() for text in _strings(child)]
    return [value] if isinstance(value, str) else []

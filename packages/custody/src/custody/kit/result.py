"""What the results of all sibling packages have in common: standing, lock, and how they are compared."""

import dataclasses
import importlib.metadata
import os
import platform
import reprlib
import secrets
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict, cast

from custody.coverage import covering_deviation, covers, find_lock, lock_over
from custody.errors import BadInput, CheckFailed
from custody.locks import Lock, now, read_lock
from custody.pins import MIB, StrPath, parse_digest, read_regular, require_sha256, sha256_bytes
from custody.strictjson import strict_json

Standing = Literal["locked", "pinned", "exploratory"]
MAX_RESULT_BYTES = 2048 * MIB


class DeviationRecord(TypedDict):
    number: int
    name: str
    sha256: str
    text: str
    chained: bool
    step: str | None
    written_at: str | None


class LockRecord(TypedDict):
    """`path` leads from the result's folder to the lock file."""

    path: str
    document: str
    sha256: str
    lock_sha256: str
    pins: dict[str, str]
    deviations: list[DeviationRecord]


def standing(*, pinned: bool, locked: bool) -> Standing:
    return "exploratory" if not pinned else "locked" if locked else "pinned"


def study_lock(study: StrPath, *, sha256: str, named: StrPath | None = None) -> Lock | None:
    """The lock over a study file: the one that the user `named`, or else the one that is found."""
    return find_lock(study, sha256=sha256) if named is None else lock_over(named, sha256=sha256, study=study)


def lock_record(lock: Lock, *, beside: StrPath) -> LockRecord:
    """The lock as it stands, for a result in the folder `beside`."""
    return LockRecord(
        path=os.path.relpath(lock.path.resolve(), Path(beside).resolve()),
        document=lock.document.name,
        sha256=lock.sha256,
        lock_sha256=lock.lock_sha256,
        pins=dict(lock.pins),
        deviations=[cast(DeviationRecord, dataclasses.asdict(deviation)) for deviation in lock.deviations],
    )


def lock_notes(
    record: LockRecord, *, beside: StrPath, lock: StrPath | None = None, study: str | None = None
) -> list[str]:
    """Hold a recorded lock against the one on disk, and say which deviations are late.

    `lock` says where it is now. Left out, it is looked for where the run found it, and its absence is only noted.
    `study` is the SHA-256 of a study file that the lock must be over.
    """
    for number, deviation in enumerate(record["deviations"], 1):
        texts = (deviation["text"], "\ufeff" + deviation["text"])
        if deviation["number"] != number or deviation["sha256"] not in [sha256_bytes(text.encode()) for text in texts]:
            raise CheckFailed(f"lock.deviations[{number - 1}] differs from the deviation that was hashed")
    place = Path(beside, record["path"]) if lock is None else Path(lock)
    if lock is None and not os.path.lexists(place):
        absent = f"The lock {record['document']} is not at {place}, so neither it nor late deviations were checked."
        recorded = study_deviation(record, study) if study else None
        return [absent, came_by_deviation(recorded["name"])] if recorded else [absent]
    found = read_lock(place)
    if found.lock_sha256 != record["lock_sha256"]:
        raise CheckFailed(
            f"the result names another lock than {found.path}\n  recorded lock_sha256 {record['lock_sha256']}\n"
            f"  found    lock_sha256 {found.lock_sha256}\n  If its own lock has moved, say where it is now."
        )
    _require_kept(record["deviations"], found)
    count = len(record["deviations"])
    stood, late = dataclasses.replace(found, deviations=found.deviations[:count]), found.deviations[count:]
    if study is not None and not covers(stood, study):
        raise CheckFailed(
            f"the lock {found.path} is not over this study: when the run began, it nowhere gave the SHA-256 {study}"
        )
    require_same({**lock_record(stood, beside=beside), "path": record["path"]}, record, at="lock")
    notes = [f"{deviation.name} is late: it was written after this run began." for deviation in late]
    if study is not None and (covering := covering_deviation(stood, study)):
        notes.insert(0, came_by_deviation(covering.name))
    return notes


def study_deviation(record: LockRecord, study: str) -> DeviationRecord | None:
    """The deviation by which the study with this SHA-256 came, from a result alone.

    A result does not hold the lock's document, so a digest that a deviation repeats from it counts as new.
    """
    if study in (record["sha256"], *record["pins"].values()):
        return None
    return next((deviation for deviation in record["deviations"] if study in deviation["text"].lower()), None)


def came_by_deviation(name: str) -> str:
    return f"The study is not the one first locked: it came by {name}."


def _require_kept(recorded: Sequence[DeviationRecord], lock: Lock) -> None:
    """The chain cannot show that its last links were removed or written again. A result that recorded them can."""
    present = {deviation.number: deviation.sha256 for deviation in lock.deviations}
    for deviation in recorded:
        if present.get(deviation["number"]) != deviation["sha256"]:
            fate = "was replaced since" if deviation["number"] in present else "is gone"
            raise CheckFailed(
                f"{lock.folder / deviation['name']} stood when the run began, and {fate}\n"
                f"  Restore it and its hash file. Its SHA-256 was {deviation['sha256']}, "
                f"and the result holds its text in lock.deviations[{deviation['number'] - 1}]."
            )


def library_versions(*names: str) -> dict[str, str]:
    return {"python": platform.python_version(), **{name: importlib.metadata.version(name) for name in names}}


def fresh_name(stem: str, suffix: str) -> Path:
    """The default output: a new name under `artifacts/`."""
    moment = now().replace("-", "").replace(":", "")
    return Path("artifacts", f"{stem}_{moment}_{secrets.token_hex(3)}{suffix}")


def read_result(path: StrPath, *, schemas: Collection[str], sha256: str | None = None) -> tuple[dict[str, Any], str]:
    """A stored result of one of these schemas, and its SHA-256, which must be `sha256` if the reader has one."""
    data = read_regular(path, limit=MAX_RESULT_BYTES)
    found = sha256_bytes(data)
    if sha256 is not None:
        require_sha256(path, expected=parse_digest(sha256), found=found)
    value = strict_json(data, source=str(path))
    schema = value.get("schema") if isinstance(value, dict) else None
    if not isinstance(schema, str) or schema not in schemas:
        raise BadInput(f"{path} has the schema {reprlib.repr(schema)}; this command reads {', '.join(sorted(schemas))}")
    return value, found


def require_same(derived: object, stored: object, *, at: str = "") -> None:
    difference = first_difference(derived, stored, at=at)
    if difference:
        raise CheckFailed(f"the result does not verify: {difference}")


def first_difference(expected: object, found: object, *, at: str = "") -> str | None:
    """Where two JSON values first differ, in words. Types count: 1, 1.0 and true all differ."""
    if isinstance(expected, Mapping) and isinstance(found, Mapping):
        for key in {**expected, **found}:
            place = f"{at}.{key}" if at else str(key)
            if key not in found or key not in expected:
                return f"{place} is {'missing' if key in expected else 'not expected'}"
            if difference := first_difference(expected[key], found[key], at=place):
                return difference
        return None
    if isinstance(expected, list | tuple) and isinstance(found, list | tuple):
        for index, pair in enumerate(zip(expected, found, strict=False)):
            if difference := first_difference(*pair, at=f"{at}[{index}]"):
                return difference
        return None if len(expected) == len(found) else f"{at} should have {len(expected)} entries, not {len(found)}"
    if type(expected) is type(found) and expected == found:
        return None
    brief = reprlib.Repr()
    brief.maxstring = 120
    difference = f"{at or 'the value'} should be {brief.repr(expected)}, not {brief.repr(found)}"
    if type(expected) is float and type(found) is int and expected == found:
        return f"{difference}. A tool such as jq rewrites numbers so: use the file as it was sealed"
    return difference

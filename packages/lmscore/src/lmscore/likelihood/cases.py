"""Cases: the contract's six, and the reading of anyone's own."""

import gzip
import io
import reprlib
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from custody import BadInput, strict_json
from custody.kit import MIB, decode_text
from lmscore.likelihood import contract

MAX_CASES_BYTES = 128 * MIB
MAX_CANDIDATES_A_CASE = 10_000
MAX_CANDIDATES = 500_000

_OTHER_FORMATS = {b"PK\x03\x04": "an Excel workbook (.xlsx) or another ZIP archive", b"PAR1": "a Parquet file"}
_REQUIRED, _OPTIONAL = ("id", "prompt", "candidates"), ("correct", "kind")
_FORM = '{"id": "q1", "prompt": "2 + 2 =", "candidates": [" 4", " 5"], "correct": 0}'


@dataclass(frozen=True, slots=True)
class Case:
    """`candidates` are texts by class. Those given as a list have the classes "0", "1" and so on."""

    id: str
    kind: str | None
    prompt: str
    candidates: Mapping[str, str]
    correct: str | None


def contract_cases() -> list[Case]:
    texts = {
        name: dict(zip(contract.CANDIDATE_CLASSES, each, strict=True)) for name, each in contract.CANDIDATES.items()
    }
    scored = [row for row in contract.SOURCE_PROMPTS if row.id in texts]
    return [Case(row.id, row.kind, row.prompt, texts[row.id], contract.CORRECT_CLASS) for row in scored]


def cases_text(data: bytes, *, source: str, encoding: str) -> str:
    """The text of a file of cases, which may be compressed with gzip."""
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_CASES_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise BadInput(f"{source} is a gzip file that is damaged or cut short ({error}): copy it again") from error
        if len(data) > MAX_CASES_BYTES:
            raise BadInput(f"{source} unpacks to more than {MAX_CASES_BYTES // MIB} MiB, the limit: split it")
    for signature, name in _OTHER_FORMATS.items():
        if data.startswith(signature):
            raise BadInput(f"{source} is {name}, and cases are JSON Lines. Write one a line, such as {_FORM}")
    remedy = "Save it as UTF-8, or name its encoding with --encoding"
    return decode_text(data, source=source, encoding=encoding, remedy=remedy)


def parse_cases(text: str, *, source: str) -> tuple[list[Case], list[str]]:
    """The cases of JSON Lines or of one JSON array, and warnings."""
    cases: dict[str, Case] = {}
    unused: set[str] = set()
    candidates = 0
    for where, value in _values(text, source):
        fields = _fields(value, where)
        unused |= fields.keys() - {*_REQUIRED, *_OPTIONAL}
        case = _case(fields, where)
        if case.id in cases:
            raise BadInput(f"{where}: the id {case.id!r} is that of an earlier case too")
        cases[case.id] = case
        candidates += len(case.candidates)
        if candidates > MAX_CANDIDATES:
            raise BadInput(f"{source} has more than {MAX_CANDIDATES:,} candidates in all, the limit: split it")
    if not cases:
        raise BadInput(f"{source} holds no case. Write one a line, such as {_FORM}")
    warnings = []
    if unused:
        names = ", ".join(map(repr, sorted(unused)[:10]))
        warnings.append(f"{source}: these keys are not used: {names}. The right answer goes under 'correct'.")
    return list(cases.values()), warnings


def _values(text: str, source: str) -> Iterator[tuple[str, Any]]:
    if text.lstrip().startswith("["):
        for number, value in enumerate(strict_json(text, source=source), 1):
            yield f"{source}, case {number}", value
        return
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line.strip():
            where = f"{source}, line {number}"
            try:
                value = strict_json(line.rstrip("\n"), source=where)
            except BadInput as error:
                raise BadInput(f"{error}\n  Each line must be one whole case, such as {_FORM}") from error
            yield where, value


def _fields(value: Any, where: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise BadInput(f"{where}: expected a case such as {_FORM}, found {reprlib.repr(value)}")
    fields = {_plain(key): child for key, child in value.items()}
    if len(fields) < len(value):
        raise BadInput(f"{where}: two of the keys {reprlib.repr(list(value))} differ only in case or spaces")
    for key in _REQUIRED:
        if key not in fields:
            raise BadInput(
                f"{where}: {key!r} is missing, among the keys {reprlib.repr(list(value))}. A case is {_FORM}"
            )
    return fields


def _case(fields: Mapping[str, Any], where: str) -> Case:
    name, kind, given = fields["id"], fields.get("kind"), fields["candidates"]
    if type(name) not in (str, int) or name == "":
        raise BadInput(f"{where}: the id must be a text or an integer, and is {reprlib.repr(name)}")
    if not isinstance(given, list | dict) or not given:
        raise BadInput(f"{where}: candidates must be a list of texts or texts by class, and is {reprlib.repr(given)}")
    if len(given) > MAX_CANDIDATES_A_CASE:
        raise BadInput(f"{where}: {len(given):,} candidates, and the limit for one case is {MAX_CANDIDATES_A_CASE:,}")
    candidates = given if isinstance(given, dict) else {str(index): text for index, text in enumerate(given)}
    texts = {"the prompt": fields["prompt"], **{f"candidate {key!r}": text for key, text in candidates.items()}}
    for what, text in {**texts, "the kind": "" if kind is None else kind}.items():
        if not isinstance(text, str):
            raise BadInput(f"{where}: {what} must be a text in quotes, and is {reprlib.repr(text)}")
    return Case(str(name), kind, fields["prompt"], candidates, _correct(fields.get("correct"), given, where))


def _correct(value: Any, given: list[str] | dict[str, str], where: str) -> str | None:
    classes = list(given) if isinstance(given, dict) else [str(index) for index in range(len(given))]
    if value is None:
        return None
    if isinstance(value, str):
        meant = [value] if value in classes else [name for name in classes if _plain(name) == _plain(value)]
        # In a list, "1" could be an index that was saved as text, or the text of another candidate.
        rivals = [str(at) for at, text in enumerate(given) if isinstance(given, list) and _plain(text) == _plain(value)]
    else:
        whole = type(value) is int or (type(value) is float and value.is_integer())  # pandas saves 1 as 1.0
        meant = [classes[int(value)]] if whole and 0 <= value < len(classes) else []
        rivals = [str(int(value))] if whole and str(int(value)) in classes else []
    if len(meant) != 1:
        named = f", or one of the classes {reprlib.repr(classes)}" if isinstance(given, dict) else ""
        raise BadInput(
            f"{where}: correct is {reprlib.repr(value)}; expected an index from 0 to {len(given) - 1}{named}"
        )
    if rivals and meant != rivals:
        remedy = "Give the class, in quotes" if isinstance(given, dict) else "Give the index, without quotes"
        raise BadInput(
            f"{where}: correct is {value!r}, which could mean candidate {meant[0]} or {rivals[0]}. {remedy}."
        )
    return meant[0]


def _plain(text: str) -> str:
    return text.strip().casefold()

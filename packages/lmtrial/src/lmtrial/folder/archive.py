"""The sealed files of a trial: where each lies, and reading and writing it. Each is written once, and whole."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from custody import BadInput, CheckFailed, read_pinned, seal_bytes, strict_json
from custody.kit import MIB, StrPath, decode_text, file_json, is_litter, read_regular, sha256_bytes
from lmtrial.core.records import CellPin, TrialPlan
from lmtrial.core.rows import (
    AnswerRow,
    PartHeader,
    PromptRow,
    PromptsHeader,
    Question,
    QuestionsHeader,
    ResponseRow,
    ScoresHeader,
)
from lmtrial.core.scores import Mark
from lmtrial.formats.digests import questions_digest
from lmtrial.formats.records import as_stored, checked_fields, from_stored
from lmtrial.formats.tables import read_table, table_bytes
from lmtrial.tasks.prompts import Call, Script
from lmtrial.tasks.stored_prompts import calls_of, prompt_rows
from lmtrial.tasks.trialfile import TRIAL

OWN_FOLDERS = ("lock", "plans", "questions", "runs", "parts", "marks", "labels", "results")
LOCK, PLANS, QUESTIONS, RUNS, PARTS, MARKS, LABELS, RESULTS = OWN_FOLDERS
PRIVATE = "private"
REPORT = "report.html"
ATTRIBUTES, IGNORE = ".gitattributes", ".gitignore"
MAX_FILE_BYTES = 1024 * MIB

_FOR_GIT = {
    ATTRIBUTES: ["# These files are hashed, so git must not convert their line endings.", "* -text"],
    IGNORE: [
        "# A trial needs all of these, though a project often ignores such names.",
        *(f"!/{name}/{rest}" for name in OWN_FOLDERS for rest in ("", "**")),
        f"!/{REPORT}",
    ],
}
T = TypeVar("T", bound=msgspec.Struct)


@dataclass(frozen=True)
class Part:
    header: PartHeader
    rows: Sequence[AnswerRow]
    sha256: str = ""  # of its file, once it is sealed


def plan_name(digest: str) -> str:
    return f"{PLANS}/{digest[:16]}.json"


def questions_name(digest: str) -> str:
    return f"{QUESTIONS}/{digest[:16]}.parquet"


def prompts_name(digest: str) -> str:
    return f"{QUESTIONS}/{digest[:16]}.prompts.parquet"


def part_name(cell: CellPin, index: int) -> str:
    return f"{PARTS}/{cell.digest[:16]}/{index:04d}.parquet"


def scores_name(cell: CellPin, index: int) -> str:
    return f"{MARKS}/{(cell.scores or '')[:16]}/{index:04d}.parquet"


def record_bytes(record: msgspec.Struct) -> bytes:
    return file_json(as_stored(record))


class Archive:
    """Names lead from the trial's folder. What has been read once is kept."""

    def __init__(self, folder: StrPath) -> None:
        self.folder = Path(folder)
        if self.folder.name == TRIAL and self.folder.is_file():
            self.folder = self.folder.parent
        if not any(self.has(name) for name in (TRIAL, LOCK, RUNS)):
            raise BadInput(f"{self.folder} is not a trial's folder: it has no {TRIAL}. `lmtrial init` drafts one.")
        self._plans: dict[str, TrialPlan] = {}
        self._questions: dict[str, list[Question]] = {}
        self._prompts: dict[str, list[Call]] = {}

    @property
    def argument(self) -> str:
        """The folder as a command's argument, which must not look like a flag."""
        return f"./{self.folder}" if str(self.folder).startswith("-") else str(self.folder)

    def has(self, name: str) -> bool:
        return os.path.lexists(self.folder / name)

    def read(self, name: str) -> bytes:
        if not self.has(name):
            raise CheckFailed(f"{self.folder / name} is missing: restore it from a copy of the folder")
        return read_regular(self.folder / name, limit=MAX_FILE_BYTES)

    def read_record(self, name: str, kind: type[T]) -> T:
        with self._reading(name):
            return from_stored(strict_json(self.read(name), source="it"), kind)

    def read_fields(self, name: str, kind: type[T]) -> dict[str, Any]:
        """A record in the version in which it is stored."""
        with self._reading(name):
            return checked_fields(strict_json(self.read(name), source="it"), kind)

    @contextlib.contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except (BadInput, msgspec.ValidationError) as error:
            raise CheckFailed(
                f"{self.folder / name} is damaged, or is of a later version of lmtrial: {error}"
            ) from error

    def trial_text(self) -> str:
        """With any byte order mark, so that the text gives the file's bytes again."""
        data = read_regular(self.folder / TRIAL, limit=MIB)
        decode_text(data, source=str(self.folder / TRIAL), remedy="TOML is always UTF-8: save it so")
        return data.decode()

    def seal(self, name: str, data: bytes) -> bool:
        """False if the name is taken, as by a shard that got there first."""
        try:
            seal_bytes(self.folder / name, data)
        except BadInput:
            if not self.has(name):
                raise
            return False
        return True

    def own_files(self) -> list[str]:
        """All under lmtrial's own folders, but what a file browser left, and writes that were cut short."""
        paths = (path for name in OWN_FOLDERS for path in (self.folder / name).rglob("*") if not path.is_dir())
        names = (path.relative_to(self.folder).as_posix() for path in paths)
        return sorted(name for name in names if not is_litter(name) and not name.endswith(".custody-tmp"))

    def last_number(self, folder: str) -> int:
        """The highest number among a folder's files 0001, 0002 and so on, or 0 if it has no such file."""
        names = (re.fullmatch(r"([0-9]{4,9})\.\w+", path.name) for path in (self.folder / folder).glob("*"))
        return max((int(name[1]) for name in names if name), default=0)

    def keep_bytes_under_git(self) -> None:
        for name, lines in _FOR_GIT.items():
            path = self.folder / name
            there = path.read_bytes().splitlines() if path.exists() else []
            if lacking := [line for line in lines if line.encode() not in there]:
                with path.open("a") as stream:
                    stream.write("\n".join(["", *lacking, ""]))

    def plan(self, digest: str) -> TrialPlan:
        if digest not in self._plans:
            self._plans[digest] = self.read_record(plan_name(digest), TrialPlan)
            read_pinned(self.folder / plan_name(digest), digest)
        return self._plans[digest]

    def add_plan(self, plan: TrialPlan, questions: Sequence[Sequence[Question]]) -> str:
        for table, pin in zip(questions, plan.tasks.values(), strict=True):
            if not self.has(questions_name(pin.questions)):
                self.seal(questions_name(pin.questions), table_bytes(table, QuestionsHeader()))
        data = record_bytes(plan)
        self.seal(plan_name(sha256_bytes(data)), data)
        return sha256_bytes(data)

    def questions(self, digest: str) -> list[Question]:
        if digest not in self._questions:
            name = questions_name(digest)
            rows, _ = read_table(self.read(name), Question, QuestionsHeader, source=str(self.folder / name))
            if questions_digest(rows) != digest:
                raise CheckFailed(f"{self.folder / name} holds other questions than its plan pins")
            self._questions[digest] = rows
        return self._questions[digest]

    def add_prompts(self, script: Script) -> None:
        if not self.has(prompts_name(script.sha256)):
            self.seal(prompts_name(script.sha256), table_bytes(prompt_rows(script.calls), PromptsHeader()))

    def prompts(self, digest: str) -> list[Call] | None:
        """A call for each question, or None if they were not stored, as in a folder of the first version."""
        name = prompts_name(digest)
        if digest not in self._prompts and self.has(name):
            rows, _ = read_table(self.read(name), PromptRow, PromptsHeader, source=str(self.folder / name))
            try:
                calls, found = calls_of(rows)
            except ValueError as error:
                raise CheckFailed(f"{self.folder / name} is damaged: {error}") from error
            if found != digest:
                raise CheckFailed(f"{self.folder / name} holds other prompts than its plan pins")
            self._prompts[digest] = calls
        return self._prompts.get(digest)

    def missing_parts(self, cell: CellPin) -> list[int]:
        return [index for index in range(len(cell.parts)) if not self.has(part_name(cell, index))]

    def part(self, cell: CellPin, index: int, row: type[AnswerRow]) -> Part:
        name = part_name(cell, index)
        data = self.read(name)
        rows: Sequence[Any]
        rows, header = read_table(data, row, PartHeader, source=str(self.folder / name))
        if (header.cell, header.index) != (cell.digest, index):
            raise CheckFailed(f"{self.folder / name} is a part of another cell, or has another's name")
        return Part(header, rows, sha256_bytes(data))

    def add_part(self, cell: CellPin, part: Part) -> None:
        self.seal(part_name(cell, part.header.index), table_bytes(part.rows, part.header))

    def missing_scores(self, cell: CellPin) -> list[int]:
        """The parts whose marks are to be stored, and are not yet."""
        return [index for index in range(len(cell.parts)) if cell.scores and not self.has(scores_name(cell, index))]

    def scores(self, cell: CellPin, part: Part) -> list[Mark]:
        name = scores_name(cell, part.header.index)
        marks, header = read_table(self.read(name), Mark, ScoresHeader, source=str(self.folder / name))
        if header != _scores_header(cell, part, header.about) or len(marks) != len(part.rows):
            raise CheckFailed(
                f"{self.folder / name} does not hold the marks of {part_name(cell, part.header.index)}: one of the two "
                "was replaced. Restore it from a copy of the folder."
            )
        return marks

    def said_by_judge(self, cell: CellPin, index: int) -> dict[str, str]:
        name = scores_name(cell, index)
        return read_table(self.read(name), Mark, ScoresHeader, source=str(self.folder / name))[1].about

    def add_scores(self, cell: CellPin, part: Part, marks: Sequence[Mark], about: dict[str, str] | None = None) -> None:
        self.seal(scores_name(cell, part.header.index), table_bytes(marks, _scores_header(cell, part, about or {})))

    def keep_private_from_git(self) -> None:
        if not self.has(f"{PRIVATE}/.gitignore"):
            self.seal(f"{PRIVATE}/.gitignore", b"*\n")

    def add_private(self, rows: Sequence[AnswerRow]) -> str:
        """Responses that are not to be shared, under their own hash. One that follows thinking is a pair with it."""
        said = [(row.response or "", row.thinking) for row in rows if isinstance(row, ResponseRow)]
        data = file_json([response if thinking is None else [response, thinking] for response, thinking in said])
        self.keep_private_from_git()
        self.seal(f"{PRIVATE}/{sha256_bytes(data)[:16]}.json", data)
        return sha256_bytes(data)

    def whole_rows(self, part: Part) -> Sequence[AnswerRow] | None:
        """A part's rows with their private responses put back, or None if those are not in this copy of the folder."""
        if (digest := part.header.private_sha256) is None:
            return part.rows
        path = self.folder / PRIVATE / f"{digest[:16]}.json"
        if not path.exists():
            return None
        texts = strict_json(read_pinned(path, digest))
        if len(texts) != len(part.rows) or not all(isinstance(row, ResponseRow) for row in part.rows):
            raise CheckFailed(f"{path} does not hold one response for each row of its part")
        pairs = zip(part.rows, (text if isinstance(text, list) else (text, None) for text in texts), strict=True)
        return [msgspec.structs.replace(row, response=said[0], thinking=said[1], outcome=None) for row, said in pairs]


def _scores_header(cell: CellPin, part: Part, about: dict[str, str]) -> ScoresHeader:
    return ScoresHeader(scores=cell.scores or "", index=part.header.index, part_sha256=part.sha256, about=about)

"""The sealed files of a trial: where each lies, and reading and writing it. Each is written once, and whole."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from custody import BadInput, CheckFailed, read_pinned, seal_bytes, strict_json
from custody.kit import MIB, StrPath, decode_text, file_json, is_litter, read_regular, sha256_bytes
from lmtrial.core.records import CellPin, TrialPlan
from lmtrial.core.rows import (
    AnswerRow,
    ChoiceRow,
    PartHeader,
    Question,
    QuestionsHeader,
    ResponseRow,
    questions_digest,
    read_table,
    table_bytes,
)
from lmtrial.tasks.trialfile import TRIAL

LOCK, PLANS, QUESTIONS, RUNS, PARTS, RESULTS = OWN_FOLDERS = ("lock", "plans", "questions", "runs", "parts", "results")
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
T = TypeVar("T")


@dataclass(frozen=True)
class Part:
    header: PartHeader
    rows: Sequence[AnswerRow]


def plan_name(digest: str) -> str:
    return f"{PLANS}/{digest[:16]}.json"


def questions_name(digest: str) -> str:
    return f"{QUESTIONS}/{digest[:16]}.parquet"


def part_name(cell: CellPin, index: int) -> str:
    return f"{PARTS}/{cell.digest[:16]}/{index:04d}.parquet"


def record_bytes(record: object) -> bytes:
    return file_json(msgspec.to_builtins(record))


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
        try:
            return msgspec.convert(strict_json(self.read(name), source="it"), kind)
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
        """Of the files named 0001, 0002 and so on. 0 if there is none."""
        names = (re.fullmatch(r"([0-9]{4,9})\.\w+", path.name) for path in (self.folder / folder).glob("*"))
        return max((int(name[1]) for name in names if name), default=0)

    def keep_bytes_under_git(self) -> None:
        for name, lines in _FOR_GIT.items():
            path = self.folder / name
            if lines[-1].encode() not in (path.read_bytes().splitlines() if path.exists() else []):
                with path.open("a") as stream:
                    stream.write("\n".join(["", *lines, ""]))

    def plan(self, digest: str) -> TrialPlan:
        if digest not in self._plans:
            self._plans[digest] = self.read_record(plan_name(digest), TrialPlan)
            read_pinned(self.folder / plan_name(digest), digest)
        return self._plans[digest]

    def add_plan(self, plan: TrialPlan, questions: Sequence[Sequence[Question]]) -> str:
        for table, pin in zip(questions, plan.tasks.values(), strict=True):
            if not self.has(questions_name(pin.questions)):
                self.seal(questions_name(pin.questions), table_bytes(table, QuestionsHeader("trial_questions_v1")))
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

    def missing_parts(self, cell: CellPin) -> list[int]:
        return [index for index in range(len(cell.parts)) if not self.has(part_name(cell, index))]

    def part(self, cell: CellPin, index: int, *, choice: bool) -> Part:
        name = part_name(cell, index)
        rows: Sequence[AnswerRow]
        if choice:
            rows, header = read_table(self.read(name), ChoiceRow, PartHeader, source=str(self.folder / name))
        else:
            rows, header = read_table(self.read(name), ResponseRow, PartHeader, source=str(self.folder / name))
        if (header.cell, header.index) != (cell.digest, index):
            raise CheckFailed(f"{self.folder / name} is a part of another cell, or has another's name")
        return Part(header, rows)

    def add_part(self, cell: CellPin, part: Part) -> None:
        self.seal(part_name(cell, part.header.index), table_bytes(part.rows, part.header))

    def keep_private_from_git(self) -> None:
        if not self.has(f"{PRIVATE}/.gitignore"):
            self.seal(f"{PRIVATE}/.gitignore", b"*\n")

    def add_private(self, responses: Sequence[str]) -> str:
        """Responses that are not to be shared, under their own hash."""
        data = file_json(list(responses))
        self.keep_private_from_git()
        self.seal(f"{PRIVATE}/{sha256_bytes(data)[:16]}.json", data)
        return sha256_bytes(data)

    def private(self, digest: str) -> list[str] | None:
        path = self.folder / PRIVATE / f"{digest[:16]}.json"
        responses: list[str] | None = strict_json(read_pinned(path, digest)) if path.exists() else None
        return responses

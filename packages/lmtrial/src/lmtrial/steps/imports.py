"""`verify` for imported answers: their files against their pins, and the stored rows against those files."""

import functools
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from custody import BadInput, CheckFailed, sha256_file
from lmtrial.findings import Findings
from lmtrial.folder.outside import differing_outside, is_outside
from lmtrial.sources.imported.model import difference, read_answers
from lmtrial.sources.imported.pins import must_travel, pinned_files
from lmtrial.sources.imported.reader import AnswersReader
from lmtrial.sources.source import CellWork
from lmtrial.tasks.preparation import PreparedTask


def imported_files(findings: Findings) -> dict[str, dict[str, str]]:
    """By cell, each with its hash."""
    cells = findings.plan.cells.items()
    return {name: pinned_files(findings.history, cell.answers) for name, cell in cells if cell.answers}


def import_notes(findings: Findings, tasks: Mapping[str, PreparedTask], *, same_code: bool) -> Iterator[str]:
    """The answers are read again for the `tasks` that are at hand."""
    reader, hash_of = AnswersReader(findings.marker.archive.folder), functools.cache(sha256_file)
    for name, files in imported_files(findings).items():
        cell = findings.plan.cells[name]
        if absent := _absent(findings, name, files, hash_of):
            yield f"{absent[0]} is not here, so it was not checked that the answers of {name} follow from it."
        elif cell.task in tasks and (
            fault := _difference(findings, CellWork(name, cell, tasks[cell.task]), reader, files)
        ):
            if same_code:
                raise CheckFailed(f"the answers of {name} do not follow from their files: {fault}")
            yield f"The files of {name} match their pins, but the code installed here reads them otherwise: {fault}"


def _absent(findings: Findings, cell: str, files: Mapping[str, str], hash_of: Callable[[Path], str]) -> list[str]:
    folder, absent = findings.marker.archive.folder, []
    for name, digest in files.items():
        if not os.path.lexists(folder / name):
            if must_travel(folder, name):
                raise CheckFailed(f"{folder / name} is missing: the answers of {cell} were imported from it")
            absent.append(name)
        elif (found := hash_of(folder / name)) != digest:
            remedy = "`lmtrial amend`, and run again" if findings.history.lock else "`lmtrial run`"
            if is_outside(folder, name):
                raise differing_outside(
                    folder / name, f" If it is meant to replace the answers of {cell}, use {remedy}."
                )
            raise CheckFailed(
                f"{folder / name} is not the file that the answers of {cell} were imported from\n"
                f"  expected SHA-256 {digest}\n  found    SHA-256 {found}\n"
                f"  Restore it; or, if it is meant to replace that one, use {remedy}."
            )
    return absent


def _difference(findings: Findings, work: CellWork, reader: AnswersReader, files: Mapping[str, str]) -> str | None:
    try:
        again = read_answers(reader, work, files, findings.trial.models[work.pin.model].think_end)
    except BadInput as error:
        return str(error)
    return difference(work, findings.marked(work.name).parts, again)

"""`report` and `export`: showing a folder that verifies, without ever making it fail."""

import fnmatch
import glob
import itertools
import os
import shlex
import stat
from pathlib import Path
from typing import Any

from custody import BadInput, CheckFailed, seal_bytes
from custody.kit import StrPath, sha256_bytes
from custody.kit.folders import claimed, holds
from lmtrial.findings import Findings
from lmtrial.folder.archive import OWN_FOLDERS, PRIVATE, REPORT, Archive
from lmtrial.folder.results import TOP_FILES, last_sealed, read_sums
from lmtrial.sources.local import model_paths
from lmtrial.steps.inputs import check_inputs
from lmtrial.steps.verification import sealed_findings
from lmtrial.views import page
from lmtrial.views.exports import documents, rows

_EXPORTS = {
    ".csv": rows.as_csv,
    ".parquet": rows.as_parquet,
    ".tex": documents.tex,
    ".md": documents.markdown,
    ".svg": page.claims_figure,
}


def report(folder: StrPath, *, out: StrPath | None = None) -> dict[str, Any]:
    """Put back a `report.html` that is missing or was changed, and write a fresh page to `out`, if that is given.

    `sealed_page` is `intact`, `restored`, or `lost` if only another version could make it again. `kept` is where a
    changed one was moved.
    """
    archive = Archive(folder)
    findings, own = _checked(archive), archive.folder / REPORT
    if out is not None and Path(out).resolve() == own.resolve():
        out = None
    if out is not None:
        _require_harmless(findings, Path(out))
    fresh, sealed = page.render(findings), read_sums(archive, last_sealed(archive))[REPORT]
    same = sha256_bytes(fresh) == sealed
    state, kept = "intact" if holds(own, sealed) else "restored" if same else "lost", None
    if state == "intact" and not same and page.is_page_of(findings, archive.read(REPORT)) is False:
        raise CheckFailed(f"{own} is not the page that the result gives")
    if state == "lost" and out is None:
        command = shlex.join(["lmtrial", "report", archive.argument, "--out", "fresh.html"])
        raise CheckFailed(
            f"{own} is missing or was changed, and this version does not give the page that was sealed. Restore it "
            f"from a copy, for `verify`. To read the results meanwhile: {command}"
        )
    if out is not None:
        _write(Path(out), fresh)
    if state == "restored":
        kept = _restore(own, fresh)
    path, digest = (own, sealed) if out is None else (out, sha256_bytes(fresh))
    return {"path": str(path), "sha256": digest, "sealed_page": state, "kept": kept}


def export(folder: StrPath, *, out: StrPath) -> dict[str, Any]:
    """By the suffix of `out`: rows as .csv or .parquet, tables as .tex or .md, or the claims' figure as .svg."""
    out = Path(out)
    suffix = out.suffix.lower()
    if suffix not in _EXPORTS:
        page_hint = " `lmtrial report --out` writes the page." if suffix in (".html", ".htm") else ""
        raise BadInput(
            f"--out {out} must end in .csv or .parquet (a row for each model and question), .tex or .md (the tables) "
            f"or .svg (the claims' figure).{page_hint}"
        )
    findings = _checked(Archive(folder))
    if suffix == ".svg" and not findings.result.claims:
        raise BadInput("the figure is of a trial's claims, and this one has none. .tex and .md give its accuracies.")
    _require_harmless(findings, out)
    return {"path": str(out), "format": suffix[1:], "sha256": _write(out, _EXPORTS[suffix](findings))}


def write_new_file(findings: Findings, out: Path, data: bytes) -> None:
    _require_harmless(findings, out)
    _write(out, data)


def _checked(archive: Archive) -> Findings:
    findings = sealed_findings(archive, with_report=False)
    check_inputs(findings, same_code=False, pick_again=False, read_again=False)
    return findings


def _require_harmless(findings: Findings, out: Path) -> None:
    """A new file could pass for evidence, for an input that is absent, or for one more file of a task."""
    folder, trial = findings.marker.archive.folder.resolve(), findings.trial
    places = [*OWN_FOLDERS, *TOP_FILES, PRIVATE]
    places += [place for table in trial.models_and_judges.values() for place in model_paths(table).values()]
    places += [cell.answers.pattern for cell in findings.plan.cells.values() if cell.answers]
    for name, task in trial.tasks.items():
        if not task.hub:
            places += [task.file, *filter(None, [task.shots_file]), *findings.plan.tasks[name].other_files]
    target = out.resolve()
    for place in places:
        taken = (folder / place).resolve()
        if taken == folder and (target.parent != folder or out.suffix.lower() not in (".csv", ".parquet")):
            continue  # a task that reads the trial's own folder takes only the tables directly in it
        pattern = os.path.normpath(Path(glob.escape(str(folder)), place)).replace("**/", "")
        if Path(str(target).casefold()).is_relative_to(str(taken).casefold()) or fnmatch.fnmatch(str(target), pattern):
            raise BadInput(f"{out} would be taken for part of the trial, which has {place}: choose another place")


def _write(path: Path, data: bytes) -> str:
    """Whole or not at all, and never over another file. It is the user's to edit."""
    digest = seal_bytes(path, data)
    path.chmod(path.stat().st_mode | stat.S_IWUSR)
    return digest


def _restore(path: Path, data: bytes) -> str | None:
    with claimed(path.parent):
        kept = None
        if os.path.lexists(path):
            names = (path.with_name(f"report.changed-{number}.html") for number in itertools.count(1))
            kept = str(path.rename(next(name for name in names if not os.path.lexists(name))))
        seal_bytes(path, data)
    return kept

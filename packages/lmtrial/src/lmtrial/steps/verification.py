"""`verify`: every file against its hash, every record against the others, and every figure derived again."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import msgspec

from custody import BadInput, CheckFailed, sha256_file
from custody.kit import StrPath, compare, is_litter, parse_digest
from custody.kit.result import require_same
from lmtrial.core.result import TOLERANCE, TrialResult
from lmtrial.findings import Findings, derive
from lmtrial.folder.archive import LABELS, OWN_FOLDERS, PRIVATE, REPORT, RESULTS, RUNS, Archive, part_name
from lmtrial.folder.history import History, read_history
from lmtrial.folder.labels import RELABELLED
from lmtrial.folder.results import (
    TOP_FILES,
    last_sealed,
    lost_dotfiles,
    page_name,
    read_sums,
    result_name,
    sums_name,
    unlisted,
)
from lmtrial.formats.records import as_stored
from lmtrial.harness.library import OWN_DEFINITIONS
from lmtrial.harness.rebuilding import rebuilt_table_note
from lmtrial.judges.marking import judge_again
from lmtrial.sources.local import Machine, model_paths
from lmtrial.steps.code import trial_code
from lmtrial.steps.corrections import correction_notes
from lmtrial.steps.fixing.stamping import checked_stamps
from lmtrial.steps.imports import imported_files
from lmtrial.steps.inputs import check_inputs
from lmtrial.steps.replaying import replay_cells
from lmtrial.steps.scoring import rescore_cells, unchecked_score_notes
from lmtrial.tasks.trialfile import TRIAL
from lmtrial.views.page import is_page_of

CANNOT_SEE = (
    "It cannot see runs made elsewhere, runs deleted before the result's digest was published, "
    "or other locks of the same question."
)


def verify(
    folder: StrPath,
    *,
    sha256: str | None = None,
    replay: bool | int = False,
    rescore: bool = False,
    device: Literal["auto", "cuda", "mps", "cpu"] | None = None,
    moved: Mapping[str, str] | None = None,
    tolerance: float | None = None,
    tsa_root: StrPath | None = None,
    vllm: StrPath | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Check a finished folder, and return its result with `notes`. Raises `CheckFailed`, naming what differs.

    `sha256` is a published digest: the lock's, an amendment's or a result's. `replay` asks the models again, all
    questions or that many a cell; `device`, `moved` (new paths or URLs of the models), `tolerance` and
    `vllm` (that program) serve it.
    `rescore` computes stored scores again, which runs any Python that the trial holds, and asks its judges.
    """
    given = {"device": device, "moved": moved or None, "tolerance": tolerance, "vllm": vllm}
    idle = [name for name, value in given.items() if value is not None and (name == "tolerance" or not rescore)]
    if idle and not replay:
        raise BadInput(f"--{idle[0]} serves only --replay: add that, or leave it out")
    archive = Archive(folder)
    findings = sealed_findings(archive)
    for task in findings.trial.tasks:
        findings.prompts(task)  # reading them checks them against the plan
    digest_of = None if sha256 is None else _digest_of(archive, findings.history, parse_digest(sha256))
    stamps = checked_stamps(archive, findings.history, tsa_root)
    same_code = trial_code(findings.trial).is_that_of(findings.plan)
    tasks, notes = check_inputs(findings, same_code=same_code, pick_again=bool(replay))
    notes += [*_page_notes(findings), *correction_notes(findings)]
    if not same_code:
        notes.append("The code installed here differs from the code that ran.")
    if lost := lost_dotfiles(archive):
        notes.append(
            f"This copy lacks {' and '.join(lost)}, as after `cp DIR/*`. No figure rests on such a file, but "
            "without it git may convert or ignore sealed files."
        )
    if others := _other_files(findings):
        notes.append(
            "These are no part of the trial, and were not checked: "
            f"{', '.join(others[:10])}{', …' if others[10:] else ''}."
        )
    machine = Machine(device, moved or {}, vllm=str(vllm) if vllm else None)
    rescored = rescore_cells(findings, tasks, progress=progress) if rescore else None
    if rescored is not None:
        rescored |= judge_again(findings, tasks, machine, progress=progress)
    notes += () if rescore else unchecked_score_notes(findings)
    if rescored == {}:
        notes.append("No rule of this trial stores its scores, so --rescore had nothing to add.")
    replayed = None
    if replay:
        limit = None if replay is True else replay
        replayed = replay_cells(findings, tasks, machine, limit=limit, tolerance=tolerance, progress=progress)
        for prepared in tasks.values():
            if origin := prepared.table.lm_eval:
                stored = [entry.request for entry in prepared.all_entries if entry.request]
                options = {"run_own_code": rescore, "progress": progress}
                notes.append(rebuilt_table_note(archive.folder, prepared.table.file, origin, stored, **options))
    return {
        **result_fields(findings),
        "ok": True,
        "sha256": sha256_file(archive.folder / sums_name(last_sealed(archive))),
        "digest_of": digest_of,
        "stamps": stamps,
        "replay": replayed,
        "rescore": rescored,
        "notes": notes,
        "cannot_see": CANNOT_SEE,
    }


def checked_result(archive: Archive) -> Findings:
    """For the commands that show a finished folder again: nothing in it, nor in the data at hand, has changed."""
    findings = sealed_findings(archive)
    check_inputs(findings, same_code=False, pick_again=False, read_again=False)
    return findings


def sealed_findings(archive: Archive, *, with_report: bool = True) -> Findings:
    """The last result as it is stored, once the folder's own files give it again."""
    number = last_sealed(archive)
    if number == 0 or number < archive.last_number(RESULTS):
        raise _unfinished(archive)
    hashes = read_sums(archive, number)
    excused = [*lost_dotfiles(archive), *([] if with_report else [REPORT])]
    found = compare(archive.folder, {name: digest for name, digest in hashes.items() if name not in excused})
    if problems := dataclasses.replace(found, extra=tuple(unlisted(archive, hashes, number))).problems():
        moved_on = TRIAL in found.changed or any(
            name.startswith((f"{RUNS}/", f"{LABELS}/")) for name in unlisted(archive, hashes, number)
        )
        hint = ["If the trial has moved on since this result, `lmtrial run` seals the next one."] if moved_on else []
        raise CheckFailed("\n  ".join([f"{archive.folder / sums_name(number)} does not hold", *problems[:40], *hint]))
    _require_earlier_results_kept(archive, hashes, number)
    history = read_history(archive)
    if not history.runs:
        raise CheckFailed(f"{archive.folder / RUNS}/0001.json is missing: a result has at least one run")
    findings = derive(archive, history)
    if findings.plan.text.encode() != archive.read(TRIAL):
        raise CheckFailed(f"{archive.folder / TRIAL} is not the trial that ran")
    stored, where = archive.read_fields(result_name(number), TrialResult), archive.folder / result_name(number)
    result = msgspec.convert(_snapped(msgspec.to_builtins(findings.result), stored), TrialResult)
    try:
        require_same(as_stored(result, like=stored), stored, at=f"{where}: result")
    except msgspec.ValidationError as error:
        raise CheckFailed(f"{where} is in a version that cannot hold this trial's result: {error}") from error
    return dataclasses.replace(findings, result=result)


def result_fields(findings: Findings) -> dict[str, Any]:
    """The last result as `--json` gives it: with today's fields, and with the `schema` of its file."""
    archive = findings.marker.archive
    stored = archive.read_fields(result_name(last_sealed(archive)), TrialResult)
    return {"schema": stored["schema"], **msgspec.to_builtins(findings.result)}


def _unfinished(archive: Archive) -> CheckFailed:
    history = read_history(archive)
    plan, number = history.latest_plan, last_sealed(archive) + 1
    lacking = [
        f"the cell {name} lacks {part_name(cell, missing[0])}"
        for name, cell in (plan.cells.items() if plan else ())
        if (missing := archive.missing_parts(cell))
    ]
    heading = (
        f"{archive.folder / sums_name(number)} is missing, so there is no result to verify. `lmtrial run` finishes a "
        "trial."
    )
    lock = [f"The lock holds, and its digest is {history.lock.lock_sha256}"] if history.lock else []
    return CheckFailed("\n  ".join([heading, *lacking, *lock]))


def _require_earlier_results_kept(archive: Archive, hashes: Mapping[str, str], number: int) -> None:
    for earlier in range(1, number):
        listed = read_sums(archive, earlier)
        if archive.has(page_name(earlier)):
            listed[page_name(earlier)] = listed[REPORT]
        for name, digest in listed.items():
            if name not in TOP_FILES and hashes.get(name) != digest:
                raise CheckFailed(
                    f"{archive.folder / name} was removed or changed after {sums_name(earlier)} listed it"
                )


def _snapped(derived: Any, stored: Any) -> Any:
    """`derived`, with each figure that is within the format's tolerance of the stored one set to that."""
    if isinstance(derived, dict) and isinstance(stored, dict):
        return {key: _snapped(value, stored.get(key)) for key, value in derived.items()}
    if isinstance(derived, list) and isinstance(stored, list) and len(derived) == len(stored):
        return list(map(_snapped, derived, stored))
    close = isinstance(derived, float) and isinstance(stored, float) and abs(derived - stored) <= TOLERANCE
    return stored if close else derived


def _digest_of(archive: Archive, history: History, given: str) -> dict[str, Any]:
    last = last_sealed(archive)
    known = {each.sha256: ("amendment" if each.deviations else "lock", each.file) for each in history.fixed}
    for number in range(1, last + 1):
        kind = "result" if number == last else "earlier_result"
        known[sha256_file(archive.folder / sums_name(number))] = (kind, sums_name(number))
    if given not in known:
        lines = [f"{digest}  {name}" for digest, (_, name) in known.items()]
        raise CheckFailed(
            "\n  ".join([f"{given} is the digest of no lock, amendment or result here. This folder has:", *lines])
        )
    fixed = [each.sha256 for each in history.fixed]
    later = len(fixed) - 1 - fixed.index(given) if given in fixed else 0
    return {"kind": known[given][0], "file": known[given][1], "later_amendments": later}


def _page_notes(findings: Findings) -> Iterator[str]:
    archive = findings.marker.archive
    same = is_page_of(findings, archive.read(REPORT))
    if same is False:
        raise CheckFailed(f"{archive.folder / REPORT} is not the page that the result gives")
    if same is None:
        yield (
            f"{REPORT} was laid out by another version, so only its hash was checked. `lmtrial report --out` makes a "
            "fresh one."
        )


def _other_files(findings: Findings) -> list[str]:
    """At the top of the folder."""
    named = [name for pin in findings.plan.tasks.values() for name in (*pin.files, *pin.shots_files, *pin.other_files)]
    named += [place for table in findings.trial.models_and_judges.values() for place in model_paths(table).values()]
    named += [name for files in imported_files(findings).values() for name in files]
    named += [RELABELLED] if findings.plan.relabelled else []
    named += [OWN_DEFINITIONS for table in findings.trial.tasks.values() if table.lm_eval]
    ours = {*OWN_FOLDERS, *TOP_FILES, PRIVATE, ".git", *(name.removeprefix("./").split("/")[0] for name in named)}
    return sorted(
        path.name
        for path in findings.marker.archive.folder.iterdir()
        if path.name not in ours and not is_litter(path.name)
    )

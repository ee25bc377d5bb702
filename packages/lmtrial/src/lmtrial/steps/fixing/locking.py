"""`lock` and `amend`: fixing a plan before the work, and recording each change to it."""

import shlex
import shutil
from typing import Any

import msgspec

import custody
from custody import BadInput
from custody.kit import StrPath, finish_deviation, require_tsa
from custody.kit.folders import claimed
from lmtrial.core.records import Stage
from lmtrial.folder.archive import LOCK, Archive, record_bytes
from lmtrial.folder.changes import changes_between, in_words
from lmtrial.folder.history import LOCK_FILE, History, read_history, stage_block
from lmtrial.folder.results import require_evidence_kept
from lmtrial.sources.local import Machine
from lmtrial.steps.fixing.stamping import stamp_sealed
from lmtrial.steps.planning import checked_plan
from lmtrial.steps.preparing import PreparedTrial, prepared
from lmtrial.tasks.trialfile import TRIAL


def lock(folder: StrPath, *, seen: str | None = None, tsa: str | None = None) -> dict[str, Any]:
    """Seal a copy of `trial.toml` with its pins. `sha256` is the digest to publish before the work.

    `seen` discloses earlier looks at the data or the models. `tsa` is the address of a time-stamping authority.
    """
    archive = Archive(folder)
    if tsa is not None:
        require_tsa(tsa)
    with claimed(archive.folder):
        history = read_history(archive)
        if history.lock:
            raise BadInput(
                f"{archive.folder} is already locked, with the digest {history.lock.lock_sha256}, and a lock is never "
                f"replaced. Record a change with: {amend_command(archive)}"
            )
        with prepared(archive, history, Machine()) as ready:
            summary = checked_plan(archive, history, ready)
            digest = ready.seal_plan(archive)
        archive.keep_bytes_under_git()
        sha256 = _seal_lock(archive, ready.plan.text, history.next_stage(digest, _text(seen or "", "--seen")))
    warnings = [*_earlier_runs(history), *summary["warnings"]]
    stamp = stamp_sealed(archive, LOCK_FILE, sha256, tsa) if tsa else None
    return {
        **summary,
        "locked": True,
        "path": str(archive.folder / LOCK_FILE),
        "sha256": sha256,
        "stamp": stamp,
        "warnings": warnings,
    }


def amend(folder: StrPath, *, why: str, tsa: str | None = None) -> dict[str, Any]:
    """Record how a locked trial now differs, in `trial.toml`, its files or the code, as a deviation with new pins."""
    archive, why = Archive(folder), _text(why, "--why")
    if tsa is not None:
        require_tsa(tsa)
    if not why:
        raise BadInput("--why must say why the trial changes")
    with claimed(archive.folder):
        require_evidence_kept(archive)
        finished = finish_deviation(archive.folder / LOCK) if archive.has(LOCK_FILE) else None
        history = read_history(archive)
        if history.lock is None:
            raise BadInput(f"{archive.folder} has no lock, so {TRIAL} may change freely: just run it, or lock it")
        with prepared(archive, history, Machine()) as ready:
            summary, last = checked_plan(archive, history, ready), history.fixed[-1]
            if ready.plan != last.plan:
                name, sha256 = _seal_amendment(archive, history, ready, why)
            elif (
                last.deviations and last.stage.runs_before == len(history.runs) and (finished or last.stage.note == why)
            ):
                name, sha256 = last.file, last.sha256  # the same command, after a kill
                summary["changes"] = msgspec.to_builtins(changes_between(history.fixed[-2].plan, last.plan))
            else:
                raise BadInput(f"nothing has changed since {archive.folder / last.file}: edit {TRIAL} first")
    stamp = stamp_sealed(archive, name, sha256, tsa) if tsa else None
    return {**summary, "path": str(archive.folder / name), "sha256": sha256, "stamp": stamp}


def _seal_amendment(archive: Archive, history: History, ready: PreparedTrial, why: str) -> tuple[str, str]:
    """The name of its file, and its digest."""
    digest = ready.seal_plan(archive)
    changes = changes_between(history.fixed[-1].plan, ready.plan)
    lines = [f"- {in_words(change)}" for change in changes] or [f"- Only comments or spacing in {TRIAL}."]
    note = "\n".join([why, "", *lines, stage_block(history.next_stage(digest, why))])
    deviation = custody.deviate(archive.folder / LOCK_FILE, note, step=f"run {len(history.runs) + 1}")
    return f"{LOCK}/{deviation.name}", deviation.sha256


def amend_command(archive: Archive) -> str:
    return shlex.join(["lmtrial", "amend", archive.argument, "--why", "…"])


def _seal_lock(archive: Archive, text: str, stage: Stage) -> str:
    """Made apart and then renamed, so that a kill leaves the whole lock or none."""
    apart = archive.folder / f".{LOCK}.unfinished"
    shutil.rmtree(apart, ignore_errors=True)
    custody.seal_bytes(apart / TRIAL, text.encode())
    custody.seal_bytes(apart / "pins.json", record_bytes(stage))
    held = custody.lock(apart / TRIAL, pins=[apart / "pins.json"])
    apart.rename(archive.folder / LOCK)
    return held.lock_sha256


def _earlier_runs(history: History) -> list[str]:
    count = len(history.runs)
    return (
        [f"{count} {'run' if count == 1 else 'runs'} came before this lock, and the report will say so."]
        if count
        else []
    )


def _text(text: str, flag: str) -> str:
    try:
        msgspec.json.encode(text)
    except UnicodeEncodeError as error:
        raise BadInput(f"{flag} is not valid text in this terminal's encoding") from error
    return text.strip()

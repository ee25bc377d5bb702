"""Time stamps on a trial's lock, amendments and results."""

import shlex
from typing import Any

import msgspec

import custody
from custody import BadInput, CheckFailed, CustodyError, RunFailed
from custody.kit import STAMP_SUFFIX, StampNotRead, StrPath
from lmtrial.core.records import Token
from lmtrial.folder.archive import LOCK, Archive
from lmtrial.folder.history import LOCK_FILE, History, read_history
from lmtrial.folder.results import last_sealed, sums_name


def stamp(folder: StrPath, *, tsa: str) -> dict[str, Any]:
    """Have the authority at `tsa` stamp the lock, the amendments and the last result, where they have no stamp yet."""
    archive = Archive(folder)
    names = fixed_files(read_history(archive))
    if number := last_sealed(archive):
        names.append(sums_name(number))
    if not names:
        raise BadInput(f"{archive.folder} has no lock and no result, so there is nothing to stamp")
    unstamped = [name for name in names if not archive.has(name + STAMP_SUFFIX)]
    return {"stamps": {name: _described(custody.stamp(archive.folder / name, tsa=tsa)) for name in unstamped}}


def stamp_sealed(archive: Archive, name: str, digest: str, tsa: str) -> dict[str, Any]:
    """If the authority fails, so does the command, lest a script go on without the stamp. What was sealed stands."""
    try:
        found = custody.read_stamp(archive.folder / name) or custody.stamp(archive.folder / name, tsa=tsa)
    except CustodyError as error:
        again = shlex.join(["lmtrial", "stamp", archive.argument, "--tsa", tsa])
        raise RunFailed(
            f"{archive.folder / name} stands, with the digest {digest}, but it has no time stamp: {error}\n"
            f"  Stamp it later with: {again}"
        ) from error
    return _described(found)


def fixed_files(history: History) -> list[str]:
    return [LOCK_FILE, *(f"{LOCK}/{each.name}" for each in history.lock.deviations)] if history.lock else []


def standing_tokens(archive: Archive, history: History) -> dict[str, Token]:
    stamps = {name: _read(archive, name, None) for name in fixed_files(history)}
    return {name: Token(each["sha256"], each["time"], each["authority"]) for name, each in stamps.items() if each}


def checked_stamps(archive: Archive, history: History, tsa_root: StrPath | None) -> dict[str, dict[str, Any]]:
    """Every stamp in the folder, by the file that it is over. Those that a run recorded must still be there."""
    stampable = [*fixed_files(history), *map(sums_name, range(1, last_sealed(archive) + 1))]
    for name in archive.own_files():
        if name.endswith(STAMP_SUFFIX) and name.removesuffix(STAMP_SUFFIX) not in stampable:
            raise CheckFailed(f"{archive.folder / name} is the time stamp of no lock, amendment or result")
    stamps = {name: found for name in stampable if (found := _read(archive, name, tsa_root))}
    for run in history.runs:
        for name, token in run.record.stamps.items():
            found = stamps.get(name, {})
            recorded = msgspec.structs.asdict(token).items()
            if not found or any(value and found[field] and value != found[field] for field, value in recorded):
                raise CheckFailed(
                    f"{archive.folder / name}{STAMP_SUFFIX} is missing, or is not the stamp that {run.file} saw"
                )
    if tsa_root is not None and history.lock and LOCK_FILE not in stamps:
        raise CheckFailed(f"{archive.folder / LOCK_FILE} has no time stamp for the root {tsa_root} to vouch for")
    return stamps


def _read(archive: Archive, name: str, tsa_root: StrPath | None) -> dict[str, Any] | None:
    try:
        found = custody.read_stamp(archive.folder / name, tsa_root=tsa_root)
    except StampNotRead:
        if tsa_root is not None:
            raise
        digest = custody.sha256_file(archive.folder / (name + STAMP_SUFFIX))
        return {"sha256": digest, "time": None, "authority": None, "checked": False}
    return _described(found) if found else None


def _described(found: custody.Stamp) -> dict[str, Any]:
    return {"sha256": found.sha256, "time": found.time, "authority": found.authority, "checked": found.checked}

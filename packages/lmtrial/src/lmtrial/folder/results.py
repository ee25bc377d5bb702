"""A result's sums: the list of every file that it rests on. Their SHA-256 is the digest to publish."""

import os
from collections.abc import Mapping

from custody import BadInput, CheckFailed, seal_bytes, sha256_file
from custody.kit import STAMP_SUFFIX, compare, format_sums, parse_sums
from lmtrial.folder.archive import ATTRIBUTES, REPORT, RESULTS, Archive, record_bytes
from lmtrial.formats.result_v1 import TrialResult
from lmtrial.tasks.trialfile import TRIAL

TOP_FILES = (TRIAL, ATTRIBUTES, REPORT)  # these move on with the trial; all else that a result lists stays for good


def result_name(number: int) -> str:
    return f"{RESULTS}/{number:04d}.json"


def sums_name(number: int) -> str:
    return f"{RESULTS}/{number:04d}.sums"


def last_sealed(archive: Archive) -> int:
    """0 if there is none. A result is sealed once it has its sums."""
    return next((number for number in range(archive.last_number(RESULTS), 0, -1) if archive.has(sums_name(number))), 0)


def read_sums(archive: Archive, number: int) -> dict[str, str]:
    name = sums_name(number)
    data = archive.read(name)
    try:
        hashes = parse_sums(data, source=str(archive.folder / name))
    except BadInput as error:
        raise CheckFailed(str(error)) from error
    if data != format_sums(dict(sorted(hashes.items()))) or not hashes.keys() >= {*TOP_FILES, result_name(number)}:
        raise CheckFailed(
            f"{archive.folder / name} is not as lmtrial wrote it: it was edited, or its line endings were converted"
        )
    return hashes


def unlisted(archive: Archive, hashes: Mapping[str, str], number: int) -> list[str]:
    """Files of lmtrial's own that came after a result. A time stamp may come at any time."""
    later = (name for name in archive.own_files() if name not in hashes and name != sums_name(number))
    return [name for name in later if not name.endswith(STAMP_SUFFIX)]


def require_evidence_kept(archive: Archive) -> None:
    """A file that a result rests on is never made again: a second try could give another answer."""
    if number := last_sealed(archive):
        lasting = {name: digest for name, digest in read_sums(archive, number).items() if name not in TOP_FILES}
        if problems := compare(archive.folder, lasting).problems():
            advice = f"Restore these from a copy, or start a new folder with {TRIAL} and the data."
            raise CheckFailed("\n  ".join([f"{archive.folder / sums_name(number)} does not hold", *problems, advice]))


def is_current(archive: Archive) -> bool:
    """Whether the last result is of the folder as it stands."""
    if not (number := last_sealed(archive)):
        return False
    hashes = read_sums(archive, number)
    return (
        not unlisted(archive, hashes, number) and compare(archive.folder, {name: hashes[name] for name in TOP_FILES}).ok
    )


def seal_result(archive: Archive, result: TrialResult, page: bytes) -> int:
    """The sums come last. What a kill left before them is derived, and is made again."""
    folder, before = archive.folder, last_sealed(archive)
    kept = folder / RESULTS / f"{before:04d}.html"
    if before and archive.has(REPORT) and not os.path.lexists(kept):
        (folder / REPORT).rename(kept)
    for name, data in ((result_name(before + 1), record_bytes(result)), (REPORT, page)):
        (folder / name).unlink(missing_ok=True)
        seal_bytes(folder / name, data)
    names = sorted([*archive.own_files(), *TOP_FILES])
    seal_bytes(folder / sums_name(before + 1), format_sums({name: sha256_file(folder / name) for name in names}))
    return before + 1

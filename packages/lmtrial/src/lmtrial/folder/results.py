"""A result's sums: the list of every file that it rests on. Their SHA-256 is the digest to publish."""

import itertools
import re
from collections.abc import Mapping

from custody import BadInput, CheckFailed, seal_bytes, sha256_file
from custody.kit import STAMP_SUFFIX, compare, format_sums, parse_sums
from custody.kit.folders import holds
from lmtrial.core.result import TrialResult
from lmtrial.folder.archive import ATTRIBUTES, IGNORE, REPORT, RESULTS, RUNS, Archive, record_bytes
from lmtrial.folder.history import History, read_history
from lmtrial.tasks.trialfile import TRIAL

# These move on with the trial. All else that a result lists stays for good.
TOP_FILES = (TRIAL, ATTRIBUTES, IGNORE, REPORT)
_OWN_NAME = re.compile(
    r"lock/(?:trial\.toml|pins\.json|DEVIATION_[0-9]+\.md)(?:\.sha256)?(?:\.tsr)?"
    r"|plans/[0-9a-f]{16}\.json|questions/[0-9a-f]{16}(?:\.prompts)?\.parquet|(?:runs|labels)/[0-9]{4,}\.json"
    r"|(?:parts|marks)/(?P<cell>[0-9a-f]{16})/[0-9]{4,}\.parquet|results/[0-9]{4,}\.(?:json|html|sums|sums\.tsr)"
)


def result_name(number: int) -> str:
    return f"{RESULTS}/{number:04d}.json"


def sums_name(number: int) -> str:
    return f"{RESULTS}/{number:04d}.sums"


def last_sealed(archive: Archive) -> int:
    """The number of the last result that has its sums, or 0 if no result has them."""
    return next((number for number in range(archive.last_number(RESULTS), 0, -1) if archive.has(sums_name(number))), 0)


def last_digest(archive: Archive) -> str:
    """Of the last result: the digest to publish with its numbers."""
    return sha256_file(archive.folder / sums_name(last_sealed(archive)))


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


def page_name(number: int) -> str:
    """The name of a result's report, once a later one has taken its place."""
    return f"{RESULTS}/{number:04d}.html"


def require_no_foreign_file(archive: Archive, history: History) -> None:
    """Before any work, since a result would list such a file for good."""
    names = archive.own_files()
    runs = history.runs if len(history.runs) == archive.last_number(RUNS) else read_history(archive).runs
    cells = {None, *(run.plan.cells[name].digest[:16] for run in runs for name in run.record.cells)}
    cells |= {cell.scores[:16] for run in runs for cell in run.plan.cells.values() if cell.scores}
    for name in names:
        if not (found := _OWN_NAME.fullmatch(name)):
            raise BadInput(
                f"{archive.folder / name} is not lmtrial's, which keeps {name.split('/')[0]}/ for its own files: move "
                "it"
            )
        if found["cell"] not in cells:
            raise CheckFailed(
                f"{archive.folder / name} belongs to no run in {RUNS}/: restore that run's record, or start a new "
                f"folder with {TRIAL} and the data"
            )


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
    at_top = {name: hashes[name] for name in TOP_FILES if name not in lost_dotfiles(archive)}
    return not unlisted(archive, hashes, number) and compare(archive.folder, at_top).ok


def lost_dotfiles(archive: Archive) -> list[str]:
    """`cp trial/*` and many an upload leave them out. They serve only git, and no figure rests on them."""
    return [name for name in (ATTRIBUTES, IGNORE) if not archive.has(name)]


def seal_result(archive: Archive, result: TrialResult, page: bytes) -> int:
    """The sums come last. What a kill left before them is derived, and is made again."""
    folder, before = archive.folder, last_sealed(archive)
    archive.keep_bytes_under_git()
    if before and archive.has(REPORT) and not archive.has(page_name(before)):
        changed = (f"report.changed-{number}.html" for number in itertools.count(1))
        intact = holds(folder / REPORT, read_sums(archive, before)[REPORT])
        (folder / REPORT).rename(
            folder / (page_name(before) if intact else next(itertools.filterfalse(archive.has, changed)))
        )
    for name, data in ((result_name(before + 1), record_bytes(result)), (REPORT, page)):
        (folder / name).unlink(missing_ok=True)
        seal_bytes(folder / name, data)
    names = sorted([*archive.own_files(), *TOP_FILES])
    seal_bytes(folder / sums_name(before + 1), format_sums({name: sha256_file(folder / name) for name in names}))
    return before + 1

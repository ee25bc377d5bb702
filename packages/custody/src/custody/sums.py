"""SHA256SUMS for a folder: writing it, and checking a folder against it."""

import collections
import os
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from custody.errors import BadInput, CheckFailed, CustodyError
from custody.litter import is_litter
from custody.pins import MIB, StrPath, line_ending_hint, read_regular, sha256_file
from custody.seal import TEMPORARY_SUFFIX, check_output, clear_temporaries, seal_bytes
from custody.stamps.replies import is_reply
from custody.sumsformat import MAX_LINES, format_sums, parse_sums

SUMS_NAME = "SHA256SUMS"
MAX_SUMS_BYTES = 256 * MIB

T = TypeVar("T")


@dataclass(frozen=True)
class Comparison:
    """Every way in which files differ from their list. `hints` gives the likely cause, by name, where one is known."""

    checked: int
    changed: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    extra: tuple[str, ...] = ()
    hints: Mapping[str, str] = field(default_factory=dict)
    litter: tuple[str, ...] = ()  # not listed, and passed over

    @property
    def ok(self) -> bool:
        return not (self.changed or self.missing or self.extra)

    def problems(self) -> list[str]:
        kinds = {"changed": self.changed, "missing": self.missing, "extra": self.extra}
        return [
            f"{kind}: {name if name.isprintable() else ascii(name)}"
            + (f" ({self.hints[name]})" if name in self.hints else "")
            for kind, names in kinds.items()
            for name in names
        ]

    def require(self, source: StrPath) -> None:
        if not self.ok:
            raise CheckFailed("\n  ".join([f"{source} does not hold", *self.problems()]))


def write_sums(folder: StrPath) -> str:
    """Seal a SHA256SUMS of every file under `folder`, and return its own SHA-256."""
    folder = Path(folder)
    check_output(folder / SUMS_NAME)
    names = listing(folder)
    if unfinished := _unfinished(names):
        for parent in {(folder / name).parent for name in unfinished}:
            clear_temporaries(parent)
        names = listing(folder)
    if unfinished := _unfinished(names):
        raise BadInput(f"{folder / unfinished[0]} is an unfinished write: wait for its writer, or delete it")
    return seal_sums(folder, names)


def seal_sums(folder: StrPath, names: Iterable[str]) -> str:
    """Seal a SHA256SUMS of these files alone, named by their paths from `folder`, and return its own SHA-256."""
    folder, names = Path(folder), sorted(set(names), key=os.fsencode)
    check_output(folder / SUMS_NAME)
    if outside := [name for name in names if not {"", ".", ".."}.isdisjoint(name.split("/"))]:
        raise BadInput(f"{outside[0]!r} is not the plain path of a file inside {folder}")
    if not 0 < len(names) <= MAX_LINES:
        raise BadInput(f"{folder} holds {len(names):,} files, and {SUMS_NAME} lists from 1 to {MAX_LINES:,}")
    digests = in_parallel(lambda name: sha256_file(f"{folder}/{name}", no_symlink=True), names)
    data = format_sums(dict(zip(names, digests, strict=True)))
    if len(data) > MAX_SUMS_BYTES:
        raise BadInput(f"the {SUMS_NAME} of {folder} would pass the limit of {MAX_SUMS_BYTES // MIB} MiB")
    return seal_bytes(folder / SUMS_NAME, data)


def read_sums(path: Path) -> dict[str, str]:
    return parse_sums(read_regular(path, limit=MAX_SUMS_BYTES), source=str(path))


def compare_sums(path: StrPath) -> Comparison:
    """Hash again all that a folder's SHA256SUMS, or another sums file, lists.

    A file named SHA256SUMS stands for its whole folder, so only there is an unlisted file extra.
    """
    path = Path(path, SUMS_NAME) if Path(path).is_dir() else Path(path)
    return compare(path.parent, read_sums(path), present=listing(path.parent) if path.name == SUMS_NAME else ())


def compare(folder: Path, hashes: Mapping[str, str], *, present: Iterable[str] = ()) -> Comparison:
    """Compare files with their digests. Those of `present` that have no digest are extra, but for litter and stamps."""
    missing = [name for name in hashes if not os.path.lexists(f"{folder}/{name}")]
    names = sorted(hashes.keys() - set(missing))
    faults = in_parallel(lambda name: _fault(f"{folder}/{name}", hashes[name]), names)
    changed = {name: fault for name, fault in zip(names, faults, strict=True) if fault is not None}
    unlisted = [name for name in present if name not in hashes]
    extra = [name for name in unlisted if not is_litter(name) and not is_reply(folder / name)]
    hints = {name: hint for name, hint in changed.items() if hint}
    hints |= dict.fromkeys(_unfinished(extra), "an unfinished write, which may be deleted once its writer has ended")
    hints |= {name: hint for name in missing if (hint := _why_missing(folder, name))}
    litter = tuple(filter(is_litter, unlisted))
    return Comparison(len(hashes), tuple(changed), tuple(missing), tuple(extra), hints, litter)


def in_parallel(work: Callable[[str], T], names: Iterable[str]) -> list[T]:
    """One thread a core, each taking the next name. Threads are enough: hashlib and reads release the GIL."""
    names = list(names)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    waiting = enumerate(names)
    done: dict[int, T] = {}

    def take() -> None:
        try:
            for index, name in waiting:
                done[index] = work(name)
        finally:
            collections.deque(waiting, maxlen=0)  # after a failure or Ctrl-C, no thread begins another file

    with ThreadPoolExecutor(cores) as pool:
        others = [pool.submit(take) for _ in range(min(cores, len(names)) - 1)]
        take()
    for other in others:
        other.result()
    return [done[index] for index in range(len(names))]


def _fault(path: str, expected: str) -> str | None:
    """None if the file matches; else the likely cause, which may be empty."""
    try:
        return None if sha256_file(path, no_symlink=True) == expected else line_ending_hint(path, expected)
    except CustodyError as error:
        return str(error)


def _why_missing(folder: Path, name: str) -> str:
    if any(os.path.lexists(f"{folder}/{unicodedata.normalize(form, name)}") for form in ("NFC", "NFD")):
        return "a file's name differs from this only in Unicode normalisation, as after a copy from macOS"
    if "\r" in name:
        return "the list's lines may end in CR alone: save it with LF"
    if name != name.strip():
        return "the listed name begins or ends with a space, which is part of it"
    return ""


def _unfinished(names: Iterable[str]) -> list[str]:
    return [name for name in names if name.endswith(TEMPORARY_SUFFIX)]


def listing(folder: Path) -> list[str]:
    """All that is not a real folder, but for the top SHA256SUMS. A link to a folder is listed, not followed."""
    names, prefixes = [], [""]
    while prefixes:
        prefix = prefixes.pop()
        try:
            with os.scandir(folder / prefix) as found:
                for entry in found:
                    if entry.is_dir(follow_symlinks=False):
                        prefixes.append(f"{prefix}{entry.name}/")
                    else:
                        names.append(prefix + entry.name)
        except OSError as error:
            raise BadInput(f"cannot list {folder / prefix}: {error.strerror}") from error
    return sorted((name for name in names if name != SUMS_NAME), key=os.fsencode)

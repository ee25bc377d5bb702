"""A trial may name files outside its folder. In someone else's trial those are the reader's own, and may be secret."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from custody import CheckFailed


def is_outside(root: Path, name: str | Path, *, follow_links: bool = True) -> bool:
    """The hub's cache is made of links, so there only the name counts."""
    path = root.resolve() / name
    return not Path(os.path.realpath(path) if follow_links else os.path.normpath(path)).is_relative_to(root.resolve())


def differing_outside(path: Path, remedy: str = "") -> CheckFailed:
    """Without the file's hash, which a reviewer might paste into a message to the author."""
    return CheckFailed(
        f"{path} lies outside the trial's folder, and is not the file that the trial pins. If the trial is someone "
        f"else's, it may be a file of your own, so its hash is not shown.{remedy}"
    )


def outside_notes(names: Iterable[str]) -> Iterator[str]:
    if read := list(dict.fromkeys(names)):
        yield f"These lie outside the trial's folder, and were read: {', '.join(read)}."

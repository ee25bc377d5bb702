"""The code that a result binds: every shipped file that can change a number, whatever its suffix."""

import importlib.resources
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from custody.errors import CheckFailed
from custody.kit.result import LockRecord, require_same
from custody.locks import Lock
from custody.manifest import Manifest
from custody.strictjson import sha256_json

# These only parse flags, or show or describe what other files decided. Rewording them needs no deviation.
_SHOWING_FOLDERS = {"commands", "views", "drawing", "schemas"}
_SHOWING_FILES = {"cli.py", "kit/options.py", "kit/pages.py", "kit/page.css", "kit/terminal.py"}


class CodeRecord(TypedDict):
    """`sha256` is that of `files`. `matches_study` is null where the study names no digest."""

    sha256: str
    files: dict[str, str]
    tests: dict[str, str]
    matches_study: bool | None


@dataclass(frozen=True)
class Code:
    """The packages that run, hashed. Tests are recorded apart, so that a wheel and a checkout share one digest."""

    source: Manifest
    tests: Manifest

    @classmethod
    def take(cls, *packages: str) -> "Code":
        return cls(Manifest.take(source_files(*packages)), Manifest.take(checkout_tests(*packages)))

    @property
    def sha256(self) -> str:
        return self.source.sha256

    def check(self) -> None:
        self.source.check()
        self.tests.check()

    def record(self, *, frozen: str | None, lock: Lock | None) -> CodeRecord:
        """Under a lock, code other than the study's `frozen` digest needs a deviation that names the new digest."""
        matches = None if frozen is None else frozen == self.sha256
        if lock and matches is False and not any(self.sha256 in deviation.text for deviation in lock.deviations):
            command = ["custody", "deviate", str(lock.path), f"The code is now {self.sha256}, because …"]
            raise CheckFailed(
                f"the locked study was frozen with other code\n  frozen {frozen}\n  now    {self.sha256}\n"
                f"  Install that code, or record the change first:\n  {shlex.join(command)} --step code"
            )
        return CodeRecord(
            sha256=self.sha256, files=dict(self.source.hashes), tests=dict(self.tests.hashes), matches_study=matches
        )


def code_notes(
    record: CodeRecord, *, frozen: str | None, now_installed: str, lock: LockRecord | None = None
) -> list[str]:
    """Check a code record against itself. Code that has changed since is a fact to state, not tampering."""
    matches = None if frozen is None else frozen == record["sha256"]
    require_same({**record, "sha256": sha256_json(record["files"]), "matches_study": matches}, record, at="code")
    notes = []
    if matches is False:
        if lock and not any(record["sha256"] in deviation["text"] for deviation in lock["deviations"]):
            raise CheckFailed("the result does not verify: it is locked, and no deviation names the code that ran")
        notes.append("The run used other code than the study was frozen with.")
    if record["sha256"] != now_installed:
        notes.append("The code installed here differs from the code that ran.")
    return notes


def source_files(*packages: str) -> dict[str, Path]:
    """Code, studies, protocol pages, wrappers and data. A wheel and a checkout give the same."""
    return {
        f"{package}/{name}": path
        for package in packages
        for name, path in _files(_root(package))
        if name not in _SHOWING_FILES and _SHOWING_FOLDERS.isdisjoint(name.split("/")[:-1])
    }


def checkout_tests(*packages: str) -> dict[str, Path]:
    """The tests of those packages that run from a checkout."""
    return {
        f"{package}/tests/{name}": path
        for package in packages
        if _root(package).parent.name == "src"
        for name, path in _files(_root(package).parents[1] / "tests")
        if path.suffix == ".py"
    }


def _root(package: str) -> Path:
    return Path(str(importlib.resources.files(package)))


def _files(root: Path) -> Iterator[tuple[str, Path]]:
    """All but Python's caches, and what editors keep under a dot or with a tilde."""
    for path in sorted(root.iterdir(), key=lambda path: path.name) if root.is_dir() else ():
        if path.name.startswith(".") or path.name.endswith("~") or path.name == "__pycache__":
            continue
        if path.is_file():
            yield path.name, path
        elif not path.is_symlink():
            yield from ((f"{path.name}/{name}", file) for name, file in _files(path))

"""The hashes of a run's inputs and code: taken before it, checked after it."""

import importlib.resources
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from custody.errors import BadInput, CheckFailed
from custody.pins import StrPath, sha256_file
from custody.strictjson import sha256_json

_SOURCE_SUFFIXES = {".py", ".toml", ".md", ".sbatch", ".html", ".css", ".js", ".svg", ".json", ".jinja"}


@dataclass(frozen=True)
class Manifest:
    """Files by the name that a result gives them, and the SHA-256 that each had."""

    paths: Mapping[str, Path]
    hashes: Mapping[str, str]

    @classmethod
    def take(cls, files: Mapping[str, StrPath]) -> "Manifest":
        paths = {name: Path(path).absolute() for name, path in files.items()}
        return cls(paths, {name: sha256_file(path) for name, path in paths.items()})

    @property
    def sha256(self) -> str:
        return sha256_json(dict(self.hashes))

    def check(self) -> None:
        """Hash every file again, and refuse if any has changed or gone."""
        changed = [name for name in self.paths if not self._holds(name)]
        if changed:
            raise CheckFailed(f"changed during the run, so there is no result: {', '.join(changed)}")

    def _holds(self, name: str) -> bool:
        try:
            return sha256_file(self.paths[name]) == self.hashes[name]
        except BadInput:
            return False


def source_files(*packages: str) -> dict[str, Path]:
    """All that the packages ship: code, studies, protocol pages, wrappers. A wheel and a checkout give the same."""
    return {name: path for package in packages for name, path in _listed(_root(package), package).items()}


def checkout_tests(*packages: str) -> dict[str, Path]:
    """The tests of those packages that run from a checkout."""
    roots = {package: _root(package) for package in packages if _root(package).parent.name == "src"}
    return {
        name: path
        for package, root in roots.items()
        for name, path in _listed(root.parents[1] / "tests", f"{package}/tests").items()
        if path.suffix == ".py"
    }


def _root(package: str) -> Path:
    return Path(str(importlib.resources.files(package)))


def _listed(root: Path, prefix: str) -> dict[str, Path]:
    found = {path.relative_to(root).as_posix(): path for path in sorted(root.rglob("*"))}
    return {
        f"{prefix}/{name}": path
        for name, path in found.items()
        if path.suffix in _SOURCE_SUFFIXES and "/." not in f"/{name}"  # editors keep their own files under dots
    }

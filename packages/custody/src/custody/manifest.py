"""The hashes of a run's inputs and code: taken before it, checked after it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from custody.errors import BadInput, CheckFailed
from custody.pins import StrPath, sha256_file
from custody.strictjson import sha256_json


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

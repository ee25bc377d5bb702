"""A protocol's inputs: each is recorded as it is found, and held to the study's pin at that moment."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from custody import BadInput, CheckFailed
from custody.kit import read_regular, require_sha256, sha256_bytes
from lmscore.formats.study_v1 import Pin


@dataclass
class Inputs:
    """With `must_pin`, a file that has no pin is refused."""

    pins: Mapping[str, Pin]
    paths: Mapping[str, Path]
    must_pin: bool = False
    found: dict[str, Pin] = field(default_factory=dict)
    files: dict[Path, str] = field(default_factory=dict)
    rows_read: int = 0
    warnings: list[str] = field(default_factory=list)

    def bind(self, name: str, value: Pin) -> None:
        if self.pins.get(name, value) != value:
            raise CheckFailed(f"the study's pin {name} does not hold\n  expected {self.pins[name]}\n  found    {value}")
        self.found[name] = value

    def read(self, name: str, *, limit: int, sha256: str | None = None, immutable: bool = False) -> bytes:
        """The bytes of the file that `--NAME` gives. `sha256` is its pin where the study has none."""
        if name not in self.paths:
            raise BadInput(f"this study needs its {name}: pass --{name} FILE")
        path, pin = self.paths[name], self.pins.get(f"{name}_sha256", sha256)
        if not os.path.lexists(path):
            raise BadInput(f"cannot read {path}: it is not there. Say where it is with --{name}.")
        if pin is None and self.must_pin:
            raise unpinned(f"{name}_sha256")
        data = read_regular(path, limit=limit, no_symlink=immutable, read_only=immutable)
        self.files[path] = self.found[f"{name}_sha256"] = digest = sha256_bytes(data)
        if pin is not None:
            require_sha256(path, expected=str(pin), found=digest)
        return data

    def require_all_used(self, *, but: Collection[str]) -> None:
        if unused := sorted(self.pins.keys() - {*self.found, *but}):
            raise BadInput(f"the study pins {unused[0]}, which is none of its inputs: {', '.join(self.found)}")


def unpinned(what: str) -> BadInput:
    return BadInput(f"the study does not pin {what}. Fill in its pins with `freeze --study DRAFT --out FILE`.")

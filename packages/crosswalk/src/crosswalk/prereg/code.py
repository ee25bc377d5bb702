"""The code that a locked batch runs with. It is frozen before the lock, or else by the first run under it."""

from dataclasses import dataclass
from pathlib import Path

from crosswalk.formats.folder_v1 import FROZEN_CODE
from crosswalk.formats.records_v1 import FrozenCode, read_record, record_bytes
from custody import Lock, seal_bytes
from custody.kit import StrPath, now
from custody.kit.code import Code

PACKAGES = ("crosswalk", "nullrunner", "benchfile", "custody")


@dataclass(frozen=True)
class CodePin:
    """The sealed file that a lock is to pin, and the digest of the code that it names."""

    path: Path
    code_sha256: str


def freeze(prereg: StrPath) -> CodePin:
    """Seal the installed code's digest into the folder of a pre-registration, for `custody lock --pin`."""
    return seal_code(Path(prereg), Code.take(*PACKAGES))


def seal_code(folder: Path, code: Code) -> CodePin:
    seal_bytes(folder / FROZEN_CODE, record_bytes(FrozenCode("crosswalk_code_v1", code.sha256, now())))
    return CodePin(folder / FROZEN_CODE, code.sha256)


def frozen_code(lock: Lock) -> FrozenCode | None:
    path = lock.folder / FROZEN_CODE
    return read_record(path, FrozenCode) if path.exists() else None

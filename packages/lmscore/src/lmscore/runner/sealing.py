"""Where a run's result goes: room is checked before the work, and finished work is never thrown away."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from custody import BadInput, RunFailed, seal_json
from custody.kit import MIB
from custody.kit.result import fresh_name
from lmscore.runner.results import Sealed

_BEYOND_THE_ROWS = MIB // 4  # the study, the chat template, the code's hashes and the summary


@dataclass(frozen=True)
class Destination:
    """Fixed before the work, since the working folder may be gone after it. `spares` stand in for `path`."""

    given: Path
    path: Path
    spares: tuple[Path, ...]

    @classmethod
    def of(cls, out: Path, *, stem: str) -> "Destination":
        path, spare = out.absolute(), fresh_name(f"{stem}_kept", ".json").absolute()
        return cls(out, path, (path.with_name(spare.name), spare))

    def require_room(self, row_bytes: int) -> None:
        disk = shutil.disk_usage(next(folder for folder in self.path.parents if os.path.lexists(folder)))
        needed = row_bytes + _BEYOND_THE_ROWS
        if disk.total and disk.free < needed:  # some network file systems report no size at all
            raise RunFailed(
                f"{self.given} will take about {needed / MIB:,.1f} MiB, and its disk has "
                f"{disk.free / MIB:,.1f} MiB free. Nothing was run: make room, or pass an --out on another disk."
            )

    def seal(self, result_in: Callable[[Path], dict[str, Any]]) -> Sealed:
        """`result_in` gives the result for a folder, from which its recorded paths lead."""
        result = result_in(self.path.parent)
        try:
            return Sealed(self.given, seal_json(self.path, result), result)
        except (BadInput, RunFailed) as error:
            raise RunFailed(f"{error}\n  {self._keep(result_in)}") from error

    def _keep(self, result_in: Callable[[Path], dict[str, Any]]) -> str:
        places = list(self.spares)
        with contextlib.suppress(OSError):  # no temporary folder has room
            places.append(Path(tempfile.gettempdir(), places[0].name))
        for place in places:
            with contextlib.suppress(BadInput, RunFailed):
                digest = seal_json(place, result_in(place.parent))
                return f"The finished result is kept as {place}, so nothing need run again.\n  SHA-256 {digest}"
        folders = ", ".join(dict.fromkeys(str(place.parent) for place in places))
        return f"The result is lost, since none of these took it: {folders}. Make room, and run again."

"""What a command is to carry out, once the batch, the lock and the first gates have been checked."""

from dataclasses import dataclass
from pathlib import Path

from crosswalk.formats.batch_v1 import BatchFile, GraphWalks, load_batch
from crosswalk.prereg import gates
from crosswalk.prereg.code import PACKAGES, frozen_code
from crosswalk.prereg.deviations import Amended, amend
from custody import BadInput, Lock
from custody.kit import StrPath
from custody.kit.code import Code


@dataclass(frozen=True)
class BatchPlan:
    """A batch as its lock and deviations have it, and where its data comes from."""

    source: BatchFile
    lock: Lock | None
    amended: Amended
    data_dir: StrPath | None
    unpinned: bool
    progress: bool
    code: Code

    def arms(self, name: str) -> set[str]:
        """The grouped arm is no part of a locked batch. With no lock, every benchmark of questions gets it."""
        benchmark = self.amended.runnable(name)
        if self.lock is None and not isinstance(benchmark, GraphWalks):
            return {*benchmark.exploratory_arms, "grouped"}
        return set(benchmark.exploratory_arms)


def make_plan(
    batch: StrPath | None, folder: StrPath | None, data_dir: StrPath | None, unpinned: bool, progress: bool
) -> BatchPlan:
    """Checks the batch, the lock, its deviations, the first gates and the code, before any data is touched."""
    source = load_batch(batch)
    if data_dir is not None and not Path(data_dir).is_dir():
        raise BadInput(f"--data-dir must name a folder, and {data_dir} is none")
    lock = None if folder is None else gates.open_prereg(folder, source)
    code = Code.take(*PACKAGES)
    if lock:
        gates.require_build_gates(lock, source.batch)
        if frozen := frozen_code(lock):
            code.record(frozen=frozen.code_sha256, lock=lock)  # refuses other code, unless a deviation names it
    amended = amend(source.batch, lock.deviations, folder=lock.folder) if lock else amend(source.batch, ())
    return BatchPlan(source, lock, amended, data_dir, unpinned, progress, code)

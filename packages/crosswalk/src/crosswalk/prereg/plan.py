"""What a command is to carry out, once the batch, the lock and the first gates have been checked."""

from dataclasses import dataclass
from pathlib import Path

from crosswalk.formats.batch_v1 import BatchFile, GraphWalks, load_batch
from crosswalk.prereg import gates
from crosswalk.prereg.deviations import Amended, amend
from custody import BadInput, Lock
from custody.kit import StrPath
from custody.kit.code import Code

PACKAGES = ("crosswalk", "nullrunner", "custody")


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
    """All that is checked before any data is touched: the batch, the lock, its deviations and the first gates."""
    source = load_batch(batch)
    if data_dir is not None and not Path(data_dir).is_dir():
        raise BadInput(f"--data-dir must name a folder, and {data_dir} is none")
    lock = None if folder is None else gates.open_prereg(folder, source)
    if lock:
        gates.require_build_gates(lock, source.batch)
    amended = amend(source.batch, lock.deviations, folder=lock.folder) if lock else amend(source.batch, ())
    return BatchPlan(source, lock, amended, data_dir, unpinned, progress, Code.take(*PACKAGES))

"""No work is lost: however a run is cut or stopped, it ends with the rows of one that never was."""

import errno
import os
import shutil
import subprocess
import sys

import pytest

import lmtrial
from custody import BadInput, CustodyError

from .trials import BIG_WINS, QUIZ, SUMS, Scripted, rows_of, toy, write_trial

# Forks, so that torch is imported once. Each folder's run is killed after that folder's share of a whole run's time.
KILLER = """
import os, random, signal, sys, time
import lmscore.models.loaded, lmtrial, pyarrow.parquet

def run(folder, seconds=None):
    if not (child := os.fork()):
        lmtrial.run(folder)
        os._exit(0)
    if seconds is not None:
        time.sleep(seconds)
        os.kill(child, signal.SIGKILL)
    return os.waitpid(child, 0)[1]

start = time.monotonic()
assert run(sys.argv[1]) == 0
whole, draws = time.monotonic() - start, random.Random(0)
for folder in sys.argv[2:]:
    run(folder, draws.uniform(0, whole))
"""


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    """Half precision, in which a score moves with its neighbours."""
    folder = tmp_path_factory.mktemp("resuming") / "locked"
    models = {
        name: toy(folder, name, seed) | {"part_size": 5, "dtype": "bfloat16"}
        for seed, name in enumerate(["small", "big"])
    }
    lmtrial.lock(
        write_trial(folder, models=models, tasks={"quiz": QUIZ | {"shots": 2}, "sums": SUMS}, claims={"wins": BIG_WINS})
    )
    return folder


@pytest.fixture(scope="module")
def whole(locked):
    lmtrial.run(folder := shutil.copytree(locked, locked.with_name("whole")))
    return rows_of(folder)


@pytest.fixture
def copy(locked, tmp_path):
    (tmp_path / "models").symlink_to(locked.with_name("models"))
    return lambda name="trial": shutil.copytree(locked, tmp_path / name)


def require_finished_as(whole, folder):
    result = lmtrial.run(folder)
    assert rows_of(folder) == whole
    assert lmtrial.verify(folder, sha256=result["sha256"])["claims"]["wins"]["status"] == "registered"


def test_shards_of_any_count_give_the_same_rows_and_the_join_loads_nothing(whole, copy):
    folder = copy()
    assert lmtrial.run(folder, shard="1/3") == {"shard": "1/3", "parts_run": 5, "parts_missing": 11}
    assert [lmtrial.run(folder, shard=f"{index}/2")["parts_missing"] for index in (0, 1)] == [5, 0]
    engine = Scripted()
    engine.run(folder)
    assert engine.loaded == []
    require_finished_as(whole, folder)
    assert {cell["differing"] for cell in lmtrial.verify(folder, replay=3)["replay"].values()} == {0}


def test_verify_names_the_cells_that_an_unfinished_trial_lacks(copy, cli):
    lmtrial.run(folder := copy(), shard="0/16")
    refusal = cli("lmtrial", "verify", folder)
    assert refusal.code == 1
    assert all(
        f"the cell {model}/{task} lacks" in refusal.err for model in ("small", "big") for task in ("quiz", "sums")
    )


@pytest.mark.parametrize("shard", ["3/3", "1", "-1/2", "a/b"])
def test_a_shard_is_i_of_n(copy, shard):
    with pytest.raises(BadInput, match="expected I/N"):
        lmtrial.run(copy(), shard=shard)


@pytest.mark.parametrize("writes", [0, 6, 17, 18, 19], ids=["record", "part", "result", "report", "sums"])
def test_a_full_disk_loses_only_the_part_in_hand(whole, copy, monkeypatch, writes):
    folder, write, room = copy(), os.write, iter(range(writes))

    def until_full(descriptor, data):
        if next(room, None) is None:
            write(descriptor, data[:10])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(descriptor, data)

    monkeypatch.setattr(os, "write", until_full)
    with pytest.raises(CustodyError, match="No space left"):
        lmtrial.run(folder)
    monkeypatch.undo()
    assert len(list(folder.glob("parts/*/*"))) == min(max(writes - 1, 0), 16)
    require_finished_as(whole, folder)


@pytest.mark.slow
def test_thirty_kills_at_random_moments(whole, copy):
    folders = [copy(f"trial-{number}") for number in range(31)]
    subprocess.run([sys.executable, "-c", KILLER, *folders], check=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    assert len({len(list(folder.glob("parts/*/*.parquet"))) for folder in folders}) > 3
    for folder in folders:
        require_finished_as(whole, folder)


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags", [[[], []], [["--shard=0/2"], ["--shard=1/2"], ["--shard=1/2"]]], ids=["whole", "shards"]
)
def test_runs_at_once_all_succeed(whole, copy, flags):
    folder, command = copy(), [sys.executable, "-c", "from lmtrial.cli import main; main()", "run"]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    runs = [subprocess.Popen([*command, folder, *each], stdout=subprocess.DEVNULL, env=environment) for each in flags]
    assert [run.wait() for run in runs] == [0] * len(flags)
    require_finished_as(whole, folder)

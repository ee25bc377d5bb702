import collections
import errno
import fcntl
import os

import pytest

from custody import BadInput, RunFailed, check_output, seal_bytes, seal_json
from custody.seal import TEMPORARY_SUFFIX

from .support import listing, mode, python, sha256, write

# Each child seals results in a loop, and is killed within the time that a few of them take.
KILLS = """
import itertools, os, random, signal, sys, time
from pathlib import Path
import custody

root, draws, data = Path(sys.argv[1]), random.Random(0), bytes(range(256)) * 4096
for round in range(200):
    folder = root / str(round)
    ready, announce = os.pipe()
    if not (child := os.fork()):
        start = time.perf_counter()
        custody.seal_bytes(folder / "0", data)
        os.write(announce, str(time.perf_counter() - start).encode())
        for number in itertools.count(1):
            custody.seal_bytes(folder / str(number), data)
    os.close(announce)
    time.sleep(draws.uniform(0, 2 * float(os.read(ready, 99))))
    os.close(ready)
    os.kill(child, signal.SIGKILL)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    results = [path for path in folder.iterdir() if path.name.isdigit()]
    whole = all(path.read_bytes() == data and path.stat().st_mode & 0o777 == 0o444 for path in results)
    print("partial" if not whole else "interrupted" if len(os.listdir(folder)) > len(results) else "between")
    custody.seal_bytes(rerun := folder / str(len(results)), b"changed inputs")
    assert rerun.read_bytes() == b"changed inputs" and set(folder.iterdir()) == {*results, rerun}
    for path in folder.iterdir():
        path.unlink()
"""

RACE = """
import errno, os, sys
import custody

def no_link(*paths):
    raise OSError(errno.EPERM, "no hard links")

if sys.argv[2] == "False":
    os.link = no_link
for round in range(10):
    wait, start = os.pipe()
    children = []
    for number in range(16):
        if not (child := os.fork()):
            os.close(start)
            os.read(wait, 1)
            try:
                custody.seal_bytes(f"{sys.argv[1]}/{round}/result", bytes([number]) * 100_000)
            except custody.CustodyError as error:
                os._exit(error.exit_code)
            os._exit(0)
        children.append(child)
    os.close(start)
    print(*(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children))
"""

FULL_DISK = """
import resource, sys
import custody

resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[2]),) * 2)
custody.seal_bytes(sys.argv[1], bytes(100_000))
"""


def failing(number):
    def call(*arguments):
        raise OSError(number, os.strerror(number))

    return call


def test_a_sealed_file_is_read_only_and_alone(tmp_path):
    path = tmp_path / "new" / "folder" / "result.json"
    assert seal_json(path, {"a": 1}) == sha256(b'{\n  "a": 1\n}\n') == sha256(path.read_bytes())
    assert (mode(path), path.stat().st_nlink, list(path.parent.iterdir())) == (0o444, 1, [path])


def test_nothing_is_overwritten_or_written_through_a_link(tmp_path):
    write(tmp_path / "old", b"old")
    (tmp_path / "dangling").symlink_to(tmp_path / "target")
    for name, cause in [("old", "already exists"), ("dangling", "is a symlink"), (".", "already exists")]:
        with pytest.raises(BadInput, match=cause):
            seal_bytes(tmp_path / name, b"new")
    assert (tmp_path / "old").read_bytes() == b"old"
    assert listing(tmp_path) == ["dangling", "old"]


@pytest.mark.parametrize("name", ["file/result", "x" * 300, "new/" + "x" * 300, f"a{TEMPORARY_SUFFIX}"], ids=range(4))
def test_an_impossible_output_is_refused_before_the_work(tmp_path, name):
    write(tmp_path / "file", b"")
    with pytest.raises(BadInput):
        check_output(tmp_path / name)


def test_checking_an_output_or_refusing_a_value_leaves_nothing(tmp_path):
    check_output(tmp_path / "new" / "result")
    with pytest.raises(BadInput):
        seal_json(tmp_path / "new" / "result", float("nan"))
    assert not listing(tmp_path)


@pytest.mark.slow
def test_200_kills_leave_no_partial_result_and_a_rerun_reuses_nothing(tmp_path):
    done = python(KILLS, tmp_path)
    assert done.returncode == 0, done.stderr
    moments = collections.Counter(done.stdout.split())
    print(moments)
    assert (moments.total(), moments["partial"]) == (200, 0)
    assert moments["interrupted"] >= 10, "too few kills fell inside a write to show anything"


@pytest.mark.parametrize("links", [True, False])
def test_of_16_racing_processes_exactly_one_wins(tmp_path, links):
    rounds = [list(map(int, line.split())) for line in python(RACE, tmp_path, links).stdout.splitlines()]
    assert len(rounds) == 10
    for number, codes in enumerate(rounds):
        assert sorted(codes) == [0] + [BadInput.exit_code] * 15
        assert listing(tmp_path / str(number)) == ["result"]
        assert (tmp_path / str(number) / "result").read_bytes() == bytes([codes.index(0)]) * 100_000


@pytest.mark.parametrize("room", [0, 4096, 99_999])
def test_a_full_disk_leaves_nothing(tmp_path, room):
    done = python(FULL_DISK, tmp_path / "result", room, env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"})
    assert "RunFailed: cannot write" in done.stderr
    assert not listing(tmp_path)


@pytest.mark.parametrize("call", ["write", "fchmod", "fsync", "link"])
def test_a_failure_at_any_step_leaves_nothing(tmp_path, monkeypatch, call):
    monkeypatch.setattr(os, call, failing(errno.ENOSPC))
    with pytest.raises(RunFailed, match="No space left"):
        seal_bytes(tmp_path / "result", b"data")
    assert not listing(tmp_path)


def test_without_hard_links_the_file_is_created_directly(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "link", failing(errno.ENOTSUP))
    seal_bytes(tmp_path / "result", b"data")
    assert [(path.read_bytes(), mode(path)) for path in tmp_path.iterdir()] == [(b"data", 0o444)]


def test_a_file_system_that_ignores_modes_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fchmod", lambda descriptor, bits: None)
    with pytest.raises(RunFailed, match="cannot make a file read-only"):
        seal_bytes(tmp_path / "result", b"data")
    assert not listing(tmp_path)


def test_only_a_dead_writers_temporary_file_is_cleared(tmp_path):
    write(tmp_path / f".dead{TEMPORARY_SUFFIX}", b"")
    with write(tmp_path / f".live{TEMPORARY_SUFFIX}", b"").open("wb") as live:
        fcntl.flock(live, fcntl.LOCK_EX)
        seal_bytes(tmp_path / "result", b"")
    assert listing(tmp_path) == [f".live{TEMPORARY_SUFFIX}", "result"]


def test_a_temporary_file_that_another_machine_cleared_is_written_again(tmp_path, monkeypatch):
    def cleared_once(source, target):
        monkeypatch.undo()
        source.unlink()
        os.link(source, target)

    monkeypatch.setattr(os, "link", cleared_once)
    seal_bytes(tmp_path / "result", b"data")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"data"]

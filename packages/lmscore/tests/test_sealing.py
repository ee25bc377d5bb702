"""Finished work is kept, and what is lost is said."""

import contextlib
import errno
import os
import re
import shutil
from pathlib import Path

import pytest
from toys import flags, write_raw

import custody
import lmscore
from custody import RunFailed
from lmscore.likelihood.protocol import LIKELIHOOD
from lmscore.runner import running

from .helpers import ToyScorer, never_loads, write_cases


@pytest.fixture
def study(tmp_path):
    frozen = lmscore.freeze(**write_raw(tmp_path), cases=write_cases(tmp_path), out=tmp_path / "study.toml")
    custody.lock(frozen.path)
    with contextlib.chdir(tmp_path):
        yield frozen.path


def run_while(event, warnings=None, **options):
    def load(model, devices):
        event()
        return ToyScorer(lambda index, pair: (-1.0 - index, -1.0, -2.0))

    watcher = running.UNWATCHED if warnings is None else running.Watcher(warnings.append)
    return running.run(LIKELIHOOD, options, load=load, watcher=watcher)


def kept(error):
    path, digest = re.search(r"kept as (.*), so.*\n +SHA-256 (\w+)", str(error)).groups()
    found = lmscore.verify(path, sha256=digest)
    assert (found.result["standing"], found.unchecked) == ("locked", ())  # so its paths lead from where it lies
    return Path(path)


def test_a_disk_without_room_is_refused_before_the_weights_load(study, monkeypatch):
    size = run_while(lambda: None, study=study, out="first.json").path.stat().st_size
    usage = shutil.disk_usage(study)._replace(free=size - 1)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(RunFailed, match=r"MiB free\. Nothing was run"):
        running.run(LIKELIHOOD, {"study": study, "out": "new/r.json"}, load=never_loads)


def test_the_later_of_two_runs_on_one_out_keeps_its_result_under_another_name(study, tmp_path):
    with pytest.raises(RunFailed, match="already exists") as refusal:
        run_while(lambda: Path("r.json").write_text("the first"), study=study, out="r.json")
    assert (kept(refusal.value).parent, Path("r.json").read_text()) == (tmp_path, "the first")


def test_a_disk_that_fills_during_the_run_sends_the_result_elsewhere(study, tmp_path, monkeypatch):
    def link(source, target, real=os.link):
        if "scratch" in Path(target).parts:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        real(source, target)

    with pytest.raises(RunFailed, match="No space left") as refusal:
        run_while(lambda: monkeypatch.setattr(os, "link", link), study=study, out="scratch/a/r.json")
    assert kept(refusal.value).parent == tmp_path / "artifacts"


def test_a_shard_that_another_task_finished_meanwhile_stands_once(study):
    options = {"study": study, "shard": "0/2", "out": "shards"}
    sealed = run_while(lambda: run_while(lambda: None, **options), **options)
    assert (sealed.reused, list(Path("shards").iterdir())) == (True, [sealed.path])


@pytest.mark.parametrize("from_inside", [False, True])
def test_an_output_folder_that_is_removed_during_the_run_is_made_again(study, tmp_path, from_inside):
    folder, warnings = tmp_path / "results", []
    folder.mkdir()
    with contextlib.chdir(folder if from_inside else tmp_path):
        run_while(folder.rmdir, warnings, study=study, out="r.json" if from_inside else "results/r.json")
    assert lmscore.verify(folder / "r.json").unchecked == ()
    assert "was removed during the run" in warnings[0]


@pytest.mark.parametrize(("extra", "advice"), [([], "--shard I/N"), (["--shard", "0/2"], "Finished shards are kept")])
def test_ctrl_c_says_what_is_lost(cli, tmp_path, monkeypatch, extra, advice):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(type(LIKELIHOOD), "execute", interrupt)
    outcome = cli("lmscore", "run", *flags(write_raw(tmp_path)), *extra)
    assert (outcome.code, f"{15 if extra else 30} calls is lost" in outcome.err, advice in outcome.err) == (
        130,
        True,
        True,
    )
    assert not (tmp_path / "artifacts").exists()
